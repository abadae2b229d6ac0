/* Init's mounts. Overlays are made on the stage, and the job's tree is built from clones. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/mem.h"
#include "runner/namespace/channel.h"
#include "runner/namespace/init.h"
#include "runner/namespace/layers.h"
#include "runner/namespace/walk.h"

/* Every host has this folder, and nothing that a job sees comes from it. */
#define STAGE "/dev/pts"
#define COVER "cover"
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define READ_ONLY (INERT | MOUNT_ATTR_RDONLY)

static const char *const devices[] = { "null", "zero", "full", "random", "urandom", "tty" };

/* These tell of the host's kernel, keys or other users, whatever the namespace. */
static const char *const masked_in_proc[] = {
    "cmdline", "kallsyms",    "kcore",         "key-users",
    "keys",    "sched_debug", "sysrq-trigger", "timer_list",
};

struct assembly {
    const struct launch *launch;
    const struct view *view;
    int scratch_fd;
    int root_fd;
};

static int checked(int result)
{
    return result < 0 ? -errno : result;
}

static int restrict_mount(int dir_fd, const char *path, unsigned attributes)
{
    struct mount_attr attr = { .attr_set = attributes };

    return checked(mount_setattr(dir_fd, path, AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof(attr)));
}

/* Mounts a clone of `source` on `target_fd`. */
static int bind_onto(const char *source, int target_fd, unsigned attributes, unsigned flags)
{
    AUTO(fd_drop) int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | O_CLOEXEC | flags);
    int rc = tree < 0 ? -errno : restrict_mount(tree, "", attributes);

    if (rc < 0)
        return rc;
    return checked(
        move_mount(tree, "", target_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

static int mount_new(const char *type, const char *name, unsigned long flags, const char *options)
{
    if (mkdir(name, 0700) < 0 && errno != EEXIST)
        return -errno;
    return checked(mount(type, name, type, flags | MS_NOSUID, options));
}

int mounts_make_stage(struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_fail(err, errno, "part from the host's mounts");
    if (mount("sandtape", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0 || chdir(STAGE) < 0)
        return error_fail(err, errno, "mount a tmpfs on " STAGE);
    int fd = open(".", OPEN_FOLDER);

    return fd < 0 ? error_fail(err, errno, "open the stage") : fd;
}

/* Brings a mount's source onto the stage. */
static int stage_source(const struct view_mount *m, const char *name)
{
    unsigned long recursive = m->kind == MOUNT_BIND ? MS_REC : 0;

    if ((S_ISDIR(m->st.st_mode) ? mkdir(name, 0700) : mknod(name, S_IFREG, 0)) < 0)
        return -errno;
    if (m->mapped_fd >= 0)
        return checked(move_mount(m->mapped_fd, "", AT_FDCWD, name, MOVE_MOUNT_F_EMPTY_PATH));
    if (mount(m->source, name, NULL, MS_BIND | recursive, NULL) < 0)
        return -errno;
    return m->kind == MOUNT_WORK ? restrict_mount(AT_FDCWD, name, READ_ONLY) : 0;
}

static void format_lower(const struct view *v, size_t index, bool with_additions, char *out,
                         size_t size)
{
    char top[LAYER_NAME_SIZE], masks[LAYER_NAME_SIZE], source[LAYER_NAME_SIZE];
    bool with_masks = v->mounts[index].masks.count > 0;

    snprintf(out, size, "lowerdir=%s%s%s%s%s,xino=on%s",
             with_additions ? layers_name(top, 't', v, index) : "", with_additions ? ":" : "",
             with_masks ? layers_name(masks, 'm', v, index) : "", with_masks ? ":" : "",
             layers_name(source, 's', v, index), v->id->privileged ? "" : ",userxattr");
}

/* `volatile` spares the sync of the whole disk that unmounting would otherwise cause. */
static int mount_writable(const struct assembly *a, const char *name, const char *lower,
                          const char *features)
{
    char options[320];

    snprintf(
        options, sizeof(options),
        "%s,upperdir=/proc/self/fd/%d/u%s,workdir=/proc/self/fd/%d/w%s,volatile,metacopy=off%s",
        lower, a->scratch_fd, name + 1, a->scratch_fd, name + 1, features);
    return mount_new("overlay", name, MS_NODEV, options);
}

static int send_place(const struct assembly *a, size_t index, const char *live,
                      const char *pristine)
{
    AUTO(fd_drop) int live_fd = open(live, OPEN_FOLDER);
    AUTO(fd_drop) int pristine_fd = open(pristine, OPEN_FOLDER);
    struct message m = {
        .kind = MESSAGE_PLACE, .mount = (int)index, .fds = { live_fd, pristine_fd }, .fd_count = 2
    };

    return live_fd < 0 || pristine_fd < 0 ? -errno : channel_send(a->launch->control_fd, &m);
}

static int stage_work(const struct assembly *a, size_t index, const char *name)
{
    const struct view_mount *m = &a->view->mounts[index];
    bool layered = m->has_additions || m->masks.count;
    /* Without redirects, the root folder's way to a mount point cannot be renamed. */
    const char *features = !a->view->id->privileged ? ",index=off"
                           : index == 0             ? ",redirect_dir=nofollow,index=on"
                                                    : ",redirect_dir=on,index=on";
    char lower[128], pristine[LAYER_NAME_SIZE];

    format_lower(a->view, index, m->has_additions, lower, sizeof(lower));
    layers_name(pristine, layered ? 'p' : 's', a->view, index);
    int rc = mount_writable(a, name, lower, features);

    if (rc == 0 && layered)
        rc = mount_new("overlay", pristine, MS_NODEV | MS_RDONLY, lower);
    return rc < 0 ? rc : send_place(a, index, name, pristine);
}

/* A tmpfs has no lower layer, so it gets the mount points that it must hold a second time. */
static int copy_mount_points(const struct view *v, size_t index, const char *name)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < v->addition_count; i++) {
        const struct view_addition *a = &v->additions[i];

        if (a->mount != (int)index || !a->is_mount_point)
            continue;
        snprintf(path, sizeof(path), "%s%s", name, a->path + strlen(v->mounts[index].path));
        for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
            *slash = '\0';
            if (mkdir(path, 0755) == 0 && chmod(path, 0755) < 0)
                return -errno;
        }
        if ((a->type == S_IFDIR ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0)) < 0)
            return -errno;
    }
    return 0;
}

