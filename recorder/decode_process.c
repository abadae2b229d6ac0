/* Events of processes: start, exec, exit, crash, signals, pipes and redirections. */
#include <stdio.h>
#include <sys/wait.h>

#include "base/mem.h"
#include "recorder/decoding.h"
#include "recorder/programs.h"
#include "recorder/versions.h"

enum {
    MAX_PIECE_BYTES = 16 << 20, /* the kernel allows 6 MiB of arguments */
};

/* What one thread has sent ahead of an exec or a crash. */
struct pieces {
    struct buf bytes; /* zeros where a piece is missing */
    size_t received;
};

static void pieces_free(void *pointer)
{
    struct pieces *pieces = pointer;

    buf_free(&pieces->bytes);
    free(pieces);
}

DEFINE_DROP(pieces_drop, struct pieces *, pieces_free)

static struct pieces *take_pieces(struct process *p, uint32_t tid)
{
    struct pieces *pieces = map_remove(&p->pieces, MAP_KEY(tid));

    return pieces ? pieces : mem_alloc(sizeof(*pieces));
}

void decode_piece(const struct record *r, struct process *p)
{
    struct pieces *pieces = take_pieces(p, r->head.tid);
    uint64_t offset = r->head.args[0];

    map_put(&p->pieces, MAP_KEY(r->head.tid), pieces);
    if (offset > MAX_PIECE_BYTES)
        return;
    if (offset > pieces->bytes.len) {
        size_t hole = offset - pieces->bytes.len;

        memset(buf_reserve(&pieces->bytes, hole), 0, hole);
    }
    buf_resize(&pieces->bytes, offset);
    buf_add_span(&pieces->bytes, r->text[TEXT_DATA]);
    pieces->received += r->text[TEXT_DATA].len;
}

void process_free(void *process)
{
    struct process *p = process;

    if (!p)
        return;
    map_clear(&p->pieces, pieces_free);
    map_clear(&p->streams, NULL);
    modules_clear(&p->modules);
    free(p);
}

struct process *process_add(struct decoder *d, uint32_t pid, const struct process *parent)
{
    struct process *p = mem_alloc(sizeof(*p));
    struct event e = decode_event(d, EV_PROCESS_START, (struct span){ 0 });

    p->actor = (struct actor){ ++d->process_count, pid };
    p->threads = 1;
    p->image = parent ? parent->image : ++d->image_count;
    if (parent) {
        memcpy(p->outputs, parent->outputs, sizeof(p->outputs));
        p->modules = modules_share(parent->modules);
    }
    process_free(map_put(&d->processes, MAP_KEY(pid), p));
    e.process = p->actor.process;
    e.pid = pid;
    event_set_int(&e, FIELD_PPID, parent ? parent->actor.pid : 1);
    event_set_int(&e, FIELD_PARENT, parent ? parent->actor.process : 0);
    decode_emit(d, &e);
    return p;
}

void decode_fork(struct decoder *d, const struct record *r, struct process *p)
{
    uint32_t pid = (uint32_t)r->head.args[FORK_PROCESS];

    /* The child would take the place of its parent, which is still in use. */
    if (pid == p->actor.pid)
        return decode_gap(d, "a process was reported as its own child", (struct span){ 0 });
    inputs_fork(d, r, p, pid ? process_add(d, pid, p) : NULL);
    p->threads += pid == 0;
}

void decode_answer(struct decoder *d, const struct record *r, struct process *p)
{
    AUTO(pieces_drop) struct pieces *pieces = map_remove(&p->pieces, MAP_KEY(r->head.tid));
    bool in_pieces = pieces && pieces->received == pieces->bytes.len;

    decode_input(d, r, p, in_pieces ? buf_span(&pieces->bytes) : r->text[TEXT_DATA]);
}

/* The script that was asked for, if the program is running as its interpreter. */
static bool find_script(struct decoder *d, const struct record *r, struct buf *out)
{
    if (r->head.flags & WIRE_NATIVE)
        return false;
    struct span asked = decode_path(d, r, TEXT_BASE, true, out);

    return !span_equal(asked, r->text[TEXT_BASE2]) && !jobfs_is_virtual(&d->jobfs, asked);
}

