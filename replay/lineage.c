/*
 * Walks the flow backwards from one file, depth first and without recursion. Each version, input
 * and producer is explained once and referred to afterwards, so the work grows only with the tape.
 */
#include "replay/lineage.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "replay/flow.h"
#include "replay/lineage_rules.h"
#include "replay/state.h"

/* Where many processes both read and write one pipe, each may have fed every other. */
enum {
    MAX_PIPE_LINKS = 1000 * 1000
};

/* A step that is yet to be placed. */
struct task {
    struct lineage_step step;
    uint64_t limit_seq; /* only what happened before this counts */
    struct flow_version *version;
    struct flow_stage *stage;
    bool optional; /* it is dropped when nothing of interest stands below it */
};

/* In these marks a `step` is 1 + its index, or 0 while there is none. */
struct stage_marks {
    size_t step, launcher_step;
    size_t reader; /* the last step that listed it as a producer */
    size_t next_input, next_instruction;
    uint64_t explained_seq;
    size_t *unfinished; /* inputs that a later limit may add to */
    size_t unfinished_count;
    bool launch_explained;
};

struct version_marks {
    size_t step;
    size_t reader; /* the last step that listed it */
};

struct pipe_marks {
    size_t next_producer;
};

struct tracer {
    struct tape *tape;
    struct flow *flow;
    bool all, stdin_shown;
    struct stage_marks *stages;
    struct version_marks *versions;
    struct pipe_marks *pipes;
    struct map scripts; /* for rules_has_computed_argument */
    struct map listed;  /* name -> the last step that listed it */
    struct task *stack;
    size_t depth, folded, pipe_links;
    struct lineage_step *steps;
    bool *optional;
    size_t count;
};

/* Adds a child of the step that is being placed. */
static struct task *push(struct tracer *tr, enum lineage_kind kind, enum lineage_link link,
                         uint64_t seq)
{
    struct task *task = ARRAY_PUSH(tr->stack, tr->depth);

    task->step = (struct lineage_step){ .kind = kind, .link = link, .seq = seq };
    task->step.parent = tr->count ? tr->count - 1 : 0;
    task->limit_seq = seq;
    return task;
}

static void name_process(struct lineage_step *step, const struct flow_stage *stage)
{
    step->argv = stage->argv;
    step->process = stage->process;
    step->pid = stage->pid;
}

static struct task *push_stage(struct tracer *tr, enum lineage_link link, struct flow_stage *stage,
                               uint64_t limit_seq)
{
    struct task *task = push(tr, LINEAGE_PROCESS, link, stage->start_seq);
    const struct flow_stage *starter = rules_starter(stage);

    name_process(&task->step, stage);
    task->step.path = span_of(stage->program);
    task->step.shell = stage->shell;
    task->step.starter = starter && !starter->shell ? starter->argv : (struct span){ 0 };
    task->stage = stage;
    task->limit_seq = MIN(limit_seq, stage->end_seq + 1);
    return task;
}

static struct task *push_file(struct tracer *tr, enum lineage_link link, const char *name,
                              struct flow_version *version, uint64_t seq)
{
    struct task *task = push(tr, LINEAGE_FILE, link, seq);

    task->step.path = span_of(name);
    task->version = version;
    if (version) {
        task->step.original = version->original;
        task->step.has_content = version->has_content;
        task->step.content = version->content;
    }
    return task;
}

/* The writers of a version and of those that it amended, each once, in the order of time. */
static void push_writers(struct tracer *tr, struct flow_version *version)
{
    struct map seen = { 0 };
    size_t first = tr->depth;

    for (struct flow_version *v = version; v; v = v->base) {
        if (v != version && (v->original || tr->versions[v->index].step)) {
            push_file(tr, LINK_EARLIER, v->path, v, v->seq);
            break;
        }
        tr->versions[v->index].step = tr->count;
        for (size_t i = v->writer_count; i-- > 0;) {
            struct flow_stage *writer = v->writers[i];

            if (!map_put(&seen, MAP_KEY(writer), writer))
                push_stage(tr, v->base ? LINK_AMENDED : LINK_WROTE, writer, v->seq)->step.seq =
                    v->seq;
            else if (!v->base && tr->stack[tr->depth - 1].stage == writer)
                tr->stack[tr->depth - 1].step.link = LINK_WROTE;
        }
    }
    map_clear(&seen, NULL);
    rules_reverse(tr->stack + first, tr->depth - first, sizeof(*tr->stack));
}

static void refer(struct lineage_step *step, size_t mark)
{
    step->repeated = true;
    step->first = mark - 1;
}

