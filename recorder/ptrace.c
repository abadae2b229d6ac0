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

    if (!thread)
        return;
    tracee_call_free(&thread->call);
    free(thread->watched);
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
static struct thread *adopt(struct tracer *t, pid_t tid, struct thread *creator)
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
    trace_unpair_child(t, tid);
    if (t->replay)
        serve_forked(t, thread, status.job_tid);
    if (creator) {
        trace_watch_inherit(t, thread, creator);
        decoder_infer_writes(t->feed->decoder, creator->id.job_pid);
        tracee_record_start(&t->scratch, &creator->id, WIRE_FORK);
        t->scratch.record.head.args[FORK_PROCESS] = is_process ? status.job_pid : 0;
        t->scratch.record.head.args[FORK_THREAD] = (__u64)tid;
        t->scratch.record.head.args[FORK_JOB_THREAD] = status.job_tid;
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
    trace_watch_inherit(t, thread, leader);
    thread_free(map_put(&t->threads, MAP_KEY(tid), thread));
    return thread;
}

static bool is_fork(unsigned nr)
{
    return nr == __NR_clone || nr == __NR_fork || nr == __NR_vfork;
}

static void enter_call(struct tracer *t, struct thread *thread)
{
    struct __ptrace_syscall_info info = { 0 };
    __u64 args[6];

    if (ptrace(PTRACE_GET_SYSCALL_INFO, thread->id.tid, sizeof(info), &info) <= 0)
        return;
    unsigned nr = (unsigned)info.seccomp.nr;

    memcpy(args, info.seccomp.args, sizeof(args));
    if (nr == __NR_sched_setaffinity)
        trace_refuse_pairs(t);
    else if (nr == __NR_sched_getaffinity || record_call(nr)->op == OP_EXEC)
        trace_unpair(t);
    else if (!trace_is_watching(t, thread))
        trace_pair(t, thread->id.tid);
    if (t->replay && is_fork(nr))
        thread->waits_to_fork = !serve_fork_enter(t, thread);
    else if (!t->replay || !serve_move_deadline(t, thread, nr, args))
        thread->in_call = trace_call_enter(t, thread, nr, args);
}

static void leave_call(struct tracer *t, struct thread *thread, int64_t result)
{
    bool in_call = thread->in_call;

    thread->in_call = false;
    serve_restore_deadline(thread);
    if (thread->step != STEP_NONE)
        trace_step_return(t, thread, result);
    /* The register starts as ENOSYS, and stays so if the call was never made. */
    if (in_call && result != -ENOSYS)
        trace_call_return(t, thread, result);
}

static void call_stop(struct tracer *t, struct thread *thread)
{
    struct __ptrace_syscall_info info = { 0 };
    __u64 args[6];

    if (ptrace(PTRACE_GET_SYSCALL_INFO, thread->id.tid, sizeof(info), &info) <= 0)
        return;
    memcpy(args, info.entry.args, sizeof(args));
    if (info.op == PTRACE_SYSCALL_INFO_EXIT)
        leave_call(t, thread, info.exit.rval);
    else if (info.op == PTRACE_SYSCALL_INFO_ENTRY)
        trace_step_enter(t, thread, (unsigned)info.entry.nr, args);
}

/* A thread that is killed during a call skips the stop after it. */
static void leave_last_call(struct tracer *t, struct thread *thread)
{
    errno = 0;

    long result = ptrace(PTRACE_PEEKUSER, thread->id.tid, offsetof(struct user, regs.rax), 0);

    /* An exec that worked has taken its name along, and its program will never run. */
    if (result == 0 && record_call(thread->call.record.head.nr)->op == OP_EXEC)
        thread->in_call = false;
    if (!errno)
        leave_call(t, thread, result);
}

