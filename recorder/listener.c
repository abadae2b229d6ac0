/*
 * Logs and refuses denied calls, and serves the few allowed ones that the eBPF sensor must hold.
 * Letting a held call go on decides nothing, so the job gains nothing by changing its arguments.
 */
#include "recorder/listener.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "recorder/auxv.h"
#include "recorder/tracee.h"

/* Linux 6.6: wake the other side on this CPU. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

enum {
    MAX_WORKERS = 64,
    WORKER_NICE = -15,
};

struct listener {
    const struct recorder_target *target;
    struct sensor *sensor;
    struct feed *feed;
    int stop_fd;
    pthread_mutex_t turn; /* held by the worker that is receiving */
    pthread_t workers[MAX_WORKERS];
    size_t worker_count;
    unsigned free_workers;
    bool over;
};

static bool is_held(const struct sensor *sensor, const struct seccomp_data *call)
{
    for (size_t i = 0; call->arch == AUDIT_ARCH_X86_64 && i < sensor->filters.held_count; i++)
        if (sensor->filters.held_calls[i] == call->nr)
            return true;
    return false;
}

/*
 * fanotify does not see a memfd, so the recorder makes it for the job and keeps a way to read it.
 * Returns 0 once the call is answered, or the errno to answer with.
 */
static int make_memfd(const struct recorder_target *target, struct sensor *sensor,
                      const struct seccomp_notif *request, const struct record *r)
{
    unsigned flags = (unsigned)request->data.args[1];

    if (r->head.flags & WIRE_CUT || !request->data.args[0])
        return EFAULT;
    /* Huge pages would be reserved in the recorder's name. */
    if (flags & MFD_HUGETLB)
        return EINVAL;
    AUTO(fd_drop) int fd = memfd_create(r->text[TEXT_NAME2].data, flags | MFD_CLOEXEC);

    if (fd < 0 || fchown(fd, target->uid, target->gid) < 0)
        return errno;
    struct seccomp_notif_addfd give = {
        .id = request->id,
        .flags = SECCOMP_ADDFD_FLAG_SEND,
        .srcfd = (unsigned)fd,
        .newfd_flags = flags & MFD_CLOEXEC ? O_CLOEXEC : 0,
    };

    sensor->ops->lend(sensor, (pid_t)request->pid, io_reopen(fd, O_RDONLY), true);
    return ioctl(target->notify_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &give) < 0 ? errno : 0;
}

/* This fails only if the thread is gone, or will make the call again. */
static void answer(const struct listener *l, const struct seccomp_notif *request, int errnum)
{
    struct seccomp_notif_resp response = {
        .id = request->id,
        .error = -errnum,
        .flags = errnum ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE,
    };

    ioctl(l->target->notify_fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void serve_call(struct listener *l, const struct seccomp_notif *request)
{
    AUTO(tracee_call_free) struct tracee_call held = TRACEE_CALL_INIT;
    struct decoder *decoder = l->feed->decoder;
    struct tracee_status status = { 0 };

    tracee_status((pid_t)request->pid, &status);
    l->sensor->ops->drain(l->sensor);

    struct tracee thread = { (pid_t)request->pid, status.process, status.job_pid };

    if (!is_held(l->sensor, &request->data)) {
        int errnum = l->target->denial_errno(&request->data);

        decoder_denied(decoder, status.job_pid, &request->data, errnum);
        return answer(l, request, errnum ? errnum : EPERM);
    }
    tracee_call_start(&held, &thread, (unsigned)request->data.nr, request->data.args);
    tracee_read_objects(&held, &thread);
    if (request->data.nr == __NR_memfd_create) {
        int errnum = make_memfd(l->target, l->sensor, request, &held.record);

        if (errnum)
            answer(l, request, errnum);
        return;
    }
    decoder_before_call(decoder, &held.record);
    /* Only a truncate by name leaves a descriptor of the recorder's own mount. */
    if (held.record.text[TEXT_NAME].len)
        l->sensor->ops->lend(l->sensor, thread.tid, fd_take(&held.record.fd), false);
    answer(l, request, 0);
}

static void cut_inputs(struct listener *l, const char *reason)
{
    feed_lock(l->feed);
    decoder_cut_inputs(l->feed->decoder, reason);
    feed_unlock(l->feed);
}

/* After an exec that failed, another worker may still be attached, and sees the next one too. */
static bool is_traced_by_job(pid_t tid)
{
    struct tracee_status status;
    char task[40];

    if (!tracee_status(tid, &status) || status.tracer == 0)
        return false;
    snprintf(task, sizeof(task), "/proc/self/task/%d", status.tracer);
    return access(task, F_OK) < 0;
}

/* Attaches for the moment of one exec, to hide the vDSO; debuggers then work as they do outside. */
static void hold_exec(struct listener *l, const struct seccomp_notif *request)
{
    pid_t tid = (pid_t)request->pid;
    uint64_t random_address;
    int status;

    if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXEC) < 0) {
        if (is_traced_by_job(tid))
            cut_inputs(l, "a program was started under a debugger, and read the clock unseen");
        return answer(l, request, 0);
    }
    answer(l, request, 0);
    /* An exec that fails makes no stop of its own. */
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    tid = (pid_t)TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL | __WNOTHREAD));
    while (tid > 0 && WIFSTOPPED(status)) {
        bool hidden = status >> 16 != PTRACE_EVENT_EXEC || auxv_hide_vdso(tid, &random_address);

        if (ptrace(PTRACE_DETACH, tid, 0, status >> 16 ? 0 : WSTOPSIG(status)) == 0) {
            if (!hidden)
                cut_inputs(l, "a program could read the clock unseen");
            return;
        }
        /* It was killed, and its parent learns of that only after its tracer. */
        tid = (pid_t)TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL | __WNOTHREAD));
    }
}

