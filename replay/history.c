/* A first pass finds the files that ever bore the name; a second tells what happened to them. */
#include "replay/history.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "replay/state.h"

/* A file that bore the name. */
struct bearer {
    uint64_t until_seq; /* when it last lost the name */
    size_t creation;    /* 1 + the index of its creation while that awaits a version, else 0 */
};

struct search {
    struct span path;
    struct span label; /* how a file without a name might be called instead */
    struct tree *tree;
    struct map bearers;  /* node id -> struct bearer */
    struct map commands; /* process -> 1 + index into the history's commands */
    struct bearer unnamed;
    struct history *history;
};

static bool is_about_files(const struct event *e)
{
    return e->result == 0 &&
           (e->kind == EV_PROCESS_EXEC || (e->kind >= EV_FILE_READ && e->kind <= EV_DIR_DELETE));
}

static uint64_t id_at(const struct tree *tree, struct span path)
{
    const struct tree_node *node = tree_find(tree, path);

    return node && !node->implied ? node->id : 0;
}

static int find_bearers(void *context, const struct event *e)
{
    struct search *s = context;

    if (!is_about_files(e))
        return 0;
    tree_apply(s->tree, e);
    uint64_t id = id_at(s->tree, s->path);

    if (id && !map_get(&s->bearers, MAP_KEY(id)))
        map_put(&s->bearers, MAP_KEY(id), mem_alloc(sizeof(struct bearer)));
    if (id)
        ((struct bearer *)map_get(&s->bearers, MAP_KEY(id)))->until_seq = e->seq;
    return 0;
}

static void note_command(struct search *s, const struct event *e)
{
    struct history *h = s->history;
    uint32_t parent = (uint32_t)event_int(e, FIELD_PARENT);

    if (e->kind == EV_PROCESS_START) {
        map_put(&s->commands, MAP_KEY(e->process), map_get(&s->commands, MAP_KEY(parent)));
    } else if (e->kind == EV_PROCESS_EXEC && e->result == 0) {
        buf_add_span(ARRAY_PUSH(h->commands, h->command_count), event_bytes(e, FIELD_ARGV));
        map_put(&s->commands, MAP_KEY(e->process), (void *)(uintptr_t)h->command_count);
    }
}

static void set_cause(const struct search *s, struct history_entry *entry, const struct event *e)
{
    size_t command = (uintptr_t)map_get(&s->commands, MAP_KEY(e->process));

    entry->seq = e->seq;
    entry->time_ns = e->time_ns;
    entry->process = e->process;
    entry->pid = e->pid;
    entry->argv = command ? buf_span(&s->history->commands[command - 1]) : (struct span){ 0 };
}

static struct history_entry *add_entry(struct search *s, enum history_action action,
                                       const struct event *e, struct span path,
                                       const struct tree_node *node)
{
    struct history_entry *entry = ARRAY_PUSH(s->history->entries, s->history->count);

    entry->action = action;
    entry->path = mem_dup(path.data, path.len);
    entry->here = span_equal(path, s->path) || node->id == id_at(s->tree, s->path);
    entry->mode = node->mode;
    entry->has_content = node->has_content;
    entry->content = node->content;
    entry->target = node->target ? mem_strdup(node->target) : NULL;
    set_cause(s, entry, e);
    return entry;
}

static void entry_free(struct history_entry *entry)
{
    free(entry->path);
    free(entry->other);
    free(entry->target);
}

/* A creation and the first version are one entry, at the version's event. */
static struct history_entry *add_change(struct search *s, struct bearer *bearer,
                                        const struct event *e, const struct tree_node *node)
{
    struct history *h = s->history;
    bool is_first = e->kind != EV_FILE_WRITE || bearer->creation;

    if (e->kind == EV_FILE_WRITE && bearer->creation)
        h->entries[bearer->creation - 1].seq = 0;
    bearer->creation = e->kind == EV_FILE_CREATE ? h->count + 1 : 0;
    return add_entry(s, is_first ? HISTORY_CREATED : HISTORY_WRITTEN, e, event_bytes(e, FIELD_PATH),
                     node);
}