static int stage_memory(const struct assembly *a, size_t index, const char *name)
{
    uint64_t limit = a->launch->spec->policy->limits[LIMIT_DISK].value;
    char options[128], top[LAYER_NAME_SIZE];

    /* A little over the limit, so that the runner sees it passed and names it. */
    snprintf(options, sizeof(options), "mode=1777,size=%llu", (unsigned long long)limit + 65536);
    int rc = mount_new("tmpfs", name, MS_NODEV, limit ? options : "mode=1777");

    if (rc == 0)
        rc = copy_mount_points(a->view, index, name);
    return rc < 0 ? rc : send_place(a, index, name, layers_name(top, 't', a->view, index));
}

/* Makes one mount on the stage, and leaves in `name` what the job is to get a clone of. */
static int stage_mount(const struct assembly *a, size_t index, char name[LAYER_NAME_SIZE])
{
    const struct view *v = a->view;
    const struct view_mount *m = &v->mounts[index];
    char lower[128], other[LAYER_NAME_SIZE];

    if (m->kind == MOUNT_FRAME || m->kind == MOUNT_SPLIT) {
        layers_name(name, 't', v, index);
        return 0;
    }
    layers_name(name, m->kind == MOUNT_BIND ? 's' : 'o', v, index);
    if (m->kind == MOUNT_SCRATCH)
        return send_place(a, index, name, layers_name(other, 't', v, index));
    if (m->kind == MOUNT_MEMORY)
        return stage_memory(a, index, name);
    int rc = stage_source(m, layers_name(other, 's', v, index));

    if (rc < 0 || m->kind == MOUNT_BIND)
        return rc;
    if (m->kind == MOUNT_WORK)
        return stage_work(a, index, name);
    format_lower(v, index, true, lower, sizeof(lower));
    return mount_new("overlay", name, MS_NODEV | MS_RDONLY, lower);
}

static int add_mount(const struct assembly *a, size_t index)
{
    const struct view_mount *m = &a->view->mounts[index];
    char name[LAYER_NAME_SIZE];
    int rc = stage_mount(a, index, name);

    if (rc < 0)
        return rc;
    AUTO(fd_drop) int target = io_open_beneath(a->root_fd, m->path, O_PATH, 0);

    if (target < 0)
        return target;
    /* The devices are yet to be added. */
    bool writable = view_is_place(m) || strcmp(m->path, "/dev") == 0;

    return bind_onto(name, target, writable ? INERT : READ_ONLY, AT_RECURSIVE);
}

/* Returns the job's root, which is read-only only once it is entered. */
static int make_root(const struct assembly *a, struct error *err)
{
    char name[LAYER_NAME_SIZE];
    int rc = stage_mount(a, 0, name), fd;

    if (rc < 0)
        return error_fail(err, rc, "mount the root folder %s", a->view->root);
    if (mkdir("root", 0700) < 0 || mount(name, "root", NULL, MS_BIND, NULL) < 0 ||
        (fd = open("root", O_PATH | O_CLOEXEC)) < 0)
        return error_fail(err, errno, "make the job's root");
    return fd;
}

