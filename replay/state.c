/* Builds the tree of one moment from a tape's events. */
#include "replay/state.h"

#include "base/mem.h"
#include "base/path.h"

enum {
    MAX_LINKS_FOLLOWED = 40
};

int state_scan(struct tape *t, state_event_fn *visit, void *context, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;
    int rc = tape_events(t, 1, &cursor, err);

    while (rc == 0 && (rc = tape_next(cursor, &e, err)) > 0)
        rc = visit(context, &e);
    return rc;
}

struct moment {
    struct tree *tree;
    uint64_t seq;
};

/* The tree takes an original only for a path that is still untouched, as a late one must be. */
static int take_event(void *context, const struct event *e)
{
    const struct moment *m = context;

    if (e->seq > m->seq && e->kind != EV_FILE_ORIGINAL && !event_int(e, FIELD_ORIGINAL))
        return 0;
    tree_apply(m->tree, e);
    /* A file that is created and never written, such as a lock, dates from its creation. */
    if ((e->kind == EV_FILE_CREATE || e->kind == EV_FILE_WRITE) && !event_has(e, FIELD_MTIME_NS) &&
        !event_int(e, FIELD_UNLINKED)) {
        struct event dating = { .kind = EV_FILE_ATTR, .result = e->result };

        event_set_bytes(&dating, FIELD_PATH, event_bytes(e, FIELD_PATH));
        event_set_int(&dating, FIELD_MTIME_NS, e->time_ns);
        tree_apply(m->tree, &dating);
    }
    return 0;
}

int state_at(struct tape *t, uint64_t seq, struct tree **out, struct error *err)
{
    AUTO(tree_drop) struct tree *tree = tree_new();
    int rc = state_scan(t, take_event, &(struct moment){ tree, seq }, err);

    if (rc == 0)
        *out = TAKE(tree);
    return rc;
}

struct span state_workspace(const struct tape *t)
{
    struct span workspace = span_of(tape_start(t)->workspace);

    return span_starts(workspace, "/") ? workspace : span_of("/");
}

/* `path` is normal, with the root as empty text. */
static void add_name(struct buf *path, struct span name)
{
    if (span_is(name, "..") && path->len) {
        buf_resize(path, path->len - path_name(buf_span(path)).len - 1);
    } else if (name.len && !span_is(name, ".") && !span_is(name, "..")) {
        buf_add_char(path, '/');
        buf_add_span(path, name);
    }
}

static void add_names(struct buf *path, struct span names)
{
    for (struct span name; span_split(&names, '/', &name);)
        add_name(path, name);
}

char *state_absolute(const struct tape *t, const char *typed)
{
    struct buf path = { 0 };

    if (*typed != '/')
        add_names(&path, state_workspace(t));
    add_names(&path, span_of(typed));
    if (path.len == 0)
        buf_add_char(&path, '/');
    return buf_take(&path);
}

struct span state_relative(const struct tape *t, struct span path)
{
    struct span rest;

    if (!path_within(path, state_workspace(t), &rest))
        return path;
    return rest.len ? rest : span_of(".");
}

int state_follow(const struct tree *tree, struct span path, struct buf *out, struct error *err)
{
    AUTO(mem_drop) char *pending = NULL;
    struct span rest = path, name;

    buf_clear(out);
    for (int links = 0; span_split(&rest, '/', &name);) {
        add_name(out, name);
        const struct tree_node *node = tree_find(tree, buf_span(out));

        if (!node || !node->target)
            continue;
        if (++links > MAX_LINKS_FOLLOWED)
            return error_set(err, ELOOP, "%.*s", SPAN_ARG(path));
        char *next = mem_printf("%s/%.*s", node->target, SPAN_ARG(rest));

        free(pending);
        rest = span_of(pending = next);
        if (*node->target == '/')
            buf_clear(out);
        else
            add_name(out, span_of(".."));
    }
    if (out->len == 0)
        buf_add_char(out, '/');
    return 0;
}
