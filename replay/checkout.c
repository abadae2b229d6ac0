/* Names on a tape are untrusted: each file is made below the folder, and through no link. */
#include "replay/checkout.h"

#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "replay/contents.h"
#include "replay/place.h"
#include "replay/state.h"

struct folder_mode {
    char *path;
    uint32_t mode;
};

struct checkout {
    struct tape *tape;
    const struct checkout_options *options;
    struct tree *now, *end; /* `end` is NULL when it is `now` */
    struct span from;
    int root_fd, fill_fd;
    struct stat root, store;
    struct map first_names;    /* node id -> the path that was written for a file of several */
    struct folder_mode *modes; /* set last, since a folder may be read-only */
    size_t mode_count;
    struct checkout_report report;
    struct error *err;
};

static void omit(struct checkout *c, const char *path, const char *reason, bool written)
{
    *ARRAY_PUSH(c->report.omissions, c->report.omission_count) =
        (struct checkout_omission){ mem_strdup(path), reason, written };
}

static int make_folder(struct checkout *c, const char *path, uint32_t mode)
{
    const char *name;
    AUTO(fd_drop) int fd = place_open_parent(c->root_fd, path, &name);

    if (fd < 0 || (mkdirat(fd, name, 0700) < 0 && errno != EEXIST))
        return error_set(c->err, fd < 0 ? fd : errno, "make the folder %s", path);
    *ARRAY_PUSH(c->modes, c->mode_count) = (struct folder_mode){ mem_strdup(path), mode };
    return 0;
}

static int make_other(struct checkout *c, const char *path, const struct tree_node *node,
                      int source_fd)
{
    const char *name, *first = map_get(&c->first_names, MAP_KEY(node->id));
    AUTO(fd_drop) int fd = place_open_parent(c->root_fd, path, &name);

    if (c->options->progress)
        c->options->progress(c->options->context, c->report.files + c->report.filled, 0);
    if (fd < 0)
        return error_set(c->err, fd, "open the folder of %s", path);
    if (first && place_link(c->root_fd, first, fd, name) == 0)
        return 0;
    int rc = place_node(c->tape, fd, name, node, source_fd, c->err);

    if (rc == 0 && node->links > 1 && !first)
        map_put(&c->first_names, MAP_KEY(node->id), mem_strdup(path));
    return rc < 0 ? error_wrap(c->err, rc, "%s", path) : 0;
}

static const char *lack_of(const struct checkout *c, const struct tree_node *node)
{
    if (!place_can_make(node))
        return "it is a device or a socket";
    if (!S_ISREG(node->mode))
        return NULL;
    return node->has_content ? contents_absence(c->tape, &node->content)
                             : "its content was not recorded";
}

static int write_node(void *context, struct span absolute, const struct tree_node *node)
{
    struct checkout *c = context;
    struct span rest = { 0 };

    path_within(absolute, c->from, &rest);
    AUTO(mem_drop) char *path = mem_dup(rest.data, rest.len);

    if (S_ISDIR(node->mode)) {
        c->report.folders++;
        return make_folder(c, path, place_mode(node));
    }
    const char *lack = lack_of(c, node);
    AUTO(fd_drop) int source_fd = lack && c->fill_fd >= 0 ? place_open_file(c->fill_fd, path) : -1;

    if (lack && (source_fd < 0 || !place_holds(source_fd, node))) {
        omit(c, path, lack, false);
        return 0;
    }
    if (!lack && node->content.redacted)
        omit(c, path, "it has a placeholder where it held a secret", true);
    c->report.files++;
    c->report.bytes += node->has_content ? node->content.size : 0;
    return make_other(c, path, node, source_fd);
}

/* A folder that only later events pass through was there all along. */
static int write_later_folder(void *context, struct span absolute, const struct tree_node *node)
{
    struct checkout *c = context;

    if (!node->implied || !tree_find_original(c->end, absolute) || tree_find(c->now, absolute) ||
        !tree_is_untouched(c->now, absolute))
        return 0;
    return write_node(c, absolute, node);
}

static int fill_file(struct checkout *c, int folder_fd, const char *name, const char *path,
                     const struct stat *st)
{
    struct tree_node node = { .mode = st->st_mode, .mtime_ns = timespec_ns(st->st_mtim) };
    AUTO(fd_drop) int source_fd = S_ISREG(st->st_mode) ? place_open_file(folder_fd, name) : -1;
    char target[PATH_MAX] = "";

    if (!place_can_make(&node))
        return 0;
    if (S_ISLNK(st->st_mode) ? readlinkat(folder_fd, name, target, sizeof(target) - 1) < 0
                             : S_ISREG(st->st_mode) && source_fd < 0) {
        omit(c, path, "it is not on the tape, and cannot be read in the workspace", false);
        return 0;
    }
    node.target = target;
    c->report.filled++;
    c->report.filled_newer += node.mtime_ns > tape_start(c->tape)->started_ns;
    return make_other(c, path, &node, source_fd);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The tape has the last word on every path that it mentions, even only later. */
static int fill_entry(struct checkout *c, int folder_fd, const char *name, const char *path,
                      struct strlist *pending)
{
    AUTO(mem_drop)
    char *absolute =
        mem_printf("%.*s/%s", (int)c->from.len - (c->from.len == 1), c->from.data, path);
    const struct tree_node *node = tree_find(c->now, span_of(absolute));
    bool untouched = tree_is_untouched(c->end ? c->end : c->now, span_of(absolute));
    struct stat st;

    if (fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || is_same_file(&st, &c->root) ||
        is_same_file(&st, &c->store))
        return 0;
    if (!S_ISDIR(st.st_mode)) {
        bool is_new = c->end && tree_find(c->end, span_of(absolute));

        return untouched && !node && !is_new ? fill_file(c, folder_fd, name, path, &st) : 0;
    }
    if (node ? S_ISDIR(node->mode) : untouched)
        strlist_add(pending, path);
    return untouched && (!node || node->implied) ? make_folder(c, path, st.st_mode & 01777) : 0;
}

static int fill_folder(struct checkout *c, const char *path, struct strlist *pending)
{
    int fd = io_open_beneath(c->fill_fd, path, O_RDONLY | O_DIRECTORY, 0), rc = 0;
    AUTO(dir_drop) DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder)
        omit(c, path, "it cannot be listed in the workspace", false);
    for (const struct dirent *entry; rc == 0 && folder && (entry = readdir(folder));) {
        AUTO(mem_drop) char *below = mem_printf("%s%s%s", path, *path ? "/" : "", entry->d_name);

        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            rc = fill_entry(c, fd, entry->d_name, below, pending);
    }
    return rc;
}

