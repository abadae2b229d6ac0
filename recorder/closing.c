/*
 * The closing check: holds what the job left behind against what the events say it left. A change
 * that no event explains is a gap, and is then recorded, so that the tape ends as the files did.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "recorder/capture.h"
#include "recorder/versions.h"

/* One name as it is in the end. */
struct found {
    struct span path;
    int folder_fd; /* the live folder that holds it */
    const char *name;
    struct stat st; /* st_mode is 0 when it does not exist */
    char target[PATH_MAX];
};

struct check {
    struct decoder *d;
    struct buf visited; /* a byte for each node ID */
    struct strlist folders;
};

static void look(struct found *f)
{
    ssize_t len = 0;

    if (f->folder_fd < 0 || fstatat(f->folder_fd, f->name, &f->st, AT_SYMLINK_NOFOLLOW) < 0)
        f->st.st_mode = 0;
    if (S_ISLNK(f->st.st_mode))
        len = readlinkat(f->folder_fd, f->name, f->target, sizeof(f->target) - 1);
    f->target[MAX(len, 0)] = '\0';
}

static bool has_content(struct decoder *d, const struct found *f, const struct tree_node *node)
{
    bool untouched = node->original && !node->written;

    if (!node->has_content)
        return true; /* its gap is on the tape already */
    if (node->content.size != (uint64_t)f->st.st_size)
        return false;
    if (f->st.st_size == 0 || versions_is_current(d->versions, node->id, &f->st) ||
        (untouched && node->mtime_ns == timespec_ns(f->st.st_mtim)))
        return true;
    AUTO(fd_drop) int name_fd = openat(f->folder_fd, f->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO(fd_drop) int fd = name_fd < 0 ? -1 : record_reopen(name_fd);
    struct hash expected = node->content.sha256;
    struct content_ref content;

    return !capture_file(d, fd, &f->st, f->path, KEEP_HASH, &content) ||
           hash_equal(&content.sha256, &expected);
}

/* Whether a name that no event touched is as it was; an overlay copies names up for many reasons.
 */
static bool is_as_it_was(struct decoder *d, const struct found *f)
{
    AUTO(fd_drop) int fd = jobfs_open_original(&d->jobfs, f->path);
    struct stat st = { 0 };

    if (fd >= 0 && fstat(fd, &st) < 0)
        return false;
    if (st.st_mode != f->st.st_mode)
        return false;
    if (S_ISLNK(st.st_mode))
        return span_is(span_of(jobfs_lookup(&d->jobfs, f->path).target), f->target);
    return !S_ISREG(st.st_mode) ||
           (st.st_size == f->st.st_size && timespec_ns(st.st_mtim) == timespec_ns(f->st.st_mtim));
}

static void emit_unexplained(struct decoder *d, enum event_kind kind, const struct found *f)
{
    struct event e = decode_event(d, kind, f->path);

    if (kind == EV_FILE_SYMLINK)
        event_set_text(&e, FIELD_TO, f->target);
    else if (kind != EV_FILE_DELETE && kind != EV_DIR_DELETE)
        event_set_int(&e, FIELD_MODE, f->st.st_mode);
    event_set_flag(&e, FIELD_INFERRED, true);
    decode_emit(d, &e);
}

static void record_as_found(struct decoder *d, const struct found *f)
{
    uint32_t type = f->st.st_mode & S_IFMT;
    uint32_t was = jobfs_lookup(&d->jobfs, f->path).mode;

    decode_gap(d, "a change that no event explains", f->path);
    if ((was & S_IFMT) == type)
        capture_before_change(d, f->path);
    else
        capture_before_move(d, f->path);
    if (was && ((was & S_IFMT) != type || S_ISLNK(type))) {
        emit_unexplained(d, S_ISDIR(was) ? EV_DIR_DELETE : EV_FILE_DELETE, f);
        was = 0;
    }
    if (type && !was)
        emit_unexplained(d,
                         S_ISDIR(type)   ? EV_DIR_CREATE
                         : S_ISLNK(type) ? EV_FILE_SYMLINK
                                         : EV_FILE_CREATE,
                         f);
    else if (type && was != f->st.st_mode)
        emit_unexplained(d, EV_FILE_ATTR, f);
    if (S_ISREG(type))
        versions_changed(d, NULL, f->path, false);
}

/* The kernel sets some bits by itself: it clears and inherits set-ID bits, and applies ACLs. */
static bool is_kernels_mode(const struct found *f, uint32_t expected)
{
    char folder[40];

    snprintf(folder, sizeof(folder), "/proc/self/fd/%d", f->folder_fd);
    return ((f->st.st_mode ^ expected) & ~(uint32_t)(S_ISUID | S_ISGID)) == 0 ||
           getxattr(folder, "system.posix_acl_default", NULL, 0) > 0;
}

static void mark_visited(struct check *c, uint64_t id)
{
    while (c->visited.len <= id)
        buf_add_char(&c->visited, 0);
    c->visited.data[id] = 1;
}

static void check_name(struct check *c, struct found *f)
{
    struct decoder *d = c->d;
    bool explained;

    look(f);
    if (S_ISREG(f->st.st_mode) && tree_is_untouched(d->tree, f->path) && !is_as_it_was(d, f))
        capture_join_links(d, f->path);

    const struct tree_node *node = tree_find(d->tree, f->path);

    if (tree_is_untouched(d->tree, f->path))
        explained = is_as_it_was(d, f);
    else if (!node || (node->mode & S_IFMT) != (f->st.st_mode & S_IFMT))
        explained = !node && !f->st.st_mode;
    else if (S_ISLNK(node->mode))
        explained = span_is(span_of(node->target), f->target);
    else
        explained = !S_ISREG(node->mode) || has_content(d, f, node);
    node = tree_find(d->tree, f->path);
    if (node)
        mark_visited(c, node->id);
    if (explained && node && !node->implied && node->mode != f->st.st_mode) {
        explained = is_kernels_mode(f, node->mode);
        if (explained)
            emit_unexplained(d, EV_FILE_ATTR, f);
    }
    if (!explained)
        record_as_found(d, f);
}

/* The job is gone, and without root the recorder must make its way into closed folders. */
static void open_up(struct check *c, const struct found *f)
{
    if (geteuid() != 0 && (f->st.st_mode & 0500) != 0500 &&
        fchmodat(f->folder_fd, f->name, (f->st.st_mode & 07777) | 0500, 0) < 0)
        decode_gap(c->d, "a folder could not be checked at the end", f->path);
}

static void check_folder(struct check *c, const struct recorder_place *place, const char *folder)
{
    AUTO(buf_free) struct buf path = { 0 };
    AUTO(fd_drop) int live_fd = io_open_beneath(place->live_fd, folder, O_PATH | O_DIRECTORY, 0);
    int upper_fd = io_open_beneath(place->upper_fd, folder, O_RDONLY | O_DIRECTORY, 0);
    DIR *dir = upper_fd < 0 ? NULL : fdopendir(upper_fd);
    struct found f = { .folder_fd = live_fd };

    buf_printf(&path, "%s%s", strcmp(place->path, "/") == 0 ? "" : place->path, folder);
    if (!dir)
        return decode_gap(c->d, "a folder could not be checked at the end", buf_span(&path));
    size_t folder_len = path.len;

    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        buf_resize(&path, folder_len);
        buf_printf(&path, "/%s", entry->d_name);
        f.path = buf_span(&path);
        f.name = entry->d_name;
        if (jobfs_place(&c->d->jobfs, f.path, NULL) != place)
            continue;
        if (path.len > TREE_MAX_PATH_BYTES) {
            decode_gap(c->d, "a path is longer than 16 KiB", f.path);
            continue;
        }
        check_name(c, &f);
        if (S_ISDIR(f.st.st_mode)) {
            open_up(c, &f);
            strlist_add(&c->folders, path.data + folder_len - strlen(folder));
        }
    }
    closedir(dir);
}

