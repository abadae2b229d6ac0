/*
 * The events give what the job read, ran or changed; the input log gives the names that it only
 * looked at. Every path and link is hostile, so each file is made below the folder through no link.
 */
#include "replay/rerun/rebuild.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "replay/contents.h"
#include "replay/place.h"
#include "replay/state.h"
#include "runner/gateway/supplies.h"

enum {
    MAX_NAMES = 4 << 20,
    MAX_PATH_BYTES = 8192,
    MAX_NAME_BYTES = 512 << 20, /* of all paths together */
    MAX_BUNDLE_BYTES = 32 << 20,
    BLOCK_BYTES = 4096,
};

#define MAX_HOLLOW_BYTES (INT64_C(1) << 40)

struct name {
    struct tree_node node; /* without `has_content`, a file is hollow; owns `target` */
    bool from_events;
    int64_t entries; /* of a folder: how many are known, as the events go by */
};

struct builder {
    const struct original_run *original;
    const struct rebuild_options *options;
    struct tree *tree;
    struct map names;       /* path -> struct name, each folder before what it holds */
    struct map first_names; /* node ID -> the path that a file of several names was made under */
    uint64_t name_bytes;
    bool too_many;
    int root_fd;
    struct error *err;
};

static void name_free(void *name)
{
    free(((struct name *)name)->node.target);
    free(name);
}

/* The sandbox brings its own. */
static bool is_the_kernels(struct span path)
{
    return path_within(path, span_of("/proc"), NULL) ||
           (path_within(path, span_of("/dev"), NULL) && !span_is(path, "/dev") &&
            !path_within(path, span_of("/dev/shm"), NULL));
}

/* Adds the path as a folder, with those above it, unless it is known. NULL if it cannot be. */
static struct name *name_at(struct builder *b, struct span path)
{
    struct name *name = map_get(&b->names, path);

    if (name || !path_is_plain(path) || is_the_kernels(path))
        return name;
    b->too_many |= path.len > MAX_PATH_BYTES || map_count(&b->names) > MAX_NAMES ||
                   b->name_bytes > MAX_NAME_BYTES;
    if (b->too_many)
        return NULL;
    struct span known = path_parent(path);

    while (known.len > 1 && !(name = map_get(&b->names, known)))
        known = path_parent(known);
    if (name && !S_ISDIR(name->node.mode))
        return NULL;
    for (size_t end = known.len + 1; end <= path.len; end++) {
        if (end < path.len && path.data[end] != '/')
            continue;
        if (name)
            name->entries++;
        b->name_bytes += end;
        name = mem_alloc(sizeof(*name));
        name->node = (struct tree_node){ .mode = S_IFDIR | 0755, .implied = true };
        map_put(&b->names, span_from(path.data, end), name);
    }
    return map_get(&b->names, path);
}

static int add_node(void *context, struct span path, const struct tree_node *node)
{
    struct name *name = name_at(context, path);

    if (name && !node->implied) {
        name->node = *node;
        name->from_events = true;
        name->node.target = node->target ? mem_strdup(node->target) : NULL;
    }
    return 0;
}

static int add_looked_at(void *context, struct span path, const struct log_name *seen,
                         struct span target)
{
    struct builder *b = context;
    bool known = map_get(&b->names, path);
    struct name *name = tree_is_untouched(b->tree, path) ? name_at(b, path) : NULL;

    if (!name || !name->node.implied || (known && !S_ISDIR(seen->mode)))
        return 0;
    name->node = (struct tree_node){
        .mode = seen->mode,
        .mtime_ns = seen->mtime_ns,
        .content.size = (uint64_t)MIN(MAX(seen->size, 0), MAX_HOLLOW_BYTES),
        .target = S_ISLNK(seen->mode) ? mem_dup(target.data ?: "", target.len) : NULL,
    };
    return 0;
}

static void add_empty_file(struct builder *b, struct span path)
{
    struct name *name = map_get(&b->names, path) ? NULL : name_at(b, path);

    if (name)
        name->node = (struct tree_node){ .mode = S_IFREG | 0444 };
}

static void count_entry(struct builder *b, struct span path, int change)
{
    struct name *folder = path.len ? map_get(&b->names, path_parent(path)) : NULL;

    if (folder)
        folder->entries += change;
}