void decode_exec(struct decoder *d, struct record *r, struct process *p)
{
    AUTO(pieces_drop) struct pieces *argv = take_pieces(p, r->head.tid);
    AUTO(buf_free) struct buf script = { 0 };
    struct span program = r->text[TEXT_BASE2];
    bool interpreted = find_script(d, r, &script);
    struct event e = decode_event(d, EV_PROCESS_EXEC, interpreted ? buf_span(&script) : program);

    versions_unmap(d, p, false);
    p->image = ++d->image_count;
    modules_clear(&p->modules);
    modules_add(&p->modules, program, &r->head.args[EXEC_PROGRAM]);
    if (argv->received != r->head.args[0])
        decode_gap(d, "arguments could not be read whole", program);
    inputs_exec(d, r, p, buf_span(&argv->bytes));
    inputs_probe(d, r, TEXT_BASE);
    /* The first argument is then the interpreter's name, as the script spells it. */
    if (interpreted && !d->options->audit)
        jobfs_resolve(&d->jobfs, span_of("/"), span_of(buf_text(&argv->bytes)), true, &d->path2);
    if (argv->bytes.len && argv->bytes.data[argv->bytes.len - 1] != '\0')
        buf_add_char(&argv->bytes, '\0');
    event_set_bytes(&e, FIELD_ARGV, buf_span(&argv->bytes));
    event_set_bytes(&e, FIELD_CWD, r->text[TEXT_NAME2]);
    if (interpreted) {
        event_set_bytes(&e, FIELD_INTERPRETER, program);
        decode_use(d, &e, NULL);
        e = decode_event(d, EV_FILE_READ, program);
    }
    decode_use(d, &e, r);

    /* The kernel opens the dynamic loader itself, so no call of the job names it. */
    const char *loader = programs_loader(d, &d->used);

    if (loader) {
        jobfs_resolve(&d->jobfs, loader[0] == '/' ? span_of("/") : r->text[TEXT_NAME2],
                      span_of(loader), true, &script);
        modules_add(&p->modules, buf_span(&script), &r->head.args[EXEC_LOADER]);
        e = decode_event(d, EV_FILE_READ, buf_span(&script));
        decode_use(d, &e, NULL);
    }
}

void decode_exit(struct decoder *d, const struct record *r, struct process *p)
{
    const __u64 *usage = r->head.args;

    p->usage[USAGE_CPU_NS] += usage[USAGE_CPU_NS];
    p->usage[USAGE_READ_BYTES] += usage[USAGE_READ_BYTES];
    p->usage[USAGE_WRITE_BYTES] += usage[USAGE_WRITE_BYTES];
    p->usage[USAGE_PEAK_BYTES] = MAX(p->usage[USAGE_PEAK_BYTES], usage[USAGE_PEAK_BYTES]);
    p->wait_status = r->head.result;
    map_remove(&p->streams, MAP_KEY(r->head.tid));
    if (--p->threads)
        return;
    versions_unmap(d, p, true);
    /* The kernel closes a process's files after it reports the exit; their versions go first. */
    d->exited = map_remove(&d->processes, MAP_KEY(r->head.pid));
    d->exited_ns = d->time_ns;
}

void process_flush_exit(struct decoder *d)
{
    struct process *p = TAKE(d->exited);

    if (!p)
        return;
    struct event e = decode_event(d, EV_PROCESS_EXIT, (struct span){ 0 });

    e.time_ns = d->exited_ns;
    e.process = p->actor.process;
    e.pid = p->actor.pid;
    if (WIFSIGNALED(p->wait_status))
        event_set_int(&e, FIELD_SIGNAL, WTERMSIG(p->wait_status));
    else
        event_set_int(&e, FIELD_EXIT_CODE, WEXITSTATUS(p->wait_status));
    event_set_int(&e, FIELD_CPU_US, (int64_t)(p->usage[USAGE_CPU_NS] / 1000));
    event_set_int(&e, FIELD_PEAK_MEMORY_BYTES, (int64_t)p->usage[USAGE_PEAK_BYTES]);
    event_set_int(&e, FIELD_READ_BYTES, (int64_t)p->usage[USAGE_READ_BYTES]);
    event_set_int(&e, FIELD_WRITE_BYTES, (int64_t)p->usage[USAGE_WRITE_BYTES]);
    decode_emit(d, &e);
    process_free(p);
}

