/*
 * A job asks for the time, and for the status of files, more often than for anything else that is
 * recorded. Rather than stop it a second time for the answer, the tracer asks the kernel the same
 * question while the job waits. This feeds only the inputs for replay, never an event.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "recorder/traced.h"

enum {
    OVERFLOW_ID = 65534 /* what a user namespace shows for an ID that it lacks */
};

static void read_id_map(pid_t pid, const char *name, struct id_map *out)
{
    AUTO(buf_free) struct buf text = { 0 };

    tracee_read_file(pid, name, &text);
    for (char *at = text.data; at && out->count < COUNT_OF(out->ranges); out->count++) {
        struct id_range *range = &out->ranges[out->count];

        range->inside = (uint32_t)strtoul(at, &at, 10);
        range->outside = (uint32_t)strtoul(at, &at, 10);
        range->count = (uint32_t)strtoul(at, &at, 10);
        if (range->count == 0)
            break;
    }
}

void trace_stat_start(struct tracer *t, const struct recorder_target *target)
{
    t->root_fd = target->root_fd;
    read_id_map(target->pid, "uid_map", &t->uids);
    read_id_map(target->pid, "gid_map", &t->gids);
}

static uint32_t id_inside(const struct id_map *map, uint32_t id)
{
    for (size_t i = 0; i < map->count; i++)
        if (id - map->ranges[i].outside < map->ranges[i].count)
            return id - map->ranges[i].outside + map->ranges[i].inside;
    return OVERFLOW_ID;
}

static int stat_name(const struct tracer *t, const struct record *r, bool follow, struct stat *out)
{
    struct span name = r->text[TEXT_NAME];
    bool absolute = span_starts(name, "/") && !(r->head.flags & WIRE_RELATIVE);
    AUTO(mem_drop)
    char *path =
        absolute ? NULL : mem_printf("%.*s/%.*s", SPAN_ARG(r->text[TEXT_BASE]), SPAN_ARG(name));
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW),
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    const char *whole = absolute ? name.data : path;

    /* The links of /proc and /dev would lead the tracer somewhere else than the job. */
    if (strncmp(whole, "/proc", 5) == 0 || strncmp(whole, "/dev", 4) == 0)
        return -EXDEV;
    AUTO(fd_drop) int fd = (int)syscall(SYS_openat2, t->root_fd, whole, &how, sizeof(how));

    return fd < 0 || fstat(fd, out) < 0 ? error_code(errno) : 0;
}

bool trace_stat_at_once(struct tracer *t, struct thread *thread)
{
    struct record *r = &thread->call.record;
    unsigned nr = r->head.nr;
    int fd = (int)r->head.args[0], flags = nr == __NR_newfstatat ? (int)r->head.args[3] : 0;
    struct stat st;
    char link[64];
    int rc = -EINVAL;

    if (nr == __NR_statx)
        return false;
    snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread->id.tid, fd);
    if (r->text[TEXT_NAME].len)
        rc = stat_name(t, r, nr != __NR_lstat && !(flags & AT_SYMLINK_NOFOLLOW), &st);
    else if ((nr == __NR_fstat || (flags & AT_EMPTY_PATH)) && fd >= 0)
        rc = stat(link, &st) < 0 ? -EINVAL : 0;
    if (rc < 0 && rc != -ENOENT)
        return false;
    if (rc == 0) {
        st.st_uid = id_inside(&t->uids, st.st_uid);
        st.st_gid = id_inside(&t->gids, st.st_gid);
        r->text[TEXT_DATA] = span_from(&st, sizeof(st));
    }
    r->head.result = rc;
    r->head.file.token = (__u64)rc;
    decoder_take(t->feed->decoder, r);
    r->text[TEXT_DATA] = (struct span){ 0 };
    return true;
}

bool trace_clock_at_once(struct tracer *t, struct thread *thread)
{
    struct record *r = &thread->call.record;
    clockid_t clock = (clockid_t)r->head.args[0];
    pid_t tid = thread->id.tid;
    struct timespec now;

    /* The others count the CPU time of whoever asks. */
    if (r->head.nr != __NR_clock_gettime || clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID ||
        clock == CLOCK_THREAD_CPUTIME_ID || clock_gettime(clock, &now) < 0 ||
        !tracee_write_memory(tid, r->head.args[1], &now, sizeof(now)))
        return false;
    /* A call with no number is skipped, and returns what the register holds. */
    ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), 0);
    ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.orig_rax), -1L);
    if (t->replay) {
        trace_input_return(t, thread, 0);
        return true;
    }
    r->text[TEXT_DATA] = span_from(&now, sizeof(now));
    decoder_take(t->feed->decoder, r);
    r->text[TEXT_DATA] = (struct span){ 0 };
    return true;
}
