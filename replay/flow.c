/* The names and moves of a flow, and its release. */
#include "replay/flow.h"

#include "base/mem.h"
#include "base/path.h"

const char *flow_name(struct flow *f, struct span text)
{
    return *ARRAY_PUSH(f->names, f->name_count) = mem_dup(text.data, text.len);
}

static void moves_free(void *moves)
{
    free(((struct flow_moves *)moves)->items);
    free(moves);
}

void flow_free(struct flow *f)
{
    if (!f)
        return;
    for (size_t i = 0; i < f->stage_count; i++) {
        free(f->stages[i]->inputs);
        free(f->stages[i]);
    }
    for (size_t i = 0; i < f->version_count; i++) {
        free(f->versions[i]->writers);
        free(f->versions[i]);
    }
    for (size_t i = 0; i < f->pipe_count; i++) {
        free(f->pipes[i]->producers);
        free(f->pipes[i]);
    }
    free(f->stages);
    free(f->versions);
    free(f->pipes);
    for (size_t i = 0; i < f->name_count; i++)
        free(f->names[i]);
    free(f->names);
    map_clear(&f->moves, moves_free);
    free(f);
}

static const struct flow_move *last_until(const struct flow_moves *moves, uint64_t seq)
{
    size_t low = 0, high = moves ? moves->count : 0;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (moves->items[middle].seq <= seq)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &moves->items[low - 1] : NULL;
}

const struct flow_move *flow_last_move(struct flow *f, const char **name, uint64_t after_seq,
                                       uint64_t until_seq)
{
    const struct flow_move *best = NULL;
    const char *below = NULL;

    for (struct span at = span_of(*name); at.len > 1; at = path_parent(at)) {
        const struct flow_move *move = last_until(map_get(&f->moves, at), until_seq);

        if (move && move->seq > (best ? best->seq : after_seq)) {
            best = move;
            below = *name + at.len;
        }
    }
    if (best) {
        AUTO(mem_drop) char *earlier = mem_printf("%s%s", best->from, below);

        *name = flow_name(f, span_of(earlier));
    }
    return best;
}