void process_end_all(struct decoder *d)
{
    process_flush_exit(d);
    for (struct map_iter it = { 0 }; map_next(&d->processes, &it);) {
        d->actor = ((struct process *)it.value)->actor;
        decode_gap(d, "the exit of a process was not seen", (struct span){ 0 });
    }
}

void decode_crash(struct decoder *d, const struct record *r, struct process *p)
{
    AUTO(pieces_drop) struct pieces *pieces = take_pieces(p, r->head.tid);
    AUTO(buf_free) struct buf frames = { 0 };
    struct event e = decode_event(d, EV_PROCESS_CRASH, (struct span){ 0 });
    struct span registers = r->text[TEXT_DATA];
    struct crash_snapshot crash = {
        .stack_start = r->head.args[1],
        .stack = buf_span(&pieces->bytes),
    };
    char address[24];

    if (p->crashed || !span_read(&registers, crash.registers, sizeof(crash.registers)))
        return;
    p->crashed = true;
    programs_unwind(d, &crash, p->modules, &frames);
    snprintf(address, sizeof(address), "0x%llx", r->head.args[0]);
    event_set_int(&e, FIELD_SIGNAL, r->head.result);
    if (r->head.result != SIGABRT)
        event_set_text(&e, FIELD_ADDRESS, address);
    event_set_bytes(&e, FIELD_FRAMES, buf_span(&frames));
    decode_emit(d, &e);
}

void decode_kill(struct decoder *d, const struct record *r)
{
    struct event e = decode_event(d, EV_PROCESS_SIGNAL, (struct span){ 0 });

    e.result = MAX(-r->head.result, 0);
    if (r->head.nr != __NR_pidfd_send_signal)
        event_set_int(&e, FIELD_TARGET, (int32_t)r->head.args[0]);
    event_set_int(&e, FIELD_SIGNAL, (int32_t)record_arg(r, record_call(r->head.nr)->value));
    decode_emit(d, &e);
}

static void number_pipe(struct decoder *d, uint64_t inode, uint32_t number)
{
    map_put(&d->pipes, MAP_KEY(inode), (void *)(uintptr_t)number);
}

void decode_pipe(struct decoder *d, const struct record *r)
{
    struct event e = decode_event(d, EV_PIPE_CREATE, (struct span){ 0 });

    number_pipe(d, r->head.file.inode, ++d->pipe_count);
    number_pipe(d, r->head.file.size, d->pipe_count);
    event_set_int(&e, FIELD_PIPE, d->pipe_count);
    decode_emit(d, &e);
}

/* 0 for the job's own streams, and for sockets that are no pair. */
static uint32_t pipe_number(struct decoder *d, const struct record *r)
{
    bool named = S_ISFIFO(r->head.file.mode) && jobfs_place(&d->jobfs, r->text[TEXT_BASE], NULL) &&
                 r->text[TEXT_BASE].len > 1;
    /* Named pipes are on other file systems, whose inode numbers may be the same. */
    uint64_t inode = named ? ~r->head.file.inode : r->head.file.inode;

    if (named && !map_get(&d->pipes, MAP_KEY(inode)))
        number_pipe(d, inode, ++d->pipe_count);
    return (uint32_t)(uintptr_t)map_get(&d->pipes, MAP_KEY(inode));
}

void decode_redirect(struct decoder *d, struct record *r, struct process *p, int fd)
{
    uint32_t mode = r->head.file.mode;
    struct event e = decode_event(d, EV_PROCESS_REDIRECT, (struct span){ 0 });
    uint32_t pipe = S_ISFIFO(mode) || S_ISSOCK(mode) ? pipe_number(d, r) : 0;

    if (fd < 0 && !pipe)
        return;
    if (fd > 0) {
        versions_infer_writes(d, p);
        p->outputs[(fd - 1) & 1] = S_ISREG(mode) ? r->head.file.inode : 0;
    }
    event_set_int(&e, FIELD_FD, fd);
    if (pipe) {
        event_set_int(&e, FIELD_PIPE, pipe);
    } else if (S_ISREG(mode) || S_ISCHR(mode)) {
        event_set_flag(&e, FIELD_UNLINKED, !decode_object(d, r));
        event_set_bytes(&e, FIELD_PATH, buf_span(&d->path));
    }
    event_set_flag(&e, FIELD_WRITABLE, fd < 0 ? r->head.flags & WIRE_WRITABLE : fd > 0);
    decode_emit(d, &e);
}