static void *work(void *listener);

static int add_worker(struct listener *l, struct error *err)
{
    __atomic_add_fetch(&l->free_workers, 1, __ATOMIC_RELAXED);

    int rc = sensor_thread(&l->workers[l->worker_count], work, l, err);

    if (rc < 0)
        __atomic_sub_fetch(&l->free_workers, 1, __ATOMIC_RELAXED);
    l->worker_count += rc == 0;
    return rc;
}

static bool receive(struct listener *l, struct seccomp_notif *request)
{
    struct pollfd sources[] = { { l->stop_fd, POLLIN, 0 }, { l->target->notify_fd, POLLIN, 0 } };
    bool received = false;

    pthread_mutex_lock(&l->turn);
    while (!l->over && !received) {
        *request = (struct seccomp_notif){ 0 };
        if (poll(sources, COUNT_OF(sources), -1) <= 0)
            continue;
        l->over = sources[0].revents || (sources[1].revents & (POLLHUP | POLLNVAL));
        received = !l->over && (sources[1].revents & POLLIN) &&
                   ioctl(sources[1].fd, SECCOMP_IOCTL_NOTIF_RECV, request) == 0;
    }
    if (received && __atomic_sub_fetch(&l->free_workers, 1, __ATOMIC_RELAXED) == 0 &&
        l->worker_count < MAX_WORKERS)
        add_worker(l, NULL);
    pthread_mutex_unlock(&l->turn);
    return received;
}

static void *work(void *listener)
{
    struct listener *l = listener;
    struct seccomp_notif request;

    setpriority(PRIO_PROCESS, (id_t)gettid(), WORKER_NICE);
    while (receive(l, &request)) {
        if (record_call((unsigned)request.data.nr)->op == OP_EXEC &&
            is_held(l->sensor, &request.data)) {
            hold_exec(l, &request);
        } else {
            feed_lock(l->feed);
            serve_call(l, &request);
            feed_unlock(l->feed);
        }
        __atomic_add_fetch(&l->free_workers, 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

int listener_start(const struct recorder_target *target, struct sensor *sensor, struct feed *feed,
                   struct listener **out, struct error *err)
{
    struct listener *l = mem_alloc(sizeof(*l));

    *l = (struct listener){ .target = target, .sensor = sensor, .feed = feed };
    l->stop_fd = eventfd(0, EFD_CLOEXEC);
    pthread_mutex_init(&l->turn, NULL);
    ioctl(target->notify_fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    pthread_mutex_lock(&l->turn);

    int rc = l->stop_fd < 0 ? error_set(err, errno, "make an eventfd") : add_worker(l, err);

    pthread_mutex_unlock(&l->turn);
    if (rc < 0)
        listener_stop(l);
    else
        *out = l;
    return rc;
}

void listener_stop(struct listener *l)
{
    if (!l)
        return;
    eventfd_write(l->stop_fd, 1);
    pthread_mutex_lock(&l->turn);
    l->over = true;
    pthread_mutex_unlock(&l->turn);
    for (size_t i = 0; i < l->worker_count; i++)
        pthread_join(l->workers[i], NULL);
    fd_drop(&l->stop_fd);
    pthread_mutex_destroy(&l->turn);
    free(l);
}
