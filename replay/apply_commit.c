/*
 * Carries out a plan. Every new file is first made whole in the stage, so that a full disk or
 * damaged content stops the apply before the workspace has changed. The stage is removed last:
 * while it exists, the next apply knows that this one was interrupted.
 */
#include "replay/apply_private.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "replay/place.h"
#include "store/json.h"
#include "store/ledger/ledger.h"

enum {
    NAMED_IN_REFUSAL = 3,
    MOST_SYNCED_SINGLY = 32,
};

struct commit {
    struct apply *apply;
    int stage_fd;
    struct map staged;   /* node id -> the item that was staged for a file of several names */
    struct map unlocked; /* path -> 1 + the mode of a folder that was made writable */
};

typedef int item_fn(struct commit *c, const struct apply_item *item, const struct apply_work *work,
                    struct error *err);

static item_fn stage_item;

static int for_pending(struct commit *c, item_fn *act, bool backwards, struct error *err)
{
    const struct apply *a = c->apply;

    for (size_t n = 0; n < a->plan.count; n++) {
        size_t i = backwards ? a->plan.count - 1 - n : n;
        const struct apply_item *item = &a->plan.items[i];
        int rc = item->state == APPLY_PENDING ? act(c, item, &a->work[i], err) : 0;

        if (rc < 0)
            return error_wrap(err, rc, "%s", item->path);
        if (a->progress && act == stage_item)
            a->progress(a->context, n, a->plan.count);
    }
    return 0;
}

static int refuse(const struct apply *a, struct error *err)
{
    size_t count = a->plan.totals[APPLY_CONFLICT] + a->plan.totals[APPLY_BLOCKED], named = 0;
    AUTO(buf_free) struct buf text = { 0 };
    const char *id = tape_start(a->tape)->id;

    for (size_t i = 0; i < a->plan.count && named < NAMED_IN_REFUSAL; i++) {
        const struct apply_item *item = &a->plan.items[i];

        if (item->state == APPLY_CONFLICT || item->state == APPLY_BLOCKED)
            buf_printf(&text, "%s%.200s: %s", named++ ? "; " : "", item->path, item->reason);
    }
    if (count > named)
        buf_printf(&text, "; and %zu more", count - named);
    int rc = error_fail(err, EBUSY, "nothing was applied: %s", buf_text(&text));

    error_remedy(err, "`sandtape apply %s --exclude GLOB` leaves paths out%s.", id,
                 a->plan.totals[APPLY_CONFLICT] && !a->force
                     ? ", and --force overwrites the host's changes"
                     : "");
    return rc;
}

static bool needs_staging(const struct apply_work *work)
{
    return work->after && !S_ISDIR(work->after->mode) && !work->in_place;
}

/* A hard link that cannot be made becomes a copy. */
static bool stage_link(struct commit *c, const struct tree_node *node, const char *name)
{
    const struct apply_item *first = map_get(&c->staged, MAP_KEY(node->id));
    const char *anchor = map_get(&c->apply->anchors, MAP_KEY(node->id));
    char first_name[HASH_HEX_SIZE];

    if (first) {
        apply_staged_name(first, first_name);
        return linkat(c->stage_fd, first_name, c->stage_fd, name, 0) == 0;
    }
    AUTO(fd_drop) int fd = anchor ? place_open_file(c->apply->root_fd, anchor) : -1;
    struct stat st;

    return fd >= 0 && fstat(fd, &st) == 0 && (st.st_mode & 07777) == place_mode(node) &&
           place_holds(fd, node) && place_link(c->apply->root_fd, anchor, c->stage_fd, name) == 0;
}

static int stage_copy(struct commit *c, const struct apply_work *work, const char *name,
                      struct error *err)
{
    const struct apply *a = c->apply;
    AUTO(fd_drop) int source_fd = work->source ? place_open_file(a->root_fd, work->source) : -1;

    if (work->source && source_fd < 0)
        return error_set(err, source_fd, "open %s", work->source);
    int rc = place_node(a->tape, c->stage_fd, name, work->after, source_fd, err);

    if (rc < 0 || !S_ISREG(work->after->mode))
        return rc;
    /* A file that is edited keeps its owner and group, as far as we may give them. */
    if (S_ISREG(work->host.st_mode) &&
        fchownat(c->stage_fd, name, work->host.st_uid, work->host.st_gid, AT_SYMLINK_NOFOLLOW) <
            0 &&
        errno != EPERM && errno != EINVAL)
        return error_set(err, errno, "keep its owner");
    AUTO(fd_drop)
    int fd = a->plan.totals[APPLY_PENDING] <= MOST_SYNCED_SINGLY
                 ? place_open_file(c->stage_fd, name)
                 : -1;

