/* See run.h. */
#include "tui/run.h"

#include "base/clock.h"

enum {
    EVENTS_PER_CLOCK_READING = 256,
    REFRESH_MS = 250,
    MAX_CACHED_BYTES = 32 << 20,
    ALWAYS_CACHED = 8,
    SKIP_EVENTS = 64, /* how far to look on after damage, at a time */
};

int run_load(struct store *store, const char *name, struct run **out, struct error *err)
{
    struct run *r = mem_alloc(sizeof(*r));
    int rc = tape_open(store, name, &r->tape, err);

    if (rc == 0)
        rc = tape_events(r->tape, 1, &r->reader, err);
    if (rc == 0)
        rc = tape_events(r->tape, 1, &r->seeker, err);
    if (rc < 0) {
        run_free(r);
        return rc;
    }
    r->index.workspace = tape_start(r->tape)->workspace;
    r->index.started_ns = tape_start(r->tape)->started_ns;
    r->playback = playback_new(r->tape);
    r->following = true;
    r->revision = 1;
    *out = r;
    return 0;
}

void run_free(struct run *r)
{
    if (!r)
        return;
    task_free(r->verifying);
    for (size_t i = 0; i < RUN_CACHED_EVENTS; i++)
        buf_free(&r->cache[i].bytes);
    playback_free(r->playback);
    search_free(&r->search);
    index_free(&r->index);
    tape_cursor_drop(&r->reader);
    tape_cursor_drop(&r->seeker);
    tape_drop(&r->tape);
    free(r->damage);
    free(r);
}

static void note_damage(struct run *r, const char *problem)
{
    static const char preface[] = " is altered: "; /* after the tape's path */
    const char *cause = strstr(problem, preface);

    if (!r->damage)
        r->damage = mem_strdup(cause ? cause + strlen(preface) : problem);
}

static bool is_readable(struct run *r, uint64_t seq)
{
    struct error err;
    struct event e;

    tape_cursor_seek(r->seeker, seq);
    return tape_next(r->seeker, &e, &err) >= 0;
}

static void index_more(struct run *r, int64_t deadline_ns)
{
    struct error err;
    struct event e;

    for (unsigned n = 1; !r->indexed; n++) {
        int rc = tape_next(r->reader, &e, &err);

        if (rc > 0 && index_add(&r->index, &e)) {
            playback_note(r->playback, &e);
            r->read_to = MAX(r->read_to, e.seq);
        } else if (rc == 0 || r->read_to >= INDEX_MAX_EVENTS) {
            r->indexed = true;
        } else {
            note_damage(r, rc < 0 ? err.text : "its events are out of order");
            r->indexed = r->read_to >= tape_event_count(r->tape);
            r->read_to += is_readable(r, r->read_to + SKIP_EVENTS) ? 1 : SKIP_EVENTS;
            tape_cursor_seek(r->reader, r->read_to + 1);
        }
        if ((rc <= 0 || n % EVENTS_PER_CLOCK_READING == 0) && clock_monotonic_ns() >= deadline_ns)
            break;
    }
    if (r->following)
        r->cursor = (uint32_t)r->index.count;
}

static int check(void *report, struct tape *t, struct error *err)
{
    return verify_tape(t, &(struct verify_options){ .skip_shared = true }, report, err);
}

static void release_report(void *report)
{
    verify_report_free(report);
}

struct task *run_verify(struct store *store, const char *name)
{
    static const struct task_ops ops = { check, release_report };

    return task_start(store, name, &ops, mem_alloc(sizeof(struct verify_report)));
}

struct task *run_long_task(struct run *r, const struct task_ops *ops, void *state)
{
    if (!r->report)
        task_free(TAKE(r->verifying));
    return task_start(tape_store(r->tape), tape_path(r->tape), ops, state);
}

/* It waits for the index and for other tasks, which the viewer needs first. */
static bool follow_verification(struct run *r)
{
    const char *failure = NULL;

    if (r->report || !r->indexed || run_is_live(r) || (!r->verifying && task_any_running()))
        return false;
    if (!r->verifying)
        r->verifying = run_verify(tape_store(r->tape), tape_path(r->tape));
    r->report = task_result(r->verifying, &failure);
    if (failure)
        note_damage(r, failure);
    return r->report != NULL;
}

