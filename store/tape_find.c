/* Turns what a user typed for RUN into the path of a tape. */
#include "store/tape_private.h"

#include <ctype.h>

#include <sys/stat.h>

#include "base/mem.h"
#include "base/path.h"
#include "store/ledger/chronicle.h"

static bool exists(const char *path)
{
    AUTO(store_leave) int rights = store_enter();
    struct stat st;

    return stat(path, &st) == 0 || errno != ENOENT;
}

static void add_tape_path(struct store *store, const char *id, struct buf *path)
{
    AUTO(mem_drop) char *text = store_tape_path(store, id);

    buf_clear(path);
    buf_add_text(path, text);
}

static bool follow_last(struct store *store, struct buf *path)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *link = store_file(store, "last");
    char target[64] = "";

    if (readlink(link, target, sizeof(target) - 1) <= 0)
        return false;
    target[strcspn(target, ".")] = '\0';
    struct span id = path_name(span_of(target));

    if (!run_id_valid(id))
        return false;
    add_tape_path(store, id.data, path);
    return exists(path->data);
}

static int find_last(struct store *store, struct buf *path, struct error *err)
{
    AUTO(strlist_free) struct strlist ids = { 0 };
    int64_t latest_ns = -1;

    if (follow_last(store, path))
        return 0;
    int rc = store_list(store, &ids, err);

    for (size_t i = 0; i < ids.count; i++) {
        AUTO(tape_drop) struct tape *t = NULL;

        if (tape_open(store, ids.items[i], &t, NULL) == 0 && !run_is_background(&t->start) &&
            t->start.started_ns > latest_ns) {
            latest_ns = t->start.started_ns;
            add_tape_path(store, ids.items[i], path);
        }
    }
    if (rc < 0 || latest_ns >= 0)
        return rc;
    error_format(err, 0, "the store %s has no runs", store_path(store));
    error_remedy(err, "Record one with `sandtape run -- COMMAND`.");
    return -ENOENT;
}

static int no_such_run(struct store *store, const char *name, struct error *err)
{
    if (chronicle_explain_absence(store, name, err))
        return -ENOENT;
    error_format(err, 0, "no run '%s' in the store %s", name, store_path(store));
    error_remedy(err, "`sandtape ls` lists the runs; a tape from elsewhere opens by its path.");
    return -ENOENT;
}

static int find_prefix(struct store *store, const char *prefix, const char *typed, struct buf *path,
                       struct error *err)
{
    AUTO(strlist_free) struct strlist ids = { 0 };
    const char *first = NULL;
    int rc = store_list(store, &ids, err);

    for (size_t i = 0; i < ids.count && *prefix; i++) {
        if (!span_starts(span_of(ids.items[i]), prefix))
            continue;
        if (first) {
            error_format(err, 0, "'%s' fits several runs, such as %s and %s", typed, first,
                         ids.items[i]);
            error_remedy(err, "Give more of the ID.");
            return -ENOTUNIQ;
        }
        first = ids.items[i];
    }
    if (rc < 0 || !first)
        return rc < 0 ? rc : no_such_run(store, typed, err);
    add_tape_path(store, first, path);
    return 0;
}

/* Crockford's base32 is read whatever its case, with O for zero, and I or L for one. */
static void mend_letters(char *text, size_t len)
{
    for (size_t i = 0; i < len && text[i]; i++)
        text[i] = text[i] == 'o' ? '0' : text[i] == 'i' || text[i] == 'l' ? '1' : text[i];
}

static int split_citation(char *text, const char *typed, char cited[33], struct error *err)
{
    char *id = text + strlen("sandtape:"), *digits = strchr(id, ':');
    uint8_t bytes[16];

    mend_letters(id, RUN_ID_LEN);
    if (!digits || !run_id_valid(span_from(id, digits - id)) ||
        !hex_decode(span_of(digits + 1), bytes, sizeof(bytes)))
        return error_fail(err, EINVAL,
                          "'%s' is not a whole citation: sandtape:ID:DIGEST has 16 characters of "
                          "ID and 32 of digest",
                          typed);
    hex_encode(bytes, sizeof(bytes), cited);
    memmove(text, id, RUN_ID_LEN);
    text[RUN_ID_LEN] = '\0';
    return 0;
}

/* A citation that was copied from prose brings its quotes, brackets or full stop. */
static void unwrap_citation(struct buf *word)
{
    size_t lead = strspn(word->data, "`'\"*([<"), len = word->len - lead;

    if (!span_starts(span_of(word->data + lead), "sandtape:"))
        return;
    memmove(word->data, word->data + lead, len);
    while (strchr("`'\"*)]>.,;", word->data[len - 1]))
        len--;
    buf_resize(word, len);
}

int tape_find(struct store *store, const char *name, struct buf *path, char cited[33],
              char id[RUN_ID_LEN + 1], struct error *err)
{
    AUTO(buf_free) struct buf word = { 0 };
    int rc = 0;

    cited[0] = id[0] = '\0';
    buf_reserve(&word, 0);
    for (const char *at = name; *at; at++)
        if (!isspace((unsigned char)*at))
            buf_add_char(&word, (char)tolower((unsigned char)*at));
    unwrap_citation(&word);
    if (span_starts(buf_span(&word), "sandtape:") && !strchr(name, '/')) {
        rc = split_citation(word.data, name, cited, err);
    } else if (strpbrk(name, "/.")) {
        buf_add_text(path, name);
        return 0;
    } else if (strcmp(word.data, "last") == 0) {
        return find_last(store, path, err);
    }
    if (rc < 0)
        return rc;
    mend_letters(word.data, word.len);
    if (run_id_valid(span_of(word.data))) {
        memcpy(id, word.data, RUN_ID_LEN + 1);
        add_tape_path(store, id, path);
        return exists(path->data) ? 0 : no_such_run(store, id, err);
    }
    rc = find_prefix(store, word.data, name, path, err);
    if (rc == -ENOENT && *name && exists(name)) {
        buf_add_text(path, name);
        return 0;
    }
    return rc;
}