static void note_use(struct search *s, const struct event *e, struct tree_node node)
{
    node.has_content = event_content(e, &node.content) || node.has_content;
    add_entry(s, e->kind == EV_FILE_READ ? HISTORY_READ : HISTORY_EXECUTED, e,
              event_bytes(e, FIELD_PATH), &node);
}

/* A file that is not in the tree: one without a name, or one such as those in /proc. */
static void note_stray(struct search *s, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH);
    struct tree_node node = { .id = UINT64_MAX,
                              .mode = S_IFREG | (event_int(e, FIELD_MODE) & 07777) };
    struct history *h = s->history;
    size_t count = h->count;

    if (!span_equal(path, s->path) && !span_equal(path, s->label))
        return;
    node.has_content = event_content(e, &node.content);
    if (e->kind == EV_FILE_CREATE || e->kind == EV_FILE_WRITE)
        add_change(s, &s->unnamed, e, &node);
    else if (e->kind == EV_FILE_READ || e->kind == EV_PROCESS_EXEC)
        note_use(s, e, node);
    if (h->count > count) {
        h->entries[count].unlinked = event_int(e, FIELD_UNLINKED);
        h->entries[count].here = !tree_find(s->tree, s->path);
    }
}

/* An event on a file that has the name, or will get it. */
static void note_subject(struct search *s, const struct event *e, bool was_known)
{
    struct span path = event_bytes(e, FIELD_PATH);
    const struct tree_node *node = tree_find(s->tree, path);

    if (!node || event_int(e, FIELD_UNLINKED)) {
        note_stray(s, e);
        return;
    }
    struct bearer *bearer = map_get(&s->bearers, MAP_KEY(node->id));

    if (!bearer || bearer->until_seq < e->seq)
        return;
    if (!was_known && node->original &&
        (e->kind == EV_FILE_ORIGINAL || event_int(e, FIELD_ORIGINAL))) {
        struct history_entry *entry = add_entry(s, HISTORY_ORIGINAL, e, path, node);

        entry->process = entry->pid = 0;
        entry->argv = (struct span){ 0 };
    }
    if (e->kind == EV_FILE_READ || e->kind == EV_PROCESS_EXEC)
        note_use(s, e, *node);
    else if (e->kind == EV_FILE_ATTR && event_has(e, FIELD_MODE) && !bearer->creation)
        add_entry(s, HISTORY_MODE, e, path, node);
    else if (e->kind == EV_FILE_CREATE || e->kind == EV_FILE_WRITE || e->kind == EV_DIR_CREATE ||
             e->kind == EV_FILE_SYMLINK)
        add_change(s, bearer, e, node);
}

/* The name on the other side of a rename that moves `path`, or a folder above it. */
static char *counterpart(const struct event *e, struct span path)
{
    struct span from = event_bytes(e, FIELD_PATH), to = event_bytes(e, FIELD_TO), rest = { 0 };
    struct span other = path_within(path, from, &rest) ? to : from;

    if (other.data == from.data)
        path_within(path, to, &rest);
    return mem_printf("%.*s%s%.*s", SPAN_ARG(other), rest.len ? "/" : "", SPAN_ARG(rest));
}

/* The name passed from the file `was`, of id 0 if there was none, to another or to nothing. */
static void note_handover(struct search *s, const struct event *e, const struct tree_node *was)
{
    const struct tree_node *now = tree_find(s->tree, s->path);
    bool is_rename = e->kind == EV_FILE_RENAME;
    bool moved = is_rename && (event_int(e, FIELD_SWAP) ||
                               path_within(s->path, event_bytes(e, FIELD_PATH), NULL));

    if (was->id && moved)
        add_entry(s, HISTORY_MOVED_OUT, e, s->path, was)->other = counterpart(e, s->path);
    else if (was->id && !now)
        add_entry(s, HISTORY_DELETED, e, s->path, was);
    if (now && (is_rename || e->kind == EV_FILE_LINK))
        add_entry(s, is_rename ? HISTORY_MOVED_IN : HISTORY_LINKED, e, s->path, now)->other =
            counterpart(e, s->path);
    struct bearer *bearer = map_get(&s->bearers, MAP_KEY(was->id));

    /* A file that is deleted while open has its first version under no name. */
    if (bearer && bearer->creation && !tree_find_id(s->tree, was->id))
        s->unnamed.creation = bearer->creation;
}