    return fd >= 0 && fdatasync(fd) < 0 ? error_set(err, errno, "write") : 0;
}

static int stage_item(struct commit *c, const struct apply_item *item,
                      const struct apply_work *work, struct error *err)
{
    char name[HASH_HEX_SIZE];
    int rc = 0;

    if (!needs_staging(work))
        return 0;
    apply_staged_name(item, name);
    if (!work->source || !span_starts(span_of(work->source), APPLY_STAGE_PREFIX)) {
        unlinkat(c->stage_fd, name, 0);
        if (work->after->links == 1 || !stage_link(c, work->after, name))
            rc = stage_copy(c, work, name, err);
    }
    if (work->after->links > 1)
        map_put(&c->staged, MAP_KEY(work->after->id), (void *)item);
    return rc;
}

/* Time has passed since the plan was made, as a person read the preview. */
static int recheck_item(struct commit *c, const struct apply_item *item,
                        const struct apply_work *work, struct error *err)
{
    const struct stat *was = &work->host;
    struct stat now;
    int rc = apply_stat(c->apply, item->path, &now);

    if (rc < 0)
        return error_set(err, rc, "look at it");
    if (S_ISDIR(now.st_mode) && S_ISDIR(was->st_mode))
        return 0;
    if (now.st_mode != was->st_mode || now.st_ino != was->st_ino || now.st_size != was->st_size ||
        timespec_ns(now.st_mtim) != timespec_ns(was->st_mtim))
        return error_fail(err, EBUSY, "it changed on the host just now");
    return 0;
}

/* The job may have made a read-only folder writable for a while. So do we. */
static int open_parent(struct commit *c, const char *path, const char **name, struct error *err)
{
    int root_fd = c->apply->root_fd;
    AUTO(fd_drop) int fd = place_open_parent(root_fd, path, name);
    struct stat st;

    if (fd == -ENOENT && c->apply->force && place_make_parents(root_fd, path) == 0)
        fd = place_open_parent(root_fd, path, name);
    if (fd < 0)
        return error_set(err, fd, "open its folder");
    if (fstat(fd, &st) == 0 && !(st.st_mode & S_IWUSR)) {
        AUTO(mem_drop) char *folder = mem_dup(path, *name == path ? 0 : (size_t)(*name - path - 1));

        if (place_set_folder_mode(root_fd, folder, (st.st_mode & 01777) | S_IWUSR) == 0)
            map_put(&c->unlocked, span_of(folder), (void *)(uintptr_t)((st.st_mode & 01777) + 1));
    }
    return fd_take(&fd);
}

static bool needs_removal(const struct apply_work *work)
{
    return work->host.st_mode &&
           (!work->after || S_ISDIR(work->after->mode) != S_ISDIR(work->host.st_mode));
}

static int remove_item(struct commit *c, const struct apply_item *item,
                       const struct apply_work *work, struct error *err)
{
    const char *name;

    if (!needs_removal(work))
        return 0;
    AUTO(fd_drop) int fd = open_parent(c, item->path, &name, err);
    int rc = fd < 0 ? fd : recheck_item(c, item, work, err);

    if (rc == 0 && unlinkat(fd, name, S_ISDIR(work->host.st_mode) ? AT_REMOVEDIR : 0) < 0)
        return error_set(err, errno, "delete");
    map_remove(&c->unlocked, span_of(item->path));
    return rc;
}

/* A folder of the workspace may lie on another file system than the stage. */
static int move_across(struct commit *c, const char *staged, const struct tree_node *node,
                       int folder_fd, const char *name, struct error *err)
{
    const char *temporary = c->apply->stage_name;
    AUTO(fd_drop) int source_fd = place_open_file(c->stage_fd, staged);

    unlinkat(folder_fd, temporary, 0);
    int rc = place_node(c->apply->tape, folder_fd, temporary, node, MAX(source_fd, -1), err);

    if (rc == 0 && renameat(folder_fd, temporary, folder_fd, name) < 0)
        return error_set(err, errno, "put it in place");
    return rc;
}

static int put_item(struct commit *c, const struct apply_item *item, const struct apply_work *work,
                    struct error *err)
{
    char staged[HASH_HEX_SIZE];
    const char *name;

    if (!work->after || (S_ISDIR(work->after->mode) && S_ISDIR(work->host.st_mode)))
        return 0;
    int rc = needs_removal(work) ? 0 : recheck_item(c, item, work, err);

    if (rc < 0)
        return rc;
    AUTO(fd_drop)
    int fd = work->in_place ? place_open_file(c->apply->root_fd, item->path)
                            : open_parent(c, item->path, &name, err);

