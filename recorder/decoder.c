/* Hands each record to the part that decodes it, and passes events on to the tree and the sink. */
#include "recorder/decoder.h"

#include <linux/audit.h>
#include <seccomp.h>

#include "base/mem.h"
#include "recorder/decoding.h"
#include "recorder/programs.h"
#include "recorder/versions.h"

struct decoder *decoder_new(const struct recorder_options *options,
                            const struct recorder_target *target, struct sink *sink,
                            uint32_t first_pid)
{
    struct decoder *d = mem_alloc(sizeof(*d));

    d->options = options;
    d->target = target;
    d->sink = sink;
    d->tree = tree_new();
    d->jobfs = (struct jobfs){ .target = target, .tree = d->tree, .context = d };
    if (!options->audit)
        d->jobfs.found = inputs_name;
    d->versions = versions_new();
    d->programs = programs_new(sink);
    d->jobfs.series = options->series;
    if (options->series)
        d->spawner_pid = first_pid;
    else
        process_add(d, first_pid, NULL)->first_stream = ++d->stream_count;
    return d;
}

void decoder_free(struct decoder *d)
{
    if (!d)
        return;
    process_free(d->exited);
    map_clear(&d->processes, process_free);
    map_clear(&d->pipes, NULL);
    map_clear(&d->ports, free);
    map_clear(&d->connecting, free);
    programs_free(d->programs);
    versions_free(d->versions);
    jobfs_free(&d->jobfs);
    tree_free(d->tree);
    map_clear(&d->probed, NULL);
    buf_free(&d->inputs);
    buf_free(&d->path);
    buf_free(&d->path2);
    free(d->copy_buffer);
    free(d);
}

struct event decode_event(const struct decoder *d, enum event_kind kind, struct span path)
{
    struct event e;

    /* The values are large, and only those that are set are read. */
    memset(&e, 0, offsetof(struct event, values));
    e.kind = kind;
    e.time_ns = d->time_ns;
    e.process = d->actor.process;
    e.pid = d->actor.pid;
    if (path.data)
        event_set_bytes(&e, FIELD_PATH, path);
    return e;
}

void decode_emit(struct decoder *d, struct event *e)
{
    tree_apply(d->tree, e);

    int rc = sink_emit(d->sink, e);

    if (rc < 0 && !d->failure)
        d->failure = rc;
    if (d->spawner_pid && e->kind == EV_FILE_ORIGINAL)
        series_note_original(d, event_bytes(e, FIELD_PATH));
}

static void emit_gap(struct decoder *d, const char *reason, struct span path, uint64_t count)
{
    struct event e = decode_event(d, EV_RECORD_GAP, path);

    event_set_text(&e, FIELD_REASON, reason);
    event_set_int(&e, FIELD_COUNT, (int64_t)count);
    decode_emit(d, &e);
}

void decode_gap(struct decoder *d, const char *reason, struct span path)
{
    emit_gap(d, reason, path, 1);
}

struct span decode_path(struct decoder *d, const struct record *r, enum wire_text base, bool follow,
                        struct buf *out)
{
    struct span name = r->text[base + 1];
    bool relative = r->head.flags & (base == TEXT_BASE ? WIRE_RELATIVE : WIRE_RELATIVE2);
    bool absolute = span_starts(name, "/") && !relative;

    jobfs_resolve(&d->jobfs, absolute ? span_of("/") : r->text[base], name, follow, out);
    return buf_span(out);
}

/* Makes what follows the doing of the process, or of nobody. */
static struct process *act_as(struct decoder *d, uint32_t pid, int64_t time_ns)
{
    struct process *p = map_get(&d->processes, MAP_KEY(pid));

    d->actor = p ? p->actor : (struct actor){ 0 };
    d->time_ns = time_ns;
    return p;
}

static void decode_failed_exec(struct decoder *d, const struct record *r)
{
    struct event e =
        decode_event(d, EV_PROCESS_EXEC, decode_path(d, r, TEXT_BASE, false, &d->path));

    e.result = -r->head.result;
    decode_emit(d, &e);
}

static void decode_call(struct decoder *d, struct record *r, struct process *p)
{
    enum call_op op = record_call(r->head.nr)->op;
    bool ok = r->head.result >= 0;

    /* Part of a path would name another file. The closing check finds what such a call changed. */
    if (ok && (r->head.flags & WIRE_CUT) && op <= OP_FALLOCATE) {
        r->text[TEXT_BASE] = span_of("(path too long)");
        r->text[TEXT_NAME2] = (struct span){ 0 };
        r->head.flags |= WIRE_UNLINKED;
        if (op == OP_OPEN)
            decode_open(d, r, p);
        return;
    }
    if (op <= OP_EXEC)
        inputs_probe(d, r, TEXT_BASE);
    if (op == OP_OPEN || op == OP_RENAME || op == OP_LINK)
        inputs_probe(d, r, TEXT_BASE2);
    /* A name that was looked up before may now lead somewhere else. */
    if (ok && op == OP_SYMLINK)
        map_clear(&d->probed, NULL);
    if (op == OP_OPEN)
        decode_open(d, r, p);
    else if (op == OP_MEMFD && ok)
        decode_memfd(d, r, p);
    else if (op >= OP_UNLINK && op <= OP_FALLOCATE)
        decode_change(d, r, p);
    else if (op == OP_MMAP && ok)
        versions_mapped(d, r);
    else if (op == OP_EXEC && !ok)
        decode_failed_exec(d, r);
    else if (op == OP_DUP && ok && r->head.result <= STDERR_FILENO)
        decode_redirect(d, r, p, r->head.result);
    else if (op == OP_PIPE && ok)
        decode_pipe(d, r);
    else if (op == OP_KILL)
        decode_kill(d, r);
    else if (op >= OP_CONNECT && op <= OP_LISTEN)
        decode_socket(d, r);
}