static bool must_stop_again(struct tracer *t, struct thread *thread)
{
    return thread->in_call || thread->moved_register || thread->step != STEP_NONE ||
           trace_is_watching(t, thread) || (t->replay && t->replay->forking == thread->id.tid);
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
        call_stop(t, thread);
    } else if (event == PTRACE_EVENT_EXEC) {
        thread = after_exec(t, thread);
        thread->in_call = false;
        trace_exec(t, thread);
    } else if (event == PTRACE_EVENT_EXIT) {
        thread->waits_to_fork = false;
        thread->exiting = true;
        trace_unpair(t);
        if (thread->in_call)
            leave_last_call(t, thread);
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
    /* Whatever stops a thread next after it has entered a fork, that fork is over. */
    if (t->replay && event != PTRACE_EVENT_SECCOMP)
        serve_fork_done(t, tid);
    /* This fails only if the thread was killed, which is reported next. */
    if (!thread->waits_to_fork)
        ptrace(must_stop_again(t, thread) ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, deliver);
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
        if (t->replay)
            serve_fork_done(t, tid);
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
        add_thread(t, t->first_pid, &first)->place = (struct answers_place){ 1, 1 };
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

/* Each stop would send a SIGCHLD, and wake whichever thread does not block it, for nothing. */
static void silence_stops(void)
{
    struct sigaction action;

    if (sigaction(SIGCHLD, NULL, &action) < 0)
        return;
    action.sa_flags |= SA_NOCLDSTOP;
    sigaction(SIGCHLD, &action, NULL);
}

static int start(struct sensor *s, const struct recorder_target *target, struct feed *feed,
                 struct error *err)
{
    struct tracer *t = (struct tracer *)s;
    eventfd_t answer = 0;

    t->feed = feed;
    t->first_pid = target->pid;
    t->helps_renames = target->before_folder_rename != NULL;
    trace_stat_start(t, target);
    silence_stops();
    t->attach_fd = eventfd(0, EFD_CLOEXEC);

    int rc = t->attach_fd < 0 ? error_set(err, errno, "make an eventfd") : 0;

    if (rc == 0 && t->answers)
        rc = serve_open(t, t->answers, err);
    if (rc == 0)
        rc = sensor_thread(&t->thread, trace, t, err);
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
    if (t->pair.cpu.recorder)
        trace_unpair(t);
}

static bool mid_call(struct sensor *s)
{
    for (struct map_iter it = { 0 }; map_next(&((struct tracer *)s)->threads, &it);)
        if (((struct thread *)it.value)->in_call || ((struct thread *)it.value)->exiting)
            return true;
    return false;
}

static void stop(struct sensor *s)
{
    struct tracer *t = (struct tracer *)s;

    pthread_join(t->thread, NULL);
    feed_lock(t->feed);
    drain(s);
    feed_unlock(t->feed);
}

static void release(struct sensor *s, int mounts_fd)
{
    struct tracer *t = (struct tracer *)s;

    fd_drop(&mounts_fd);
    while (t->connecting_count)
        close(t->connecting[--t->connecting_count]);
    free(t->connecting);
    serve_close(t);
    map_clear(&t->threads, thread_free);
    tracee_call_free(&t->scratch);
    fd_drop(&t->attach_fd);
    free(t->filter.filter);
    free(t);
}

int ptrace_open(const struct recorder_options *options, struct sensor **out, struct error *err)
{
    static const struct sensor_ops ops = {
        .kind = SENSOR_PTRACE,
        .start = start,
        .drain = drain,
        .stop = stop,
        .release = release,
        .mid_call = mid_call,
    };
    struct sock_fprog filter;
    bool keeps_inputs = !options->audit || options->answers;
    int rc = trace_filter_build(keeps_inputs, options->answers != NULL, &filter, err);

    if (rc < 0)
        return rc;
    struct tracer *t = mem_alloc(sizeof(*t));

    t->filter = filter;
    t->keeps_inputs = keeps_inputs;
    t->answers = options->answers;
    t->sensor = (struct sensor){ &ops, { .extra = &t->filter }, -1, false };
    t->scratch.record.fd = t->attach_fd = -1;
    *out = &t->sensor;
    return 0;
}
