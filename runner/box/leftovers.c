/* What background processes print goes on background tapes, so that no command gets another's. */
#include <fcntl.h>
#include <sys/epoll.h>

#include "base/mem.h"
#include "runner/box/state.h"

enum {
    READ_BYTES = 256 << 10,
    READS_AT_ONCE = 32,
    MAX_HELD_BYTES = 8 << 20, /* past this, the writer waits for the command to end */
};

void leftovers_add(struct keeper *k, int fd, enum event_kind kind)
{
    int own = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (own < 0)
        return;
    *ARRAY_PUSH(k->leftovers, k->leftover_count) = (struct leftover){ .fd = own, .kind = kind };
    keeper_watch(k, own);
}

static void close_source(struct keeper *k, struct leftover *l)
{
    if (l->fd >= 0)
        epoll_ctl(k->events_fd, EPOLL_CTL_DEL, l->fd, NULL);
    fd_drop(&l->fd);
}

static void take(struct keeper *k, struct leftover *l)
{
    for (int i = 0; i < READS_AT_ONCE && l->fd >= 0 && l->held.len < MAX_HELD_BYTES; i++) {
        ssize_t len = read(l->fd, buf_reserve(&l->held, READ_BYTES), READ_BYTES);

        if (len < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (len <= 0)
            close_source(k, l);
        else
            buf_resize(&l->held, l->held.len + (size_t)len);
    }
}

/* Past the limit on output, the writer's pipe is closed. */
static void record(struct keeper *k, struct leftover *l)
{
    uint64_t limit = k->policy.limits[LIMIT_OUTPUT].value ?: UINT64_MAX;
    size_t len = MIN(l->held.len, limit - k->leftover_bytes);

    if (len && !k->dead)
        recorder_sync(k->parts.recorder);
    if (len)
        redactor_io(reel_redactor(k->reel), l->kind, span_from(l->held.data, len));
    k->leftover_bytes += len;
    if (len < l->held.len) {
        gauge_note_limit(k, LIMIT_OUTPUT);
        close_source(k, l);
    }
    buf_free(&l->held);
}

void leftovers_attend(struct keeper *k)
{
    size_t kept = 0;

    for (size_t i = 0; i < k->leftover_count; i++) {
        struct leftover *l = &k->leftovers[i];

        take(k, l);
        if (!k->commanding || !l->held.len)
            record(k, l);
        if (l->fd >= 0 || l->held.len)
            k->leftovers[kept++] = *l;
    }
    k->leftover_count = kept;
}

void leftovers_free(struct keeper *k)
{
    for (size_t i = 0; i < k->leftover_count; i++) {
        fd_drop(&k->leftovers[i].fd);
        buf_free(&k->leftovers[i].held);
    }
    free(k->leftovers);
}
