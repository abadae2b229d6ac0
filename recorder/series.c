/* The decoder's side of a cut. Files that stay open across one join the new tree when next used. */
#include "recorder/series.h"

#include "base/mem.h"
#include "recorder/capture.h"
#include "recorder/open_file.h"
#include "recorder/programs.h"

void series_take_spawn(struct decoder *d, const struct record *r)
{
    if (r->head.type == WIRE_FORK && r->head.args[FORK_PROCESS])
        process_add(d, (uint32_t)r->head.args[FORK_PROCESS], NULL);
}

void series_note_original(struct decoder *d, struct span path)
{
    struct open_file *f = map_remove(&d->versions->carried, path);
    const struct tree_node *node = f ? tree_find(d->tree, path) : NULL;

    if (!node)
        return;
    f->carried = false;
    f->node_id = node->id;
    f->has_content = node->has_content;
    f->content = node->content;
    map_put(&d->versions->by_node, MAP_KEY(f->node_id), f);
}

void series_adopt(struct decoder *d, struct open_file *f)
{
    if (!f || !f->carried)
        return;
    if (map_get(&d->versions->carried, span_of(f->label)) == f)
        capture_before_change(d, span_of(f->label));
    /* It has no name, so only a new version can put its content on this record. */
    if (f->carried)
        f->has_content = f->trust_saved = false;
    series_forget(d->versions, f);
}

void series_forget(struct versions *v, struct open_file *f)
{
    if (f->carried && map_get(&v->carried, span_of(f->label)) == f)
        map_remove(&v->carried, span_of(f->label));
    f->carried = false;
}

void decoder_cut_begin(struct decoder *d)
{
    d->actor = (struct actor){ 0 };
    d->time_ns = 0;
    versions_take_closes(d, NULL);
    versions_save_all(d);
    process_flush_exit(d);
    closing_check(d);
    programs_list_packages(d);
}

static void carry(struct decoder *d, struct open_file *f)
{
    AUTO(buf_free) struct buf name = { 0 };

    if (versions_name(d, f, &name)) {
        free(f->label);
        f->label = buf_take(&name);
        map_put(&d->versions->carried, span_of(f->label), f);
    }
    f->carried = true;
    f->node_id = 0;
}

void decoder_cut_end(struct decoder *d)
{
    struct versions *v = d->versions;

    for (struct map_iter it = { 0 }; map_next(&v->by_identity, &it);)
        if (!((struct open_file *)it.value)->carried)
            carry(d, it.value);
    map_clear(&v->by_node, NULL);
    free(TAKE(v->saved_mtimes));
    v->saved_count = 0;
    jobfs_free(&d->jobfs);
    tree_free(d->tree);
    d->jobfs.tree = d->tree = tree_new();
    programs_free(d->programs);
    d->programs = programs_new(d->sink);
    d->hole_bytes = 0;
}

const struct tree *decoder_tree(const struct decoder *d)
{
    return d->tree;
}
