/*
 * A seccomp notification would let a signal fail the exec with EINTR, so fanotify holds it instead.
 * By then the kernel may hold the lock that attaching needs, until the exec is nearly done. The
 * worker therefore lets the exec go on first, and attaches second; it loses no race, because it
 * shares one CPU with the thread and runs before it. The sensor counts execs, so a miss is known.
 */
#include "recorder/exec_hold.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/fanotify.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "recorder/auxv.h"
#include "recorder/pool.h"
#include "recorder/tracee.h"

static void allow(const struct exec_hold *h, int event_fd)
{
    struct fanotify_response response = { event_fd, FAN_ALLOW };

    io_write_all(h->fd, &response, sizeof(response));
}

/* Marks the thread as held or not; returns whether it was. */
static bool set_held(struct exec_hold *h, pid_t tid, bool held)
{
    pthread_mutex_lock(&h->lock);

    bool was = held ? map_put(&h->held, MAP_KEY(tid), h) : map_remove(&h->held, MAP_KEY(tid));

    pthread_mutex_unlock(&h->lock);
    return was;
}

/* One exec opens the script, the program and the loader; only the first needs a worker. */
static bool receive(void *context, void *request)
{
    struct exec_hold *h = context;
    struct fanotify_event_metadata *event = request;

    if (read(h->fd, event, sizeof(*event)) != sizeof(*event) || event->fd < 0)
        return false;
    if (!set_held(h, event->pid, true))
        return true;
    allow(h, event->fd);
    close(event->fd);
    return false;
}

static bool is_new_program(pid_t tid, int status)
{
    struct user_regs_struct registers;

    if (status >> 16 == PTRACE_EVENT_EXEC)
        return true;
    return ptrace(PTRACE_GETREGS, tid, 0, &registers) == 0 && registers.rax == 0 &&
           (registers.orig_rax == SYS_execve || registers.orig_rax == SYS_execveat);
}

/* The ID of the stopped thread, which an exec may have changed; -1 once it is dead. */
static pid_t wait_for_stop(int *status)
{
    pid_t tid = (pid_t)TEMP_FAILURE_RETRY(waitpid(-1, status, __WALL | __WNOTHREAD));

    return tid > 0 && WIFSTOPPED(*status) ? tid : -1;
}

static void serve(void *context, const void *request)
{
    struct exec_hold *h = context;
    const struct fanotify_event_metadata *event = request;
    cpu_set_t here, ours, theirs;
    struct tracee_status status = { 0 };
    uint64_t random_address;
    int stop = 0;

    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);

    bool pinned = sched_getaffinity(0, sizeof(ours), &ours) == 0 &&
                  sched_getaffinity(event->pid, sizeof(theirs), &theirs) == 0 &&
                  sched_setaffinity(0, sizeof(here), &here) == 0;

    if (pinned)
        sched_setaffinity(event->pid, sizeof(here), &here);
    /* A thread that execs takes its leader's ID, and only a leader can be sent signal 0 like this.
     */
    if (syscall(SYS_tgkill, event->pid, event->pid, 0) < 0)
        tracee_status(event->pid, &status);
    allow(h, event->fd);

    bool attached = ptrace(PTRACE_SEIZE, event->pid, 0, PTRACE_O_TRACEEXEC) == 0;

    /* An exec that fails makes no stop of its own. */
    if (attached && ptrace(PTRACE_INTERRUPT, event->pid, 0, 0) < 0)
        ptrace(PTRACE_INTERRUPT, status.process, 0, 0);
    close(event->fd);

    pid_t tid = attached ? wait_for_stop(&stop) : -1;

    /* A program that was killed before its first step read no clock either. */
    if (tid > 0 ? is_new_program(tid, stop) && auxv_hide_vdso(tid, &random_address) : attached)
        __atomic_add_fetch(&h->hidden, 1, __ATOMIC_RELAXED);
    set_held(h, event->pid, false);
    if (pinned && (tid > 0 || !attached))
        sched_setaffinity(tid > 0 ? tid : event->pid, sizeof(theirs), &theirs);
    /* If it was killed meanwhile, its parent learns of that only after its tracer. */
    while (tid > 0 && ptrace(PTRACE_DETACH, tid, 0, stop >> 16 ? 0 : WSTOPSIG(stop)) < 0)
        tid = wait_for_stop(&stop);
    if (pinned)
        sched_setaffinity(0, sizeof(ours), &ours);
}

/* Nothing can be run from a mount that refuses the mark, such as /proc. */
static void mark(const struct exec_hold *h, int root_fd, const char *path)
{
    fanotify_mark(h->fd, FAN_MARK_ADD | FAN_MARK_MOUNT | FAN_MARK_DONT_FOLLOW, FAN_OPEN_EXEC_PERM,
                  root_fd, path[1] ? path + 1 : ".");
}

int exec_hold_start(struct exec_hold *h, const struct recorder_target *target, struct error *err)
{
    h->fd = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE |
                              FAN_UNLIMITED_MARKS | FAN_REPORT_TID,
                          O_RDONLY | O_LARGEFILE | O_CLOEXEC | O_NOATIME);
    if (h->fd < 0)
        return error_set(err, errno, "start fanotify");
    mark(h, target->root_fd, "/");
    for (size_t i = 0; i < target->place_count; i++)
        mark(h, target->root_fd, target->places[i].path);
    for (size_t i = 0; target->read_only && i < target->read_only->count; i++)
        mark(h, target->root_fd, target->read_only->items[i]);
    pthread_mutex_init(&h->lock, NULL);
    return pool_start(&(struct pool_work){ h->fd, receive, serve, h, true }, &h->pool, err);
}

void exec_hold_stop(struct exec_hold *h)
{
    pool_stop(TAKE(h->pool));
    map_clear(&h->held, NULL);
}