static void decode_for_process(struct decoder *d, struct record *r, struct process *p)
{
    /* A call that failed on a bad pointer had no value to lose. */
    if ((r->head.flags & WIRE_CUT) && r->head.result >= 0 && r->head.type != WIRE_MODULE &&
        r->head.type != WIRE_INPUT)
        decode_gap(d, "a path or address could not be read whole", (struct span){ 0 });
    switch (r->head.type) {
    case WIRE_CALL:
        return decode_call(d, r, p);
    case WIRE_FORK:
        return decode_fork(d, r, p);
    case WIRE_EXEC:
        return decode_exec(d, r, p);
    case WIRE_EXIT:
        return decode_exit(d, r, p);
    case WIRE_PIECE:
        return decode_piece(r, p);
    case WIRE_MODULE:
        return modules_add(&p->modules, r->text[TEXT_BASE], r->head.args);
    case WIRE_CRASH:
        return decode_crash(d, r, p);
    case WIRE_INPUT:
        return decode_answer(d, r, p);
    case WIRE_WROTE:
        return versions_wrote(d, r);
    default:
        return;
    }
}

void decoder_take(struct decoder *d, struct record *r)
{
    enum {
        INIT_PID = 1
    };

    if (r->head.type == WIRE_CLOSED ? r->head.flags & WIRE_BY_CALL : r->head.type != WIRE_INPUT)
        process_flush_exit(d);
    struct process *p = act_as(d, r->head.pid, (int64_t)r->head.time_ns);

    if (r->head.type == WIRE_CLOSED) {
        versions_closed(d, r);
    } else if (r->head.type == WIRE_SETTLED) {
        decode_settled(d, r);
    } else if (d->spawner_pid && r->head.pid == d->spawner_pid) {
        series_take_spawn(d, r);
    } else if (r->head.pid != INIT_PID && (p || r->head.type != WIRE_EXIT)) {
        /* The record of its fork was lost, and has been counted. */
        if (!p)
            process_add(d, r->head.pid, NULL);
        decode_for_process(d, r, act_as(d, r->head.pid, d->time_ns));
    }
    fd_drop(&r->fd);
    if (d->inputs.len > WIRE_WAKE_BYTES)
        inputs_flush(d, false);
}

void decoder_before_call(struct decoder *d, struct record *r)
{
    enum call_op op = record_call(r->head.nr)->op;

    if (!act_as(d, r->head.pid, 0))
        return;
    if (op == OP_RENAME)
        decode_before_rename(d, r);
    else
        versions_before_call(d, r);
}

void decoder_before_open(struct decoder *d, dev_t device, ino_t inode)
{
    act_as(d, 0, 0);
    versions_before_open(d, device, inode);
}

void decoder_take_closes(struct decoder *d, uint32_t pid)
{
    versions_take_closes(d, act_as(d, pid, 0));
}

void decoder_infer_writes(struct decoder *d, uint32_t pid)
{
    struct process *p = act_as(d, pid, 0);

    if (p)
        versions_infer_writes(d, p);
}

static char *name_of_call(const struct seccomp_data *call)
{
    bool x32 = call->arch == AUDIT_ARCH_X86_64 && (call->nr & 0x40000000);
    const char *abi = x32 ? "x32:" : call->arch == AUDIT_ARCH_X86_64 ? "" : "i386:";
    AUTO(mem_drop)
    char *name = seccomp_syscall_resolve_num_arch(x32 ? SCMP_ARCH_X32 : call->arch, call->nr);

    return name ? mem_printf("%s%s", abi, name) : mem_printf("%s%d", abi, call->nr);
}

void decoder_denied(struct decoder *d, uint32_t pid, const struct seccomp_data *call, int errnum)
{
    AUTO(mem_drop) char *name = name_of_call(call);

    process_flush_exit(d);
    act_as(d, pid, 0);

    struct event e = decode_event(d, EV_SYSCALL_DENIED, (struct span){ 0 });

    e.result = errnum;
    event_set_text(&e, FIELD_SYSCALL, name);
    event_set_bytes(&e, FIELD_ARGS, span_from(call->args, sizeof(call->args)));
    decode_emit(d, &e);
}

void decoder_lost(struct decoder *d, const char *reason, uint64_t count)
{
    act_as(d, 0, 0);
    emit_gap(d, reason, (struct span){ 0 }, count);
}

void decoder_flush(struct decoder *d)
{
    process_flush_exit(d);
}

void decoder_tick(struct decoder *d)
{
    act_as(d, 0, 0);
    inputs_flush(d, false);
}

void decoder_finish(struct decoder *d)
{
    act_as(d, 0, 0);
    versions_close_all(d);
    sockets_end_all(d);
    process_end_all(d);
    act_as(d, 0, 0);
    inputs_flush(d, true);
    d->jobfs.found = NULL;
    closing_check(d);
    programs_list_packages(d);
}

int decoder_failure(const struct decoder *d)
{
    return d->failure;
}
