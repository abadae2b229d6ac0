/* The runner's half of a sandbox's start; init.c has the other. */
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/mem.h"
#include "runner/namespace/channel.h"
#include "runner/namespace/init.h"
#include "runner/namespace/layers.h"
#include "runner/namespace/seccomp.h"
#include "runner/namespace/state.h"
#include "runner/namespace/walk.h"
#include "runner/namespace/workspace.h"

static int explain_failure(struct sandbox *s, const struct message *m, struct error *err)
{
    if (m->kind == MESSAGE_REFUSED && (m->value == EPERM || m->value == EACCES))
        return identity_explain_refusal(m->value, err);
    int rc = error_set(err, m->value, "%s", m->text);

    s->failed_mount = m->mount;
    if (m->value == ENOSYS)
        error_remedy(err, "sandtape needs Linux 5.19 or later");
    else if (m->value == EPERM && identity_in_container())
        error_remedy(err, "a container must be privileged, or have --security-opt "
                          "systempaths=unconfined; see `sandtape doctor`");
    else if (span_starts(span_of(m->text), "mount an overlay on"))
        error_remedy(err, "load the overlay module, and set SANDTAPE_SCRATCH to a folder on ext4, "
                          "XFS, Btrfs or tmpfs");
    else if (m->mount && strcmp(s->view.mounts[m->mount].path, s->view.workspace) != 0)
        error_remedy(err, "leave it out with --hide %s", s->view.mounts[m->mount].path);
    return rc;
}

static int add_place(struct sandbox *s, const struct message *m, struct error *err)
{
    const struct view_mount *mount = &s->view.mounts[m->mount];
    struct recorder_place *place = ARRAY_PUSH(s->places, s->target.place_count);
    char name[LAYER_NAME_SIZE];

    s->target.places = s->places;
    *place = (struct recorder_place){ mount->path, m->fds[0], m->fds[1], -1 };
    if (!mount->source && !mount->has_additions)
        fd_drop(&place->pristine_fd);
    place->upper_fd =
        mount->kind == MOUNT_MEMORY
            ? fcntl(place->live_fd, F_DUPFD_CLOEXEC, 0)
            : openat(s->scratch.fd, layers_name(name, 'u', &s->view, m->mount), OPEN_FOLDER);
    return place->upper_fd < 0 ? error_set(err, errno, "open the changes to %s", mount->path) : 0;
}

static int take_message(struct sandbox *s, struct message *m, struct error *err)
{
    switch (m->kind) {
    case MESSAGE_FAILED:
    case MESSAGE_REFUSED:
        return explain_failure(s, m, err);
    case MESSAGE_SKIPPED: {
        AUTO(mem_drop)
        char *note = mem_printf("The job cannot see %s, which would not mount: %s.",
                                s->view.mounts[m->mount].path, strerror(m->value));

        strlist_add(&s->notes, note);
        break;
    }
    case MESSAGE_PLACE:
        return add_place(s, m, err);
    case MESSAGE_NAMESPACES:
        s->target.root_fd = m->fds[0];
        s->mount_namespace_fd = m->fds[1];
        s->net_namespace_fd = m->fds[2];
        s->user_namespace_fd = m->fds[3];
        if (s->id.privileged)
            fd_drop(&s->user_namespace_fd);
        break;
    case MESSAGE_TERMINAL:
        s->terminal_fd = m->fds[0];
        break;
    case MESSAGE_LISTENER:
        s->target.notify_fd = m->fds[0];
        s->target.pid = m->sender;
        s->landlock_version = m->value;
        break;
    default:
        break;
    }
    return 0;
}

/* Takes in messages up to one of the `last` kind, which is left in `m`. */
static int receive_until(struct sandbox *s, int fd, enum message_kind last, struct message *m,
                         struct error *err)
{
    int rc;

    do {
        rc = channel_receive(fd, m, 0);
        if (rc == -EPIPE) {
            error_format(err, 0, "the sandbox was killed as it started");
            error_remedy(err, "if there is a limit on memory, raise it");
        } else if (rc < 0) {
            error_format(err, -rc, "hear from the sandbox");
        } else {
            rc = take_message(s, m, err);
        }
    } while (rc == 0 && m->kind != last);
    return rc;
}

/* If init is gone, what it said last tells why. */
static void let_init_proceed(const struct sandbox *s)
{
    channel_send(s->control_fd, &(struct message){ .kind = MESSAGE_PROCEED });
}

static int open_channel(int *ours, int *theirs, struct error *err)
{
    int ends[2], on = 1;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "make a socket pair");
    *ours = ends[0];
    *theirs = ends[1];
    if (setsockopt(*ours, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0)
        return error_set(err, errno, "ask for the sender of messages");
    return 0;
}

/* Being born in a cgroup spares the 10 ms that moving there takes. Says in `placed` if it was. */
static pid_t fork_into(uint64_t flags, int cgroup_fd, int *pidfd, bool *placed)
{
    struct clone_args args = {
        .flags = flags | CLONE_INTO_CGROUP,
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = SIGCHLD,
        .cgroup = cgroup_fd,
    };
    long pid = cgroup_fd < 0 ? -1 : syscall(SYS_clone3, &args, sizeof(args));

    *placed = pid >= 0 || cgroup_fd < 0;
    if (pid < 0) /* containers refuse clone3 */
        pid = syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL);
    return pid < 0 ? -errno : (pid_t)pid;
}

