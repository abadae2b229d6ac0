/* The broker has made the workspace, and the pod trusts its broker. */
#include "runner/pod/cargo.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/namespace/walk.h"

struct sender {
    int (*put)(void *context, struct span bytes);
    void *context;
    struct buf frames;
    char *piece;
};

static int add_size(void *total, const struct walk_entry *entry)
{
    *(int64_t *)total += entry->st.st_size;
    return 0;
}

int64_t cargo_bytes(const char *workspace)
{
    AUTO(fd_drop) int fd = open(workspace, OPEN_FOLDER);
    int64_t total = 0;

    if (fd >= 0)
        walk_folder(fd, &(struct walk_visitor){ .enter = add_size, .context = &total });
    return total;
}

static int flush(struct sender *s)
{
    int rc = s->put(s->context, buf_span(&s->frames));

    buf_clear(&s->frames);
    return rc;
}

static int add_frame(struct sender *s, enum frame_type type, uint32_t id, struct span body)
{
    wire_add(&s->frames, type, id, body);
    return s->frames.len < WIRE_PIECE_BYTES ? 0 : flush(s);
}

static int send_entry(void *sender, const struct walk_entry *entry)
{
    struct sender *s = sender;

    if (!S_ISDIR(entry->st.st_mode) && !S_ISREG(entry->st.st_mode))
        return -ENOTSUP;
    int rc = add_frame(s, FRAME_FILE, entry->st.st_mode, span_of(entry->path));

    if (rc < 0 || S_ISDIR(entry->st.st_mode))
        return rc;
    AUTO(fd_drop) int fd = io_open_beneath(entry->dir_fd, entry->name, O_RDONLY, 0);
    ssize_t len = fd;

    while (len >= 0 && rc == 0 && (len = io_read_full(fd, s->piece, WIRE_PIECE_BYTES)) > 0)
        rc = add_frame(s, FRAME_WRITE, 0, span_from(s->piece, (size_t)len));
    return len < 0 ? (int)len : rc;
}

int cargo_send(const char *workspace, int (*put)(void *context, struct span bytes), void *context,
               struct error *err)
{
    AUTO(mem_drop) char *piece = mem_resize(NULL, WIRE_PIECE_BYTES, 1);
    AUTO(fd_drop) int fd = open(workspace, OPEN_FOLDER);
    struct sender s = { put, context, { 0 }, piece };
    int rc = fd < 0 ? error_code(errno)
                    : walk_folder(fd, &(struct walk_visitor){ .enter = send_entry, .context = &s });

    wire_add(&s.frames, FRAME_FILE, 0, WIRE_EMPTY);
    if (rc >= 0)
        rc = flush(&s);
    buf_free(&s.frames);
    return rc < 0 ? error_set(err, rc, "send the workspace") : 0;
}

/* Leaves a file open in `fd`. */
static int make_entry(int folder_fd, const char *path, mode_t mode, int *fd)
{
    fd_drop(fd);
    if (S_ISREG(mode)) {
        *fd = io_open_beneath(folder_fd, path, O_WRONLY | O_CREAT | O_EXCL, mode & ACCESSPERMS);
        return MIN(*fd, 0);
    }
    AUTO(fd_drop) int parent = walk_open_parent(folder_fd, path, false);

    if (parent < 0)
        return parent;
    return mkdirat(parent, walk_last_name(path), mode & ACCESSPERMS) < 0 ? error_code(errno) : 0;
}

int cargo_receive(struct uplink *from, int folder_fd, struct error *err)
{
    AUTO(mem_drop) char *path = NULL;
    AUTO(fd_drop) int fd = -1;
    int rc = 0;

    for (struct frame f; rc == 0;) {
        while (!uplink_next(from, &f))
            uplink_receive(from);
        if (f.type == FRAME_FILE && f.id == 0)
            return 0;
        if (f.type == FRAME_FILE) {
            free(path);
            path = mem_dup(f.body.data, f.body.len);
            rc = make_entry(folder_fd, path, f.id, &fd);
        } else {
            rc = f.type == FRAME_WRITE ? io_write_all(fd, f.body.data, f.body.len) : -EPROTO;
        }
    }
    return error_set(err, rc, "put %s in the workspace", path ?: "a file");
}
