/* Builds the flow from a tape's events, which are untrusted. */
#include "replay/flow.h"

#include "base/mem.h"
#include "base/path.h"
#include "replay/flow_stage.h"
#include "replay/lineage_rules.h"
#include "replay/state.h"

/* Where a connection stands among the inputs of a stage. */
struct connection {
    struct flow_stage *stage;
    size_t input;
};

struct builder {
    struct flow *flow;
    const struct tape *tape;
    bool fold;
    struct span path, label;
    uint64_t until_seq, last_seq;
    struct tree *tree;
    struct map names;
    struct map stages;              /* process -> its present stage */
    struct flow_version **versions; /* the present one of each node, by its id */
    size_t node_count;
    struct map unnamed;     /* label, and also hash -> the last version of a file without a name */
    struct map pipes;       /* number -> pipe */
    struct map connections; /* number -> struct connection */
};

/* For names that recur, such as those of programs. */
static const char *shared_name(struct builder *b, struct span text)
{
    const char *name = map_get(&b->names, text);

    if (!name)
        map_put(&b->names, text, (void *)(name = flow_name(b->flow, text)));
    return name;
}

static const char *name_for(struct builder *b, struct span path, const struct flow_version *v)
{
    return v && span_is(path, v->path) ? v->path : shared_name(b, path);
}

static struct flow_stage *stage_of(const struct builder *b, int64_t number)
{
    uint32_t process = (uint32_t)number;

    return map_get(&b->stages, MAP_KEY(process));
}

static struct flow_pipe *pipe_of(struct builder *b, int64_t number, uint64_t seq)
{
    struct flow_pipe *pipe = map_get(&b->pipes, MAP_KEY(number));

    if (!pipe) {
        pipe = mem_alloc(sizeof(*pipe));
        *pipe = (struct flow_pipe){ .seq = seq, .index = b->flow->pipe_count };
        *ARRAY_PUSH(b->flow->pipes, b->flow->pipe_count) = pipe;
        map_put(&b->pipes, MAP_KEY(number), pipe);
    }
    return pipe;
}

static struct flow_version *version_new(struct builder *b, const struct event *e)
{
    struct flow_version *v = mem_alloc(sizeof(*v));

    v->seq = e->seq;
    v->path = flow_name(b->flow, event_bytes(e, FIELD_PATH));
    v->has_content = event_content(e, &v->content);
    v->index = b->flow->version_count;
    *ARRAY_PUSH(b->flow->versions, b->flow->version_count) = v;
    return v;
}

static struct flow_version **version_of(struct builder *b, const struct tree_node *node)
{
    while (b->node_count <= node->id)
        (void)ARRAY_PUSH(b->versions, b->node_count);
    return &b->versions[node->id];
}

static void add_writer(struct flow_version *v, struct flow_stage *stage)
{
    if (stage)
        *ARRAY_PUSH(v->writers, v->writer_count) = stage;
}

static void on_write(struct builder *b, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH), writers = event_bytes(e, FIELD_WRITERS);
    const struct tree_node *node = event_int(e, FIELD_UNLINKED) ? NULL : tree_find(b->tree, path);
    struct flow_version *previous = node ? *version_of(b, node) : NULL;
    /* The empty file of a creation gives way to the first version, unless it was opened. */
    bool reused = previous && previous->awaited && span_is(path, previous->path);
    struct flow_version *v = reused ? previous : version_new(b, e);

    v->seq = e->seq;
    v->has_content = event_content(e, &v->content);
    v->awaited = e->kind == EV_FILE_CREATE;
    free(TAKE(v->writers));
    v->writer_count = 0;
    for (int64_t writer; span_read(&writers, &writer, sizeof(writer));)
        add_writer(v, stage_of(b, writer));
    if (v->writer_count == 0)
        add_writer(v, stage_of(b, e->process));
    if (node) {
        *version_of(b, node) = v;
    } else {
        previous = map_put(&b->unnamed, path, v);
        if (v->has_content)
            map_put(&b->unnamed, MAP_KEY(v->content.sha256), v);
        if (span_equal(path, b->path) || span_equal(path, b->label))
            b->flow->subject = (struct flow_input){ .seq = e->seq, .name = v->path, .version = v };
    }
    if (previous && !reused && previous->content.size && event_int(e, FIELD_AMENDED))
        v->base = previous;
}

static void on_original(struct builder *b, const struct event *e)
{
    const struct tree_node *node = tree_find(b->tree, event_bytes(e, FIELD_PATH));

    if (!node || !node->original || !S_ISREG(node->mode) || *version_of(b, node))
        return;
    struct flow_version *v = version_new(b, e);

    v->original = true;
    v->seq = 0;
    *version_of(b, node) = v;
}

