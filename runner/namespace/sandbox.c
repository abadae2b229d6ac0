/* A sandbox's life, as the runner sees it. */
#include "runner/namespace/sandbox.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/mem.h"
#include "runner/namespace/channel.h"
#include "runner/namespace/seccomp.h"
#include "runner/namespace/state.h"

static struct sandbox *sandbox_new(void)
{
    struct sandbox *s = mem_alloc(sizeof(*s));

    s->init_fd = s->control_fd = s->gate_fd = s->terminal_fd = -1;
    s->mount_namespace_fd = s->net_namespace_fd = s->user_namespace_fd = -1;
    s->target.root_fd = s->target.notify_fd = s->target.cgroup_fd = -1;
    s->target.denial_errno = seccomp_denial_errno;
    return s;
}

static bool has_right(void *sandbox, int fd, int right)
{
    return identity_has_right(&((const struct sandbox *)sandbox)->id, fd, right);
}

int sandbox_create(const struct sandbox_spec *spec, struct sandbox **out, struct error *err)
{
    if (!spec->root.folder && (spec->policy->image || spec->policy->user_root))
        return error_fail(err, EINVAL, "the sandbox was given no root folder for the image");
    struct sandbox *s = sandbox_new();
    int rc = sandbox_start(s, spec, false, err);

    /* Only trying shows whether the kernel takes a file system as a lower layer. */
    if (rc == -EINVAL && s->failed_mount &&
        strcmp(s->view.mounts[s->failed_mount].path, spec->workspace) == 0) {
        sandbox_free(s);
        s = sandbox_new();
        rc = sandbox_start(s, spec, true, err);
    }
    if (rc < 0) {
        sandbox_free(s);
        return rc;
    }
    s->target.uid = s->id.host_uid;
    s->target.gid = s->id.host_gid;
    s->target.read_only = &s->read_only;
    for (size_t i = 1; i < s->view.mount_count; i++)
        if (!view_is_place(&s->view.mounts[i]))
            strlist_add(&s->read_only, s->view.mounts[i].path);
    if (s->id.is_root)
        strlist_add(&s->read_only, "/proc");
    /* A microVM's job runs in the guest's own sandbox, which has every ID. */
    if (s->id.is_root && !s->id.has_range && spec->policy->isolation != ISOLATION_MICROVM)
        strlist_add(&s->notes, "Root is the image's only user here, so changes of owner have no "
                               "effect; with sudo it has them all.");
    s->target.context = s;
    if (s->id.privileged)
        s->target.has_right = has_right;
    else
        s->target.before_folder_rename = sandbox_before_folder_rename;
    s->meter = disk_meter_new(&s->target, s->scratch.fd, s->user_namespace_fd,
                              spec->policy->limits[LIMIT_DISK].value);
    *out = s;
    return 0;
}

const struct recorder_target *sandbox_target(const struct sandbox *s)
{
    return &s->target;
}

int sandbox_terminal_fd(const struct sandbox *s)
{
    return s->terminal_fd;
}

static int make_socket(void *argument)
{
    const int *how = argument;
    int fd = socket(how[0], how[1] | SOCK_CLOEXEC, how[2]);

    return fd < 0 ? -errno : fd;
}

int sandbox_socket(struct sandbox *s, int domain, int type, int protocol, struct error *err)
{
    int how[] = { domain, type, protocol };
    int fd = identity_call(s->user_namespace_fd, s->net_namespace_fd, make_socket, how);

    return fd < 0 ? error_set(err, fd, "make a socket in the sandbox") : fd;
}

int sandbox_release(struct sandbox *s, struct error *err)
{
    int rc = channel_send(s->gate_fd, &(struct message){ .kind = MESSAGE_PROCEED });

    return rc < 0 ? error_set(err, rc, "release the job") : 0;
}

int sandbox_report_fd(const struct sandbox *s)
{
    return s->control_fd;
}

int sandbox_read_report(struct sandbox *s, struct sandbox_report *out)
{
    struct message status, failure;
    int rc = channel_receive(s->control_fd, &status, 0);

    if (rc < 0)
        return rc;
    *out = (struct sandbox_report){ .wait_status = status.value };
    if (!WIFSTOPPED(status.value) && channel_receive(s->gate_fd, &failure, MSG_DONTWAIT) == 0)
        out->exec_errno = failure.value;
    return 0;
}

/* Through init, within whose namespace a reused process ID can harm nothing of the host's. */
void sandbox_signal(struct sandbox *s, int signal)
{
    struct pollfd room = { s->control_fd, POLLOUT, 0 };

    if (poll(&room, 1, 0) == 1)
        channel_send(s->control_fd, &(struct message){ .kind = MESSAGE_SIGNAL, .value = signal });
}

void sandbox_kill(struct sandbox *s)
{
    if (s->init_fd >= 0)
        syscall(SYS_pidfd_send_signal, s->init_fd, SIGKILL, NULL, 0);
}

/* The kernel lets init go only after every other process of its namespace. */
void sandbox_wait(struct sandbox *s)
{
    siginfo_t info;

    while (s->init_fd >= 0 && waitid(P_PIDFD, s->init_fd, &info, WEXITED) < 0 && errno == EINTR)
        continue;
    s->over = true;
}

uint64_t sandbox_disk_bytes(const struct sandbox *s)
{
    return disk_meter_read(s->meter, s->over);
}

void sandbox_free(struct sandbox *s)
{
    if (!s)
        return;
    int *fds[] = { &s->init_fd,          &s->control_fd,        &s->gate_fd,
                   &s->terminal_fd,      &s->target.root_fd,    &s->target.notify_fd,
                   &s->net_namespace_fd, &s->user_namespace_fd, &s->mount_namespace_fd };

    sandbox_kill(s);
    sandbox_wait(s);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_drop(fds[i]);
    for (size_t i = 0; i < s->target.place_count; i++) {
        fd_drop(&s->places[i].live_fd);
        fd_drop(&s->places[i].pristine_fd);
        fd_drop(&s->places[i].upper_fd);
    }
    view_free(&s->view);
    scratch_remove(&s->scratch);
    strlist_free(&s->read_only);
    strlist_free(&s->notes);
    free(s->places);
    free(s->meter);
    free(s);
}
