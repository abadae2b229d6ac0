/* The `processes` table: one row for each process, with the last program that it ran. */
#include "store/tables_state.h"

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"

enum {
    MAX_COMMAND_BYTES = 32 << 10,
    MAX_INHERITED_BYTES = 256,
};

/* Shared by a process and the children that it forks, until they run programs of their own. */
struct program {
    size_t users;
    struct buf path, command, cwd;
    bool has_hash;
    struct hash sha256;
};

struct process {
    uint32_t number, pid;
    int64_t parent, ppid, start_ns;
    uint64_t start_seq, exec_seq;
    struct program *program;
    bool dirty;
};

void tables_command(struct buf *out, struct span argv)
{
    escape_argv(out, span_from(argv.data, MIN(argv.len, MAX_COMMAND_BYTES)));
    if (argv.len > MAX_COMMAND_BYTES)
        buf_add_text(out, " ...");
}

static void program_release(struct program *p)
{
    if (!p || --p->users)
        return;
    buf_free(&p->path);
    buf_free(&p->command);
    buf_free(&p->cwd);
    free(p);
}

static void process_free(void *process)
{
    if (process)
        program_release(((struct process *)process)->program);
    free(process);
}

/* A long script may fork thousands of times, and its own row has the whole command. */
static void put_command(struct rows *r, const struct buf *command, bool inherited)
{
    size_t len = MAX_INHERITED_BYTES;

    if (!inherited || command->len <= len) {
        row_text(r, command->data);
        return;
    }
    while ((command->data[len] & 0xc0) == 0x80)
        len--;
    AUTO(mem_drop) char *cut = mem_printf("%.*s ...", (int)len, command->data);

    row_text(r, cut);
}

static void put_row(struct tables *t, struct process *p, const struct event *exit)
{
    static const enum event_field outcome[] = {
        FIELD_EXIT_CODE,         FIELD_SIGNAL,     FIELD_CPU_US,
        FIELD_PEAK_MEMORY_BYTES, FIELD_READ_BYTES, FIELD_WRITE_BYTES,
    };
    static const struct program unknown;
    static const struct event alive;
    const struct program *program = p->program ?: &unknown;
    struct rows *r = &t->rows;

    row_begin(r, TABLE_PROCESSES);
    row_int(r, p->number);
    row_int_if(r, p->parent != 0, p->parent);
    row_int(r, p->pid);
    row_int(r, p->ppid);
    row_bytes(r, span_from(program->path.data, program->path.len));
    put_command(r, &program->command, !p->exec_seq);
    row_bytes(r, span_from(program->cwd.data, program->cwd.len));
    row_hash(r, program->has_hash ? program->sha256.bytes : NULL);
    row_text(r, format_time(p->start_ns).text);
    row_int(r, (p->start_ns - t->start->started_ns) / 1000);
    row_int_if(r, exit != NULL, exit ? (exit->time_ns - p->start_ns) / 1000 : 0);
    for (size_t i = 0; i < COUNT_OF(outcome); i++)
        row_field(r, exit ?: &alive, outcome[i]);
    row_int(r, (int64_t)p->start_seq);
    row_int_if(r, p->exec_seq != 0, (int64_t)p->exec_seq);
    row_int_if(r, exit != NULL, exit ? (int64_t)exit->seq : 0);
    row_end(r);
    p->dirty = false;
}

static struct process *start_process(struct tables *t, const struct event *e)
{
    struct process *p = mem_alloc(sizeof(*p));
    uint32_t parent_number = (uint32_t)event_int(e, FIELD_PARENT);
    const struct process *parent = map_get(&t->processes, MAP_KEY(parent_number));

    *p = (struct process){
        .number = e->process,
        .pid = e->pid,
        .parent = parent_number,
        .ppid = event_int(e, FIELD_PPID),
        .start_ns = e->time_ns,
        .start_seq = e->seq,
        .program = parent ? parent->program : NULL,
        .dirty = true,
    };
    if (p->program)
        p->program->users++;
    process_free(map_put(&t->processes, MAP_KEY(p->number), p));
    t->process_count++;
    return p;
}

static void run_program(struct process *p, const struct event *e)
{
    struct program *program = mem_alloc(sizeof(*program));
    struct span hash = event_bytes(e, FIELD_SHA256);

    program->users = 1;
    buf_add_span(&program->path, event_bytes(e, FIELD_PATH));
    buf_add_span(&program->cwd, event_bytes(e, FIELD_CWD));
    tables_command(&program->command, event_bytes(e, FIELD_ARGV));
    program->has_hash = span_read(&hash, program->sha256.bytes, HASH_BYTES);
    program_release(p->program);
    p->program = program;
    p->exec_seq = e->seq;
    p->dirty = true;
}

void tables_add_process(struct tables *t, const struct event *e)
{
    struct process *p = map_get(&t->processes, MAP_KEY(e->process));

    if (e->result || !e->process)
        return;
    if (!p || e->kind == EV_PROCESS_START)
        p = start_process(t, e);
    if (e->kind == EV_PROCESS_EXEC)
        run_program(p, e);
    if (e->kind == EV_PROCESS_EXIT) {
        put_row(t, p, e);
        process_free(map_remove(&t->processes, MAP_KEY(e->process)));
    }
}

void tables_flush_processes(struct tables *t)
{
    for (struct map_iter it = { 0 }; map_next(&t->processes, &it);)
        if (((struct process *)it.value)->dirty)
            put_row(t, it.value, NULL);
}

void tables_free_processes(struct tables *t)
{
    map_clear(&t->processes, process_free);
}
