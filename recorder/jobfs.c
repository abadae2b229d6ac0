/* Looks names up and resolves paths as the kernel did for the job. */
#include "recorder/jobfs.h"

#include <fcntl.h>
#include <limits.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"

enum {
    MAX_LINKS = 40, /* as in the kernel */
    MAX_CACHED = 20000,
};

struct looked_up {
    uint32_t mode;
    bool has_other_names;
    char target[];
};

void jobfs_free(struct jobfs *v)
{
    map_clear(&v->originals, free);
}

const struct recorder_place *jobfs_place(const struct jobfs *v, struct span path, struct span *rest)
{
    const struct recorder_place *best = NULL;

    for (size_t i = 0; i < v->target->place_count; i++) {
        const struct recorder_place *place = &v->target->places[i];

        if ((!best || strlen(place->path) > strlen(best->path)) &&
            path_within(path, span_of(place->path), rest))
            best = place;
    }
    const struct strlist *others = v->target->read_only;

    for (size_t i = 0; best && others && i < others->count; i++)
        if (strlen(others->items[i]) > strlen(best->path) &&
            path_within(path, span_of(others->items[i]), NULL))
            return NULL;
    return best;
}

bool jobfs_is_virtual(const struct jobfs *v, struct span path)
{
    if (!span_starts(path, "/proc/") && !span_starts(path, "/sys/") && !span_starts(path, "/dev/"))
        return false;
    if (span_starts(path, "/dev/shm/"))
        return false;
    const struct recorder_place *place = jobfs_place(v, path, NULL);

    return !place || strcmp(place->path, "/") == 0;
}

static int open_name(int dir_fd, struct span path)
{
    AUTO(mem_drop) char *text = mem_dup(path.data, path.len);

    return dir_fd < 0 ? -ENOENT : io_open_beneath(dir_fd, text, O_PATH | O_NOFOLLOW, 0);
}

int jobfs_open_original(const struct jobfs *v, struct span path)
{
    struct span rest = path;
    const struct recorder_place *place = jobfs_place(v, path, &rest);

    if (!place || jobfs_is_virtual(v, path))
        return open_name(v->target->root_fd, path);
    int fd = v->series ? v->series->open(v->series->context, path) : SERIES_UNCHANGED;

    if (fd != SERIES_UNCHANGED)
        return fd;
    /* A place that started empty was a folder all the same. */
    return open_name(rest.len || place->pristine_fd >= 0 ? place->pristine_fd : place->live_fd,
                     rest);
}

int jobfs_open_live(const struct jobfs *v, struct span path)
{
    struct span rest = path;
    const struct recorder_place *place = jobfs_place(v, path, &rest);

    return open_name(place ? place->live_fd : v->target->root_fd, rest);
}

static struct looked_up *read_original(const struct jobfs *v, struct span path)
{
    AUTO(fd_drop) int fd = jobfs_open_original(v, path);
    char target[PATH_MAX];
    struct stat st = { 0 };
    ssize_t len = 0;

    if (fd >= 0 && fstat(fd, &st) == 0 && S_ISLNK(st.st_mode))
        len = readlinkat(fd, "", target, sizeof(target));
    len = MAX(len, 0);
    if (st.st_mode && v->found)
        v->found(v->context, path, &st, span_from(target, (size_t)len));
    struct looked_up *original = mem_alloc(sizeof(*original) + (size_t)len + 1);

    original->mode = st.st_mode;
    original->has_other_names = S_ISREG(st.st_mode) && st.st_nlink > 1;
    memcpy(original->target, target, (size_t)len);
    return original;
}

struct jobfs_entry jobfs_lookup(struct jobfs *v, struct span path)
{
    const struct tree_node *node = tree_find(v->tree, path);

    if (node)
        return (struct jobfs_entry){ node->mode, node->target, false };
    /* What the links of /proc say depends on who asks, and when. */
    if (span_starts(path, "/proc/") || !tree_is_untouched(v->tree, path))
        return (struct jobfs_entry){ 0 };
    struct looked_up *original = map_get(&v->originals, path);

    if (!original) {
        if (map_count(&v->originals) >= MAX_CACHED)
            map_clear(&v->originals, free);
        original = read_original(v, path);
        map_put(&v->originals, path, original);
    }
    return (struct jobfs_entry){ original->mode, original->target, original->has_other_names };
}

static bool is_root_link(struct span path)
{
    return span_starts(path, "/proc/") && span_ends(path, "/root") &&
           span_is(path_parent(path_parent(path)), "/proc");
}

/* Only the kernel knows what lies above the folder that such a link leads to. */
static bool is_behind_proc_link(struct span path)
{
    return span_starts(path, "/proc/") &&
           (memmem(path.data, path.len, "/cwd", 4) || memmem(path.data, path.len, "/fd/", 4));
}

static void drop_last_name(struct buf *path)
{
    if (path->len)
        buf_resize(path, path->len - path_name(buf_span(path)).len - 1);
}

static bool has_more_names(struct span rest)
{
    for (size_t i = 0; i < rest.len; i++)
        if (rest.data[i] != '/')
            return true;
    return false;
}

void jobfs_resolve(struct jobfs *v, struct span base, struct span name, bool follow,
                   struct buf *out)
{
    AUTO(buf_free) struct buf expanded = { 0 };
    struct span rest = name, part;
    int links = 0;

    buf_clear(out);
    if (span_starts(base, "/") && base.len > 1)
        buf_add_span(out, base);
    while (span_split(&rest, '/', &part)) {
        if (part.len == 0 || span_is(part, "."))
            continue;
        if (span_is(part, "..") && !is_behind_proc_link(buf_span(out))) {
            drop_last_name(out);
            continue;
        }
        buf_add_char(out, '/');
        buf_add_span(out, part);
        if (!follow && !has_more_names(rest))
            break;
        struct jobfs_entry entry = jobfs_lookup(v, buf_span(out));

        if (is_root_link(buf_span(out)))
            buf_clear(out);
        if (!S_ISLNK(entry.mode) || !entry.target || ++links > MAX_LINKS)
            continue;
        struct buf next = { 0 };

        buf_printf(&next, "%s/%.*s", entry.target, SPAN_ARG(rest));
        buf_free(&expanded);
        expanded = next;
        rest = buf_span(&expanded);
        if (entry.target[0] == '/')
            buf_clear(out);
        else
            drop_last_name(out);
    }
    if (out->len == 0)
        buf_add_char(out, '/');
}
