/*
 * Logs and refuses denied calls, and serves the few allowed ones that the eBPF sensor must hold.
 * Letting a held call go on decides nothing, so the job gains nothing by changing its arguments.
 */
#include "recorder/listener.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "recorder/tracee.h"

/* Linux 6.6: wake the other side on this CPU. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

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
static void answer(const struct listener *l, const struct seccomp_notif *request, int errnum,
                   bool go_on)
{
    struct seccomp_notif_resp response = {
        .id = request->id,
        .error = -errnum,
        .flags = go_on ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0,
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
        return answer(l, request, errnum, false);
    }
    tracee_call_start(&held, &thread, (unsigned)request->data.nr, request->data.args);
    tracee_read_objects(&held, &thread);
    if (request->data.nr == __NR_memfd_create) {
        int errnum = make_memfd(l->target, l->sensor, request, &held.record);

        if (errnum)
            answer(l, request, errnum, false);
        return;
    }
    decoder_before_call(decoder, &held.record);
    /* Only a truncate by name leaves a descriptor of the recorder's own mount. */
    if (held.record.text[TEXT_NAME].len)
        l->sensor->ops->lend(l->sensor, thread.tid, fd_take(&held.record.fd), false);
    answer(l, request, 0, true);
}

static bool receive(void *listener, void *request)
{
    const struct listener *l = listener;

    _Static_assert(sizeof(struct seccomp_notif) <= POOL_REQUEST_BYTES, "a request fits");
    return ioctl(l->target->notify_fd, SECCOMP_IOCTL_NOTIF_RECV, request) == 0;
}

static void serve(void *listener, const void *request)
{
    struct listener *l = listener;

    feed_lock(l->feed);
    serve_call(l, request);
    feed_unlock(l->feed);
}

int listener_start(struct listener *l, struct error *err)
{
    int fd = l->target->notify_fd;

    ioctl(fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    return pool_start(&(struct pool_work){ fd, receive, serve, l, false }, &l->pool, err);
}
