/* What a lineage folds and leaves out. docs/files.md states these rules for users. */
#include "replay/lineage_rules.h"

#include "base/mem.h"
#include "base/path.h"
#include "replay/state.h"
#include "store/describe.h"

enum {
    MAX_SCRIPT_BYTES = 1 << 20,
    MAX_FORK_DEPTH = 64,
};

bool rules_is_system(const struct tape *t, struct span path)
{
    if (state_workspace(t).len > 1 && path_within(path, state_workspace(t), NULL))
        return false;
    return path_is_routine(path, NULL);
}

bool rules_is_routine(const struct tape *t, const struct flow_input *input)
{
    const struct flow_version *v = input->version;

    if (input->way == WAY_READ &&
        (strstr(input->name, "/site-packages/") || strstr(input->name, "/node_modules/")))
        return true;
    return (!v || v->original) && rules_is_system(t, span_of(input->name));
}

bool rules_is_own_scratch(const struct flow_stage *s, const struct flow_input *input)
{
    const struct flow_version *v = input->version;

    if (!v || v->original)
        return false;
    return !v->has_content || (v->writer_count == 1 && v->writers[0] == s && !v->content.size);
}

static bool is_named_in(struct span argv, const char *path)
{
    for (struct span word; span_split(&argv, '\0', &word);)
        if (span_equal(path_name(word), path_name(span_of(path))))
            return true;
    return false;
}

bool rules_is_instruction(const struct flow_stage *s, const struct flow_input *input)
{
    if (input->way == WAY_PROGRAM)
        return true;
    return input->way == WAY_READ &&
           (s->shell || input->seq < s->first_child_seq || is_named_in(s->argv, input->name));
}

/* The stage that was executed, of which `s` is a copy or which it is. */
static const struct flow_stage *executed_ancestor(const struct flow_stage *s)
{
    for (int depth = 0; s && s->forked; depth++)
        s = depth < MAX_FORK_DEPTH ? s->parent : NULL;
    return s;
}

const struct flow_stage *rules_starter(const struct flow_stage *s)
{
    return s->forked ? NULL : executed_ancestor(s->parent);
}

static void script_free(void *text)
{
    buf_free(text);
    free(text);
}

void rules_forget_scripts(struct map *scripts)
{
    map_clear(scripts, script_free);
}

/* A script that cannot be read makes every argument look computed, which errs on the safe side. */
static struct span script_of(struct tape *t, const struct flow_stage *shell, struct map *scripts)
{
    struct buf *text = map_get(scripts, MAP_KEY(shell));

    if (text)
        return buf_span(text);
    map_put(scripts, MAP_KEY(shell), text = mem_alloc(sizeof(*text)));
    buf_add_span(text, shell->argv);
    for (size_t i = 0; i < shell->input_count && text->len < MAX_SCRIPT_BYTES; i++) {
        const struct flow_input *input = &shell->inputs[i];

        if (rules_is_instruction(shell, input) && !rules_is_routine(t, input) && input->version &&
            input->version->has_content)
            tape_content_read(t, &input->version->content, MAX_SCRIPT_BYTES, text, NULL);
    }
    return buf_span(text);
}

bool rules_has_computed_argument(struct tape *t, const struct flow_stage *s, struct map *scripts)
{
    const struct flow_stage *shell = rules_starter(s);
    struct span argv = s->argv, word;

    if (!shell || !shell->shell)
        return false;
    struct span script = script_of(t, shell, scripts);

    for (span_split(&argv, '\0', &word); span_split(&argv, '\0', &word);)
        if (word.len && !memmem(script.data, script.len, word.data, word.len))
            return true;
    return false;
}

enum fate {
    FATE_KEPT,
    FATE_SKIPPED, /* its children take its place */
    FATE_DROPPED, /* with all below it */
};

static bool is_parent_link(enum lineage_link link)
{
    return link >= LINK_STARTED;
}

/* What stands below each step: anything of interest, and anything but the step's own parents. */
struct weight {
    bool any, own;
};

static struct weight *weigh(const struct lineage *l, const bool *optional)
{
    struct weight *weights = mem_alloc(l->count * sizeof(*weights));

    for (size_t i = l->count; i-- > 1;) {
        const struct lineage_step *step = &l->steps[i];
        bool is_parent = is_parent_link(step->link);

        if (optional[i] && !weights[i].any)
            continue;
        weights[step->parent].any = true;
        weights[step->parent].own = weights[step->parent].own || !is_parent;
    }
    return weights;
}

static enum fate fate_of(const struct lineage_step *step, enum fate parent, bool optional,
                         struct weight weight)
{
    if (parent == FATE_DROPPED || (optional && !weight.any))
        return FATE_DROPPED;
    return is_parent_link(step->link) && !weight.own ? FATE_SKIPPED : FATE_KEPT;
}

static void mark_last_children(struct lineage *l)
{
    AUTO(mem_drop) bool *has_later_child = mem_alloc(l->count);

    l->steps[0].last = true;
    for (size_t i = l->count; i-- > 1;) {
        l->steps[i].last = !has_later_child[l->steps[i].parent];
        has_later_child[l->steps[i].parent] = true;
    }
}

void rules_prune(struct lineage *l, const bool *optional)
{
    AUTO(mem_drop) struct weight *weights = weigh(l, optional);
    AUTO(mem_drop) enum fate *fates = mem_alloc(l->count * sizeof(*fates));
    AUTO(mem_drop) size_t *places = mem_alloc(l->count * sizeof(*places));
    size_t kept = 1;

    for (size_t i = 1; i < l->count; i++) {
        struct lineage_step step = l->steps[i];

        fates[i] = fate_of(&step, fates[step.parent], optional[i], weights[i]);
        places[i] = fates[i] == FATE_KEPT ? kept : places[step.parent];
        if (fates[i] != FATE_KEPT)
            continue;
        step.parent = places[step.parent];
        step.depth = l->steps[step.parent].depth + 1;
        step.repeated = step.repeated && fates[step.first] == FATE_KEPT;
        step.first = step.repeated ? places[step.first] : 0;
        l->steps[kept++] = step;
    }
    l->count = kept;
    mark_last_children(l);
}

void rules_reverse(void *items, size_t count, size_t size)
{
    for (size_t low = 0; low < count / 2; low++) {
        char *a = (char *)items + low * size, *b = (char *)items + (count - 1 - low) * size;

        for (size_t i = 0; i < size; i++) {
            char byte = a[i];

            a[i] = b[i];
            b[i] = byte;
        }
    }
}
