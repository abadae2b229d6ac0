/* See index_files.h. Paths are a tree of names, so that a renamed folder takes its files along. */
#include "tui/index_files.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/path.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    FIRST_BUCKETS = 4,
    MAX_DEPTH = 2048,
    MAX_CARRIED_STATES = 8 << 20, /* past this, a renamed folder leaves its files where they were */
};

/* The buckets chain through the files themselves: a base/map.h entry would triple their size. */
static void chain(struct file_index *x, uint32_t file)
{
    uint32_t *bucket = &x->buckets[x->files[file].hash & (x->bucket_count - 1)];

    x->files[file].next_in_bucket = *bucket;
    *bucket = file;
}

static void grow_buckets(struct file_index *x)
{
    free(x->buckets);
    x->bucket_count = MAX(x->bucket_count * 4, (size_t)FIRST_BUCKETS);
    x->buckets = mem_alloc(x->bucket_count * sizeof(*x->buckets));
    for (uint32_t file = 1; file < x->count; file++)
        chain(x, file);
}

/* `name` must not lie in `names`, which may move. A NUL, which no real name has, ends it. */
static uint32_t child_named(struct file_index *x, uint32_t parent, struct span name)
{
    name.len = strnlen(name.data, name.len);
    uint32_t hash = (uint32_t)XXH3_64bits_withSeed(name.data, name.len, x->seed + parent);
    uint32_t number = x->buckets[hash & (x->bucket_count - 1)];

    for (; number; number = x->files[number].next_in_bucket) {
        const struct file *file = &x->files[number];

        if (file->hash == hash && file->parent == parent &&
            span_is(name, x->names.data + file->name))
            return number;
    }
    number = (uint32_t)x->count;
    struct file *file = ARRAY_PUSH(x->files, x->count);

    *file = (struct file){ .parent = parent,
                           .next_sibling = x->files[parent].first_child,
                           .name = (uint32_t)x->names.len,
                           .hash = hash };
    x->files[parent].first_child = number;
    buf_add_span(&x->names, name);
    buf_add_char(&x->names, '\0');
    if (x->count > x->bucket_count)
        grow_buckets(x);
    else
        chain(x, number);
    return number;
}

static uint32_t file_named(struct file_index *x, struct span path)
{
    const char *slash = path.len ? memrchr(path.data, '/', path.len) : NULL;
    struct span folder = span_from(path.data, slash ? (size_t)(slash - path.data) + 1 : 0), name;
    struct span last = span_from(path.data + folder.len, path.len - folder.len);

    if (!span_equal(folder, buf_span(&x->last_folder))) {
        buf_clear(&x->last_folder);
        buf_add_span(&x->last_folder, folder);
        x->last_folder_file = 0;
        while (span_split(&folder, '/', &name))
            x->last_folder_file = child_named(x, x->last_folder_file, name);
    }
    return child_named(x, x->last_folder_file, last);
}

/* State 0 stands for a file that nothing has touched. */
static struct file_state state_of(const struct file_index *x, uint32_t file)
{
    return x->states[x->files[file].latest];
}

static void set_state(struct file_index *x, uint32_t file, uint32_t seq, struct file_state state)
{
    if (state.changed && !state_of(x, file).changed)
        seqs_add(&x->changed, file);
    state.seq = seq;
    state.previous = x->files[file].latest;
    x->files[file].latest = (uint32_t)x->state_count;
    *ARRAY_PUSH(x->states, x->state_count) = state;
}

/* Gives `file` what another path holds. */
static void arrive(struct file_index *x, uint32_t file, uint32_t seq, struct file_state other)
{
    struct file_state state = state_of(x, file);

    if (other.present)
        state.content_seq = other.content_seq;
    state.versions += other.present && other.content_seq;
    state.present = other.present;
    state.moved = !other.present;
    state.changed = true;
    set_state(x, file, seq, state);
}

static uint32_t namesake(struct file_index *x, uint32_t file, uint32_t folder)
{
    AUTO(mem_drop) char *name = mem_strdup(x->names.data + x->files[file].name);

    return child_named(x, folder, span_of(name));
}

