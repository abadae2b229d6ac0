/* Decides whether a followed file has a new version, and emits it with its writers. */
#include "base/clock.h"
#include "base/mem.h"
#include "recorder/capture.h"
#include "recorder/open_file.h"
#include "recorder/programs.h"

enum {
    MAX_KEPT = 256, /* closed files that are still mapped, and memfds */
    MAX_WRITERS = 4096,
};

/* Longer than one tick of the clock that stamps files. */
#define SETTLE_NS (20 * NS_PER_MS)

void open_file_add_writer(struct open_file *f, struct actor writer)
{
    f->dirty = true;
    f->last_writer = writer;
    for (size_t i = f->writer_count; i-- > 0;)
        if (f->writers[i] == writer.process)
            return;
    if (f->writer_count < MAX_WRITERS)
        *ARRAY_PUSH(f->writers, f->writer_count) = writer.process;
}

static void remember_mtime(struct versions *v, uint64_t node_id, int64_t mtime_ns)
{
    while (v->saved_count <= node_id)
        (void)ARRAY_PUSH(v->saved_mtimes, v->saved_count);
    v->saved_mtimes[node_id] = mtime_ns;
}

bool versions_is_current(const struct versions *v, uint64_t node_id, const struct stat *st)
{
    return node_id < v->saved_count && v->saved_mtimes[node_id] == timespec_ns(st->st_mtim);
}

static void emit_version(struct decoder *d, struct open_file *f, struct span path, bool named)
{
    const struct tree_node *node = tree_find_id(d->tree, f->node_id);
    struct event e = decode_event(d, EV_FILE_WRITE, path);

    e.process = f->last_writer.process;
    e.pid = f->last_writer.pid;
    event_set_int(&e, FIELD_SIZE, f->saved.size);
    if (f->has_content)
        event_set_content(&e, &f->content);
    /* The file's own mode may already be one that a later record sets. */
    if (node)
        event_set_int(&e, FIELD_MODE, node->mode);
    event_set_int(&e, FIELD_MTIME_NS, f->saved.mtime_ns);
    if (f->writer_count > 1)
        event_set_bytes(&e, FIELD_WRITERS, span_from(f->writers, f->writer_count * 8));
    event_set_flag(&e, FIELD_AMENDED, f->amended);
    event_set_flag(&e, FIELD_UNLINKED, !named);
    decode_emit(d, &e);
    programs_note_change(d, &e, path);
    f->dirty = f->retimed = false;
    f->amended = true;
    f->writer_count = 0;
}

static bool stamp_equal(struct stamp a, struct stamp b)
{
    return a.size == b.size && a.mtime_ns == b.mtime_ns;
}

void open_file_credit(struct open_file *f, struct actor writer)
{
    struct stat st;

    if (!f->infer || fstat(f->fd, &st) < 0 || stamp_equal(stamp_of(&st), f->credited))
        return;
    f->credited = stamp_of(&st);
    open_file_add_writer(f, writer);
}

void open_file_save(struct decoder *d, struct open_file *f, bool closing)
{
    AUTO(buf_free) struct buf path = { 0 };
    struct content_ref before = f->content;
    bool had_content = f->has_content;
    int64_t now_ns = clock_wall_ns();
    struct stat st;

    open_file_credit(f, f->opener);
    if (fstat(f->fd, &st) < 0)
        return decode_gap(d, "a file could not be read to keep its content", span_of(f->label));
    bool unchanged = f->trust_saved && !f->mapper_count && stamp_equal(stamp_of(&st), f->saved);

    if (unchanged && !(closing && f->dirty))
        return;
    if (f->carried) {
        series_adopt(d, f);
        before = f->content;
        had_content = f->has_content;
        unchanged = false;
    }
    bool named = versions_name(d, f, &path);
    enum content_keep keep = capture_keep(d, buf_span(&path));

    if (!unchanged)
        f->has_content = capture_file(d, f->fd, &st, buf_span(&path), keep, &f->content);
    f->saved = stamp_of(&st);
    f->trust_saved = !f->memfd && !f->retimed && now_ns - f->saved.mtime_ns > SETTLE_NS;
    remember_mtime(d->versions, f->node_id, f->saved.mtime_ns);
    if ((closing && f->dirty) || !had_content || !f->has_content ||
        !hash_equal(&before.sha256, &f->content.sha256))
        emit_version(d, f, buf_span(&path), named);
}

bool versions_save(struct decoder *d, struct open_file *f, struct content_ref *out)
{
    series_adopt(d, f);
    open_file_save(d, f, false);
    *out = f->content;
    return f->has_content;
}

void open_file_keep(struct decoder *d, struct open_file *f)
{
    struct versions *v = d->versions;
    struct map_iter oldest = { 0 };

    f->closed = true;
    map_put(&v->kept, MAP_KEY(f->identity), f);
    if (map_count(&v->kept) > MAX_KEPT && map_next(&v->kept, &oldest) && oldest.value != f) {
        open_file_save(d, oldest.value, true);
        open_file_release(v, oldest.value);
    }
}

void open_file_closed(struct decoder *d, struct open_file *f, bool last)
{
    open_file_save(d, f, true);
    if (last && (f->mapper_count || f->memfd))
        open_file_keep(d, f);
    else if (last)
        open_file_release(d->versions, f);
}
