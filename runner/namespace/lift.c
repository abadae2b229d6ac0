/* An ordinary user's overlay renames no folder of its lower layer. This moves one up first. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/path.h"
#include "runner/namespace/state.h"
#include "runner/namespace/walk.h"

/* `context` is the new folder. Renaming a file copies it up; folders are made anew. */
static int move_entry(void *context, const struct walk_entry *e)
{
    AUTO(fd_drop) int parent = walk_open_parent(*(int *)context, e->path, false);

    if (parent < 0)
        return parent;
    if (renameat(e->dir_fd, e->name, parent, e->name) == 0)
        return WALK_SKIP;
    if (errno != EXDEV || !S_ISDIR(e->st.st_mode))
        return -errno;
    return mkdirat(parent, e->name, 0700) < 0 && errno != EEXIST ? -errno : 0;
}

static int retire_folder(int old_dir, const char *old_name, int new_dir, const char *new_name,
                         const struct stat *st)
{
    const struct timespec times[2] = { st->st_atim, st->st_mtim };

    if (fchmodat(new_dir, new_name, st->st_mode & 07777, 0) < 0 ||
        utimensat(new_dir, new_name, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        unlinkat(old_dir, old_name, AT_REMOVEDIR) < 0)
        return -errno;
    return 0;
}

static int leave_moved(void *context, const struct walk_entry *e)
{
    AUTO(fd_drop) int parent = walk_open_parent(*(int *)context, e->path, false);

    return parent < 0 ? parent : retire_folder(e->dir_fd, e->name, parent, e->name, &e->st);
}

/* Undoes a move that failed half way: folders that are on both sides are merged. */
static int move_back(void *context, const struct walk_entry *e)
{
    AUTO(fd_drop) int parent = walk_open_parent(*(int *)context, e->path, false);

    return renameat2(e->dir_fd, e->name, parent, e->name, RENAME_NOREPLACE) == 0 ? WALK_SKIP : 0;
}

static int remove_moved(void *context, const struct walk_entry *e)
{
    (void)context;
    unlinkat(e->dir_fd, e->name, AT_REMOVEDIR);
    return 0;
}

static int lift_folder(int live_fd, const char *path)
{
    AUTO(fd_drop) int parent = walk_open_parent(live_fd, path, false);
    const char *name = walk_last_name(path);
    char spare[40];
    uint64_t random = 0;
    struct stat st;

    if (parent < 0 || getrandom(&random, sizeof(random), 0) < 0)
        return parent < 0 ? parent : -errno;
    snprintf(spare, sizeof(spare), ".sandtape-%016llx", (unsigned long long)random);
    /* A folder that the job made moves as it is. */
    if (renameat2(parent, name, parent, spare, RENAME_NOREPLACE) == 0)
        return renameat(parent, spare, parent, name) < 0 ? -errno : 0;
    if (errno != EXDEV)
        return -errno;
    AUTO(fd_drop) int old_fd = openat(parent, name, OPEN_FOLDER);

    if (old_fd < 0 || fstat(old_fd, &st) < 0 || mkdirat(parent, spare, 0700) < 0)
        return -errno;
    AUTO(fd_drop) int new_fd = openat(parent, spare, OPEN_FOLDER);
    int rc = walk_folder(old_fd, &(struct walk_visitor){ move_entry, leave_moved, &new_fd });

    if (rc == 0)
        rc = retire_folder(parent, name, parent, spare, &st);
    if (rc == 0)
        return renameat(parent, spare, parent, name) < 0 ? -errno : 0;
    walk_folder(new_fd, &(struct walk_visitor){ move_back, remove_moved, &old_fd });
    unlinkat(parent, spare, AT_REMOVEDIR);
    return rc;
}

struct lift_request {
    const struct recorder_place *place;
    const char *path;
};

static int lift_requested(void *argument)
{
    const struct lift_request *r = argument;

    return lift_folder(r->place->live_fd, r->path);
}

void sandbox_before_folder_rename(void *context, const char *path)
{
    const struct sandbox *s = context;
    const struct recorder_place *inner = NULL;
    struct span rest;

    for (size_t i = 0; i < s->view.mount_count; i++)
        if (view_within(s->view.mounts[i].path, path))
            return;
    for (size_t i = 0; i < s->target.place_count; i++)
        if (view_within(path, s->places[i].path))
            inner = &s->places[i];
    const struct view_rule *rule = view_rule_for(&s->view, path);

    if (!inner || inner->pristine_fd < 0 ||
        (rule && rule->mount >= 0 && !view_is_place(&s->view.mounts[rule->mount])) ||
        !path_within(span_of(path), span_of(inner->path), &rest))
        return;
    /* In the job's user namespace, so that no mode within the folder stands in the way. */
    identity_call(s->user_namespace_fd, -1, lift_requested,
                  &(struct lift_request){ inner, rest.data });
}
