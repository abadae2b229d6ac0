/*
 * The ptrace sensor, for any user: one thread traces every thread of the job, which a seccomp
 * filter stops on the calls of interest only.
 */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "recorder/trace_filter.h"
#include "recorder/traced.h"

enum {
    TRACE_OPTIONS = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                    PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT |
                    PTRACE_O_TRACESECCOMP | PTRACE_O_EXITKILL,
    SYSCALL_STOP = SIGTRAP | 0x80,
};

static void thread_free(void *pointer)
{
    struct thread *thread = pointer;

    if (thread)
        tracee_call_free(&thread->call);
    free(thread);
}

static struct thread *add_thread(struct tracer *t, pid_t tid, const struct tracee_status *status)
{
    struct thread *thread = mem_alloc(sizeof(*thread));

    thread->id = (struct tracee){ tid, status->process, status->job_pid };
    thread->call.record.fd = -1;
    map_put(&t->threads, MAP_KEY(tid), thread);
    return thread;
}

/* A new thread's first stop and its creator's report of it come in either order. */
static struct thread *adopt(struct tracer *t, pid_t tid, const struct thread *creator)
{
    struct thread *thread = map_get(&t->threads, MAP_KEY(tid));
    struct tracee_status status;

    /* One that is no longer traced has come and gone. */
    if (thread || !tracee_status(tid, &status) || status.tracer == 0)
        return thread;
    bool is_process = status.process == tid;
    pid_t above = is_process ? status.parent : status.process;

    if (!creator)
        creator = map_get(&t->threads, MAP_KEY(above));
    thread = add_thread(t, tid, &status);
    if (creator) {
        decoder_infer_writes(t->feed->decoder, creator->id.job_pid);
        tracee_record_start(&t->scratch, &creator->id, WIRE_FORK);
        t->scratch.record.head.args[0] = is_process ? status.job_pid : 0;
        decoder_take(t->feed->decoder, &t->scratch.record);
    }
    return thread;
}

static pid_t event_thread(pid_t tid)
{
    unsigned long message = 0;

    ptrace(PTRACE_GETEVENTMSG, tid, 0, &message);
    return (pid_t)message;
}

/* A thread that execs takes the leader's ID, and the leader's end is never reported. */
static struct thread *after_exec(struct tracer *t, struct thread *leader)
{
    pid_t tid = leader->id.tid, former = event_thread(tid);
    struct thread *thread = former == tid ? NULL : map_remove(&t->threads, MAP_KEY(former));

    if (!thread)
        return leader;
    trace_exit(t, leader, 0);
    thread->id.tid = tid;
    thread->reported_cpu_ns = leader->reported_cpu_ns;
    thread_free(map_put(&t->threads, MAP_KEY(tid), thread));
    return thread;
}

static void enter_call(struct tracer *t, struct thread *thread)
{
    struct __ptrace_syscall_info info = { 0 };
    __u64 args[6];

    if (ptrace(PTRACE_GET_SYSCALL_INFO, thread->id.tid, sizeof(info), &info) <= 0)
        return;
    memcpy(args, info.seccomp.args, sizeof(args));
    thread->in_call = trace_call_enter(t, thread, (unsigned)info.seccomp.nr, args);
}

/* Also for a thread that is killed during a call, which skips the stop after it. */
static void leave_call(struct tracer *t, struct thread *thread)
{
    long offset = offsetof(struct user, regs.rax);

    if (!thread->in_call)
        return;
    errno = 0;

    long result = ptrace(PTRACE_PEEKUSER, thread->id.tid, offset, 0);

    if (errno)
        return;
    thread->in_call = false;
    /* The register starts as ENOSYS, and stays so if the call was never made. */
    if (result != -ENOSYS)
        trace_call_return(t, thread, result);
}