static int add_devices(struct error *err)
{
    char source[32], target[32];

    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        snprintf(source, sizeof(source), "/dev/%s", devices[i]);
        snprintf(target, sizeof(target), "root/dev/%s", devices[i]);
        if (mknod(target, S_IFREG, 0) < 0 || mount(source, target, NULL, MS_BIND, NULL) < 0)
            return error_fail(err, errno, "mount %s", source);
    }
    int rc = mount_new("devpts", "root/dev/pts", MS_NOEXEC, "ptmxmode=666,mode=620,max=1024");

    return rc < 0 ? error_fail(err, rc, "mount /dev/pts") : 0;
}

static int add_proc(struct error *err)
{
    /* Init holds a copy of the runner's memory and arguments: the job cannot even see it. */
    int rc = mount_new("proc", "root/proc", MS_NODEV | MS_NOEXEC, "hidepid=ptraceable");
    char path[64];

    if (rc < 0)
        return error_fail(err, rc, "mount /proc");
    for (size_t i = 0; i < COUNT_OF(masked_in_proc); i++) {
        snprintf(path, sizeof(path), "root/proc/%s", masked_in_proc[i]);
        if (mount("/dev/null", path, NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return error_fail(err, errno, "mask /proc/%s", masked_in_proc[i]);
    }
    /* Of the job's own network: servers under test may take any port. They can do without. */
    io_write_file(AT_FDCWD, "root/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    if (mount("root/proc/sys", "root/proc/sys", NULL, MS_BIND, NULL) < 0 ||
        restrict_mount(AT_FDCWD, "root/proc/sys", READ_ONLY) < 0)
        return error_fail(err, errno, "make /proc/sys read-only");
    return 0;
}

static int add_planned(const struct assembly *a, int *failed_mount, struct error *err)
{
    for (size_t i = 1; i < a->view->mount_count; i++) {
        const struct view_mount *m = &a->view->mounts[i];
        int rc = add_mount(a, i);

        if (rc == 0)
            continue;
        rc = error_fail(err, rc, "mount %s", m->path);
        if (!m->optional) {
            *failed_mount = (int)i;
            return rc;
        }
        channel_send_error(a->launch->control_fd, MESSAGE_SKIPPED, rc, (int)i, err);
    }
    return 0;
}

static int enter_root(const struct view *v, int root_fd, struct error *err)
{
    struct mount_attr frame = { .attr_set = READ_ONLY };
    struct mount_attr attr = { .attr_set = view_is_place(v->mounts) ? INERT : READ_ONLY };

    if (v->root && mount_setattr(root_fd, "dev", AT_SYMLINK_NOFOLLOW, &frame, sizeof(frame)) < 0)
        return error_fail(err, errno, "make /dev read-only");
    if (mount_setattr(root_fd, "", AT_EMPTY_PATH, &attr, sizeof(attr)) < 0 || fchdir(root_fd) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_fail(err, errno, "change to the job's root");
    return 0;
}

int mounts_build(const struct launch *l, int *failed_mount, struct error *err)
{
    AUTO(fd_drop) int scratch_fd = open(l->scratch_path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (scratch_fd < 0)
        return error_fail(err, errno, "open %s", l->scratch_path);
    struct assembly a = { l, l->view, scratch_fd, -1 };
    /* Without redirects, the folders that lead to a mount point cannot be renamed. */
    int rc = mount_writable(&a, "ox",
                            l->id->privileged ? "lowerdir=tx,xino=on,redirect_dir=nofollow"
                                              : "lowerdir=tx,xino=on,userxattr",
                            ",index=off");

    if (rc < 0)
        return error_fail(err, rc, "mount an overlay on %s", l->scratch_path);
    AUTO(fd_drop) int root_fd = a.root_fd = make_root(&a, err);

    if (root_fd < 0)
        return root_fd;
    if ((rc = add_planned(&a, failed_mount, err)) < 0 || (rc = add_devices(err)) < 0 ||
        (rc = add_proc(err)) < 0)
        return rc;
    if (l->spec->policy->no_exec.count) {
        if (mknod(COVER, S_IFREG, 0) < 0 || chmod(COVER, COVER_MODE) < 0)
            return error_fail(err, errno, "make a cover for forbidden programs");
        if ((rc = programs_forbid(l, root_fd, err)) < 0)
            return rc;
    }
    return enter_root(l->view, root_fd, err);
}

int mounts_cover(int target_fd)
{
    return bind_onto(COVER, target_fd, READ_ONLY | MOUNT_ATTR_NOEXEC, 0);
}