/* A folder that could not be removed held something, even if the job never saw what. */
static void keep_full(struct builder *b, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH);
    const struct name *folder = e->result == ENOTEMPTY ? map_get(&b->names, path) : NULL;

    if (e->kind == EV_DIR_DELETE && folder && folder->entries <= 0) {
        AUTO(mem_drop) char *inside = mem_printf("%.*s/.sandtape-unseen", SPAN_ARG(path));

        add_empty_file(b, span_of(inside));
    }
    if (e->result || event_int(e, FIELD_UNLINKED))
        return;
    if (e->kind == EV_FILE_CREATE || e->kind == EV_DIR_CREATE || e->kind == EV_FILE_SYMLINK)
        count_entry(b, path, 1);
    if (e->kind == EV_FILE_DELETE || e->kind == EV_DIR_DELETE || e->kind == EV_FILE_RENAME)
        count_entry(b, path, -1);
    if (e->kind == EV_FILE_RENAME || e->kind == EV_FILE_LINK)
        count_entry(b, event_bytes(e, FIELD_TO), 1);
}

/* What only the results of the job's calls tell. Here the job owns every file. */
static int add_implied(void *context, const struct event *e)
{
    struct builder *b = context;
    struct span path = event_bytes(e, FIELD_PATH);

    if (e->kind == EV_FILE_READ && !e->result && span_starts(path, "/sys/"))
        add_empty_file(b, path);
    if (!b->options->seq)
        keep_full(b, e);
    struct name *name =
        e->kind == EV_FILE_READ && e->result == EACCES ? map_get(&b->names, path) : NULL;

    if (name && !name->from_events)
        name->node.mode &= ~(uint32_t)S_IRUSR;
    return 0;
}

static int gather(struct builder *b)
{
    const struct original_run *o = b->original;
    int rc = state_at(o->tape, b->options->seq, &b->tree, b->err);

    if (rc < 0)
        return rc;
    tree_walk(b->tree, span_of("/"), add_node, b);
    answers_names(o->answers, add_looked_at, b);
    name_at(b, span_of(o->workspace));
    name_at(b, span_of(o->cwd));
    rc = state_scan(o->tape, add_implied, b, b->err);
    for (size_t i = 0; rc == 0 && i < b->options->with->count; i++) {
        const struct replacement *r = &b->options->with->items[i];
        bool is_new = !map_get(&b->names, span_of(r->path));
        struct name *name = name_at(b, span_of(r->path));

        if (!name || (!is_new && !S_ISREG(name->node.mode)))
            return error_fail(b->err, EINVAL, "--with: %s cannot be a regular file in this run",
                              r->path);
        if (is_new)
            name->node = (struct tree_node){ .mode = S_IFREG | r->mode };
    }
    return rc;
}

static int check_room(const struct builder *b)
{
    uint64_t needed = 0, most = policy_default_limit(LIMIT_DISK);
    struct statvfs disk;

    if (b->too_many)
        return error_fail(
            b->err, EFBIG, "the limit is %s paths of %d bytes each, and %s of paths in all",
            format_count(MAX_NAMES).text, MAX_PATH_BYTES, format_size(MAX_NAME_BYTES).text);
    for (struct map_iter it = { 0 }; needed <= most && map_next(&b->names, &it);) {
        const struct tree_node *node = &((struct name *)it.value)->node;

        needed += BLOCK_BYTES + (node->has_content ? MIN(node->content.size, most) : 0);
    }
    if (needed > most)
        return error_fail(b->err, EFBIG, "the job's files take more than %s, which is the limit",
                          format_size(most).text);
    if (fstatvfs(b->root_fd, &disk) < 0 || needed <= disk.f_bavail / 2 * disk.f_frsize)
        return 0;
    int rc = error_fail(b->err, ENOSPC, "the job's files take %s, over half of the free space",
                        format_size(needed).text);

    error_remedy(b->err, "Set SANDTAPE_SCRATCH to a folder on a larger disk.");
    return rc;
}

/* Makes a file of `content`, followed by zeros up to `size`. */
static int make_file(struct builder *b, int folder_fd, const char *name,
                     const struct tree_node *node, struct span content, uint64_t size)
{
    AUTO(fd_drop) int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int rc = fd < 0 ? error_code(errno) : io_write_all(fd, content.data, content.len);

    if (rc == 0)
        rc = ftruncate(fd, (off_t)MIN(size, MAX_HOLLOW_BYTES)) < 0 ? error_code(errno)
                                                                   : place_finish(fd, node);
    return rc < 0 ? error_set(b->err, rc, "create") : 0;
}

/* The recorded run's authority comes first in a bundle, and its key is gone. */
static int make_bundle(struct builder *b, int folder_fd, const char *name,
                       const struct tree_node *node)
{
    static const char ending[] = "-----END CERTIFICATE-----\n";
    AUTO(buf_free) struct buf was = { 0 };
    AUTO(buf_free) struct buf now = { 0 };
    int rc = tape_content_read(b->original->tape, &node->content, MAX_BUNDLE_BYTES, &was, b->err);
    const char *end = strstr(buf_text(&was), ending);

    buf_add_span(&now, b->options->authority);
    if (end)
        buf_add_text(&now, end + strlen(ending));
    return rc < 0 ? rc : make_file(b, folder_fd, name, node, buf_span(&now), now.len);
}