static bool is_stop_signal(int signal)
{
    return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static void handle_stop(struct tracer *t, struct thread *thread, int status)
{
    int signal = WSTOPSIG(status), event = status >> 16, deliver = 0;
    pid_t tid = thread->id.tid;

    if (event == PTRACE_EVENT_SECCOMP) {
        enter_call(t, thread);
    } else if (signal == SYSCALL_STOP) {
        leave_call(t, thread);
    } else if (event == PTRACE_EVENT_EXEC) {
        thread = after_exec(t, thread);
        thread->in_call = false;
        trace_exec(t, thread);
    } else if (event == PTRACE_EVENT_EXIT) {
        leave_call(t, thread);
        trace_exiting(t, thread);
    } else if (event == PTRACE_EVENT_STOP && is_stop_signal(signal)) {
        ptrace(PTRACE_LISTEN, tid, 0, 0);
        return;
    } else if (event == 0) {
        trace_signal(t, thread, signal);
        deliver = signal;
    } else if (event != PTRACE_EVENT_STOP) {
        adopt(t, event_thread(tid), thread);
    }
    /* This fails only if the thread was killed, which is reported next. */
    ptrace(thread->in_call ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, deliver);
}

static void handle(struct tracer *t, pid_t tid, int status)
{
    struct decoder *d = t->feed->decoder;
    struct thread *thread = map_get(&t->threads, MAP_KEY(tid));

    /* A close must be on the tape before whatever its process does next. */
    if (decoder_has_unsaved(d))
        decoder_take_closes(d, thread ? thread->id.job_pid : 0);
    if (!thread)
        thread = adopt(t, tid, NULL);
    if (thread && WIFSTOPPED(status)) {
        handle_stop(t, thread, status);
    } else if (thread) {
        trace_exit(t, thread, status);
        thread_free(map_remove(&t->threads, MAP_KEY(tid)));
    } else if (WIFSTOPPED(status)) {
        /* Nothing runs unrecorded. */
        decoder_lost(d, "a thread could not be followed, and was killed", 1);
        kill(tid, SIGKILL);
        ptrace(PTRACE_CONT, tid, 0, 0);
    }
}

static void *trace(void *argument)
{
    struct tracer *t = argument;
    struct tracee_status first;
    bool attached = ptrace(PTRACE_SEIZE, t->first_pid, 0, TRACE_OPTIONS) == 0 &&
                    tracee_status(t->first_pid, &first);
    int status;

    if (attached)
        add_thread(t, t->first_pid, &first);
    eventfd_write(t->attach_fd, attached ? 1 : 1 + (unsigned)errno);
    while (attached) {
        pid_t tid = waitpid(-1, &status, __WALL | __WNOTHREAD);

        if (tid < 0 && errno != EINTR)
            break;
        feed_lock(t->feed);
        if (tid > 0)
            handle(t, tid, status);
        feed_unlock(t->feed);
    }
    return NULL;
}

static int start(struct sensor *s, const struct recorder_target *target, struct feed *feed,
                 struct error *err)
{
    struct tracer *t = (struct tracer *)s;
    eventfd_t answer = 0;

    t->feed = feed;
    t->first_pid = target->pid;
    t->helps_renames = target->before_folder_rename != NULL;
    t->attach_fd = eventfd(0, EFD_CLOEXEC);

    int rc = t->attach_fd < 0 ? error_set(err, errno, "make an eventfd")
                              : sensor_thread(&t->thread, trace, t, err);

    if (rc < 0)
        return rc;
    while (eventfd_read(t->attach_fd, &answer) < 0 && errno == EINTR)
        ;
    if (answer == 1)
        return 0;
    pthread_join(t->thread, NULL);
    rc = error_set(err, (int)answer - 1, "the ptrace sensor is unavailable: attach to the job");
    error_remedy(err, "sandtape must not itself be traced, and kernel.yama.ptrace_scope must be "
                      "below 3; or run with sudo for the eBPF sensor.");
    return rc;
}

static void drain(struct sensor *s)
{
    struct tracer *t = (struct tracer *)s;

    if (decoder_has_unsaved(t->feed->decoder))
        decoder_take_closes(t->feed->decoder, 0);
    trace_settle_connects(t);
}

static void stop(struct sensor *s)
{
    struct tracer *t = (struct tracer *)s;

    pthread_join(t->thread, NULL);
    feed_lock(t->feed);
    drain(s);
    feed_unlock(t->feed);
}

static void release(struct sensor *s)
{
    struct tracer *t = (struct tracer *)s;

    while (t->connecting_count)
        close(t->connecting[--t->connecting_count]);
    free(t->connecting);
    map_clear(&t->threads, thread_free);
    tracee_call_free(&t->scratch);
    fd_drop(&t->attach_fd);
    free(t->filter.filter);
    free(t);
}

int ptrace_open(struct sensor **out, struct error *err)
{
    static const struct sensor_ops ops = {
        .kind = SENSOR_PTRACE,
        .start = start,
        .drain = drain,
        .stop = stop,
        .release = release,
    };
    struct sock_fprog filter;
    int rc = trace_filter_build(&filter, err);

    if (rc < 0)
        return rc;
    struct tracer *t = mem_alloc(sizeof(*t));

    t->filter = filter;
    t->sensor = (struct sensor){ &ops, { .extra = &t->filter }, -1, -1, false };
    t->scratch.record.fd = t->attach_fd = -1;
    *out = &t->sensor;
    return 0;
}
