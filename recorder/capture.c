/* Reads files that the job controls: any size, any holes, and they may change meanwhile. */
#include "recorder/capture.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "recorder/handover.h"

enum {
    COPY_BYTES = 256 << 10,
};

/* A hole costs the job nothing, but must be hashed. This much takes about a minute. */
#define MAX_HOLE_BYTES (UINT64_C(64) << 30)

static int copy_range(struct decoder *d, int fd, off_t from, off_t to, struct sink_content *out)
{
    if (!d->copy_buffer)
        d->copy_buffer = mem_resize(NULL, COPY_BYTES, 1);
    while (from < to) {
        ssize_t n = pread(fd, d->copy_buffer, (size_t)MIN(to - from, COPY_BYTES), from);

        if (n < 0 && errno != EINTR)
            return error_code(errno);
        if (n == 0)
            break;
        if (n > 0) {
            sink_content_write(out, d->copy_buffer, (size_t)n);
            from += n;
        }
    }
    return 0;
}

static int copy_sparse(struct decoder *d, int fd, off_t size, struct sink_content *out)
{
    for (off_t at = 0; at < size;) {
        off_t data = lseek(fd, at, SEEK_DATA);

        if (data < 0 && errno != ENXIO)
            return copy_range(d, fd, at, size, out);
        data = data < 0 ? size : MIN(data, size);
        if (data > at)
            sink_content_write(out, NULL, (size_t)(data - at));
        off_t hole = data < size ? lseek(fd, data, SEEK_HOLE) : size;

        at = hole <= data ? size : MIN(hole, size);

        int rc = copy_range(d, fd, data, at, out);

        if (rc < 0)
            return rc;
    }
    return 0;
}

bool capture_file(struct decoder *d, int fd, const struct stat *st, struct span path,
                  enum content_keep keep, struct content_ref *out)
{
    uint64_t hole_bytes = (uint64_t)MAX(st->st_size - st->st_blocks * 512, 0);

    if (fd < 0) {
        decode_gap(d, "a file could not be opened to keep its content", path);
        return false;
    }
    if (hole_bytes > COPY_BYTES && hole_bytes > MAX_HOLE_BYTES - d->hole_bytes) {
        decode_gap(d, "the run's files have more than 64 GiB of holes", path);
        return false;
    }
    if (st->st_size > COPY_BYTES)
        handover_before_long_work();
    d->hole_bytes += hole_bytes > COPY_BYTES ? hole_bytes : 0;

    struct sink_content *content = sink_content_begin(d->sink, keep);
    int rc = hole_bytes > WIRE_PAGE ? copy_sparse(d, fd, st->st_size, content)
                                    : copy_range(d, fd, 0, st->st_size, content);
    int kept = sink_content_end(content, rc < 0 ? NULL : out);

    if (rc < 0)
        decode_gap(d, "a file could not be read to keep its content", path);
    else if (kept < 0 && !d->failure)
        d->failure = kept;
    return rc >= 0 && kept >= 0;
}

/* An image's files are writable under --user root, but until they are written, they are the system.
 */
static bool is_system_file(const struct decoder *d, struct span path, const struct event *use)
{
    const struct recorder_place *place = jobfs_place(&d->jobfs, path, NULL);

    return !place || (strcmp(place->path, "/") == 0 && use->kind != EV_FILE_ORIGINAL);
}

enum content_keep capture_keep(const struct decoder *d, struct span path)
{
    const struct strlist *globs = d->options->no_content;

    for (size_t i = 0; globs && i < globs->count; i++)
        if (path_matches(globs->items[i], path))
            return KEEP_HASH;
    if (globs && globs->count) {
        /* A file stays private under a new name. */
        const struct tree_node *node = tree_find(d->tree, path);

        if (node && node->has_content && node->content.kept == KEEP_HASH)
            return KEEP_HASH;
    }
    if (jobfs_place(&d->jobfs, path, NULL) || span_starts(path, "/memfd:"))
        return KEEP_TAPE;
    return d->options->audit ? KEEP_HASH : KEEP_SHARED;
}

/* A system file that has not changed since an earlier run is not read again. */
static bool capture_cached(struct decoder *d, struct span path, const struct event *use,
                           struct original *o)
{
    const struct sink_ops *ops = d->sink->ops;
    enum content_keep keep = capture_keep(d, path);
    int64_t state[] = { (int64_t)o->st.st_ino, o->st.st_size, timespec_ns(o->st.st_mtim),
                        timespec_ns(o->st.st_ctim) };
    AUTO(buf_free) struct buf key = { 0 };

    bool system = is_system_file(d, path, use);

    if (system && keep == KEEP_TAPE)
        keep = d->options->audit ? KEEP_HASH : KEEP_SHARED;
    if (!ops->recall || o->fd < 0 || !system)
        return capture_file(d, o->fd, &o->st, path, keep, &o->content);
    buf_add(&key, state, sizeof(state));
    buf_add_span(&key, path);
    if (ops->recall(d->sink, buf_span(&key), keep, &o->content)) {
        o->content.kept = keep;
        return true;
    }
    /* A file changed within one tick of a coarse clock could change again and look the same. */
    bool settled = clock_wall_ns() - timespec_ns(o->st.st_ctim) > 2 * NS_PER_S;

    if (!capture_file(d, o->fd, &o->st, path, keep, &o->content))
        return false;
    if (settled)
        ops->remember(d->sink, buf_span(&key), &o->content);
    return true;
}

