/* The processes of a trail: their commands, their endings, and which ran side by side. */
#include <signal.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "replay/rerun/trail.h"
#include "replay/state.h"

const struct trail_process *trail_process(const struct trail *t, uint32_t number)
{
    static const struct trail_process none = { .command = "" };

    return number && number < t->process_count ? &t->processes[number] : &none;
}

bool trail_was_cut_short(const struct trail_process *p)
{
    return p->outlived || p->signal == SIGPIPE || p->signal == SIGTERM || p->signal == SIGKILL ||
           p->signal == SIGHUP;
}

static void start(struct trail *t, const struct event *e)
{
    if (t->process_count == 0)
        ARRAY_PUSH(t->processes, t->process_count)->command = "";
    if (e->process != t->process_count)
        return;
    uint64_t number = (uint64_t)event_int(e, FIELD_PARENT);
    uint32_t parent = number < e->process ? (uint32_t)number : 0;
    struct trail_process from = *trail_process(t, parent);

    *ARRAY_PUSH(t->processes, t->process_count) = (struct trail_process){
        .parent = parent,
        .pid = e->pid,
        .command = from.command,
        .start_seq = e->seq,
        .exit_seq = UINT64_MAX,
        .holds = { !parent || from.holds[0], !parent || from.holds[1] },
    };
}

static void exec(struct trail *t, struct trail_process *p, const struct event *e)
{
    struct span program = state_relative(t->tape, event_bytes(e, FIELD_PATH));
    AUTO(buf_free) struct buf command = { 0 };
    AUTO(mem_drop)
    char *where = mem_printf("ran %.*s in %.*s", SPAN_ARG(program),
                             SPAN_ARG(state_relative(t->tape, event_bytes(e, FIELD_CWD))));

    escape_argv(&command, event_bytes(e, FIELD_ARGV));
    p->command =
        trail_add(t, FACT_COMMAND, e, buf_span(&command), span_of(where), program)->subject;
    p->exec_seq = e->seq;
}

static void end(struct trail *t, struct trail_process *p, const struct event *e)
{
    p->exit_seq = e->seq;
    p->exit_code = (int)event_int(e, FIELD_EXIT_CODE);
    p->signal = (int)event_int(e, FIELD_SIGNAL);
    p->outlived = t->processes[1].exit_seq < e->seq;
    if (e->process == 1)
        return;
    AUTO(mem_drop) char *who = mem_printf("%s%.2000s", p->exec_seq ? "" : "a fork of ", p->command);
    AUTO(mem_drop)
    char *how =
        p->signal ? mem_strdup(format_signal(p->signal).text) : mem_printf("exit %d", p->exit_code);

    trail_add(t, FACT_ENDING, e, span_of(who), span_of(how), span_of(NULL));
}

static void redirect(struct trail_process *p, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH);
    int64_t fd = event_int(e, FIELD_FD);

    if (fd == STDIN_FILENO)
        p->background = span_is(path, "/dev/null");
    if (fd == STDOUT_FILENO || fd == STDERR_FILENO)
        p->holds[fd - 1] =
            !event_has(e, FIELD_PIPE) &&
            (!path.data || span_starts(path, "/dev/pts/") || span_is(path, "/dev/tty"));
}

void trail_process_event(struct trail *t, const struct event *e)
{
    if (e->kind == EV_PROCESS_START)
        return start(t, e);
    if (!e->process || e->process >= t->process_count || e->result)
        return;
    struct trail_process *p = &t->processes[e->process];

    if (e->kind == EV_PROCESS_EXEC)
        exec(t, p, e);
    else if (e->kind == EV_PROCESS_EXIT)
        end(t, p, e);
    else if (e->kind == EV_PROCESS_REDIRECT)
        redirect(p, e);
}

/* When the last child of one process ended: of all, and of those that held each stream. */
struct brood {
    uint64_t any, holders[2];
};

void trail_finish_processes(struct trail *t)
{
    AUTO(mem_drop) struct brood *broods = mem_alloc((t->process_count + 1) * sizeof(*broods));

    for (size_t i = 2; i < t->process_count; i++) {
        const struct trail_process *p = &t->processes[i], *parent = trail_process(t, p->parent);
        struct brood *b = &broods[p->parent];
        /* No event says whether a parent waited, but these are the marks of one that did not. */
        bool beside_parent = p->background || !p->exec_seq || p->exit_seq > parent->exit_seq;

        t->parallel |= p->start_seq < b->any || beside_parent;
        b->any = MAX(b->any, p->exit_seq);
        for (size_t stream = 0; stream < 2; stream++) {
            if (!p->holds[stream])
                continue;
            t->streams[stream + 1].shared |=
                p->start_seq < b->holders[stream] || (beside_parent && parent->holds[stream]);
            b->holders[stream] = MAX(b->holders[stream], p->exit_seq);
        }
    }
}
