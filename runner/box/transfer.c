/* `put` and `get`: a parcel goes through a pipe to or from a process in the box. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/box/client.h"
#include "runner/box/parcel.h"
#include "store/json.h"

struct transfer {
    bool inward;
    const char *path, *name; /* in the box; what a file is called if it is sent to a folder */
    int (*move)(struct transfer *t, int fd);
    const char *host_path;
    struct span bytes;
    mode_t mode;
    int file_fd;
    uint64_t max_bytes;

    int own_fd, boxes_fd;
    int rc;
    char failed[PATH_MAX];
};

static void started(void *transfer)
{
    struct transfer *t = transfer;
    AUTO(store_leave) int rights = store_enter();

    fd_drop(&t->boxes_fd);
    t->rc = t->move(t, t->own_fd);
    fd_drop(&t->own_fd);
}

/* Whichever side fails first, the other then finds the pipe broken. */
static int explain(const struct transfer *t, const struct run_outcome *outcome, int said_fd,
                   struct error *err)
{
    AUTO(buf_free) struct buf said = { 0 };

    if (t->rc < 0 && (t->rc != -EPIPE || !outcome->exit_status)) {
        error_format(err, 0, "%s", parcel_cause(t->rc));
        return error_wrap(err, t->rc, "%s %s", t->inward ? "read" : "get", t->failed);
    }
    if (!outcome->exit_status)
        return 0;
    lseek(said_fd, 0, SEEK_SET);
    io_read_all(said_fd, (size_t)2 * PATH_MAX, &said);
    if (outcome->status != RUN_EXITED || !said.len)
        return error_fail(err, EIO, "the copying of %s was cut short", t->path);
    return error_fail(err, EIO, "in the box: %.*s", (int)said.len - 1, said.data);
}

static int transfer(const struct box_caller *caller, const char *name, struct transfer *t,
                    struct run_outcome *out, struct error *err)
{
    AUTO(fd_drop) int said_fd = memfd_create("errors", MFD_CLOEXEC);
    AUTO(buf_free) struct buf words = { 0 };
    struct run_outcome unused;
    int ends[2];

    out = out ?: &unused;
    *out = (struct run_outcome){ .status = RUN_INTERRUPTED, .exit_status = RUN_EXIT_FAILURE };
    if (!t->path[0] || strlen(t->path) >= PATH_MAX)
        return error_fail(err, EINVAL, "a path in the box must have 1 to %d bytes", PATH_MAX - 1);
    if (said_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "make a pipe");
    t->boxes_fd = ends[!t->inward];
    t->own_fd = ends[t->inward];
    snprintf(t->failed, sizeof(t->failed), "%s", t->path);
    buf_printf(&words, "%s%c%s%c", t->path, 0, t->name ?: "", 0);

    json_t *body = json_pack("{ss}", "op", t->inward ? "put" : "get");
    const int stdio[] = { t->inward ? t->boxes_fd : -1, t->inward ? -1 : t->boxes_fd, said_fd };

    json_set_list(body, "argv", buf_span(&words));
    int rc = box_call(&(struct box_call){ .caller = caller,
                                          .name = name,
                                          .body = body,
                                          .stdio = stdio,
                                          .started = started,
                                          .context = t },
                      out, err);

    fd_drop(&t->boxes_fd);
    fd_drop(&t->own_fd);
    return rc < 0 ? rc : explain(t, out, said_fd, err);
}

static int send_bytes(struct transfer *t, int fd)
{
    struct parcel_head head = { S_IFREG | (t->mode & 0777), 0, t->bytes.len };
    int rc = io_write_all(fd, &head, sizeof(head));

    return rc < 0 ? rc : io_write_all(fd, t->bytes.data, t->bytes.len);
}

static int send_file(struct transfer *t, int fd)
{
    struct stat st;

    if (fstat(t->file_fd, &st) < 0)
        return -errno;
    struct parcel_head head = { S_IFREG | 0644, 0, (uint64_t)st.st_size };
    int rc = io_write_all(fd, &head, sizeof(head));

    for (off_t at = 0; rc == 0 && at < st.st_size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendfile(fd, t->file_fd, &at, (size_t)(st.st_size - at)));

        rc = sent > 0 ? 0 : sent < 0 ? -errno : -ENODATA;
    }
    return rc;
}

static int skip_file(struct transfer *t, int fd)
{
    struct parcel_head head;
    char piece[64 << 10];

    if (io_read_full(fd, &head, sizeof(head)) != sizeof(head))
        return -EPIPE;
    if (!S_ISREG(head.mode) || head.name_bytes)
        return -EISDIR;
    if (head.bytes > t->max_bytes)
        return -EFBIG;
    for (size_t len; head.bytes; head.bytes -= len) {
        len = MIN(head.bytes, sizeof(piece));
        if (io_read_full(fd, piece, len) != (ssize_t)len)
            return -EPIPE;
    }
    return 0;
}

static int send_host_path(struct transfer *t, int fd)
{
    return parcel_pack(t->host_path, fd, t->failed);
}

static int receive_host_path(struct transfer *t, int fd)
{
    return parcel_unpack(fd, t->host_path, path_name(span_of(t->path)).data, t->failed);
}

int box_put_bytes(const struct box_caller *caller, const char *name, const char *path,
                  struct span bytes, mode_t mode, struct run_outcome *out, struct error *err)
{
    struct transfer t = {
        .inward = true, .path = path, .move = send_bytes, .bytes = bytes, .mode = mode
    };

    return transfer(caller, name, &t, out, err);
}

int box_put_file(const struct box_caller *caller, const char *name, const char *path, int fd,
                 struct run_outcome *out, struct error *err)
{
    struct transfer t = { .inward = true, .path = path, .move = send_file, .file_fd = fd };

    return transfer(caller, name, &t, out, err);
}

int box_record_file(const struct box_caller *caller, const char *name, const char *path,
                    uint64_t max_bytes, struct run_outcome *out, struct error *err)
{
    struct transfer t = { .path = path, .move = skip_file, .max_bytes = max_bytes };

    return transfer(caller, name, &t, out, err);
}

int box_put(const struct box_caller *caller, const char *name, const char *host_path,
            const char *path, struct run_outcome *out, struct error *err)
{
    struct transfer t = { .inward = true,
                          .path = path,
                          .name = path_name(span_of(host_path)).data,
                          .move = send_host_path,
                          .host_path = host_path };

    if (access(host_path, R_OK) < 0)
        return error_set(err, errno, "read %s", host_path);
    return transfer(caller, name, &t, out, err);
}

int box_get(const struct box_caller *caller, const char *name, const char *path,
            const char *host_path, struct run_outcome *out, struct error *err)
{
    struct transfer t = { .path = path, .move = receive_host_path, .host_path = host_path };

    return transfer(caller, name, &t, out, err);
}