static bool refresh(struct run *r)
{
    int64_t now_ns = clock_monotonic_ns();
    struct error err;

    if (!run_is_live(r) || now_ns < r->refresh_due_ns)
        return false;
    r->refresh_due_ns = now_ns + REFRESH_MS * NS_PER_MS;
    int rc = tape_refresh(r->tape, &err);

    r->index.workspace = tape_start(r->tape)->workspace;
    if (rc == -EBADMSG)
        note_damage(r, err.text);
    r->indexed = r->indexed && rc <= 0;
    return rc != 0;
}

bool run_is_busy(const struct run *r)
{
    return !r->indexed || search_is_busy(&r->search, &r->index);
}

bool run_work(struct run *r, int64_t deadline_ns)
{
    bool changed = refresh(r) || run_is_busy(r);

    if (search_is_busy(&r->search, &r->index))
        search_step(&r->search, &r->index, r->tape, deadline_ns);
    index_more(r, deadline_ns);
    r->revision += changed;
    return follow_verification(r) || changed;
}

static void copy_event(struct cached_event *slot, const struct event *e)
{
    size_t offset = 0;

    slot->event = *e;
    for (unsigned i = 0; i < e->count; i++)
        buf_add_span(&slot->bytes, e->values[i].bytes);
    for (unsigned i = 0; i < e->count; offset += e->values[i++].bytes.len) {
        if (e->values[i].bytes.data)
            slot->event.values[i].bytes.data = buf_text(&slot->bytes) + offset;
    }
}

static void evict(struct run *r, struct cached_event *slot)
{
    r->cached_bytes -= slot->bytes.len;
    buf_free(&slot->bytes);
    slot->event.seq = slot->used = 0;
}

const struct event *run_event(struct run *r, uint32_t seq)
{
    static const struct event none;
    struct cached_event *oldest = r->cache;
    struct error err;
    struct event e;

    if (!index_moment(&r->index, seq)->kind)
        return &none;
    for (struct cached_event *slot = r->cache; slot < r->cache + RUN_CACHED_EVENTS; slot++) {
        if (slot->event.seq == seq) {
            slot->used = ++r->clock;
            return &slot->event;
        }
        if (r->cached_bytes > MAX_CACHED_BYTES && slot->used + ALWAYS_CACHED < r->clock)
            evict(r, slot);
        if (slot->used < oldest->used)
            oldest = slot;
    }
    tape_cursor_seek(r->seeker, seq);
    if (tape_next(r->seeker, &e, &err) <= 0 || e.seq != seq)
        return &none;
    evict(r, oldest);
    copy_event(oldest, &e);
    r->cached_bytes += oldest->bytes.len;
    oldest->used = ++r->clock;
    return &oldest->event;
}

void run_go(struct run *r, uint32_t seq)
{
    r->cursor = (uint32_t)MIN((size_t)MAX(seq, 1U), r->index.count);
    r->following = false;
}

void run_follow(struct run *r)
{
    r->cursor = (uint32_t)r->index.count;
    r->following = true;
}

void run_unfold(struct run *r, uint32_t seq)
{
    if (index_moment(&r->index, seq)->kind) {
        r->index.moments[seq - 1].flags |= IS_UNFOLDED;
        r->revision++;
    }
}

void run_search(struct run *r, struct span query)
{
    search_start(&r->search, &r->index, query);
    r->revision++;
}

int64_t run_duration_ns(const struct run *r)
{
    int64_t claimed_ns = MIN(tape_end(r->tape)->duration_ns, INT64_MAX / 4);

    return MAX(MAX(claimed_ns, run_time_ns(r, (uint32_t)r->index.count)), 1);
}

int64_t run_now_ns(const struct run *r)
{
    return r->indexed && r->cursor == r->index.count ? run_duration_ns(r)
                                                     : run_time_ns(r, r->cursor);
}

int run_column_of(const struct run *r, int64_t time_ns, int columns)
{
    return (int)((__int128)time_ns * MAX(columns, 0) / (run_duration_ns(r) + 1));
}

int64_t run_column_end_ns(const struct run *r, int column, int columns)
{
    columns = MAX(columns, 1);
    return (int64_t)(((__int128)(column + 1) * (run_duration_ns(r) + 1) + columns - 1) / columns) -
           1;
}
