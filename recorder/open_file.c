/* The table of files that the recorder follows, by identity, node, token and name. */
#include "recorder/open_file.h"

#include <sys/inotify.h>

#include "base/clock.h"
#include "base/mem.h"

struct versions *versions_new(void)
{
    struct versions *v = mem_alloc(sizeof(*v));

    v->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return v;
}

static void open_file_free(void *file)
{
    struct open_file *f = file;

    fd_drop(&f->fd);
    free(f->label);
    free(f->mappers);
    free(f->writers);
    free(f);
}

void versions_free(struct versions *v)
{
    map_clear(&v->by_identity, open_file_free);
    map_clear(&v->by_node, NULL);
    map_clear(&v->by_token, NULL);
    map_clear(&v->by_watch, NULL);
    map_clear(&v->kept, NULL);
    map_clear(&v->carried, NULL);
    fd_drop(&v->inotify_fd);
    free(v->saved_mtimes);
    free(v);
}

void open_file_release(struct versions *v, struct open_file *f)
{
    series_forget(v, f);
    map_remove(&v->by_identity, MAP_KEY(f->identity));
    map_remove(&v->kept, MAP_KEY(f->identity));
    if (map_get(&v->by_node, MAP_KEY(f->node_id)) == f)
        map_remove(&v->by_node, MAP_KEY(f->node_id));
    if (map_get(&v->by_token, MAP_KEY(f->token)) == f)
        map_remove(&v->by_token, MAP_KEY(f->token));
    if (f->watch && map_remove(&v->by_watch, MAP_KEY(f->watch)))
        inotify_rm_watch(v->inotify_fd, f->watch);
    v->inferring -= f->infer;
    v->mapping -= f->mapper_count > 0;
    open_file_free(f);
}

struct stamp stamp_of(const struct stat *st)
{
    return (struct stamp){ st->st_size, timespec_ns(st->st_mtim) };
}

struct open_file *open_file_find(const struct versions *v, dev_t device, ino_t inode)
{
    struct identity identity = { device, inode };

    return map_get(&v->by_identity, MAP_KEY(identity));
}

bool decoder_has_unsaved(const struct decoder *d)
{
    return map_count(&d->versions->by_identity) > 0;
}

bool decoder_is_unsaved(const struct decoder *d, dev_t device, ino_t inode)
{
    return open_file_find(d->versions, device, inode) != NULL;
}

void decoder_list_unsaved(const struct decoder *d, struct map *out)
{
    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);)
        map_put(out, it.key, it.value);
}

struct open_file *versions_find(struct decoder *d, const struct record *r)
{
    struct versions *v = d->versions;
    struct stat st;

    if (!S_ISREG(r->head.file.mode) || !decoder_has_unsaved(d))
        return NULL;
    struct open_file *f = map_get(&v->by_token, MAP_KEY(r->head.file.token));

    if (!f && r->fd >= 0 && fstat(r->fd, &st) == 0)
        f = open_file_find(v, st.st_dev, st.st_ino);
    return f;
}

struct open_file *versions_find_path(struct decoder *d, struct span path)
{
    series_adopt(d, map_get(&d->versions->carried, path));

    const struct tree_node *node = decoder_has_unsaved(d) ? tree_find(d->tree, path) : NULL;

    return node ? map_get(&d->versions->by_node, MAP_KEY(node->id)) : NULL;
}

struct open_file *versions_find_label(struct decoder *d, struct span label)
{
    struct open_file *newest = NULL;

    for (struct map_iter it = { 0 }; map_next(&d->versions->by_identity, &it);)
        if (span_is(label, ((struct open_file *)it.value)->label))
            newest = it.value;
    return newest;
}

int versions_fd(const struct open_file *f)
{
    return f->fd;
}

bool versions_name(struct decoder *d, const struct open_file *f, struct buf *out)
{
    const struct tree_node *node = tree_find(d->tree, span_of(f->label));
    /* Of several hard links, the one that the job opened. */
    bool still_named = node && node->id == f->node_id;

    buf_clear(out);
    if (!still_named && tree_path_of(d->tree, f->node_id, out))
        return true;
    buf_add_text(out, f->label);
    return still_named;
}

void open_file_bind(struct decoder *d, struct open_file *f, struct span path)
{
    const struct tree_node *node = tree_find(d->tree, path);

    map_remove(&d->versions->by_node, MAP_KEY(f->node_id));
    f->node_id = node ? node->id : 0;
    if (node)
        map_put(&d->versions->by_node, MAP_KEY(f->node_id), f);
}

struct open_file *open_file_follow(struct decoder *d, int fd, const struct stat *st,
                                   const struct opening *how)
{
    struct open_file *f = mem_alloc(sizeof(*f));

    f->fd = fd;
    f->identity = (struct identity){ st->st_dev, st->st_ino };
    f->label = mem_dup(how->path.data, how->path.len);
    f->memfd = how->memfd;
    f->amended = true;
    f->last_writer = d->actor;
    f->credited = stamp_of(st);
    map_put(&d->versions->by_identity, MAP_KEY(f->identity), f);
    if (!how->unlinked)
        open_file_bind(d, f, how->path);

    const struct tree_node *node = tree_find_id(d->tree, f->node_id);

    f->has_content = node ? node->has_content : how->emptied;
    f->content = node ? node->content : (struct content_ref){ .sha256 = hash_of("", 0) };
    if (node && node->original && !node->written) {
        f->saved = (struct stamp){ (int64_t)node->content.size, node->mtime_ns };
        f->trust_saved = node->has_content && clock_wall_ns() - node->mtime_ns > 10 * NS_PER_S;
    }
    return f;
}
