/*
 * Learns of closes and writers where the sensor does not report them. Stopping the job on every
 * write and close would make the ptrace sensor many times slower; inotify tells of a close before
 * the closing call returns, and a change is credited to a process that holds the file.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "recorder/open_file.h"

int decoder_close_fd(const struct decoder *d)
{
    return d->versions->inotify_fd;
}

int decoder_yield_close_fd(struct decoder *d)
{
    return fd_take(&d->versions->inotify_fd);
}

/* A read lease is granted only while nobody has the file open for writing. */
bool open_file_has_no_writer(const struct open_file *f)
{
    /* Should an open break the lease meanwhile, the signal is one that is ignored. */
    if (fcntl(f->fd, F_SETSIG, SIGURG) < 0 || fcntl(f->fd, F_SETLEASE, F_RDLCK) < 0)
        return false;
    fcntl(f->fd, F_SETLEASE, F_UNLCK);
    return true;
}

void open_file_watch(struct decoder *d, struct open_file *f)
{
    struct versions *v = d->versions;
    char link[40];

    if (f->watch)
        return;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", f->fd);

    int watch = inotify_add_watch(v->inotify_fd, link, IN_CLOSE_WRITE);
    struct stat st;

    /* Without root, a watch needs the read permission that the job may not have given. */
    if (watch < 0 && errno == EACCES && fstat(f->fd, &st) == 0 &&
        fchmod(f->fd, (st.st_mode & 07777) | S_IRUSR) == 0) {
        watch = inotify_add_watch(v->inotify_fd, link, IN_CLOSE_WRITE);
        fchmod(f->fd, st.st_mode & 07777);
    }
    if (watch < 0)
        return decode_gap(d, "no inotify watch was left, so a version may come late",
                          span_of(f->label));
    f->watch = watch;
    map_put(&v->by_watch, MAP_KEY(f->watch), f);
    /* A sensor that does not stop the job may report an open after its close. */
    if (!f->infer && open_file_has_no_writer(f))
        open_file_closed(d, f, true);
}

static void take_close(struct decoder *d, struct open_file *f, const struct process *stopped)
{
    if (stopped && open_file_is_held_by(f, stopped))
        open_file_credit(f, stopped->actor);
    process_flush_exit(d);
    f->opens -= f->opens > 0;
    /* inotify merges closes that follow each other, so the count alone may never reach zero. */
    open_file_closed(d, f, f->opens == 0 || open_file_has_no_writer(f));
}

static void look_for_closes(struct decoder *d)
{
    for (struct map_iter it = { 0 }; map_next(&d->versions->by_watch, &it);) {
        struct open_file *f = it.value;

        if (!f->closed && !f->mapper_count && open_file_has_no_writer(f))
            open_file_closed(d, f, true);
    }
}

void versions_take_closes(struct decoder *d, const struct process *stopped)
{
    struct versions *v = d->versions;
    struct inotify_event events[64];

    for (ssize_t len = sizeof(events); len == sizeof(events);) {
        len = read(v->inotify_fd, events, sizeof(events));
        /* Watches on files carry no names, so the events are all of one size. */
        for (ssize_t i = 0; i < len / (ssize_t)sizeof(*events); i++) {
            struct open_file *f = map_get(&v->by_watch, MAP_KEY(events[i].wd));

            if (events[i].mask & IN_Q_OVERFLOW)
                look_for_closes(d);
            else if (f && (events[i].mask & IN_CLOSE_WRITE))
                take_close(d, f, stopped);
        }
    }
}

bool open_file_is_held_by(const struct open_file *f, const struct process *p)
{
    bool forked_since = p->image == f->opener_image && p->actor.process > f->processes_before;

    return p->actor.process == f->opener.process || forked_since ||
           p->outputs[0] == f->sensor_inode || p->outputs[1] == f->sensor_inode;
}

void versions_infer_writes(struct decoder *d, const struct process *p)
{
    if (!d->versions->inferring)
        return;
    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);)
        if (open_file_is_held_by(it.value, p))
            open_file_credit(it.value, p->actor);
}
