/* The ptrace sensor's records of system calls. */
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"
#include "recorder/traced.h"

enum {
    STATE_SYN_SENT = 2,
    STATE_CLOSE = 7,
    FIRST_RESTART = 512, /* ERESTARTSYS and its kin, which only a tracer sees */
    LAST_RESTART = 516,
    MAX_ADDRESS_BYTES = 128,
};

static bool has_destination(const struct thread *thread)
{
    uint64_t name = 0;

    tracee_read_memory(thread->id.tid, thread->call.record.head.args[1], &name, sizeof(name));
    return name != 0;
}

bool trace_call_enter(struct tracer *t, struct thread *thread, unsigned nr, const __u64 args[6])
{
    const struct call *call = record_call(nr);
    struct tracee_call *c = &thread->call;
    struct decoder *d = t->feed->decoder;

    if (t->keeps_inputs && record_input_call(nr)->kind != INPUT_NONE)
        return trace_input_enter(t, thread, nr, args);
    tracee_call_start(c, &thread->id, nr, args);
    if (call->op == OP_NONE || call->op >= OP_WRITE || !call_matters(call, c->record.head.args))
        return false;
    if (nr == __NR_sendmsg)
        return has_destination(thread);
    if (call->op == OP_MMAP)
        return decoder_has_unsaved(d);
    /* After an exec the name is gone. */
    if (call->op == OP_EXEC)
        tracee_read_objects(c, &thread->id);
    if (call->op == OP_EXEC || call->op == OP_UTIME)
        decoder_infer_writes(d, thread->id.job_pid);

    bool destroys = call->op == OP_TRUNCATE || call->op == OP_FALLOCATE || nr == __NR_openat2 ||
                    (call->op == OP_OPEN && (record_open_flags(&c->record) & O_TRUNC));

    if ((destroys && decoder_has_unsaved(d)) || (call->op == OP_RENAME && t->helps_renames)) {
        tracee_read_objects(c, &thread->id);
        decoder_before_call(d, &c->record);
    }
    return true;
}

/* Reading SO_ERROR would take the error from the job, so the state must tell. */
static int connect_outcome(int socket_fd)
{
    struct tcp_info info = { 0 };
    socklen_t len = sizeof(info);

    if (getsockopt(socket_fd, IPPROTO_TCP, TCP_INFO, &info, &len) < 0)
        return 0;
    if (info.tcpi_state == STATE_SYN_SENT)
        return -EINPROGRESS;
    if (info.tcpi_state != STATE_CLOSE || info.tcpi_bytes_acked)
        return 0;
    return info.tcpi_total_retrans > 1 ? -ETIMEDOUT : -ECONNREFUSED;
}

void trace_settle_connects(struct tracer *t)
{
    for (size_t i = t->connecting_count; i-- > 0;) {
        struct record r = { .head = { .type = WIRE_SETTLED }, .fd = -1 };

        r.head.file.token = (__u64)t->connecting[i];
        r.head.result = connect_outcome(t->connecting[i]);
        if (r.head.result == -EINPROGRESS)
            continue;
        decoder_take(t->feed->decoder, &r);
        close(t->connecting[i]);
        t->connecting[i] = t->connecting[--t->connecting_count];
    }
}

static void send_messages(struct tracer *t, struct thread *thread)
{
    struct record *r = &thread->call.record;
    bool several = r->head.nr == __NR_sendmmsg;
    int result = r->head.result, count = several && result > 0 ? result : 1;

    for (int i = 0; i < count; i++) {
        struct mmsghdr m = { 0 };

        if (!tracee_read_memory(thread->id.tid, r->head.args[1] + (size_t)i * sizeof(m), &m,
                                several ? sizeof(m) : sizeof(m.msg_hdr)) ||
            !m.msg_hdr.msg_name)
            continue;
        r->head.result = several && result >= 0 ? (int)m.msg_len : result;
        tracee_read_data(&thread->call, &thread->id, (uintptr_t)m.msg_hdr.msg_name,
                         MIN(m.msg_hdr.msg_namelen, MAX_ADDRESS_BYTES));
        decoder_take(t->feed->decoder, r);
    }
}

