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

void listener_serve(const struct recorder_target *target, struct sensor *sensor,
                    struct decoder *decoder)
{
    AUTO(tracee_call_free) struct tracee_call held = TRACEE_CALL_INIT;
    struct seccomp_notif request = { 0 };
    struct tracee_status status = { 0 };

    if (ioctl(target->notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return;
    struct seccomp_notif_resp response = { .id = request.id };

    tracee_status((pid_t)request.pid, &status);
    sensor->ops->drain(sensor);

    struct tracee thread = { (pid_t)request.pid, status.process, status.job_pid };

    if (!is_held(sensor, &request.data)) {
        response.error = -target->denial_errno(&request.data);
        decoder_denied(decoder, status.job_pid, &request.data, -response.error);
    } else {
        tracee_call_start(&held, &thread, (unsigned)request.data.nr, request.data.args);
        tracee_read_objects(&held, &thread);
        if (request.data.nr == __NR_memfd_create) {
            response.error = -make_memfd(target, sensor, &request, &held.record);
            if (response.error == 0)
                return;
        } else {
            decoder_before_call(decoder, &held.record);
            /* Only a truncate by name leaves a descriptor of the recorder's own mount. */
            if (held.record.text[TEXT_NAME].len)
                sensor->ops->lend(sensor, thread.tid, fd_take(&held.record.fd), false);
            response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        }
    }
    /* This fails only if the thread is gone, or will make the call again. */
    ioctl(target->notify_fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}
