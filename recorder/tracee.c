/* Reads a stopped thread. All that comes from its memory is untrusted. */
#include "recorder/tracee.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"

enum {
    PROC_PATH_SIZE = 64,
    MAX_PROC_FILE_BYTES = 16 << 20,
};

bool tracee_read_file(pid_t tid, const char *name, struct buf *out)
{
    char path[PROC_PATH_SIZE];

    snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
    return io_read_file(AT_FDCWD, path, MAX_PROC_FILE_BYTES, out) == 0;
}

/* The last number on the line that starts with `key`, which includes the newline before it. */
static uint64_t status_field(const char *status, const char *key, int base)
{
    const char *at = strstr(status, key);
    uint64_t value = 0;

    for (at = at ? at + strlen(key) : ""; *at == '\t' || *at == ' ';) {
        char *end;
        uint64_t next = strtoull(at, &end, base);

        if (end == at)
            break;
        value = next;
        at = end;
    }
    return value;
}

bool tracee_status(pid_t tid, struct tracee_status *out)
{
    AUTO(buf_free) struct buf text = { 0 };

    if (!tracee_read_file(tid, "status", &text))
        return false;
    const char *status = buf_text(&text);

    *out = (struct tracee_status){
        .process = (pid_t)status_field(status, "\nTgid:", 10),
        .parent = (pid_t)status_field(status, "\nPPid:", 10),
        .tracer = (pid_t)status_field(status, "\nTracerPid:", 10),
        .job_pid = (uint32_t)status_field(status, "\nNStgid:", 10),
        .job_tid = (uint32_t)status_field(status, "\nNSpid:", 10),
        .umask = (unsigned)status_field(status, "\nUmask:", 8),
        .handled_signals =
            status_field(status, "\nSigIgn:", 16) | status_field(status, "\nSigCgt:", 16),
        .peak_bytes = status_field(status, "\nVmHWM:", 10) * 1024,
    };
    return true;
}