/* An owner can always change the mode. */
static bool has_right(const struct decoder *d, int fd, const struct stat *st, int right)
{
    const struct recorder_target *target = d->target;

    return (st->st_mode & (mode_t)right) || st->st_uid == target->uid ||
           target->has_right(target->context, fd, right);
}

static bool can_reach(struct decoder *d, struct span path)
{
    while ((path = path_parent(path)).len > 1) {
        if (jobfs_lookup(&d->jobfs, path).mode & S_IXOTH)
            continue;
        AUTO(fd_drop) int fd = jobfs_open_original(&d->jobfs, path);
        struct stat st;

        if (fd < 0 || fstat(fd, &st) < 0 || !has_right(d, fd, &st, X_OK))
            return false;
    }
    return true;
}

/* The job can make a record name any file, and root must not read for it what it cannot itself. */
static bool is_private(struct decoder *d, struct span path, int fd, const struct stat *st,
                       bool opened)
{
    if (!d->target->has_right)
        return false;
    return !has_right(d, fd, st, R_OK) ||
           (!opened && st->st_uid != d->target->uid && !can_reach(d, path));
}

/* In a place the job can move or delete it all the same, and `apply` then needs its hash. */
static bool capture_private(struct decoder *d, struct span path, int name_fd, struct original *o)
{
    if (!jobfs_place(&d->jobfs, path, NULL)) {
        decode_gap(d, "a file that the job may not read was not kept", path);
        return false;
    }
    AUTO(fd_drop) int fd = io_reopen(name_fd, O_RDONLY | O_NONBLOCK);

    return capture_file(d, fd, &o->st, path, KEEP_HASH, &o->content);
}

bool capture_original(struct decoder *d, struct span path, bool opened, struct event *e,
                      struct original *out)
{
    AUTO(fd_drop) int name_fd = jobfs_open_original(&d->jobfs, path);
    char target[PATH_MAX];

    if (name_fd < 0 || fstat(name_fd, &out->st) < 0)
        return false;
    event_set_int(e, FIELD_MODE, out->st.st_mode);
    event_set_int(e, FIELD_MTIME_NS, timespec_ns(out->st.st_mtim));
    if (S_ISLNK(out->st.st_mode)) {
        ssize_t len = readlinkat(name_fd, "", target, sizeof(target));

        out->target = mem_dup(target, (size_t)MAX(len, 0));
        event_set_text(e, FIELD_TO, out->target);
    } else if (S_ISREG(out->st.st_mode)) {
        bool private = is_private(d, path, name_fd, &out->st, opened);

        out->fd = private ? -1 : io_reopen(name_fd, O_RDONLY | O_NONBLOCK);
        event_set_int(e, FIELD_SIZE, out->st.st_size);
        if (private ? capture_private(d, path, name_fd, out) : capture_cached(d, path, e, out))
            event_set_content(e, &out->content);
    }
    return true;
}

void original_free(struct original *o)
{
    fd_drop(&o->fd);
    free(o->target);
}

void capture_before_change(struct decoder *d, struct span path)
{
    AUTO(original_free) struct original original = ORIGINAL_INIT;

    if (!tree_is_untouched(d->tree, path))
        return;
    struct event e = decode_event(d, EV_FILE_ORIGINAL, path);

    if (!capture_original(d, path, false, &e, &original))
        return;
    if (S_ISREG(original.st.st_mode) && original.st.st_nlink > 1)
        event_set_int(&e, FIELD_INODE, (int64_t)original.st.st_ino);
    decode_emit(d, &e);
}

void capture_join_links(struct decoder *d, struct span path)
{
    if (jobfs_place(&d->jobfs, path, NULL) && jobfs_lookup(&d->jobfs, path).has_other_names)
        capture_before_change(d, path);
}

static int by_name_descending(const void *a, const void *b)
{
    return strcmp(*(char *const *)b, *(char *const *)a);
}

/* Adds the paths of what the folder held before the run, so that the first name comes off first. */
static void push_originals(struct decoder *d, const char *folder, struct strlist *stack)
{
    const struct recorder_series *series = d->options->series;

    if (series && series->list(series->context, span_of(folder), stack))
        return;
    AUTO(fd_drop) int name_fd = jobfs_open_original(&d->jobfs, span_of(folder));
    int fd = name_fd < 0 ? name_fd : io_reopen(name_fd, O_RDONLY | O_DIRECTORY);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    size_t first = stack->count;

    if (!dir)
        return decode_gap(d, "a renamed folder could not be listed", span_of(folder));
    for (const struct dirent *entry; (entry = readdir(dir));) {
        AUTO(mem_drop) char *path = mem_printf("%s/%s", folder, entry->d_name);

        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            strlist_add(stack, path);
    }
    closedir(dir);
    qsort(stack->items + first, stack->count - first, sizeof(char *), by_name_descending);
}

void capture_before_move(struct decoder *d, struct span path)
{
    AUTO(strlist_free) struct strlist stack = { 0 };
    AUTO(mem_drop) char *top = mem_dup(path.data, path.len);

    strlist_add(&stack, top);
    while (stack.count) {
        AUTO(mem_drop) char *next = stack.items[--stack.count];

        capture_before_change(d, span_of(next));
        if (tree_has_unknown_entries(d->tree, span_of(next)))
            push_originals(d, next, &stack);
    }
}