    if (work->in_place) {
        rc = fd < 0 ? fd : place_finish(fd, work->after);
        return rc < 0 ? error_set(err, rc, "set its mode and time") : 0;
    }
    if (fd < 0)
        return fd;
    if (S_ISDIR(work->after->mode))
        return mkdirat(fd, name, 0700) < 0 ? error_set(err, errno, "make the folder") : 0;
    apply_staged_name(item, staged);
    if (renameat(c->stage_fd, staged, fd, name) == 0)
        return 0;
    if (errno == EXDEV)
        return move_across(c, staged, work->after, fd, name, err);
    return error_set(err, errno, "put it in place");
}

static int finish_folder(struct commit *c, const struct apply_item *item,
                         const struct apply_work *work, struct error *err)
{
    if (!work->after || !S_ISDIR(work->after->mode))
        return 0;
    int rc = place_set_folder_mode(c->apply->root_fd, item->path, place_mode(work->after));

    return rc < 0 ? error_set(err, rc, "set its mode") : 0;
}

static void relock_folders(struct commit *c)
{
    for (struct map_iter it = { 0 }; map_next(&c->unlocked, &it);)
        place_set_folder_mode(c->apply->root_fd, it.key.data, (uint32_t)(uintptr_t)it.value - 1);
    map_clear(&c->unlocked, NULL);
}

static int open_stage(struct commit *c, struct error *err)
{
    const struct apply *a = c->apply;

    if (mkdirat(a->root_fd, a->stage_name, 0700) < 0 && errno != EEXIST)
        return error_set(err, errno, "write in %s", a->workspace);
    c->stage_fd = io_open_beneath(a->root_fd, a->stage_name, O_RDONLY | O_DIRECTORY, 0);
    return c->stage_fd < 0 ? error_set(err, c->stage_fd, "open %s", a->stage_name) : 0;
}

static void remove_stage(struct commit *c)
{
    DIR *stage = c->stage_fd < 0 ? NULL : fdopendir(fd_take(&c->stage_fd));

    if (!stage)
        return;
    for (const struct dirent *entry; (entry = readdir(stage));)
        unlinkat(dirfd(stage), entry->d_name, 0);
    closedir(stage);
    unlinkat(c->apply->root_fd, c->apply->stage_name, AT_REMOVEDIR);
}

/* It goes in the ledger first, so that no change to the host is ever without its entry. */
static int record(const struct apply *a, struct error *err)
{
    json_t *details = json_object();

    json_set_bytes(details, "workspace", span_of(a->workspace));
    json_set_int(details, "paths", (int64_t)a->plan.totals[APPLY_PENDING]);
    json_object_set_new(details, "forced", json_boolean(a->force));
    return ledger_add(a->store, "apply", tape_start(a->tape)->id, details, err);
}

static int get_ready(struct commit *c, struct error *err)
{
    int rc = open_stage(c, err);

    if (rc < 0 || (rc = for_pending(c, stage_item, false, err)) < 0)
        return rc;
    if (c->apply->plan.totals[APPLY_PENDING] > MOST_SYNCED_SINGLY && syncfs(c->stage_fd) < 0)
        return error_set(err, errno, "write in %s", c->apply->workspace);
    rc = for_pending(c, recheck_item, false, err);
    return rc < 0 ? rc : record(c->apply, err);
}

static int carry_out(struct commit *c, struct error *err)
{
    int rc = get_ready(c, err);

    if (rc < 0) {
        if (!c->apply->resumed)
            remove_stage(c);
        return error_wrap(err, rc, "nothing was applied");
    }
    if ((rc = for_pending(c, remove_item, true, err)) == 0)
        rc = for_pending(c, put_item, false, err);
    relock_folders(c);
    if (rc < 0 || (rc = for_pending(c, finish_folder, true, err)) < 0) {
        error_remedy(err, "Once that is put right, `sandtape apply %s` does the rest.",
                     tape_start(c->apply->tape)->id);
        return error_wrap(err, rc, "applied in part");
    }
    remove_stage(c);
    return 0;
}

int apply_commit(struct apply *a, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    struct commit c = { .apply = a, .stage_fd = -1 };

    if (a->plan.totals[APPLY_CONFLICT] || a->plan.totals[APPLY_BLOCKED])
        return refuse(a, err);
    if (!a->plan.totals[APPLY_PENDING] && !a->resumed)
        return 0;
    /* Applies to one folder take turns. Where there are no locks, the second look stands in. */
    flock(a->root_fd, LOCK_EX);
    int rc = carry_out(&c, err);

    flock(a->root_fd, LOCK_UN);
    fd_drop(&c.stage_fd);
    map_clear(&c.staged, NULL);
    return rc;
}
