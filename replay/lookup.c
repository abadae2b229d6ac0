/* The tree answers for a file that is there; the path's history for one that is not. */
#include "replay/lookup.h"

#include <inttypes.h>

#include "base/mem.h"
#include "replay/history.h"
#include "replay/state.h"

static struct lookup from_entry(const char *path, const struct history_entry *entry)
{
    return (struct lookup){ mem_strdup(path), entry->mode, entry->content, NULL };
}

static char *describe_end(const struct tape *t, struct span shown, const struct history_entry *last)
{
    if (last->action == HISTORY_MOVED_OUT)
        return mem_printf("%.*s was renamed to %.*s at event %" PRIu64, SPAN_ARG(shown),
                          SPAN_ARG(state_relative(t, span_of(last->other))), last->seq);
    if (last->action == HISTORY_DELETED)
        return mem_printf("%.*s was deleted at event %" PRIu64, SPAN_ARG(shown), last->seq);
    return NULL;
}

static const struct history_entry *next_with_content(const struct history *h, uint64_t seq)
{
    for (size_t i = 0; i < h->count; i++)
        if (h->entries[i].seq > seq && h->entries[i].here && h->entries[i].has_content)
            return &h->entries[i];
    return NULL;
}

static int from_history(struct tape *t, const char *path, uint64_t seq, struct lookup *out,
                        struct error *err)
{
    AUTO(history_free) struct history h = { 0 };
    struct span shown = state_relative(t, span_of(path));
    int rc = history_load(t, span_of(path), &h, err);

    if (rc < 0)
        return rc;
    if (h.count == 0)
        return error_fail(err, ENOENT, "%.*s is not on the tape", SPAN_ARG(shown));
    const struct history_entry *last = history_last_content(&h, seq);
    const struct history_entry *next = next_with_content(&h, seq);
    AUTO(mem_drop) char *end = last ? describe_end(t, shown, last) : NULL;

    if (last && (!end || seq == STATE_END)) {
        *out = from_entry(path, last);
        out->remark = end ? mem_printf("%s; this is what it last held", end) : NULL;
        return 0;
    }
    if (end) {
        rc = error_fail(err, ENODATA, "%s", end);
        error_remedy(err, "--at %" PRIu64 " gives what it last held.", last->seq - 1);
    } else if (next) {
        rc = error_fail(err, ENODATA, "%.*s did not exist yet at event %" PRIu64, SPAN_ARG(shown),
                        seq);
        error_remedy(err, "--at %" PRIu64 " gives its first content.", next->seq);
    } else {
        rc = error_fail(err, ENODATA, "the tape has no content for %.*s", SPAN_ARG(shown));
    }
    return rc;
}

/* The event that creates a file comes before its first version. */
static char *remark_on_empty(struct tape *t, const char *path, uint64_t seq)
{
    AUTO(history_free) struct history h = { 0 };

    if (history_load(t, span_of(path), &h, NULL) < 0)
        return NULL;
    const struct history_entry *next = next_with_content(&h, seq);

    if (!next || next->action != HISTORY_CREATED)
        return NULL;
    return mem_printf("it had only been created by then; --at %" PRIu64 " gives its first version",
                      next->seq);
}

int lookup_at(struct tape *t, const char *path, uint64_t seq, struct lookup *out, struct error *err)
{
    AUTO(tree_drop) struct tree *tree = NULL;
    AUTO(buf_free) struct buf real = { 0 };
    int rc = state_at(t, seq, &tree, err);

    if (rc < 0 || (rc = state_follow(tree, span_of(path), &real, err)) < 0)
        return rc;
    const struct tree_node *node = tree_find(tree, buf_span(&real));
    struct span shown = state_relative(t, span_of(path));

    if (!node) {
        rc = from_history(t, real.data, seq, out, err);
        if (rc == -ENOENT && strcmp(real.data, path) != 0)
            return error_fail(err, ENODATA, "%.*s leads to %s, which is not on the tape",
                              SPAN_ARG(shown), real.data);
        return rc;
    }
    if (!node->has_content)
        return error_fail(err, ENODATA, "%.*s %s", SPAN_ARG(shown),
                          S_ISDIR(node->mode) ? "is a folder" : "has no content on the tape");
    *out = (struct lookup){ buf_take(&real), node->mode, node->content, NULL };
    if (node->content.size == 0 && seq != STATE_END)
        out->remark = remark_on_empty(t, out->path, seq);
    return 0;
}

int lookup_version(struct tape *t, const char *path, unsigned version, struct lookup *out,
                   struct error *err)
{
    AUTO(history_free) struct history h = { 0 };
    struct span shown = state_relative(t, span_of(path));
    int rc = history_load(t, span_of(path), &h, err);

    if (rc < 0)
        return rc;
    const struct history_entry *entry = history_version(&h, version);

    if (!entry)
        return error_fail(err, h.count ? ENODATA : ENOENT, "%.*s has %u version%s", SPAN_ARG(shown),
                          h.versions, h.versions == 1 ? "" : "s");
    *out = from_entry(path, entry);
    return 0;
}

void lookup_free(struct lookup *l)
{
    free(l->path);
    free(l->remark);
    *l = (struct lookup){ 0 };
}