static void socket_call(struct tracer *t, struct thread *thread, const struct call *call)
{
    struct record *r = &thread->call.record;
    AUTO(fd_drop) int fd = tracee_duplicate(&thread->id, (int)r->head.args[0]);
    struct sockaddr_in6 own = { 0 };
    socklen_t own_len = sizeof(own), int_len = sizeof(int);
    int protocol = 0;

    if (fd < 0 && r->head.result >= 0)
        decoder_lost(t->feed->decoder, "a socket was closed before it could be described", 1);
    if (fd < 0 || getsockname(fd, (struct sockaddr *)&own, &own_len) < 0)
        return;
    if (own.sin6_family == AF_UNIX) {
        tracee_read_path(&thread->call, &thread->id, TEXT_BASE, AT_FDCWD, false);
    } else if (own.sin6_family == AF_INET || own.sin6_family == AF_INET6) {
        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &int_len);
        r->head.file.protocol = (__u16)protocol;
        r->head.file.port = ntohs(own.sin6_port);
    } else {
        return;
    }
    if (call->op == OP_SEND && call->data == NO)
        return send_messages(t, thread);
    if (call->op == OP_LISTEN || (call->op == OP_BIND && protocol && r->head.result == 0))
        r->text[TEXT_DATA] = span_from(&own, sizeof(own));
    else
        tracee_read_data(&thread->call, &thread->id, record_arg(r, call->data),
                         call_data_size(call, record_arg(r, call->value)));
    if (r->head.result == -EINPROGRESS)
        r->head.result = connect_outcome(fd);
    if (r->head.result == -EINPROGRESS) {
        r->head.flags |= WIRE_PENDING;
        r->head.file.token = (__u64)fd;
        *ARRAY_PUSH(t->connecting, t->connecting_count) = fd_take(&fd);
    }
    decoder_take(t->feed->decoder, r);
    r->text[TEXT_DATA] = (struct span){ 0 };
}

static void describe_opened(struct tracer *t, struct thread *thread, const struct call *call)
{
    struct record *r = &thread->call.record;
    struct stat st;

    if (r->head.nr == __NR_openat2)
        tracee_read_data(&thread->call, &thread->id, r->head.args[2], call->data_size);
    int flags = call->op == OP_MEMFD ? O_RDWR : record_open_flags(r);

    if (call->op == OP_OPEN)
        tracee_read_name(&thread->call, &thread->id, TEXT_BASE2, (int)record_arg(r, call->fd),
                         record_arg(r, call->path));
    if ((flags & O_PATH) || (flags & O_TMPFILE) == O_DIRECTORY) {
        r->head.file.mode = S_IFDIR;
        return;
    }
    tracee_read_path(&thread->call, &thread->id, TEXT_BASE, r->head.result, true);
    trace_watch_opened(t, thread);
    if ((flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR)
        r->head.flags |= WIRE_WRITABLE;
    /* The thread has not used the file yet, so this is as good as before the open. */
    if (!(flags & O_TRUNC) && r->fd >= 0 && decoder_has_unsaved(t->feed->decoder) &&
        fstat(r->fd, &st) == 0)
        decoder_before_open(t->feed->decoder, st.st_dev, st.st_ino);
}

static bool is_writable(const struct thread *thread, int fd)
{
    char link[64];
    struct stat st;

    snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread->id.tid, fd);
    return lstat(link, &st) < 0 || (st.st_mode & S_IWUSR);
}

void trace_call_return(struct tracer *t, struct thread *thread, int64_t result)
{
    struct record *r = &thread->call.record;
    const struct call *call = record_call(r->head.nr);
    struct tracee_status status;
    __u64 args[6];
    int ends[2];

    if (result <= -FIRST_RESTART && result >= -LAST_RESTART)
        return;
    if (r->head.type == WIRE_INPUT)
        return trace_input_return(t, thread, result);
    memcpy(args, r->head.args, sizeof(args));
    tracee_call_start(&thread->call, &thread->id, r->head.nr, args);
    r->head.result = call->op == OP_MMAP && result > 0 ? 0 : (int)result;
    if ((call->op == OP_MKDIR || call->op == OP_MKNOD || call->op == OP_BIND) && result >= 0 &&
        tracee_status(thread->id.tid, &status))
        r->head.umask = (__u16)status.umask;
    if (call->op >= OP_CONNECT)
        return socket_call(t, thread, call);
    if (call->op == OP_MMAP && !is_writable(thread, (int)record_arg(r, call->fd)))
        return;
    if ((call->op == OP_OPEN || call->op == OP_MEMFD) && result >= 0) {
        describe_opened(t, thread, call);
        /* An open that changed nothing, of a file that was never used. */
        if (trace_was_cut_off(thread) && r->head.nr != __NR_openat2 &&
            !(record_open_flags(r) & (O_CREAT | O_TRUNC)))
            return;
    } else if (call->op != OP_PIPE) {
        tracee_read_objects(&thread->call, &thread->id);
        /* What a name is below is not the file that the call acted on. */
        if (r->text[TEXT_NAME].len)
            fd_drop(&r->fd);
    } else if (tracee_read_memory(thread->id.tid, record_arg(r, call->data), ends, sizeof(ends))) {
        r->head.file.inode = tracee_inode(&thread->id, ends[0]);
        r->head.file.size = tracee_inode(&thread->id, ends[1]);
    }
    decoder_take(t->feed->decoder, r);
}
