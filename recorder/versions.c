/* Follows files from an open for writing to their last close, and emits their versions. */
#include <fcntl.h>
#include <linux/falloc.h>
#include <sys/inotify.h>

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

struct versions *versions_new(void)
{
    struct versions *v = mem_alloc(sizeof(*v));

    v->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return v;
}

static void open_file_free(void *file)
{
    struct open_file *f = file;

    fd_drop(&f->fd);
    free(f->label);
    free(f->mappers);
    free(f->writers);
    free(f);
}

void versions_free(struct versions *v)
{
    map_clear(&v->by_identity, open_file_free);
    map_clear(&v->by_node, NULL);
    map_clear(&v->by_token, NULL);
    map_clear(&v->by_watch, NULL);
    map_clear(&v->kept, NULL);
    map_clear(&v->carried, NULL);
    fd_drop(&v->inotify_fd);
    free(v->saved_mtimes);
    free(v);
}

static void release(struct versions *v, struct open_file *f)
{
    series_forget(v, f);
    map_remove(&v->by_identity, MAP_KEY(f->identity));
    map_remove(&v->kept, MAP_KEY(f->identity));
    if (map_get(&v->by_node, MAP_KEY(f->node_id)) == f)
        map_remove(&v->by_node, MAP_KEY(f->node_id));
    if (map_get(&v->by_token, MAP_KEY(f->token)) == f)
        map_remove(&v->by_token, MAP_KEY(f->token));
    if (f->watch && map_remove(&v->by_watch, MAP_KEY(f->watch)))
        inotify_rm_watch(v->inotify_fd, f->watch);
    v->inferring -= f->infer;
    v->mapping -= f->mapper_count > 0;
    open_file_free(f);
}

struct stamp stamp_of(const struct stat *st)
{
    return (struct stamp){ st->st_size, timespec_ns(st->st_mtim) };
}

static struct open_file *find_identity(const struct versions *v, dev_t device, ino_t inode)
{
    struct identity identity = { device, inode };

    return map_get(&v->by_identity, MAP_KEY(identity));
}

bool decoder_has_unsaved(const struct decoder *d)
{
    return map_count(&d->versions->by_identity) > 0;
}

bool decoder_is_unsaved(const struct decoder *d, dev_t device, ino_t inode)
{
    return find_identity(d->versions, device, inode) != NULL;
}

void decoder_list_unsaved(const struct decoder *d, struct map *out)
{
    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);)
        map_put(out, it.key, it.value);
}

struct open_file *versions_find(struct decoder *d, const struct record *r)
{
    struct versions *v = d->versions;
    struct stat st;

    if (!S_ISREG(r->head.file.mode) || !decoder_has_unsaved(d))
        return NULL;
    struct open_file *f = map_get(&v->by_token, MAP_KEY(r->head.file.token));

    if (!f && r->fd >= 0 && fstat(r->fd, &st) == 0)
        f = find_identity(v, st.st_dev, st.st_ino);
    return f;
}

struct open_file *versions_find_path(struct decoder *d, struct span path)
{
    series_adopt(d, map_get(&d->versions->carried, path));

    const struct tree_node *node = decoder_has_unsaved(d) ? tree_find(d->tree, path) : NULL;

    return node ? map_get(&d->versions->by_node, MAP_KEY(node->id)) : NULL;
}

struct open_file *versions_find_label(struct decoder *d, struct span label)
{
    struct open_file *newest = NULL;

    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);)
        if (span_is(label, ((struct open_file *)it.value)->label))
            newest = it.value;
    return newest;
}

int versions_fd(const struct open_file *f)
{
    return f->fd;
}

bool versions_name(struct decoder *d, const struct open_file *f, struct buf *out)
{
    const struct tree_node *node = tree_find(d->tree, span_of(f->label));
    /* Of several hard links, the one that the job opened. */
    bool still_named = node && node->id == f->node_id;

    buf_clear(out);
    if (!still_named && tree_path_of(d->tree, f->node_id, out))
        return true;
    buf_add_text(out, f->label);
    return still_named;
}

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

/* At a close, a write of the same bytes is a version too. */
static void save(struct decoder *d, struct open_file *f, bool closing)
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
    save(d, f, false);
    *out = f->content;
    return f->has_content;
}

static void keep_closed(struct decoder *d, struct open_file *f)
{
    struct versions *v = d->versions;
    struct map_iter oldest = { 0 };

    f->closed = true;
    map_put(&v->kept, MAP_KEY(f->identity), f);
    if (map_count(&v->kept) > MAX_KEPT && map_next(&v->kept, &oldest) && oldest.value != f) {
        save(d, oldest.value, true);
        release(v, oldest.value);
    }
}

