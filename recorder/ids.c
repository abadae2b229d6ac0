/*
 * Sets ns_last_pid for a replay. Only a process inside the PID namespace can, and only with a
 * capability that the job lacks, which also keeps the job from tracing it. The helper holds
 * nothing but its socket and that file, and dies with the namespace.
 */
#include "recorder/ids.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"

/* Another thread may hold a lock of the C library, so the children make plain calls only. */
static pid_t plain_fork(void)
{
    return (pid_t)syscall(SYS_fork);
}

static int set_last(int file_fd, uint32_t id)
{
    char digits[16], *at = digits + sizeof(digits);

    for (uint32_t last = id - 1; last || at == digits + sizeof(digits); last /= 10)
        *--at = (char)('0' + last % 10);
    return pwrite(file_fd, at, (size_t)(digits + sizeof(digits) - at), 0) < 0 ? errno : 0;
}

static void answer(int rc)
{
    if (write(STDIN_FILENO, &rc, sizeof(rc)) < 0)
        syscall(SYS_exit_group, 1);
}

/* The first process inside takes an ID that the job needs, so it hands over to a second. */
static int serve_inside(uint32_t helper_id)
{
    int file_fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    int rc = file_fd < 0 ? errno : set_last(file_fd, helper_id);
    uint32_t id;

    if (rc != 0)
        return rc;
    pid_t helper = plain_fork();

    if (helper != 0)
        return helper < 0 ? errno : 0;
    while (read(STDIN_FILENO, &id, sizeof(id)) == sizeof(id))
        answer(set_last(file_fd, id));
    return 0;
}

static int enter(int socket_fd, int namespace_fd, uint32_t helper_id)
{
    int owner_fd = ioctl(namespace_fd, NS_GET_USERNS), status = 0;

    /* EINVAL: the namespace belongs to the user namespace that we are in, as it does for root. */
    if (owner_fd < 0 || (setns(owner_fd, CLONE_NEWUSER) < 0 && errno != EINVAL) ||
        setns(namespace_fd, CLONE_NEWPID) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        dup2(socket_fd, STDIN_FILENO) < 0 || syscall(SYS_close_range, 1, ~0U, 0) < 0)
        return errno;
    pid_t first = plain_fork();

    if (first == 0)
        syscall(SYS_exit_group, serve_inside(helper_id));
    return first < 0 || waitpid(first, &status, 0) < 0 ? errno : WEXITSTATUS(status);
}

int ids_open(pid_t job_pid, uint32_t helper_id, int *out_fd, struct error *err)
{
    char path[40];
    int pair[2], status = 0;

    snprintf(path, sizeof(path), "/proc/%d/ns/pid", job_pid);
    AUTO(fd_drop) int namespace_fd = open(path, O_RDONLY | O_CLOEXEC);

    if (namespace_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set(err, errno, "open the job's PID namespace");
    AUTO(fd_drop) int ours = pair[0];
    AUTO(fd_drop) int theirs = pair[1];
    pid_t child = plain_fork();

    if (child == 0)
        syscall(SYS_exit_group, enter(theirs, namespace_fd, helper_id));
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        ;
    if (child < 0 || status != 0)
        return error_set(err, child < 0 ? errno : WEXITSTATUS(status),
                         "take charge of the job's process IDs");
    *out_fd = fd_take(&ours);
    return 0;
}

int ids_choose(int fd, uint32_t id)
{
    int rc = EPIPE;

    if (send(fd, &id, sizeof(id), MSG_NOSIGNAL) < 0 || recv(fd, &rc, sizeof(rc), 0) < 0)
        rc = errno;
    return -rc;
}