static int fill(struct checkout *c)
{
    AUTO(strlist_free) struct strlist pending = { 0 };
    int rc = 0;

    if (fstat(c->root_fd, &c->root) < 0 || stat(store_path(tape_store(c->tape)), &c->store) < 0)
        c->store = c->root;
    strlist_add(&pending, "");
    for (size_t i = 0; rc == 0 && i < pending.count; i++)
        rc = fill_folder(c, pending.items[i], &pending);
    return rc;
}

/* Children first; of two modes for one folder, the later. */
static int folder_order(const void *left, const void *right, void *modes)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int order =
        strcmp(((struct folder_mode *)modes)[b].path, ((struct folder_mode *)modes)[a].path);

    return order ? order : (a > b) - (a < b);
}

static int set_folder_modes(struct checkout *c)
{
    AUTO(mem_drop) size_t *order = mem_alloc((c->mode_count + 1) * sizeof(*order));

    for (size_t i = 0; i < c->mode_count; i++)
        order[i] = i;
    qsort_r(order, c->mode_count, sizeof(*order), folder_order, c->modes);
    for (size_t i = 0; i < c->mode_count; i++) {
        const struct folder_mode *folder = &c->modes[order[i]];
        int rc = place_set_folder_mode(c->root_fd, folder->path, folder->mode);

        if (rc < 0)
            return error_set(c->err, rc, "set the mode of %s", folder->path);
    }
    return 0;
}

static int open_empty(const char *path, struct error *err)
{
    AUTO(mem_drop) char *prefix = mem_printf("%s/", path);

    for (char *slash = prefix; *path && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(prefix, 0777) < 0 && errno != EEXIST)
            return error_set(err, errno, "make the folder %s", prefix);
        *slash = '/';
    }
    AUTO(dir_drop) DIR *folder = opendir(path);

    if (!folder)
        return error_set(err, errno, "open %s", path);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        int rc = error_fail(err, ENOTEMPTY, "%s is not empty", path);

        error_remedy(err, "Name a new folder; `sandtape apply` is what changes an existing one.");
        return rc;
    }
    int fd = io_open_beneath(dirfd(folder), "", O_PATH | O_DIRECTORY, 0);

    return fd < 0 ? error_set(err, fd, "open %s", path) : fd;
}

static void checkout_free(struct checkout *c)
{
    for (size_t i = 0; i < c->mode_count; i++)
        free(c->modes[i].path);
    free(c->modes);
    map_clear(&c->first_names, free);
    tree_free(c->now);
    tree_free(c->end);
    fd_drop(&c->root_fd);
    fd_drop(&c->fill_fd);
    checkout_report_free(&c->report);
}

static int load(struct checkout *c, const struct checkout_options *options)
{
    int rc = state_at(c->tape, options->seq, &c->now, c->err);

    if (rc == 0 && options->seq < tape_event_count(c->tape))
        rc = state_at(c->tape, STATE_END, &c->end, c->err);
    if (rc < 0)
        return rc;
    const struct tree_node *top = tree_find(c->now, c->from);

    if (options->from && (!top || !S_ISDIR(top->mode)))
        return error_fail(c->err, ENOTDIR, "the tape has no folder %s at that event",
                          options->from);
    if (options->fill && (c->fill_fd = open(options->fill, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_set(c->err, errno, "open %s", options->fill);
    return 0;
}

int checkout_write(struct tape *t, const char *folder, const struct checkout_options *options,
                   struct checkout_report *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(checkout_free)
    struct checkout c = { .tape = t, .options = options, .root_fd = -1, .fill_fd = -1, .err = err };

    c.from = options->from ? span_of(options->from) : state_workspace(t);
    int rc = load(&c, options);

    if (rc < 0 || (rc = c.root_fd = open_empty(folder, err)) < 0)
        return rc;
    rc = tree_walk(c.now, c.from, write_node, &c);
    if (rc == 0 && c.end)
        rc = tree_walk(c.end, c.from, write_later_folder, &c);
    if (rc == 0 && c.fill_fd >= 0)
        rc = fill(&c);
    if (rc < 0 || (rc = set_folder_modes(&c)) < 0)
        return rc;
    *out = c.report;
    c.report = (struct checkout_report){ 0 };
    return 0;
}

void checkout_report_free(struct checkout_report *r)
{
    for (size_t i = 0; i < r->omission_count; i++)
        free(r->omissions[i].path);
    free(r->omissions);
    *r = (struct checkout_report){ 0 };
}
