/* The job's first process, from its fork to its exec. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "runner/namespace/channel.h"
#include "runner/namespace/init.h"
#include "runner/namespace/seccomp.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

static int take_foreground(int terminal_fd, struct error *err)
{
    sigset_t signals;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    if (setpgid(0, 0) < 0 || (terminal_fd >= 0 && tcsetpgrp(terminal_fd, getpgrp()) < 0))
        return error_fail(err, errno, "give the job a process group");
    sigemptyset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    return 0;
}

static int shed_rights(const struct launch *l, struct error *err)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    uint32_t kept = l->id->is_root ? ROOT_CAPABILITIES : 0;
    struct __user_cap_data_struct caps[2] = { { .permitted = kept, .effective = kept } };
    struct rlimit core;

    /* Dumpable so that the recorder can attach; no code of the job's runs yet to do likewise. */
    if (syscall(SYS_capset, &header, caps) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        return error_fail(err, errno, "drop the job's capabilities");
    /* Out of memory, the kernel should take the job before init or the recorder. */
    io_write_file(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    /* The kernel hands no dump to the host's collector when the limit is exactly 1. */
    if (l->cores_leave && getrlimit(RLIMIT_CORE, &core) == 0 && core.rlim_max > 0) {
        core.rlim_cur = 1;
        setrlimit(RLIMIT_CORE, &core);
    }
    return 0;
}

static void inherit(const struct sandbox_root *root)
{
    struct rlimit stack;

    if (!root->stack_bytes || getrlimit(RLIMIT_STACK, &stack) < 0)
        return;
    umask(root->umask);
    stack.rlim_cur = root->stack_bytes < stack.rlim_max ? root->stack_bytes : stack.rlim_max;
    setrlimit(RLIMIT_STACK, &stack);
}

static int confine(const struct launch *l, struct error *err)
{
    struct message m = { .kind = MESSAGE_LISTENER, .value = landlock_version(), .fd_count = 1 };
    const struct sock_fprog *extra = l->spec->filters.extra;
    int rc = m.value ? landlock_confine(l->view, m.value, err) : 0;

    if (rc == 0 && l->spec->filters.fixed_addresses && personality(ADDR_NO_RANDOMIZE) < 0)
        rc = error_fail(err, errno, "turn address randomisation off");
    if (rc < 0)
        return rc;
    if ((m.fds[0] = seccomp_load_with_listener(&l->filter)) < 0)
        return error_fail(err, m.fds[0], "load the seccomp filter");
    if ((rc = channel_send(l->gate_fd, &m)) < 0)
        return error_fail(err, rc, "pass on the seccomp listener");
    close(m.fds[0]);
    if (extra && syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, extra) < 0)
        return error_fail(err, errno, "load the recorder's seccomp filter");
    return 0;
}

/* Text without a #! line, which a shell would run itself. */
static bool is_plain_script(const char *path)
{
    AUTO(fd_drop) int fd = access(path, X_OK) < 0 ? -1 : open(path, O_RDONLY | O_NONBLOCK);
    char head[128];
    ssize_t len = fd < 0 ? -1 : pread(fd, head, sizeof(head), 0);

    return len >= 0 && !span_starts(span_from(head, len), "#!") && !memchr(head, '\0', len);
}

static int execute(const struct launch *l, char *path, bool through_shell)
{
    l->shell_argv[1] = path;
    if (through_shell)
        syscall(SYS_execve, l->shell_argv[0], l->shell_argv, l->spec->envp);
    else
        syscall(SYS_execve, path, l->spec->argv, l->spec->envp);
    return -errno;
}

void job_main(const struct launch *l, int terminal_fd)
{
    struct message m = { .kind = MESSAGE_WAITING };
    struct error err = { .text = "" };
    char path[PATH_MAX];
    int rc = take_foreground(terminal_fd, &err);

    inherit(&l->spec->root);
    if (rc == 0)
        rc = shed_rights(l, &err);
    if (rc == 0 && chdir(l->spec->cwd) < 0)
        rc = error_fail(&err, errno, "change to %s", l->spec->cwd);
    int found = programs_find(l->spec->argv[0], l->spec->envp, path, sizeof(path));
    bool is_script = found == 0 && is_plain_script(path);

    if (rc == 0)
        rc = confine(l, &err);
    if (rc == 0) {
        if (write(l->gate_fd, &m, sizeof(m)) < 0 ||
            TEMP_FAILURE_RETRY(read(l->gate_fd, &m, sizeof(m))) <= 0)
            _exit(EXIT_CANNOT_RUN);
        rc = found < 0 ? found : execute(l, path, is_script);
    }
    channel_send_error(l->gate_fd, MESSAGE_FAILED, rc, 0, &err);
    _exit(rc == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}