int tracee_cpu(pid_t tid)
{
    enum {
        NAME_FIELD = 2,
        CPU_FIELD = 39
    };
    AUTO(buf_free) struct buf text = { 0 };
    const char *at = tracee_read_file(tid, "stat", &text) ? strrchr(buf_text(&text), ')') : NULL;

    for (int field = NAME_FIELD; at && field < CPU_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? (int)strtol(at, NULL, 10) : -1;
}

bool tracee_read_memory(pid_t tid, uint64_t address, void *out, size_t len)
{
    struct iovec local = { out, len }, remote = { (void *)address, len };

    return process_vm_readv(tid, &local, 1, &remote, 1, 0) == (ssize_t)len;
}

bool tracee_write_memory(pid_t tid, uint64_t address, const void *data, size_t len)
{
    struct iovec local = { (void *)data, len }, remote = { (void *)address, len };

    return len == 0 || process_vm_writev(tid, &local, 1, &remote, 1, 0) == (ssize_t)len;
}

int tracee_duplicate(const struct tracee *t, int fd)
{
    AUTO(fd_drop) int pidfd = (int)syscall(SYS_pidfd_open, t->process, 0);

    return pidfd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
}

void tracee_record_start(struct tracee_call *c, const struct tracee *t, enum wire_type type)
{
    fd_drop(&c->record.fd);
    c->record = (struct record){
        .head = { .time_ns = (__u64)clock_monotonic_ns(), .type = type },
        .fd = -1,
    };
    c->record.head.pid = t->job_pid;
    c->record.head.tid = (__u32)t->tid;
}

void tracee_call_start(struct tracee_call *c, const struct tracee *t, unsigned nr,
                       const __u64 args[6])
{
    tracee_record_start(c, t, WIRE_CALL);
    c->record.head.nr = (__u16)MIN(nr, CALL_LIMIT);
    memcpy(c->record.head.args, args, 6 * sizeof(*args));
    c->record.head.args[CWD] = (__u64)AT_FDCWD;
}

void tracee_call_free(struct tracee_call *c)
{
    fd_drop(&c->record.fd);
    for (size_t i = 0; i < WIRE_TEXTS; i++)
        buf_free(&c->texts[i]);
}

/* Reads no further than the page that holds the NUL, since the next may not exist. */
static void read_string(struct tracee_call *c, const struct tracee *t, enum wire_text text,
                        uint64_t address)
{
    struct buf *out = &c->texts[text];

    buf_clear(out);
    while (address && out->len < PATH_MAX) {
        size_t len = MIN(out->len ? WIRE_PAGE : 256, WIRE_PAGE - address % WIRE_PAGE);
        char *at = buf_reserve(out, len);

        if (!tracee_read_memory(t->tid, address, at, len)) {
            c->record.head.flags |= WIRE_CUT;
            buf_clear(out);
            break;
        }
        size_t used = strnlen(at, len);

        buf_resize(out, out->len + used);
        address = used < len ? 0 : address + len;
    }
    buf_resize(out, MIN(out->len, PATH_MAX - 1));
    c->record.text[text] = buf_span(out);
}

void tracee_read_data(struct tracee_call *c, const struct tracee *t, uint64_t address, size_t len)
{
    char *at = buf_reserve(&c->texts[TEXT_DATA], len);

    c->record.text[TEXT_DATA] =
        span_from(at, tracee_read_memory(t->tid, address, at, len) ? len : 0);
}

static void link_path(const struct tracee *t, int fd, char path[PROC_PATH_SIZE])
{
    if (fd == AT_FDCWD || fd == TRACEE_PROGRAM)
        snprintf(path, PROC_PATH_SIZE, "/proc/%d/%s", t->tid, fd == AT_FDCWD ? "cwd" : "exe");
    else
        snprintf(path, PROC_PATH_SIZE, "/proc/%d/fd/%d", t->tid, fd);
}

/* An O_PATH descriptor of the file, and in `link` a link that names it. */
static int open_link(const struct tracee *t, int fd, char link[PROC_PATH_SIZE])
{
    link_path(t, fd, link);

    int own = open(link, O_PATH | O_CLOEXEC);

    if (own >= 0 || errno != EACCES || fd < 0)
        return own;
    /* A process that is not dumpable closes its fd folder, but not to its tracer's pidfd. */
    AUTO(fd_drop) int copy = tracee_duplicate(t, fd);

    own = copy < 0 ? -1 : io_reopen(copy, O_PATH);
    snprintf(link, PROC_PATH_SIZE, "/proc/self/fd/%d", own);
    return own;
}

uint64_t tracee_inode(const struct tracee *t, int fd)
{
    char link[PROC_PATH_SIZE];
    AUTO(fd_drop) int own = open_link(t, fd, link);
    struct stat st;

    return own >= 0 && fstat(own, &st) == 0 ? st.st_ino : 0;
}

/* The kernel marks a name that is gone with a suffix that a real name may have too. */
static bool strip_deleted(const struct tracee *t, struct buf *path, const struct stat *st)
{
    static const char suffix[] = " (deleted)";
    struct stat named;

    if (!span_ends(buf_span(path), suffix))
        return false;
    AUTO(mem_drop) char *whole = mem_printf("/proc/%d/root%s", t->tid, path->data);

    if (st->st_nlink && lstat(whole, &named) == 0 && named.st_ino == st->st_ino)
        return false;
    buf_resize(path, path->len - strlen(suffix));
    return true;
}

void tracee_read_path(struct tracee_call *c, const struct tracee *t, enum wire_text text, int fd,
                      bool describe)
{
    struct record *r = &c->record;
    struct buf *out = &c->texts[text];
    char link[PROC_PATH_SIZE];
    AUTO(fd_drop) int own = open_link(t, fd, link);
    struct stat st;

    buf_clear(out);
    r->text[text] = buf_span(out);
    if (own < 0 || fstat(own, &st) < 0)
        return;
    char *at = buf_reserve(out, PATH_MAX);
    ssize_t len = readlink(link, at, PATH_MAX);

    if (len < 0)
        r->head.flags |= WIRE_CUT;
    buf_resize(out, len > 0 && at[0] == '/' ? (size_t)len : 0);

    bool unlinked = strip_deleted(t, out, &st) || out->len == 0;

    /* Pipes and sockets are in no folder. */
    if (out->len == 0)
        buf_add_char(out, '/');
    r->text[text] = buf_span(out);
    if (!describe)
        return;
    r->head.file = (struct wire_file){ .inode = st.st_ino, .size = st.st_size, .mode = st.st_mode };
    r->head.flags |= unlinked && len >= 0 ? WIRE_UNLINKED : 0;
    if (S_ISREG(st.st_mode)) {
        fd_drop(&r->fd);
        r->fd = fd_take(&own);
    }
}

/* Reads a name; true if it is below a descriptor, which may then be another than `*fd` was. */
static bool read_name(struct tracee_call *c, const struct tracee *t, enum wire_text base, int *fd,
                      uint64_t address)
{
    struct span *name = &c->record.text[base + 1], prefix;
    char head[32] = "";

    read_string(c, t, base + 1, address);
    memcpy(head, name->data, MIN(name->len, sizeof(head) - 1));
    if (head[0] != '/')
        return true;
    int len = call_descriptor_prefix(head, fd);

    span_take(name, (size_t)len, &prefix);
    if (len)
        c->record.head.flags |= base == TEXT_BASE ? WIRE_RELATIVE : WIRE_RELATIVE2;
    return len > 0;
}

static void read_object(struct tracee_call *c, const struct tracee *t, enum wire_text base, int fd,
                        uint64_t address)
{
    if (read_name(c, t, base, &fd, address))
        tracee_read_path(c, t, base, fd, base == TEXT_BASE && fd != AT_FDCWD);
}

void tracee_read_name(struct tracee_call *c, const struct tracee *t, enum wire_text base, int fd,
                      uint64_t address)
{
    if (read_name(c, t, base, &fd, address) && c->record.text[base + 1].len)
        tracee_read_path(c, t, base, fd, false);
}

void tracee_read_objects(struct tracee_call *c, const struct tracee *t)
{
    const struct record *r = &c->record;
    const struct call *call = record_call(r->head.nr);

    if (call->fd != NO)
        read_object(c, t, TEXT_BASE, (int)record_arg(r, call->fd), record_arg(r, call->path));
    if (call->fd2 != NO)
        read_object(c, t, TEXT_BASE2, (int)record_arg(r, call->fd2), record_arg(r, call->path2));
    else if (call->path2 != NO)
        read_string(c, t, TEXT_NAME2, record_arg(r, call->path2));
    if (record_arg(r, call->data))
        tracee_read_data(c, t, record_arg(r, call->data),
                         call_data_size(call, record_arg(r, call->value)));
}