static void explain_file(struct tracer *tr, const struct task *task, struct lineage_step *step)
{
    struct flow_version *v = task->version;
    const char *name = step->path.data;
    bool moved = v && strcmp(name, v->path) != 0;

    if (!v || (v->original && !moved))
        return;
    if (tr->versions[v->index].step) {
        refer(step, tr->versions[v->index].step);
        return;
    }
    const struct flow_move *move =
        moved ? flow_last_move(tr->flow, &name, v->seq, task->limit_seq) : NULL;

    if (move) {
        struct task *earlier =
            push_file(tr, move->link ? LINK_LINKED : LINK_RENAMED, name, v, move->seq);

        earlier->limit_seq--;
        if (move->stage)
            name_process(&earlier->step, move->stage);
    } else if (moved) {
        push_file(tr, LINK_LINKED, v->path, v, v->seq);
    } else {
        push_writers(tr, v);
    }
}

/* A parent that feeds a child and reads its answer already stands right above it. */
static bool is_new_producer(struct tracer *tr, const struct task *task, const struct flow_stage *s)
{
    struct stage_marks *marks = &tr->stages[s->index];
    bool listed = marks->reader == tr->count;

    marks->reader = tr->count;
    return !listed && s != task->stage && marks->step != task->step.parent + 1;
}

/* Returns whether a later limit could add to what came through the pipe. */
static bool push_producers(struct tracer *tr, const struct task *task, const struct flow_pipe *pipe)
{
    size_t *next = &tr->pipes[pipe->index].next_producer;
    bool unfinished = false;

    /* Those that are explained to their end are referred to by the last of them alone. */
    while (*next + 1 < pipe->producer_count && pipe->producers[*next + 1].seq < task->limit_seq &&
           tr->stages[pipe->producers[*next].stage->index].explained_seq >
               pipe->producers[*next].stage->end_seq)
        ++*next;
    for (size_t i = *next; i < pipe->producer_count; i++) {
        const struct flow_producer *p = &pipe->producers[i];

        if (p->seq >= task->limit_seq)
            return true;
        tr->pipe_links++;
        unfinished = unfinished || p->stage->end_seq >= task->limit_seq;
        if (is_new_producer(tr, task, p->stage))
            push_stage(tr, LINK_PIPED, p->stage, task->limit_seq)->optional =
                p->shared && pipe->producer_count > 1;
    }
    return unfinished;
}

static bool is_listed(struct tracer *tr, const struct flow_input *input)
{
    if (!input->version)
        return (uintptr_t)map_put(&tr->listed, span_of(input->name),
                                  (void *)(uintptr_t)tr->count) == tr->count;
    size_t *reader = &tr->versions[input->version->index].reader;
    bool listed = *reader == tr->count;

    *reader = tr->count;
    return listed;
}

static void push_read(struct tracer *tr, const struct task *task, const struct flow_input *input)
{
    static const enum lineage_link links[] = {
        [WAY_READ] = LINK_READ, [WAY_PROGRAM] = LINK_PROGRAM, [WAY_STDIN] = LINK_STDIN
    };

    if (rules_is_own_scratch(task->stage, input) || is_listed(tr, input))
        return;
    if (!tr->all && rules_is_routine(tr->tape, input))
        tr->folded++;
    else
        push_file(tr, links[input->way], input->name, input->version, input->seq);
}

/* Returns whether a later limit could add to it. */
static bool push_input(struct tracer *tr, const struct task *task, const struct flow_input *input)
{
    if (input->way == WAY_NONE || input->until_seq < task->limit_seq)
        return false;
    /* A parent that holds a redirection while it starts its child is not thereby its reader. */
    if (input->until_seq != FLOW_NEVER && task->step.link >= LINK_STARTED)
        return false;
    if (input->way == WAY_PIPE)
        return push_producers(tr, task, input->pipe);
    if (input->way == WAY_JOB_STDIN) {
        if (tr->stdin_shown || tr->flow->stdin_seq >= task->limit_seq)
            return false;
        tr->stdin_shown = true;
        push(tr, LINEAGE_STDIN, LINK_STDIN, tr->flow->stdin_seq);
    } else if (input->way == WAY_ROUTINE) {
        tr->folded += input->count;
    } else if (input->way != WAY_NETWORK) {
        push_read(tr, task, input);
    } else if (!is_listed(tr, input)) {
        push(tr, LINEAGE_NETWORK, LINK_READ, input->seq)->step.path = span_of(input->name);
    }
    return false;
}

static void push_inputs(struct tracer *tr, const struct task *task, struct stage_marks *marks)
{
    const struct flow_stage *s = task->stage;
    AUTO(mem_drop) size_t *unfinished = TAKE(marks->unfinished);
    size_t count = marks->unfinished_count;

    marks->unfinished_count = 0;
    for (; marks->next_input < s->input_count && s->inputs[marks->next_input].seq < task->limit_seq;
         marks->next_input++)
        *ARRAY_PUSH(unfinished, count) = marks->next_input;
    for (size_t i = 0; i < count; i++)
        if (push_input(tr, task, &s->inputs[unfinished[i]]))
            *ARRAY_PUSH(marks->unfinished, marks->unfinished_count) = unfinished[i];
    marks->explained_seq = task->limit_seq;
}