static int clone_init(struct sandbox *s, struct launch *l, struct error *err)
{
    long flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_PIDFD | (s->id.privileged ? 0 : CLONE_NEWUSER);
    int cgroup_fd = l->spec->cgroups ? l->spec->cgroups->unified_fd : -1, pidfd = -1;
    sigset_t all, old;
    bool placed;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pid_t pid = fork_into(flags, cgroup_fd, &pidfd, &placed);

    if (pid == 0) {
        close(s->control_fd);
        close(s->gate_fd);
        init_main(l);
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (pid < 0)
        return identity_explain_refusal(-pid, err);
    s->init_pid = pid;
    s->init_fd = pidfd;

    AUTO(mem_drop) char *number = mem_printf("%d", pid);
    int rc = placed ? 0 : io_write_file(cgroup_fd, "cgroup.procs", number);

    return rc < 0 ? error_set(err, rc, "move the sandbox into its cgroup") : 0;
}

static bool cores_leave(void)
{
    AUTO(buf_free) struct buf pattern = { 0 };

    io_read_file(AT_FDCWD, "/proc/sys/kernel/core_pattern", 4096, &pattern);
    return buf_text(&pattern)[0] == '|';
}

static char **shell_arguments(char *const *argv)
{
    size_t count = 0;

    while (argv[count])
        count++;
    char **all = mem_alloc((count + 2) * sizeof(*all));

    all[0] = "/bin/sh";
    memcpy(all + 1, argv, count * sizeof(*all));
    return all;
}

static int launch_init(struct sandbox *s, const struct sandbox_spec *spec, struct error *err)
{
    struct launch l = {
        .spec = spec,
        .view = &s->view,
        .id = &s->id,
        .scratch_path = s->scratch.path,
        .filter = seccomp_filter_new(&spec->filters, s->id.is_root && !s->id.has_range),
        .shell_argv = shell_arguments(spec->argv),
        .cores_leave = cores_leave(),
        .user_fd = -1,
        .control_fd = -1,
        .gate_fd = -1,
    };
    int rc = open_channel(&s->control_fd, &l.control_fd, err);

    if (rc == 0)
        rc = open_channel(&s->gate_fd, &l.gate_fd, err);
    if (rc == 0 && s->id.privileged)
        rc = l.user_fd = identity_namespace(&s->id, err);
    if (rc >= 0)
        rc = clone_init(s, &l, err);
    fd_drop(&l.user_fd);
    fd_drop(&l.control_fd);
    fd_drop(&l.gate_fd);
    free(l.filter.filter);
    free(l.shell_argv);
    return rc;
}

/* Opening /dev/stdout opens the pipe afresh, which only its owner may. */
static int hand_over_pipes(const struct identity *id, const int stdio[3], struct error *err)
{
    struct statfs fs;

    for (int i = 0; id->privileged && i < 3; i++)
        if (stdio[i] >= 0 && fstatfs(stdio[i], &fs) == 0 && fs.f_type == PIPEFS_MAGIC &&
            fchown(stdio[i], id->host_uid, id->host_gid) < 0)
            return error_set(err, errno, "give the job its pipes");
    return 0;
}

static int fill_layers(struct sandbox *s, struct error *err)
{
    struct message m;
    int rc = layers_fill_scratch(&s->view, s->scratch.fd, err);

    if (rc < 0 || (rc = receive_until(s, s->control_fd, MESSAGE_STAGE, &m, err)) < 0)
        return rc;
    AUTO(fd_drop) int stage_fd = m.fds[0];

    rc = layers_fill_stage(&s->view, stage_fd, err);
    return rc < 0 ? rc : workspace_copy_ahead(&s->view, &s->scratch, &s->notes, err);
}

/*
 * The kernel releases a dying process's files from the highest descriptor down, and only then
 * signals its children. Releasing one fanotify group waits for any open that the other still holds,
 * so the channel, whose end makes init end the job, must lie above all that the recorder opens.
 */
static void raise_descriptor(int *fd)
{
    enum {
        LOWEST = 255,
        ROOM = 128,
    };
    AUTO(fd_drop) int next = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
    int raised = fcntl(*fd, F_DUPFD_CLOEXEC, MAX(LOWEST, next + ROOM));

    if (raised < 0)
        return;
    close(*fd);
    *fd = raised;
}

int sandbox_start(struct sandbox *s, const struct sandbox_spec *spec, bool copy, struct error *err)
{
    struct message m;
    int rc;

    /* Root makes nothing in a folder that another user could rearrange. */
    if ((rc = identity_choose(spec, &s->id, err)) < 0 ||
        (rc = scratch_create(spec->owner->through_sudo ? NULL : spec->store_path, &s->scratch,
                             err)) < 0 ||
        (rc = view_plan(&s->view, spec, &s->id, s->scratch.base, err)) < 0 ||
        (rc = workspace_copy_sources(&s->view, &s->scratch, copy, &s->notes, err)) < 0 ||
        (rc = hand_over_pipes(&s->id, spec->stdio, err)) < 0 ||
        (rc = launch_init(s, spec, err)) < 0 || (rc = fill_layers(s, err)) < 0)
        return rc;
    let_init_proceed(s);
    if (spec->meanwhile)
        spec->meanwhile(spec->context);
    if ((rc = receive_until(s, s->control_fd, MESSAGE_STARTED, &m, err)) < 0)
        return rc;
    raise_descriptor(&s->control_fd);
    return receive_until(s, s->gate_fd, MESSAGE_WAITING, &m, err);
}
