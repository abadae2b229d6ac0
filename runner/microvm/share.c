/* Makes a sandbox whose job is never released, and keeps its mounts. */
#include "runner/microvm/share.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "base/mem.h"

enum {
    ID_FOR_ZERO = 1000 /* the guest's root is never the job */
};

struct cloning {
    int mounts_fd;
    int tree_fd;
};

/* Runs in a process of its own, which may enter the sandbox. */
static int clone_tree(void *argument)
{
    struct cloning *c = argument;
    struct mount_attr inert = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV |
                                            MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC };

    if (setns(c->mounts_fd, CLONE_NEWNS) < 0 ||
        (c->tree_fd = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | O_CLOEXEC | AT_RECURSIVE)) < 0 ||
        mount_setattr(c->tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &inert, sizeof(inert)) < 0)
        return -errno;
    return 0;
}

static int open_namespace(const struct share *s, const char *kind)
{
    AUTO(mem_drop) char *path = mem_printf("/proc/%d/ns/%s", sandbox_target(s->sandbox)->pid, kind);

    return open(path, O_RDONLY | O_CLOEXEC);
}

static int take_tree(struct share *s, struct error *err)
{
    AUTO(fd_drop) int mounts_fd = open_namespace(s, "mnt");
    AUTO(fd_drop) int user_fd = open_namespace(s, "user");
    AUTO(fd_drop) int net_fd = open_namespace(s, "net");
    struct cloning cloning = { mounts_fd, -1 };

    if (mounts_fd < 0 || user_fd < 0 || net_fd < 0)
        return error_set(err, errno, "open the namespaces of the job's files");
    /* Its two processes are copies of this one, secrets and all, and its /proc would show them. */
    sandbox_kill(s->sandbox);
    sandbox_wait(s->sandbox);
    int rc = identity_call(s->id.privileged ? -1 : user_fd, net_fd, clone_tree, &cloning);

    s->tree_fd = cloning.tree_fd;
    return rc < 0 ? error_set(err, rc, "make a read-only copy of the job's mounts") : 0;
}

int share_open(const struct backend_job *job, const char *hidden, struct share *out,
               struct error *err)
{
    AUTO(fd_drop) int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    *out = (struct share){ .policy = *job->policy, .tree_fd = -1 };
    /* The guest forbids programs itself, and must be able to tell which they are. */
    out->policy.hide = out->policy.no_exec = (struct strlist){ 0 };
    for (size_t i = 0; i < job->policy->hide.count; i++)
        strlist_add(&out->policy.hide, job->policy->hide.items[i]);
    if (!job->root.folder)
        strlist_add(&out->policy.hide, hidden);
    if (null < 0)
        return error_set(err, errno, "open /dev/null");
    struct sandbox_spec spec = backend_sandbox_spec(job);

    spec.policy = &out->policy;
    spec.stdio[0] = spec.stdio[1] = spec.stdio[2] = null;

    int rc = identity_choose(&spec, &out->id, err);

    if (rc < 0 || (rc = sandbox_create(&spec, &out->sandbox, err)) < 0)
        return rc;
    out->uid = out->id.host_uid ? out->id.host_uid : ID_FOR_ZERO;
    out->gid = out->id.host_gid ? out->id.host_gid : ID_FOR_ZERO;
    return take_tree(out, err);
}

void share_close(struct share *s)
{
    if (s->sandbox)
        fd_drop(&s->tree_fd);
    sandbox_free(TAKE(s->sandbox));
    strlist_free(&s->policy.hide);
}

int share_socket(const struct share *s, int domain, int type, struct error *err)
{
    return sandbox_socket(s->sandbox, domain, type, 0, err);
}