/* What `path` is just now, as an input. */
static struct flow_input input_at(struct builder *b, enum flow_way way, struct span path,
                                  const struct event *e)
{
    const struct tree_node *node = event_int(e, FIELD_UNLINKED) ? NULL : tree_find(b->tree, path);
    struct flow_input input = { .way = way, .seq = e->seq };
    struct content_ref content;

    if (node)
        input.version = *version_of(b, node);
    else if (event_content(e, &content))
        input.version = map_get(&b->unnamed, MAP_KEY(content.sha256));
    else
        input.version = map_get(&b->unnamed, path);
    if (input.version)
        input.version->awaited = false;
    input.name = name_for(b, path, input.version);
    return input;
}

/* Most reads of a build are routine, and would take most of the memory. */
static void on_read(struct builder *b, const struct event *e, struct flow_stage *s)
{
    struct flow_input input = input_at(b, WAY_READ, event_bytes(e, FIELD_PATH), e);

    if (!b->fold || !rules_is_routine(b->tape, &input)) {
        stage_add_input(s, input);
        return;
    }
    if (input.version && input.version->last_reader == s->process)
        return;
    if (input.version)
        input.version->last_reader = s->process;
    if (!s->input_count || s->inputs[s->input_count - 1].way != WAY_ROUTINE)
        stage_add_input(s, (struct flow_input){ .way = WAY_ROUTINE, .seq = e->seq });
    s->inputs[s->input_count - 1].count++;
}

static bool is_shell(struct span program)
{
    static const char *const shells[] = { "sh", "dash", "bash", "ash", "ksh", "mksh", "zsh" };

    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (span_is(path_name(program), shells[i]))
            return true;
    return false;
}

static void on_start(struct builder *b, const struct event *e)
{
    struct flow_stage *parent = stage_of(b, event_int(e, FIELD_PARENT));
    struct flow_stage *s = stage_begin(b->flow, parent, e);

    s->forked = true;
    if (parent) {
        s->program = parent->program;
        s->argv = parent->argv;
        s->shell = parent->shell;
    }
    map_put(&b->stages, MAP_KEY(e->process), s);
}

static void on_exec(struct builder *b, const struct event *e, struct flow_stage *previous)
{
    struct span path = event_bytes(e, FIELD_PATH), argv = event_bytes(e, FIELD_ARGV);
    struct span interpreter = event_bytes(e, FIELD_INTERPRETER);
    struct flow_stage *s = stage_begin(b->flow, previous, e);

    if (previous) {
        previous->executed = true;
        stage_end(previous, e->seq);
    }
    s->program = shared_name(b, path);
    s->argv = span_from(flow_name(b->flow, argv), argv.len);
    s->shell = is_shell(path) || is_shell(interpreter);
    stage_add_input(s, input_at(b, WAY_PROGRAM, path, e));
    if (tree_find(b->tree, interpreter))
        stage_add_input(s, input_at(b, WAY_PROGRAM, interpreter, e));
    map_put(&b->stages, MAP_KEY(e->process), s);
}

static void on_redirect(struct builder *b, const struct event *e, struct flow_stage *s)
{
    struct flow_input target = { .way = WAY_JOB_STDIN, .seq = e->seq };
    int64_t fd = event_int(e, FIELD_FD);

    if (event_has(e, FIELD_PIPE)) {
        target.way = WAY_PIPE;
        target.pipe = pipe_of(b, event_int(e, FIELD_PIPE), e->seq);
    } else if (event_has(e, FIELD_PATH)) {
        target = input_at(b, WAY_STDIN, event_bytes(e, FIELD_PATH), e);
    }
    if (fd >= 0 && fd <= 2)
        stage_redirect(s, (int)fd, target);
    else if (target.pipe)
        stage_open_pipe(s, target.pipe, event_int(e, FIELD_WRITABLE), e->seq);
}

static void add_move(struct builder *b, const struct event *e, enum event_field from,
                     enum event_field to)
{
    struct flow_moves *moves = map_get(&b->flow->moves, event_bytes(e, to));

    if (!moves)
        map_put(&b->flow->moves, event_bytes(e, to), moves = mem_alloc(sizeof(*moves)));
    *ARRAY_PUSH(moves->items, moves->count) =
        (struct flow_move){ e->seq, flow_name(b->flow, event_bytes(e, from)),
                            stage_of(b, e->process), e->kind == EV_FILE_LINK };
}

