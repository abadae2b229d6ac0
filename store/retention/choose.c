/* Finds the content that paths, streams and texts stand for on a tape. */
#include "store/retention/choose.h"

#include "base/mem.h"
#include "base/path.h"
#include "store/tree.h"

struct chooser {
    struct choice *choice;
    struct tape *tape;
    const struct erase_options *options;
    struct buf window; /* the end of the last piece, then this one */
};

static void choose(struct chooser *c, const struct hash *hash)
{
    map_put(&c->choice->chosen, MAP_KEY(*hash), c->choice);
}

/* Unlike a search, erasure takes a relative name from the workspace alone. */
static bool path_is_chosen(const struct chooser *c, struct span path)
{
    struct span workspace = span_of(tape_start(c->tape)->workspace), rest;
    bool inside = workspace.len && path_within(path, workspace, &rest) && rest.len;

    for (size_t i = 0; path.len && i < c->options->paths.count; i++) {
        const char *pattern = c->options->paths.items[i];

        if (*pattern == '/' && (span_is(path, pattern) || path_matches(pattern, path)))
            return true;
        if (*pattern == '/' || !inside)
            continue;
        pattern += span_starts(span_of(pattern), "./") ? 2 : 0;
        AUTO(mem_drop) char *anchored = mem_printf("/%s", pattern);

        if (span_is(rest, pattern) ||
            path_matches(anchored, span_from(rest.data - 1, rest.len + 1)))
            return true;
    }
    return false;
}

static int choose_node(void *context, struct span path, const struct tree_node *node)
{
    if (node && node->has_content && path_is_chosen(context, path))
        choose(context, &node->content.sha256);
    return 0;
}

/* A file that was written under one name and moved to another is a version of both. */
static void choose_moved(struct chooser *c, const struct tree *tree, struct span path)
{
    const struct tree_node *node = tree_find(tree, path);

    choose_node(c, path, node);
    if (node && S_ISDIR(node->mode))
        tree_walk(tree, path, choose_node, c);
}

static int search_piece(void *context, const void *data, size_t len)
{
    struct chooser *c = context;
    size_t overlap = 0;

    buf_add(&c->window, data ?: "", data ? len : 1);
    for (size_t i = 0; i < c->options->texts.count; i++) {
        const char *text = c->options->texts.items[i];

        if (memmem(c->window.data, c->window.len, text, strlen(text)))
            return 1;
        overlap = MAX(overlap, MIN(strlen(text), c->window.len));
    }
    memmove(c->window.data, c->window.data + c->window.len - overlap, overlap);
    buf_resize(&c->window, overlap);
    return 0;
}

static int search(struct chooser *c, const struct content_ref *ref, struct error *err)
{
    if (map_get(&c->choice->searched, MAP_KEY(ref->sha256)))
        return 0;
    buf_clear(&c->window);
    int rc = tape_content(c->tape, ref, search_piece, c, err);

    if (rc > 0)
        choose(c, &ref->sha256);
    if (rc >= 0)
        map_put(&c->choice->searched, MAP_KEY(ref->sha256), c->choice);
    return rc == -ENODATA ? 0 : MIN(rc, 0);
}

static int consider(struct chooser *c, struct tree *tree, const struct event *e, struct error *err)
{
    struct content_ref ref;

    if (c->options->paths.count)
        tree_apply(tree, e);
    if (c->options->paths.count && (e->kind == EV_FILE_RENAME || e->kind == EV_FILE_LINK)) {
        choose_moved(c, tree, event_bytes(e, FIELD_TO));
        choose_moved(c, tree, event_bytes(e, FIELD_PATH));
    }
    if (!event_content(e, &ref) || ref.kept == KEEP_HASH)
        return 0;
    if ((c->options->kinds & EVENT_BIT(e->kind)) || path_is_chosen(c, event_bytes(e, FIELD_PATH)))
        choose(c, &ref.sha256);
    else if (c->options->texts.count)
        return search(c, &ref, err);
    return 0;
}

int choice_add(struct choice *choice, struct tape *t, const struct erase_options *options,
               struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    AUTO(tree_drop) struct tree *tree = tree_new();
    struct chooser c = { .choice = choice, .tape = t, .options = options };
    struct event e;
    int rc = tape_events(t, 1, &cursor, err);

    for (size_t i = 0; i < options->hash_count; i++)
        choose(&c, &options->hashes[i]);
    while (rc == 0 && (rc = tape_next(cursor, &e, err)) > 0)
        rc = consider(&c, tree, &e, err);
    buf_free(&c.window);
    return rc;
}

void choice_free(struct choice *c)
{
    map_clear(&c->chosen, NULL);
    map_clear(&c->searched, NULL);
}