void open_file_closed(struct decoder *d, struct open_file *f, bool last)
{
    save(d, f, true);
    if (last && (f->mapper_count || f->memfd))
        keep_closed(d, f);
    else if (last)
        release(d->versions, f);
}

static void bind_node(struct decoder *d, struct open_file *f, struct span path)
{
    const struct tree_node *node = tree_find(d->tree, path);

    map_remove(&d->versions->by_node, MAP_KEY(f->node_id));
    f->node_id = node ? node->id : 0;
    if (node)
        map_put(&d->versions->by_node, MAP_KEY(f->node_id), f);
}

/* Starts from what the tape says the file holds. */
static struct open_file *follow(struct decoder *d, int fd, const struct stat *st,
                                const struct opening *how)
{
    struct open_file *f = mem_alloc(sizeof(*f));

    f->fd = fd;
    f->identity = (struct identity){ st->st_dev, st->st_ino };
    f->label = mem_dup(how->path.data, how->path.len);
    f->memfd = how->memfd;
    f->amended = true;
    f->last_writer = d->actor;
    f->credited = stamp_of(st);
    map_put(&d->versions->by_identity, MAP_KEY(f->identity), f);
    if (!how->unlinked)
        bind_node(d, f, how->path);

    const struct tree_node *node = tree_find_id(d->tree, f->node_id);

    f->has_content = node ? node->has_content : how->emptied;
    f->content = node ? node->content : (struct content_ref){ .sha256 = hash_of("", 0) };
    if (node && node->original && !node->written) {
        f->saved = (struct stamp){ (int64_t)node->content.size, node->mtime_ns };
        f->trust_saved = node->has_content && clock_wall_ns() - node->mtime_ns > 10 * NS_PER_S;
    }
    return f;
}

/* The record's own descriptor, or failing that the file that has the name now. */
static int take_file(struct decoder *d, struct record *r, struct span path, struct stat *st)
{
    AUTO(fd_drop) int fd = r && record_file(r) >= 0 ? fd_take(&r->fd) : -1;

    if (fd < 0) {
        AUTO(fd_drop) int name_fd = jobfs_open_live(&d->jobfs, path);

        if (name_fd >= 0 && fstat(name_fd, st) == 0 && S_ISREG(st->st_mode))
            fd = record_reopen(name_fd);
    }
    if (fd >= 0 && fstat(fd, st) == 0)
        return fd_take(&fd);
    decode_gap(d, "a file could not be opened to keep its content", path);
    return -1;
}

void versions_open(struct decoder *d, struct record *r, const struct process *p,
                   const struct opening *how)
{
    struct versions *v = d->versions;
    struct open_file *f = r->fd < 0 ? versions_find(d, r) : NULL;
    struct stat st;

    if (!f) {
        AUTO(fd_drop) int fd = take_file(d, r, how->path, &st);

        if (fd < 0)
            return;
        f = find_identity(v, st.st_dev, st.st_ino);
        if (!f)
            f = follow(d, fd_take(&fd), &st, how);
        f->credited = stamp_of(&st);
    }
    if (how->emptied) {
        f->dirty = true;
        f->amended = f->trust_saved = false;
        f->writer_count = 0;
        f->last_writer = d->actor;
    }
    /* Only a sensor that sees writes gives tokens. */
    if (!r->head.file.token && !f->infer) {
        f->infer = true;
        v->inferring++;
    }
    f->opener = d->actor;
    f->opener_image = p->image;
    f->processes_before = d->process_count;
    f->sensor_inode = r->head.file.inode;
    f->opened_ns = d->time_ns;
    f->opens++;
    f->token = r->head.file.token;
    if (f->token)
        map_put(&v->by_token, MAP_KEY(f->token), f);
    if (f->memfd)
        return keep_closed(d, f);
    f->closed = false;
    map_remove(&v->kept, MAP_KEY(f->identity));
    if (!(r->head.flags & WIRE_FOLLOWED))
        open_file_watch(d, f);
}

void versions_changed(struct decoder *d, struct record *r, struct span path, bool amended)
{
    struct opening how = { .path = path };
    struct stat st;
    AUTO(fd_drop) int fd = take_file(d, r, path, &st);

    if (fd < 0 || find_identity(d->versions, st.st_dev, st.st_ino))
        return;
    struct open_file *f = follow(d, fd_take(&fd), &st, &how);

    f->dirty = true;
    f->trust_saved = false;
    f->amended = amended;
    open_file_closed(d, f, true);
}

void versions_named(struct decoder *d, struct open_file *f, struct span path)
{
    series_forget(d->versions, f);
    bind_node(d, f, path);
    f->dirty = true;
    f->has_content = f->trust_saved = false;
    save(d, f, false);
}

void versions_unnaming(struct decoder *d, struct span path)
{
    struct open_file *f = versions_find_path(d, path);

    if (f) {
        free(f->label);
        f->label = mem_dup(path.data, path.len);
    }
}

