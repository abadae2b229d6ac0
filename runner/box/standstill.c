/*
 * Parents are stopped before their children and continued after them, so that a shell never finds
 * one of its jobs stopped.
 */
#include "runner/box/standstill.h"

#include <fcntl.h>
#include <signal.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/census.h"

enum {
    INIT_PID = 1,
    PAUSE_US = 500,
    /* The parent of a vfork sleeps until its child, which is stopped, goes on. */
    SLEEPER_MS = 250,
    PATIENCE_MS = 5000,
};

struct held {
    bool by_us;
};

/* The state that is furthest from stopped: 'R', 'D', 't', 'T' or, with no thread left, 'Z'. */
static char state_of(int proc_fd, const char *pid)
{
    static const char order[] = "ZTtDR";
    AUTO(mem_drop) char *path = mem_printf("%s/task", pid);
    AUTO(fd_drop) int fd = openat(proc_fd, path, O_PATH | O_CLOEXEC);
    AUTO(strlist_free) struct strlist threads = { 0 };
    const char *worst = order;

    dir_list(fd, &threads);
    for (size_t i = 0; i < threads.count; i++) {
        AUTO(mem_drop) char *name = mem_printf("%s/stat", threads.items[i]);
        AUTO(buf_free) struct buf text = { 0 };
        const char *end =
            io_read_file(fd, name, 4096, &text) < 0 ? NULL : strrchr(buf_text(&text), ')');

        if (end && end[1] && end[2] && end[2] != 'X')
            worst = MAX(worst, strchr(order, end[2]) ?: strchr(order, 'R'));
    }
    return *worst;
}

static void send_signal(const struct standstill *s, int pid, int signal)
{
    census_signal(s->proc_fd, &(struct census_member){ .pid = pid }, signal);
}

/* True if it found all stopped. */
static bool sweep(struct standstill *s, bool sleepers_count, size_t *count)
{
    AUTO(strlist_free) struct strlist names = { 0 };
    bool still = true;

    *count = 0;
    dir_list(s->proc_fd, &names);
    for (size_t i = 0; i < names.count; i++) {
        int pid = (int)strtol(names.items[i], NULL, 10);

        if (pid <= INIT_PID || pid == s->helper_pid)
            continue;
        char state = state_of(s->proc_fd, names.items[i]);
        struct held *held = map_get(&s->seen, MAP_KEY(pid));
        bool known = held != NULL;

        if (!held) {
            held = mem_alloc(sizeof(*held));
            map_put(&s->seen, MAP_KEY(pid), held);
        }
        ++*count;
        /* One that has just ended may have forked first. A tracer's stop may be brief. */
        still &= known && state != 'R' && (state != 'D' || !sleepers_count);
        if (state == 'R' || (!known && state != 'T')) {
            held->by_us = true;
            send_signal(s, pid, SIGSTOP);
        }
    }
    return still;
}

size_t standstill_begin(struct standstill *s)
{
    int64_t began_ns = clock_monotonic_ns(), waited_ms = 0;
    size_t count;

    while (!sweep(s, waited_ms < SLEEPER_MS, &count) && waited_ms < PATIENCE_MS) {
        usleep(PAUSE_US);
        waited_ms = (clock_monotonic_ns() - began_ns) / NS_PER_MS;
    }
    return count;
}

void standstill_end(struct standstill *s)
{
    AUTO(mem_drop) int *pids = NULL;
    size_t count = 0;

    for (struct map_iter it = { 0 }; map_next(&s->seen, &it);)
        if (((struct held *)it.value)->by_us)
            memcpy(ARRAY_PUSH(pids, count), it.key.data, sizeof(*pids));
    while (count)
        send_signal(s, pids[--count], SIGCONT);
    map_clear(&s->seen, free);
}
