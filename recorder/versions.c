/* What each of the job's actions means for a file, from an open for writing to its last close. */
#include <fcntl.h>
#include <linux/falloc.h>

#include "base/mem.h"
#include "recorder/capture.h"
#include "recorder/open_file.h"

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
        f = open_file_find(v, st.st_dev, st.st_ino);
        if (!f)
            f = open_file_follow(d, fd_take(&fd), &st, how);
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
        return open_file_keep(d, f);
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

    if (fd < 0 || open_file_find(d->versions, st.st_dev, st.st_ino))
        return;
    struct open_file *f = open_file_follow(d, fd_take(&fd), &st, &how);

    f->dirty = true;
    f->trust_saved = false;
    f->amended = amended;
    open_file_closed(d, f, true);
}

void versions_named(struct decoder *d, struct open_file *f, struct span path)
{
    series_forget(d->versions, f);
    open_file_bind(d, f, path);
    f->dirty = true;
    f->has_content = f->trust_saved = false;
    open_file_save(d, f, false);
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
        open_file_save(d, f, true);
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
        open_file_save(d, f, false);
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
    struct open_file *f = open_file_find(d->versions, device, inode);

    if (f)
        open_file_save(d, f, false);
}

void versions_save_all(struct decoder *d)
{
    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);)
        open_file_save(d, it.value, true);
}

void versions_close_all(struct decoder *d)
{
    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);) {
        open_file_save(d, it.value, true);
        open_file_release(d->versions, it.value);
    }
}