/* A connection stands for what came over it until a request on it says more. */
static void on_network(struct builder *b, const struct event *e, struct flow_stage *s)
{
    int64_t number = event_int(e, FIELD_CONNECTION);
    struct connection *c = number ? map_get(&b->connections, MAP_KEY(number)) : NULL;
    struct span host = event_bytes(e, event_has(e, FIELD_HOST) ? FIELD_HOST : FIELD_ADDRESS);
    AUTO(buf_free) struct buf name = { 0 };

    s = c ? c->stage : s;
    if (!s || !host.len || span_is(event_bytes(e, FIELD_VERDICT), "denied"))
        return;
    if (e->kind == EV_NET_HTTP)
        buf_add_span(&name, event_bytes(e, FIELD_URL));
    else
        buf_add_span(&name, host);
    if (e->kind == EV_NET_CONNECT && event_has(e, FIELD_PORT))
        buf_printf(&name, ":%lld", (long long)event_int(e, FIELD_PORT));
    if (c) {
        s->inputs[c->input].until_seq = MIN(s->inputs[c->input].until_seq, e->seq);
    } else if (number && e->kind == EV_NET_CONNECT) {
        map_put(&b->connections, MAP_KEY(number), c = mem_alloc(sizeof(*c)));
        *c = (struct connection){ s, s->input_count };
    }
    stage_add_input(s, (struct flow_input){ .way = WAY_NETWORK,
                                            .seq = e->seq,
                                            .name = flow_name(b->flow, buf_span(&name)) });
}

static void on_file_event(struct builder *b, const struct event *e, struct flow_stage *s)
{
    tree_apply(b->tree, e);
    if (e->kind == EV_FILE_ORIGINAL || event_int(e, FIELD_ORIGINAL))
        on_original(b, e);
    if (e->kind == EV_PROCESS_EXEC)
        on_exec(b, e, s);
    else if (e->kind == EV_FILE_READ && s)
        on_read(b, e, s);
    else if (e->kind == EV_FILE_WRITE || e->kind == EV_FILE_CREATE)
        on_write(b, e);
    else if (e->kind == EV_FILE_RENAME || e->kind == EV_FILE_LINK)
        add_move(b, e, FIELD_PATH, FIELD_TO);
    if (e->kind == EV_FILE_RENAME && event_int(e, FIELD_SWAP))
        add_move(b, e, FIELD_TO, FIELD_PATH);
}

/* Notes what the path asked about holds, so that it is still known once the file is gone. */
static void watch_subject(struct builder *b, struct span path, uint64_t seq)
{
    const struct tree_node *node = tree_find(b->tree, path);
    struct flow_version *v = node ? *version_of(b, node) : NULL;

    if (node)
        b->flow->subject_is_folder = S_ISDIR(node->mode);
    if (v)
        b->flow->subject =
            (struct flow_input){ .seq = seq, .name = name_for(b, path, v), .version = v };
}

static int take_event(void *context, const struct event *e)
{
    struct builder *b = context;
    struct flow_stage *s = stage_of(b, e->process);

    b->flow->gaps += e->kind == EV_RECORD_GAP;
    if (e->result != 0 || e->seq > b->until_seq)
        return 0;
    b->last_seq = e->seq;
    if (e->kind == EV_PROCESS_EXEC || (e->kind >= EV_FILE_READ && e->kind <= EV_DIR_DELETE)) {
        on_file_event(b, e, s);
        watch_subject(b, b->path, e->seq);
    } else if (e->kind == EV_PROCESS_START) {
        on_start(b, e);
    } else if (e->kind == EV_PROCESS_EXIT && s) {
        stage_end(s, e->seq);
    } else if (e->kind == EV_PROCESS_REDIRECT && s) {
        on_redirect(b, e, s);
    } else if (e->kind == EV_PIPE_CREATE) {
        pipe_of(b, event_int(e, FIELD_PIPE), e->seq)->creator = s;
    } else if (e->kind == EV_NET_CONNECT || e->kind == EV_NET_HTTP) {
        on_network(b, e, s);
    } else if (e->kind == EV_IO_STDIN && event_int(e, FIELD_SIZE) > 0) {
        b->flow->stdin_seq = MIN(b->flow->stdin_seq, e->seq);
    }
    return 0;
}

int flow_load(struct tape *t, struct span path, uint64_t seq, bool fold, struct flow **out,
              struct error *err)
{
    struct builder b = { .flow = mem_alloc(sizeof(*b.flow)),
                         .tape = t,
                         .fold = fold,
                         .path = path,
                         .label = state_relative(t, path),
                         .until_seq = seq,
                         .tree = tree_new() };
    AUTO(buf_free) struct buf resolved = { 0 };

    b.flow->stdin_seq = FLOW_NEVER;
    int rc = state_scan(t, take_event, &b, err);

    if (rc == 0 && (rc = state_follow(b.tree, path, &resolved, err)) == 0)
        watch_subject(&b, buf_span(&resolved), b.last_seq);
    stage_settle(b.flow, b.last_seq + 1);
    tree_free(b.tree);
    map_clear(&b.names, NULL);
    map_clear(&b.stages, NULL);
    free(b.versions);
    map_clear(&b.unnamed, NULL);
    map_clear(&b.pipes, NULL);
    map_clear(&b.connections, free);
    if (rc < 0)
        flow_free(b.flow);
    else
        *out = b.flow;
    return rc;
}