static int tell(void *context, const struct event *e)
{
    struct search *s = context;

    note_command(s, e);
    if (!is_about_files(e))
        return 0;
    uint64_t id = id_at(s->tree, s->path);
    struct tree_node was = id ? *tree_find_id(s->tree, id) : (struct tree_node){ 0 };
    AUTO(mem_drop) char *target = was.target = was.target ? mem_strdup(was.target) : NULL;
    bool was_known = id_at(s->tree, event_bytes(e, FIELD_PATH));

    tree_apply(s->tree, e);
    if (id_at(s->tree, s->path) != id)
        note_handover(s, e, &was);
    note_subject(s, e, was_known);
    return 0;
}

/* Drops the merged creations, puts the path's own original first, and numbers the versions. */
static void put_in_order(struct history *h)
{
    size_t kept = 0;

    for (size_t i = 0; i < h->count; i++) {
        struct history_entry entry = h->entries[i];

        if (entry.seq == 0) {
            entry_free(&entry);
        } else if (entry.action == HISTORY_ORIGINAL && entry.here) {
            memmove(h->entries + 1, h->entries, kept++ * sizeof(entry));
            h->entries[0] = entry;
        } else {
            h->entries[kept++] = entry;
        }
    }
    h->count = kept;
    for (size_t i = 0; i < h->count; i++)
        if (h->entries[i].action <= HISTORY_WRITTEN && h->entries[i].has_content)
            h->entries[i].version = ++h->versions;
}

int history_load(struct tape *t, struct span path, struct history *out, struct error *err)
{
    AUTO(history_free) struct history h = { 0 };
    struct search s = { .path = path, .label = state_relative(t, path), .history = &h };

    s.tree = tree_new();
    int rc = state_scan(t, find_bearers, &s, err);

    tree_free(s.tree);
    s.tree = tree_new();
    if (rc == 0)
        rc = state_scan(t, tell, &s, err);
    tree_free(s.tree);
    map_clear(&s.bearers, free);
    map_clear(&s.commands, NULL);
    if (rc < 0)
        return rc;
    put_in_order(&h);
    *out = h;
    h = (struct history){ 0 };
    return 0;
}

void history_free(struct history *h)
{
    for (size_t i = 0; i < h->count; i++)
        entry_free(&h->entries[i]);
    for (size_t i = 0; i < h->command_count; i++)
        buf_free(&h->commands[i]);
    free(h->entries);
    free(h->commands);
    *h = (struct history){ 0 };
}

const char *history_action_name(enum history_action action)
{
    static const char *const names[] = {
        [HISTORY_ORIGINAL] = "original",
        [HISTORY_CREATED] = "created",
        [HISTORY_WRITTEN] = "written",
        [HISTORY_MOVED_IN] = "renamed_from",
        [HISTORY_MOVED_OUT] = "renamed_to",
        [HISTORY_LINKED] = "linked",
        [HISTORY_MODE] = "chmod",
        [HISTORY_EXECUTED] = "executed",
        [HISTORY_READ] = "read",
        [HISTORY_DELETED] = "deleted",
    };

    return names[action];
}

const struct history_entry *history_last_content(const struct history *h, uint64_t seq)
{
    for (size_t i = h->count; i-- > 0;) {
        const struct history_entry *entry = &h->entries[i];

        if (entry->here && entry->has_content &&
            (entry->seq <= seq || entry->action == HISTORY_ORIGINAL))
            return entry;
    }
    return NULL;
}

const struct history_entry *history_version(const struct history *h, unsigned version)
{
    for (size_t i = 0; version && i < h->count; i++)
        if (h->entries[i].version == version)
            return &h->entries[i];
    return NULL;
}
