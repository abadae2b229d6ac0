/* The `files` table, one row for each path that the job touched, and the `changes` table. */
#include "store/tables_state.h"

#include <stdio.h>

#include "base/mem.h"

enum {
    MAX_PENDING_BYTES = 1 << 20
};

/* What happened to a path since the last flush. */
struct file_use {
    uint32_t reads, execs, writes, deletes, failures;
    uint32_t reader, writer;
    uint64_t first_seq, last_seq;
    bool input, has_input_hash, has_output_hash;
    struct hash input_hash, output_hash;
};

static struct file_use *use_of(struct tables *t, struct span path, const struct event *e)
{
    struct file_use *use = map_get(&t->files, path);

    if (!use) {
        use = mem_alloc(sizeof(*use));
        use->first_seq = e->seq;
        map_put(&t->files, path, use);
        t->file_bytes += 2 * sizeof(*use) + path.len;
    }
    use->last_seq = e->seq;
    return use;
}

static void note_read(struct file_use *use, const struct event *e)
{
    struct span hash = event_bytes(e, FIELD_SHA256);

    ++*(e->kind == EV_PROCESS_EXEC ? &use->execs : &use->reads);
    use->reader = use->reader ?: e->process;
    use->input = use->input || event_int(e, FIELD_ORIGINAL);
    if (!use->has_input_hash)
        use->has_input_hash = span_read(&hash, use->input_hash.bytes, HASH_BYTES);
}

static void note_write(struct file_use *use, const struct event *e, struct span hash)
{
    use->writes++;
    use->writer = e->process ?: use->writer;
    if (span_read(&hash, use->output_hash.bytes, HASH_BYTES))
        use->has_output_hash = true;
}

static void note_delete(struct file_use *use, const struct event *e)
{
    use->deletes++;
    use->writer = e->process ?: use->writer;
}

/* A rename or a link has put content under this name. */
static void note_arrival(struct tables *t, struct span path, const struct event *e)
{
    const struct tree_node *node = path.len ? tree_find(t->tree, path) : NULL;
    struct span hash = { 0 };

    if (node && node->has_content)
        hash = span_from(node->content.sha256.bytes, HASH_BYTES);
    if (path.len)
        note_write(use_of(t, path, e), e, hash);
}

void tables_add_file(struct tables *t, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH);

    if (!path.len || e->kind == EV_FILE_ORIGINAL)
        return;
    if (e->result)
        use_of(t, path, e)->failures++;
    else if (e->kind == EV_FILE_READ || e->kind == EV_PROCESS_EXEC)
        note_read(use_of(t, path, e), e);
    else if (e->kind == EV_FILE_RENAME && event_int(e, FIELD_SWAP))
        note_arrival(t, path, e);
    else if (e->kind == EV_FILE_DELETE || e->kind == EV_DIR_DELETE || e->kind == EV_FILE_RENAME)
        note_delete(use_of(t, path, e), e);
    else if (e->kind == EV_FILE_LINK)
        use_of(t, path, e);
    else
        note_write(use_of(t, path, e), e, event_bytes(e, FIELD_SHA256));
    if (!e->result && (e->kind == EV_FILE_RENAME || e->kind == EV_FILE_LINK))
        note_arrival(t, event_bytes(e, FIELD_TO), e);
    if (t->file_bytes > MAX_PENDING_BYTES)
        tables_flush_files(t);
}

void tables_flush_files(struct tables *t)
{
    struct rows *r = &t->rows;

    for (struct map_iter it = { 0 }; map_next(&t->files, &it);) {
        const struct file_use *use = it.value;

        row_begin(r, TABLE_FILES);
        row_bytes(r, it.key);
        row_int(r, use->reads);
        row_int(r, use->execs);
        row_int(r, use->writes);
        row_int(r, use->deletes);
        row_int(r, use->failures);
        row_int(r, use->input);
        row_int(r, (int64_t)use->first_seq);
        row_int(r, (int64_t)use->last_seq);
        row_int_if(r, use->reader != 0, use->reader);
        row_int_if(r, use->writer != 0, use->writer);
        row_hash(r, use->has_input_hash ? use->input_hash.bytes : NULL);
        row_hash(r, use->has_output_hash ? use->output_hash.bytes : NULL);
        row_end(r);
    }
    map_clear(&t->files, free);
    t->file_bytes = 0;
}

struct change_walk {
    struct rows *rows;
    struct change_counts counts;
};

static const char *type_name(uint32_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "other";
}

static const void *content_hash(const struct tree_node *node)
{
    return node && node->has_content ? node->content.sha256.bytes : NULL;
}

static int put_change(void *context, struct span path, const struct tree_node *before,
                      const struct tree_node *after)
{
    struct change_walk *walk = context;
    struct rows *r = walk->rows;
    char mode[8];

    if (!before && !after)
        return 0;
    ++*(!before ? &walk->counts.created : after ? &walk->counts.modified : &walk->counts.deleted);
    snprintf(mode, sizeof(mode), "%04o", (after ?: before)->mode & 07777);
    row_begin(r, TABLE_CHANGES);
    row_bytes(r, path);
    row_text(r, !before ? "created" : after ? "modified" : "deleted");
    row_text(r, type_name((after ?: before)->mode));
    row_text(r, after ? mode : NULL);
    row_int_if(r, content_hash(after) != NULL, after ? (int64_t)after->content.size : 0);
    row_hash(r, content_hash(after));
    row_hash(r, content_hash(before));
    row_end(r);
    return r->rc;
}

struct change_counts tables_put_changes(struct rows *r, const struct tree *tree)
{
    struct change_walk walk = { .rows = r };

    tree_changes(tree, put_change, &walk);
    return walk.counts;
}
