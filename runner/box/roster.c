/* An inherited process gets a process.start and a process.exec that are marked `inferred`. */
#include "runner/box/roster.h"

#include "base/buf.h"
#include "base/cleanup.h"
#include "base/mem.h"

static const enum event_field program_fields[] = { FIELD_PATH, FIELD_ARGV, FIELD_CWD,
                                                   FIELD_INTERPRETER, FIELD_SHA256 };

/* Shared with the children that have run nothing of their own. */
struct program {
    size_t users;
    struct buf values[COUNT_OF(program_fields)];
};

struct member {
    uint32_t number; /* on this tape; 0 until it is announced */
    uint32_t pid, parent;
    int64_t ppid;
    struct program *program;
    bool ended;
};

static void program_release(struct program *p)
{
    if (!p || --p->users)
        return;
    for (size_t i = 0; i < COUNT_OF(p->values); i++)
        buf_free(&p->values[i]);
    free(p);
}

static void member_free(void *member)
{
    if (member)
        program_release(((struct member *)member)->program);
    free(member);
}

static struct member *find(const struct roster *r, uint32_t process)
{
    return map_get(&r->members, MAP_KEY(process));
}

static uint32_t number_of(const struct roster *r, uint32_t process)
{
    const struct member *m = find(r, process);

    return m ? m->number : 0;
}

static int announce(struct roster *r, struct sink *tape, struct member *m, int64_t time_ns)
{
    m->number = ++r->count;

    struct event start = {
        .kind = EV_PROCESS_START, .time_ns = time_ns, .process = m->number, .pid = m->pid
    };
    struct event exec = start;
    uint32_t parent = number_of(r, m->parent);

    event_set_int(&start, FIELD_PPID, parent ? m->ppid : 1);
    event_set_int(&start, FIELD_PARENT, parent);
    event_set_flag(&start, FIELD_INFERRED, true);
    int rc = sink_emit(tape, &start);

    if (rc < 0 || !m->program)
        return rc;
    exec.kind = EV_PROCESS_EXEC;
    for (size_t i = 0; i < COUNT_OF(program_fields); i++)
        if (m->program->values[i].len)
            event_set_bytes(&exec, program_fields[i], buf_span(&m->program->values[i]));
    event_set_flag(&exec, FIELD_INFERRED, true);
    return sink_emit(tape, &exec);
}

static int announce_all(struct roster *r, struct sink *tape, int64_t time_ns)
{
    int rc = 0;

    for (struct map_iter it = { 0 }; !r->announced && rc == 0 && map_next(&r->members, &it);)
        if (!((struct member *)it.value)->number)
            rc = announce(r, tape, it.value, time_ns);
    r->announced = true;
    return rc;
}

static void add_member(struct roster *r, const struct event *e)
{
    struct member *m = mem_alloc(sizeof(*m));
    const struct member *parent = find(r, (uint32_t)event_int(e, FIELD_PARENT));

    *m = (struct member){ .number = ++r->count,
                          .pid = e->pid,
                          .parent = (uint32_t)event_int(e, FIELD_PARENT),
                          .ppid = event_int(e, FIELD_PPID),
                          .program = parent ? parent->program : NULL };
    if (m->program)
        m->program->users++;
    member_free(map_put(&r->members, MAP_KEY(e->process), m));
}

static void follow(struct roster *r, const struct event *e)
{
    struct member *m =
        e->kind == EV_PROCESS_EXEC || e->kind == EV_PROCESS_EXIT ? find(r, e->process) : NULL;

    if (e->kind == EV_PROCESS_START)
        add_member(r, e);
    if (!m || e->result)
        return;
    program_release(TAKE(m->program));
    m->ended = e->kind == EV_PROCESS_EXIT;
    r->peak_memory_bytes = MAX(r->peak_memory_bytes, event_int(e, FIELD_PEAK_MEMORY_BYTES));
    if (m->ended)
        return;
    m->program = mem_alloc(sizeof(*m->program));
    m->program->users = 1;
    for (size_t i = 0; i < COUNT_OF(program_fields); i++)
        if (event_has(e, program_fields[i]))
            buf_add_span(&m->program->values[i], event_bytes(e, program_fields[i]));
}

static int emit_renumbered(const struct roster *r, struct sink *tape, struct event *e)
{
    AUTO(buf_free) struct buf writers = { 0 };
    struct span listed = event_bytes(e, FIELD_WRITERS);
    struct event copy = *e;

    copy.process = number_of(r, e->process);
    if (e->kind == EV_PROCESS_START)
        event_set_int(&copy, FIELD_PARENT, number_of(r, (uint32_t)event_int(e, FIELD_PARENT)));
    for (int64_t writer; span_read(&listed, &writer, sizeof(writer));) {
        writer = number_of(r, (uint32_t)writer);
        buf_add(&writers, &writer, sizeof(writer));
    }
    if (writers.len)
        event_set_bytes(&copy, FIELD_WRITERS, buf_span(&writers));
    int rc = sink_emit(tape, &copy);

    e->seq = copy.seq;
    return rc;
}

int roster_emit(struct roster *r, struct sink *tape, struct event *e)
{
    /* A tape's own command is its first process. */
    bool leads = !e->process || (e->kind == EV_PROCESS_START && !event_int(e, FIELD_PARENT));
    int rc = leads ? 0 : announce_all(r, tape, e->time_ns);

    follow(r, e);
    if (rc == 0)
        rc = emit_renumbered(r, tape, e);
    /* Every tape has its usage, so none misses a process that stayed silent. */
    return rc == 0 && e->kind == EV_USAGE ? announce_all(r, tape, e->time_ns) : rc;
}

void roster_next_tape(struct roster *r)
{
    for (struct map_iter it = { 0 }; map_next(&r->members, &it);) {
        struct member *m = it.value;

        m->number = 0;
        if (m->ended)
            member_free(map_remove(&r->members, it.key));
    }
    *r = (struct roster){ .members = r->members };
}

void roster_free(struct roster *r)
{
    map_clear(&r->members, member_free);
}
