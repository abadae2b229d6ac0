/*
 * A seccomp notification would let a signal fail the exec with EINTR, so fanotify holds it instead.
 * By then the kernel may hold the lock that attaching needs, until the exec is nearly done. The
 * worker therefore lets the exec go on first, and attaches second; it loses no race, because it
 * shares one CPU with the thread and runs before it. The sensor counts execs, so a miss is known.
 */
#include "recorder/exec_hold.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "recorder/auxv.h"
#include "recorder/cpu_share.h"
#include "recorder/permit.h"
#include "recorder/pool.h"
#include "recorder/tracee.h"

enum {
    EXECS_BEFORE_PASSING =
        16, /* a mark on a file slows the unmount, which a short job would feel */
    LOAD_BYTES = 128,
};

/* What a held thread has opened so far. */
static char one_file, more_files;

static const char *set_held(struct exec_hold *h, pid_t tid, bool held)
{
    pthread_mutex_lock(&h->lock);

    const char *was = map_remove(&h->held, MAP_KEY(tid));

    if (held)
        map_put(&h->held, MAP_KEY(tid), was ? &more_files : &one_file);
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
    permit_allow(h->fd, event);
    close(event->fd);
    return false;
}

/* A file that leads to another, and cannot change, need not be held: the last of them will be. */
static void pass_from_now_on(const struct exec_hold *h, int file_fd)
{
    struct statvfs mount;

    if (__atomic_load_n(&h->hidden, __ATOMIC_RELAXED) >= EXECS_BEFORE_PASSING &&
        fstatvfs(file_fd, &mount) == 0 && (mount.f_flag & ST_RDONLY))
        fanotify_mark(h->fd, FAN_MARK_ADD | FAN_MARK_IGNORED_MASK, FAN_OPEN_EXEC_PERM, file_fd,
                      NULL);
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

/* The thread wakes on this CPU, whose caches are warm, if it cannot run before it has its own. */
static void let_go(pid_t tid, int stop, const struct cpu_share *cpu)
{
    bool preempts = cpu && sched_getscheduler(0) == SCHED_FIFO;

    if (cpu && !preempts)
        cpu_share_give_back(cpu, tid);
    /* If it was killed meanwhile, its parent learns of that only after its tracer. */
    while (tid > 0 && ptrace(PTRACE_DETACH, tid, 0, stop >> 16 ? 0 : WSTOPSIG(stop)) < 0)
        tid = wait_for_stop(&stop);
    if (preempts && tid > 0)
        cpu_share_give_back(cpu, tid);
}

/* Whether no other thread of this machine could run now. */
static bool runs_alone(const struct exec_hold *h)
{
    char text[LOAD_BYTES] = "";

    return pread(h->load_fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, " 1/");
}

static void serve(void *context, const void *request)
{
    struct exec_hold *h = context;
    const struct fanotify_event_metadata *event = request;
    AUTO(fd_drop) int file_fd = event->fd;
    struct cpu_share cpu = { 0 };
    struct tracee_status status = { 0 };
    uint64_t random_address;
    int stop = 0;

    /* The thread is held even if it has chosen other CPUs, but never behind another's work. */
    if (cpu_share_go(&cpu, runs_alone(h) ? -1 : tracee_cpu(event->pid)))
        cpu_share_suits(&cpu, event->pid);

    bool pinned = cpu_share_bring(&cpu, event->pid);

    /* A thread that execs takes its leader's ID, and only a leader can be sent signal 0 like this.
     */
    if (syscall(SYS_tgkill, event->pid, event->pid, 0) < 0)
        tracee_status(event->pid, &status);
    permit_allow(h->fd, event);

    bool attached = ptrace(PTRACE_SEIZE, event->pid, 0, PTRACE_O_TRACEEXEC) == 0;

    /* An exec that fails makes no stop of its own. */
    if (attached && ptrace(PTRACE_INTERRUPT, event->pid, 0, 0) < 0)
        ptrace(PTRACE_INTERRUPT, status.process, 0, 0);

    pid_t tid = attached ? wait_for_stop(&stop) : -1;

    /* A program that was killed before its first step read no clock either. */
    if (tid > 0 ? is_new_program(tid, stop) && auxv_hide_vdso(tid, &random_address) : attached)
        __atomic_add_fetch(&h->hidden, 1, __ATOMIC_RELAXED);
    if (set_held(h, event->pid, false) == &more_files && tid > 0)
        pass_from_now_on(h, file_fd);
    if (tid > 0)
        let_go(tid, stop, pinned ? &cpu : NULL);
    else if (pinned && !attached)
        cpu_share_give_back(&cpu, event->pid);
    cpu_share_leave(&cpu);
}

/* Nothing can be run from a mount that refuses the mark, such as /proc. */
static void mark(const struct exec_hold *h, int root_fd, const char *path)
{
    fanotify_mark(h->fd, FAN_MARK_ADD | FAN_MARK_MOUNT | FAN_MARK_DONT_FOLLOW, FAN_OPEN_EXEC_PERM,
                  root_fd, path[1] ? path + 1 : ".");
}

int exec_hold_start(struct exec_hold *h, const struct recorder_target *target, struct error *err)
{
    h->fd = permit_group(err);
    if (h->fd < 0)
        return h->fd;
    mark(h, target->root_fd, "/");
    for (size_t i = 0; i < target->place_count; i++)
        mark(h, target->root_fd, target->places[i].path);
    for (size_t i = 0; target->read_only && i < target->read_only->count; i++)
        mark(h, target->root_fd, target->read_only->items[i]);
    pthread_mutex_init(&h->lock, NULL);
    h->load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);

    int rc = pool_start(&(struct pool_work){ h->fd, receive, serve, h, true }, &h->pool, err);

    if (rc < 0)
        fd_drop(&h->load_fd);
    return rc;
}

void exec_hold_stop(struct exec_hold *h)
{
    if (!h->pool)
        return;
    pool_stop(TAKE(h->pool));
    fd_drop(&h->load_fd);
    map_clear(&h->held, NULL);
}