struct leftovers {
    const struct check *check;
    struct strlist paths;
};

/* What the events made but the walk did not meet, and what they deleted. */
static int collect_leftover(void *context, struct span path, const struct tree_node *before,
                            const struct tree_node *after)
{
    struct leftovers *l = context;
    const struct buf *visited = &l->check->visited;

    (void)before;
    if (!after || after->links > 1 || after->id >= visited->len || !visited->data[after->id])
        strlist_add(&l->paths, path.data);
    return 0;
}

static void check_leftovers(struct check *c)
{
    struct leftovers l = { .check = c };

    tree_changes(c->d->tree, collect_leftover, &l);
    for (size_t i = 0; i < l.paths.count; i++) {
        struct span path = span_of(l.paths.items[i]), rest;

        if (!jobfs_place(&c->d->jobfs, path, &rest) || rest.len == 0)
            continue;
        AUTO(fd_drop) int folder_fd = jobfs_open_live(&c->d->jobfs, path_parent(path));
        struct found f = { .path = path, .folder_fd = folder_fd, .name = path_name(path).data };

        check_name(c, &f);
    }
    strlist_free(&l.paths);
}

void closing_check(struct decoder *d)
{
    struct check c = { .d = d };

    for (size_t i = 0; i < d->target->place_count; i++) {
        strlist_add(&c.folders, "");
        while (c.folders.count) {
            AUTO(mem_drop) char *folder = c.folders.items[--c.folders.count];

            check_folder(&c, &d->target->places[i], folder);
        }
    }
    check_leftovers(&c);
    strlist_free(&c.folders);
    buf_free(&c.visited);
}