void versions_resized(struct decoder *d, struct open_file *f, bool emptied)
{
    struct stat st;

    open_file_add_writer(f, d->actor);
    f->trust_saved = false;
    f->amended &= !emptied;
    if (f->infer && fstat(f->fd, &st) == 0)
        f->credited = stamp_of(&st);
    if (f->closed)
        save(d, f, true);
}

void versions_retimed(struct open_file *f, const struct process *p)
{
    struct stat st;

    f->retimed = true;
    f->trust_saved = false;
    if (!f->infer || fstat(f->fd, &st) < 0)
        return;
    if (st.st_size != f->credited.size)
        open_file_add_writer(f, open_file_is_held_by(f, p) ? p->actor : f->opener);
    f->credited = stamp_of(&st);
}

void versions_wrote(struct decoder *d, const struct record *r)
{
    struct open_file *f = map_get(&d->versions->by_token, MAP_KEY(r->head.file.token));

    if (f)
        open_file_add_writer(f, d->actor);
}

void versions_mapped(struct decoder *d, const struct record *r)
{
    struct open_file *f = versions_find(d, r);

    if (!f)
        return;
    f->last_writer = f->opener = d->actor;
    for (size_t i = 0; i < f->mapper_count; i++)
        if (f->mappers[i] == d->actor.process)
            return;
    d->versions->mapping += f->mapper_count == 0;
    *ARRAY_PUSH(f->mappers, f->mapper_count) = d->actor.process;
}

void versions_unmap(struct decoder *d, const struct process *p, bool exited)
{
    struct versions *v = d->versions;

    if (!v->mapping && !map_count(&v->kept))
        return;
    for (struct map_iter it = { 0 }; map_next(&v->by_identity, &it);) {
        struct open_file *f = it.value;
        size_t at = 0;

        while (at < f->mapper_count && f->mappers[at] != p->actor.process)
            at++;
        bool mapped = at < f->mapper_count;

        if (mapped) {
            f->mappers[at] = f->mappers[--f->mapper_count];
            f->trust_saved = false;
            v->mapping -= f->mapper_count == 0;
        }
        if (f->closed && (mapped || (exited && f->opener.process == p->actor.process)))
            open_file_closed(d, f, true);
    }
}

void versions_closed(struct decoder *d, const struct record *r)
{
    struct open_file *f = map_get(&d->versions->by_token, MAP_KEY(r->head.file.token));

    if (!f)
        return;
    /* The sensor looked before the latest open, and no longer follows the file. */
    if ((int64_t)r->head.time_ns < f->opened_ns)
        open_file_watch(d, f);
    else
        open_file_closed(d, f, true);
}

static bool destroys_content(const struct record *r, const struct open_file *f)
{
    const struct call *call = record_call(r->head.nr);
    int64_t value = (int64_t)record_arg(r, call->value);
    struct stat st;

    if (call->op == OP_FALLOCATE)
        return value & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_ZERO_RANGE);
    if (call->op == OP_TRUNCATE)
        return fstat(f->fd, &st) < 0 || value < st.st_size;
    return !(record_open_flags(r) & (O_PATH | O_DIRECTORY));
}

void versions_before_call(struct decoder *d, struct record *r)
{
    struct open_file *f = r->text[TEXT_NAME].len ? NULL : versions_find(d, r);
    const struct process *p = map_get(&d->processes, MAP_KEY(r->head.pid));
    bool named = !f && decode_object(d, r);

    if (named) {
        capture_join_links(d, buf_span(&d->path));
        f = versions_find_path(d, buf_span(&d->path));
    }
    /* Before Linux 6.6 the sensor sees a close only at the next call, which may be this one. */
    if (f && r->head.nr == __NR_truncate && !f->closed && open_file_has_no_writer(f)) {
        open_file_closed(d, f, true);
    } else if (f && destroys_content(r, f)) {
        if (open_file_is_held_by(f, p))
            open_file_credit(f, p->actor);
        save(d, f, false);
    }
    /* No open comes with a truncate by name, and the name may be gone when its record is read. */
    if (r->head.nr == __NR_truncate && named && r->text[TEXT_NAME].len) {
        fd_drop(&r->fd);
        r->fd = jobfs_open_live(&d->jobfs, buf_span(&d->path));
        r->fd_is_readable = false;
    }
}

void versions_before_open(struct decoder *d, dev_t device, ino_t inode)
{
    struct open_file *f = find_identity(d->versions, device, inode);

    if (f)
        save(d, f, false);
}

void versions_save_all(struct decoder *d)
{
    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);)
        save(d, it.value, true);
}

void versions_close_all(struct decoder *d)
{
    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);) {
        save(d, it.value, true);
        release(d->versions, it.value);
    }
}