static void rename_file(struct file_index *x, uint32_t from, uint32_t to, const struct event *e,
                        int depth)
{
    struct file_state source = state_of(x, from), target = state_of(x, to);
    bool swap = event_int(e, FIELD_SWAP), folder = x->files[from].folder;

    source.present |= depth == 0;
    if (source.present || (swap && target.present)) {
        x->files[from].folder = swap ? x->files[to].folder : folder;
        x->files[to].folder = folder;
        arrive(x, from, (uint32_t)e->seq, swap ? target : (struct file_state){ 0 });
        arrive(x, to, (uint32_t)e->seq, source);
    }
    if (depth == MAX_DEPTH || x->state_count + x->count > MAX_CARRIED_STATES)
        return;
    for (uint32_t c = swap ? x->files[to].first_child : 0; c; c = x->files[c].next_sibling)
        namesake(x, c, from);
    for (uint32_t c = x->files[from].first_child; c; c = x->files[c].next_sibling)
        rename_file(x, c, namesake(x, c, to), e, depth + 1);
}

static uint32_t add_second_name(struct file_index *x, uint32_t file, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH), to = event_bytes(e, FIELD_TO);

    if (!to.len || path_within(to, path, NULL) || path_within(path, to, NULL))
        return file;
    uint32_t target = file_named(x, to);
    struct file_state source = state_of(x, file);

    source.present = true;
    if (e->kind == EV_FILE_RENAME)
        rename_file(x, file, target, e, 0);
    else
        arrive(x, target, (uint32_t)e->seq, source);
    return target;
}

/* The first sight of a file that was there already. */
static void add_found(struct file_index *x, uint32_t file, const struct event *e, bool routine)
{
    struct file_state state = state_of(x, file);

    if (state.seq)
        return;
    x->files[file].original = true;
    x->files[file].folder = S_ISDIR(event_int(e, FIELD_MODE));
    state.present = true;
    state.content_seq = event_has(e, FIELD_SHA256) ? (uint32_t)e->seq : 0;
    set_state(x, file, (uint32_t)e->seq, state);
    if (e->kind != EV_FILE_ORIGINAL && !routine)
        seqs_add(&x->read, file);
}

static void add_change(struct file_index *x, uint32_t file, const struct event *e)
{
    struct file_state state = state_of(x, file);
    bool gone = e->kind == EV_FILE_DELETE || e->kind == EV_DIR_DELETE;
    bool content = e->kind == EV_FILE_WRITE || e->kind == EV_FILE_SYMLINK;

    if (e->kind != EV_FILE_ATTR)
        x->files[file].folder = e->kind == EV_DIR_CREATE || e->kind == EV_DIR_DELETE;
    if (content || e->kind == EV_FILE_CREATE)
        state.content_seq = content ? (uint32_t)e->seq : 0;
    state.versions += content;
    state.present = !gone && !event_int(e, FIELD_UNLINKED);
    state.changed = true;
    state.moved = false;
    set_state(x, file, (uint32_t)e->seq, state);
}

uint32_t file_index_add(struct file_index *x, const struct event *e, bool routine)
{
    struct span path = event_bytes(e, FIELD_PATH);

    if (e->result || !path.len || x->names.len > INT32_MAX)
        return 0;
    if (!x->count) {
        (void)ARRAY_PUSH(x->files, x->count);
        (void)ARRAY_PUSH(x->states, x->state_count);
        x->seed = (uint64_t)clock_wall_ns() ^ (uintptr_t)x; /* unknown to whoever made the tape */
        grow_buckets(x);
    }
    uint32_t file = file_named(x, path);

    if (e->kind == EV_FILE_RENAME || e->kind == EV_FILE_LINK)
        return add_second_name(x, file, e);
    if (e->kind == EV_FILE_READ || e->kind == EV_FILE_ORIGINAL || e->kind == EV_PROCESS_EXEC)
        add_found(x, file, e, routine);
    else
        add_change(x, file, e);
    return file;
}

void file_index_free(struct file_index *x)
{
    free(x->files);
    free(x->states);
    buf_free(&x->names);
    buf_free(&x->last_folder);
    free(x->buckets);
    seqs_free(&x->changed);
    seqs_free(&x->read);
}

const struct file_state *file_state_at(const struct file_index *x, uint32_t file, uint32_t seq)
{
    uint32_t state = x->files[file].latest;

    while (state && x->states[state].seq > seq)
        state = x->states[state].previous;
    return state ? &x->states[state] : NULL;
}

void file_path(const struct file_index *x, uint32_t file, struct buf *out)
{
    AUTO(seqs_free) struct seqs chain = { 0 };

    for (; file; file = x->files[file].parent)
        seqs_add(&chain, file);
    for (size_t i = chain.count; i-- > 0;)
        buf_printf(out, i ? "%s/" : "%s", x->names.data + x->files[chain.items[i]].name);
}