static void push_instructions(struct tracer *tr, const struct task *task, struct stage_marks *marks)
{
    const struct flow_stage *s = task->stage;
    size_t *next = &marks->next_instruction;

    for (*next = MAX(*next, marks->next_input);
         *next < s->input_count && s->inputs[*next].seq < task->limit_seq; ++*next)
        if (rules_is_instruction(s, &s->inputs[*next]))
            push_read(tr, task, &s->inputs[*next]);
}

static void push_parent(struct tracer *tr, const struct task *task, bool in_full)
{
    struct flow_stage *s = task->stage;
    enum lineage_link link = LINK_STARTED;

    if (in_full && s->forked)
        link = LINK_FORKED;
    else if (in_full && rules_has_computed_argument(tr->tape, s, &tr->scripts))
        link = LINK_ARGUMENTS;
    if (s->parent && s->parent->argv.len)
        push_stage(tr, link, s->parent, s->start_seq)->optional = true;
}

static void explain_process(struct tracer *tr, const struct task *task, struct lineage_step *step)
{
    struct stage_marks *marks = &tr->stages[task->stage->index];
    bool in_full = tr->all || step->link != LINK_STARTED;
    size_t *mark = in_full ? &marks->step : &marks->launcher_step;
    bool is_first = !*mark && !marks->step;

    tr->folded = 0;
    if (!in_full)
        push_instructions(tr, task, marks);
    else if (task->limit_seq > marks->explained_seq)
        push_inputs(tr, task, marks);
    if (is_first)
        push_parent(tr, task, in_full);
    step->folded = tr->folded;
    if (is_first)
        *mark = tr->count;
    else
        refer(step, marks->step ? marks->step : *mark);
}

static void place(struct tracer *tr, struct task task)
{
    size_t first = tr->depth, index = tr->count;
    struct lineage_step *step = ARRAY_PUSH(tr->steps, tr->count);

    *ARRAY_PUSH(tr->optional, index) = task.optional;
    *step = task.step;
    if (step->kind == LINEAGE_FILE)
        explain_file(tr, &task, step);
    else if (step->kind == LINEAGE_PROCESS)
        explain_process(tr, &task, step);
    rules_reverse(tr->stack + first, tr->depth - first, sizeof(*tr->stack));
}

static void tracer_free(struct tracer *tr)
{
    for (size_t i = 0; i < tr->flow->stage_count; i++)
        free(tr->stages[i].unfinished);
    free(tr->stages);
    free(tr->versions);
    free(tr->pipes);
    free(tr->stack);
    free(tr->optional);
    map_clear(&tr->listed, NULL);
    rules_forget_scripts(&tr->scripts);
}

static bool trace(struct tape *t, bool all, struct lineage *l)
{
    struct flow *f = l->flow;
    AUTO(tracer_free) struct tracer tr = { .tape = t, .flow = f, .all = all };

    tr.stages = mem_alloc((f->stage_count + 1) * sizeof(*tr.stages));
    tr.versions = mem_alloc((f->version_count + 1) * sizeof(*tr.versions));
    tr.pipes = mem_alloc((f->pipe_count + 1) * sizeof(*tr.pipes));
    push_file(&tr, LINK_ROOT, f->subject.name, f->subject.version, f->subject.seq)->step.seq =
        f->subject.version->seq;
    while (tr.depth && tr.pipe_links <= MAX_PIPE_LINKS)
        place(&tr, tr.stack[--tr.depth]);
    l->steps = tr.steps;
    l->count = tr.count;
    l->gaps = f->gaps;
    if (tr.pipe_links > MAX_PIPE_LINKS)
        return false;
    rules_prune(l, tr.optional);
    return true;
}

int lineage_trace(struct tape *t, struct span path, const struct lineage_options *options,
                  struct lineage *out, struct error *err)
{
    AUTO(lineage_free) struct lineage l = { 0 };
    struct span shown = state_relative(t, path);
    int rc =
        flow_load(t, path, options->seq ? options->seq : STATE_END, !options->all, &l.flow, err);

    if (rc < 0)
        return rc;
    if (l.flow->subject_is_folder)
        return error_fail(err, EISDIR, "%.*s is a folder: name a file in it", SPAN_ARG(shown));
    if (!l.flow->subject.version)
        return error_fail(err, ENOENT, "the job %s %.*s%s",
                          options->seq ? "had not read or written" : "neither read nor wrote",
                          SPAN_ARG(shown), options->seq ? " by then" : "");
    if (!trace(t, options->all, &l))
        return error_fail(err, E2BIG, "the lineage of %.*s has more than %s links through pipes",
                          SPAN_ARG(shown), format_count(MAX_PIPE_LINKS).text);
    *out = l;
    l = (struct lineage){ 0 };
    return 0;
}

void lineage_free(struct lineage *l)
{
    free(l->steps);
    flow_free(l->flow);
    *l = (struct lineage){ 0 };
}