/* Its date makes `make`, and Python's cache with its whole seconds, take it for an edit. */
static int make_replaced(struct builder *b, int folder_fd, const char *name, struct tree_node node,
                         const struct replacement *r)
{
    if (!node.has_content || !hash_equal(&node.content.sha256, &r->content.sha256)) {
        int64_t started_ns = tape_start(b->original->tape)->started_ns;
        bool same_second = node.mtime_ns / NS_PER_S == started_ns / NS_PER_S;

        node.mtime_ns = started_ns + (same_second && !node.has_content ? NS_PER_S : 0);
        answers_exempt(b->original->answers, span_of(name));
    }
    node.has_content = true;
    node.content = r->content;
    return place_node(NULL, folder_fd, name, &node, r->fd, b->err);
}

static int make_regular(struct builder *b, int folder_fd, const char *name, struct span path,
                        const struct tree_node *node)
{
    const struct replacement *r = replacements_find(b->options->with, path);
    const char *first = node->links > 1 ? map_get(&b->first_names, MAP_KEY(node->id)) : NULL;
    int rc = -ENODATA;

    if (r)
        return make_replaced(b, folder_fd, name, *node, r);
    if (first && place_link(b->root_fd, first, folder_fd, name) == 0)
        return 0;
    if (node->links > 1)
        map_put(&b->first_names, MAP_KEY(node->id), (void *)path.data);
    if (node->has_content && b->options->authority.len && supplies_is_bundle(path))
        rc = make_bundle(b, folder_fd, name, node);
    else if (node->has_content)
        rc = place_node(b->original->tape, folder_fd, name, node, -1, b->err);
    if (rc != -ENODATA)
        return rc;
    *b->err = (struct error){ 0 };
    return make_file(b, folder_fd, name, node, span_of(""), node->content.size);
}

static int make(struct builder *b, struct span path, const struct tree_node *node)
{
    const char *name;
    AUTO(fd_drop) int fd = place_open_parent(b->root_fd, path.data, &name);

    if (fd < 0)
        return error_set(b->err, fd, "open its folder");
    if (S_ISDIR(node->mode))
        return mkdirat(fd, name, 0700) < 0 ? error_set(b->err, errno, "make the folder") : 0;
    if (S_ISREG(node->mode))
        return make_regular(b, fd, name, path, node);
    if (S_ISSOCK(node->mode))
        return mknodat(fd, name, S_IFSOCK | 0755, 0) < 0 ? error_set(b->err, errno, "create") : 0;
    return S_ISFIFO(node->mode) || (S_ISLNK(node->mode) && node->target)
               ? place_node(NULL, fd, name, node, -1, b->err)
               : 0;
}

struct folder {
    const char *path;
    const struct tree_node *node;
};

static int make_all(struct builder *b)
{
    AUTO(mem_drop) struct folder *folders = NULL;
    size_t count = 0, done = 0;

    for (struct map_iter it = { 0 }; map_next(&b->names, &it);) {
        const struct tree_node *node = &((struct name *)it.value)->node;
        int rc = make(b, it.key, node);

        if (rc < 0)
            return error_wrap(b->err, rc, "%.300s", it.key.data);
        if (S_ISDIR(node->mode))
            *ARRAY_PUSH(folders, count) = (struct folder){ it.key.data, node };
        if (b->options->progress)
            b->options->progress(b->options->context, ++done, map_count(&b->names));
    }
    /* Last and from the inside, since a folder may be read-only. */
    while (count-- > 0) {
        int rc =
            place_set_folder_mode(b->root_fd, folders[count].path, place_mode(folders[count].node));

        if (rc < 0)
            return error_set(b->err, rc, "set the mode of %.300s", folders[count].path);
    }
    return 0;
}

int rebuild(const struct original_run *original, int root_fd, const struct rebuild_options *options,
            struct error *err)
{
    struct builder b = { original, options, .root_fd = root_fd, .err = err };
    int rc = gather(&b);

    if (rc == 0 && (rc = check_room(&b)) == 0)
        rc = make_all(&b);
    map_clear(&b.first_names, NULL);
    map_clear(&b.names, name_free);
    tree_free(b.tree);
    return rc < 0 ? error_wrap(err, rc, "rebuild the job's files") : 0;
}
