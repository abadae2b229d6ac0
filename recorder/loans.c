#include "recorder/loans.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"

enum {
    FEW_LOANS = 8
};

/* Only a thread outside the job leaves a loan this long. */
#define STALE_LOAN_NS (10 * NS_PER_S)

static void loan_free(void *pointer)
{
    struct loan *loan = pointer;

    if (loan)
        fd_drop(&loan->fd);
    free(loan);
}

void loans_init(struct loans *l)
{
    pthread_mutex_init(&l->lock, NULL);
    l->start_ns = clock_wall_ns();
}

void loans_clear(struct loans *l)
{
    loans_reach(l, UINT64_MAX);
    map_clear(&l->by_thread, loan_free);
    map_clear(&l->known, NULL);
}

size_t loans_queue_if_new(struct loans *l, pid_t tid, int fd, const struct stat *st,
                          uint64_t position)
{
    struct identity identity = { st->st_dev, st->st_ino };

    /* A file from before the run has an earlier change time, until it is copied up. */
    if (st->st_size != 0 || st->st_nlink != 1 || timespec_ns(st->st_ctim) <= l->start_ns)
        return 0;
    pthread_mutex_lock(&l->lock);

    size_t waiting = l->queued - __atomic_load_n(&l->taken, __ATOMIC_ACQUIRE);
    bool is_new = !l->unsure && waiting < LOANS_QUEUED && !map_put(&l->known, MAP_KEY(identity), l);

    if (is_new) {
        l->queue[l->queued % LOANS_QUEUED] =
            (struct loan){ fd, true, true, tid, identity, position, 0 };
        __atomic_store_n(&l->queued, l->queued + 1, __ATOMIC_RELEASE);
        l->changed = true;
    }
    pthread_mutex_unlock(&l->lock);
    return is_new ? waiting + 1 : 0;
}

static void add(struct loans *l, struct loan loan)
{
    loan.time_ns = clock_monotonic_ns();
    loan_free(map_remove(&l->by_thread, MAP_KEY(loan.tid)));
    for (struct map_iter oldest = { 0 }; map_next(&l->by_thread, &oldest);) {
        if (loan.time_ns - ((struct loan *)oldest.value)->time_ns < STALE_LOAN_NS ||
            map_count(&l->by_thread) < FEW_LOANS)
            break;
        loan_free(map_remove(&l->by_thread, oldest.key));
    }
    if (loan.fd >= 0)
        map_put(&l->by_thread, MAP_KEY(loan.tid), mem_dup(&loan, sizeof(loan)));
}

void loans_lend(struct loans *l, pid_t tid, int fd, bool readable)
{
    pthread_mutex_lock(&l->lock);
    l->unsure = l->changed = true;
    pthread_mutex_unlock(&l->lock);
    add(l, (struct loan){ .fd = fd, .readable = readable, .tid = tid });
}

void loans_reach(struct loans *l, uint64_t position)
{
    while (l->taken != __atomic_load_n(&l->queued, __ATOMIC_ACQUIRE) &&
           l->queue[l->taken % LOANS_QUEUED].position <= position) {
        add(l, l->queue[l->taken % LOANS_QUEUED]);
        __atomic_store_n(&l->taken, l->taken + 1, __ATOMIC_RELEASE);
    }
}

void loans_collect(struct loans *l, struct record *r)
{
    pid_t tid = (pid_t)r->head.tid;
    struct loan *loan = map_remove(&l->by_thread, MAP_KEY(tid));
    struct stat st;

    if (!loan)
        return;
    /* An exec opens the script, the program and the loader; only the last of them is on loan. */
    if (r->head.type != WIRE_EXEC ||
        (fstat(loan->fd, &st) == 0 && st.st_ino == r->head.file.inode)) {
        r->fd = fd_take(&loan->fd);
        r->fd_is_readable = loan->readable;
    }
    loan_free(loan);
}

bool loans_may_cover(struct loans *l, const struct stat *file)
{
    struct identity identity = { file->st_dev, file->st_ino };
    struct stat st;

    pthread_mutex_lock(&l->lock);

    bool known = map_get(&l->known, MAP_KEY(identity));

    pthread_mutex_unlock(&l->lock);
    if (known || map_count(&l->by_thread) > FEW_LOANS)
        return true;
    /* Asked afresh, since an overlay may renumber a file when it copies it up. */
    for (struct map_iter it = { 0 }; map_next(&l->by_thread, &it);)
        if (fstat(((struct loan *)it.value)->fd, &st) < 0 ||
            (st.st_ino == file->st_ino && st.st_dev == file->st_dev))
            return true;
    return false;
}

void loans_settle(struct loans *l, const struct decoder *d)
{
    struct map known = { 0 };
    bool unsure = false;

    if (!__atomic_load_n(&l->changed, __ATOMIC_RELAXED))
        return;
    decoder_list_unsaved(d, &known);
    for (struct map_iter it = { 0 }; map_next(&l->by_thread, &it);) {
        const struct loan *loan = it.value;

        unsure |= !loan->is_new;
        map_put(&known, MAP_KEY(loan->identity), l);
    }
    pthread_mutex_lock(&l->lock);
    for (size_t i = l->taken; i != l->queued; i++)
        map_put(&known, MAP_KEY(l->queue[i % LOANS_QUEUED].identity), l);

    struct map old = l->known;

    l->known = known;
    l->unsure = l->changed = unsure;
    pthread_mutex_unlock(&l->lock);
    map_clear(&old, NULL);
}
