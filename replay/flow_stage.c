/*
 * Shells differ: bash redirects in the child, and dash in the parent, which restores afterwards.
 * In both, a descriptor that was set, passed to one stage and then given up served only that stage.
 */
#include "replay/flow_stage.h"

#include "base/mem.h"

enum {
    HOLD_COUNT = 3,
    OPEN_SEARCH_DEPTH = 256, /* how many opens may lie between an open and its dup2 */
};

void stage_add_input(struct flow_stage *s, struct flow_input input)
{
    if (input.until_seq == 0)
        input.until_seq = FLOW_NEVER;
    *ARRAY_PUSH(s->inputs, s->input_count) = input;
}

static void add_producer(struct flow_pipe *pipe, struct flow_producer producer)
{
    if (pipe->producer_count && pipe->producers[pipe->producer_count - 1].stage == producer.stage)
        return;
    *ARRAY_PUSH(pipe->producers, pipe->producer_count) = producer;
}

/* `given_up` is false when the hold lasted until the process exited. */
static void release(struct flow_stage *s, int fd, uint64_t seq, bool given_up)
{
    const struct flow_hold *hold = &s->holds[fd];
    struct flow_input input = hold->target;
    bool served_another =
        given_up && (hold->inherited ? s->forked && hold->heirs <= 1 : hold->heirs == 1);

    if (fd != 0) {
        if (input.pipe && !served_another)
            add_producer(input.pipe, (struct flow_producer){ s, input.seq, hold->heirs > 0 });
        return;
    }
    if (input.way == WAY_NONE || (served_another && s->executed))
        return;
    input.until_seq = served_another ? seq : FLOW_NEVER;
    stage_add_input(s, input);
}

struct flow_stage *stage_begin(struct flow *f, struct flow_stage *parent, const struct event *e)
{
    struct flow_stage *s = mem_alloc(sizeof(*s));

    *s = (struct flow_stage){ .process = e->process,
                              .pid = e->pid,
                              .parent = parent,
                              .start_seq = e->seq,
                              .end_seq = FLOW_NEVER,
                              .first_child_seq = FLOW_NEVER,
                              .program = "",
                              .holds = mem_alloc(HOLD_COUNT * sizeof(*s->holds)),
                              .index = f->stage_count };
    *ARRAY_PUSH(f->stages, f->stage_count) = s;
    s->holds[0].target.way = WAY_JOB_STDIN;
    for (int fd = 0; fd < HOLD_COUNT; fd++) {
        if (parent && parent->holds) {
            parent->holds[fd].heirs++;
            s->holds[fd].target = parent->holds[fd].target;
        }
        s->holds[fd].target.seq = e->seq;
        s->holds[fd].inherited = true;
    }
    if (parent)
        parent->first_child_seq = MIN(parent->first_child_seq, e->seq);
    return s;
}

void stage_end(struct flow_stage *s, uint64_t seq)
{
    if (!s->holds)
        return;
    for (int fd = 0; fd < HOLD_COUNT; fd++)
        release(s, fd, seq, s->executed);
    free(TAKE(s->holds));
    s->end_seq = seq;
}

/* The open behind a redirection is the stage's own, or its parent's as with subprocess.run. */
static struct flow_input *open_behind(struct flow_stage *s, const char *name)
{
    for (int level = 0; s && level < 2; level++, s = s->forked ? s->parent : NULL) {
        size_t stop = s->input_count > OPEN_SEARCH_DEPTH ? s->input_count - OPEN_SEARCH_DEPTH : 0;

        for (size_t i = s->input_count; i-- > stop;)
            if (s->inputs[i].way <= WAY_READ && strcmp(s->inputs[i].name, name) == 0)
                return &s->inputs[i];
    }
    return NULL;
}

static void take_end(struct flow_pipe *pipe, bool writable)
{
    *(writable ? &pipe->write_end_taken : &pipe->read_end_taken) = true;
}

void stage_redirect(struct flow_stage *s, int fd, struct flow_input target)
{
    if (!s->holds)
        return;
    struct flow_input *open =
        fd == 0 && target.way == WAY_STDIN ? open_behind(s, target.name) : NULL;

    if (open) {
        open->way = WAY_NONE;
        target.version = open->version;
    }
    if (target.pipe)
        take_end(target.pipe, fd != 0);
    release(s, fd, target.seq, true);
    s->holds[fd] = (struct flow_hold){ .target = target };
}

void stage_open_pipe(struct flow_stage *s, struct flow_pipe *pipe, bool writable, uint64_t seq)
{
    take_end(pipe, writable);
    if (writable)
        add_producer(pipe, (struct flow_producer){ s, seq, s->shell });
    else
        stage_add_input(s, (struct flow_input){ .way = WAY_PIPE, .seq = seq, .pipe = pipe });
}

static void settle_pipe(struct flow_pipe *pipe)
{
    struct flow_stage *creator = pipe->creator;

    if (!creator || (!pipe->read_end_taken && !pipe->write_end_taken && creator->own_pipe))
        return;
    if (!pipe->read_end_taken && !pipe->write_end_taken)
        creator->own_pipe = pipe;
    if (!pipe->read_end_taken)
        stage_add_input(creator,
                        (struct flow_input){ .way = WAY_PIPE, .seq = pipe->seq, .pipe = pipe });
    else if (!pipe->write_end_taken)
        add_producer(pipe, (struct flow_producer){ creator, pipe->seq, false });
}

static int order_of(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int input_order(const void *left, const void *right)
{
    const struct flow_input *a = left, *b = right;

    return a->seq != b->seq ? order_of(a->seq, b->seq) : order_of(a->way, b->way);
}

static int producer_order(const void *left, const void *right)
{
    const struct flow_producer *a = left, *b = right;

    return a->seq != b->seq ? order_of(a->seq, b->seq) : order_of(a->stage->index, b->stage->index);
}

void stage_settle(struct flow *f, uint64_t seq)
{
    for (size_t i = 0; i < f->stage_count; i++)
        stage_end(f->stages[i], seq);
    for (size_t i = 0; i < f->pipe_count; i++)
        settle_pipe(f->pipes[i]);
    for (size_t i = 0; i < f->stage_count; i++) {
        struct flow_stage *s = f->stages[i];
        struct flow_pipe *pipe =
            s->forked && !s->executed && s->parent ? s->parent->own_pipe : NULL;

        /* Workers, as of Python's multiprocessing, answer through a pipe that they inherited. */
        if (pipe && pipe->seq < s->start_seq && !s->shell)
            add_producer(pipe, (struct flow_producer){ s, s->start_seq, true });
        if (s->input_count)
            qsort(s->inputs, s->input_count, sizeof(*s->inputs), input_order);
    }
    for (size_t i = 0; i < f->pipe_count; i++)
        if (f->pipes[i]->producer_count)
            qsort(f->pipes[i]->producers, f->pipes[i]->producer_count, sizeof(struct flow_producer),
                  producer_order);
}
