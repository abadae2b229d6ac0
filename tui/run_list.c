/* See run_list.h. */
#include "tui/run_list.h"

#include <stdio.h>

#include "base/clock.h"
#include "store/json_bounds.h"
#include "tui/phrases.h"

enum {
    REFRESH_MS = 500,
    REST_FACTOR = 10, /* a large store is listed less often */
};

struct listing {
    struct store *store;
    struct listed_run *runs;
    size_t count;
};

static void free_runs(struct listed_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(runs[i].command);
        free(runs[i].principal);
        free(runs[i].labels);
        free(runs[i].citation);
    }
    free(runs);
}

static char *made(void (*add)(struct buf *, struct span), struct span untrusted)
{
    AUTO(buf_free) struct buf text = { 0 };

    add(&text, text_head(untrusted));
    return mem_strdup(buf_text(&text));
}

static void add_labels(struct buf *out, struct span json)
{
    json_t *labels = json_load_bounded(json, 0, NULL);

    phrase_labels(out, labels);
    json_decref(labels);
}

static int add_run(void *context, const struct catalog_run *run)
{
    struct listing *l = context;
    struct listed_run *row = ARRAY_PUSH(l->runs, l->count);
    struct catalog_run *facts = &row->facts;

    *facts = *run;
    facts->id = facts->citation = facts->principal = facts->workspace = facts->labels = NULL;
    facts->argv = (struct span){ 0 };
    if (run->status == RUN_RUNNING)
        facts->duration_ns = MAX(clock_wall_ns() - run->started_ns, 0);
    snprintf(row->id, sizeof(row->id), "%s", run->id);
    row->sealed = run->citation;
    row->command = made(text_argv, run->argv);
    row->principal = made(text_job, span_of(run->principal));
    row->labels = made(add_labels, span_of(run->labels));
    row->citation = made(text_job, span_of(run->citation));
    return 0;
}

static void add_damaged(void *context, const char *id, const char *problem)
{
    struct listing *l = context;
    AUTO(tape_drop) struct tape *t = NULL;
    struct catalog_run run = { .id = id, .status = RUN_INTERRUPTED };
    struct error err;

    if (tape_open(l->store, id, &t, &err) == 0) {
        run.citation = tape_citation(t);
        run.principal = tape_start(t)->principal;
        run.argv = buf_span(&tape_start(t)->argv);
        run.started_ns = tape_start(t)->started_ns;
        run.duration_ns = tape_end(t)->duration_ns;
        run.status = tape_end(t)->status;
        run.exit_code = tape_end(t)->exit_code;
        run.signal = tape_end(t)->signal;
    }
    add_run(l, &run);
    struct listed_run *row = &l->runs[l->count - 1];

    row->damaged = true;
    if (!t) {
        free(row->command);
        row->command = made(text_job, span_of(problem));
    }
}

static int list(void *state, struct tape *t, struct error *err)
{
    struct listing *l = state;
    AUTO(catalog_drop) struct catalog *catalog = NULL;
    struct store_observer observer = { .damaged = add_damaged, .context = l };
    int rc = catalog_open(l->store, &observer, &catalog, err);

    (void)t;
    return rc < 0 ? rc : catalog_list(catalog, &(struct catalog_filter){ 0 }, add_run, l, err);
}

static void release_listing(void *state)
{
    struct listing *l = state;

    free_runs(l->runs, l->count);
}

bool run_list_update(struct run_list *l)
{
    static const struct task_ops ops = { list, release_listing };
    const char *failure = NULL;

    if (!l->listing && clock_monotonic_ns() >= l->due_ns) {
        struct listing *state = mem_alloc(sizeof(*state));

        state->store = l->store;
        l->started_ns = clock_monotonic_ns();
        l->listing = task_start(l->store, NULL, &ops, state);
    }
    struct listing *done = l->listing ? task_result(l->listing, &failure) : NULL;

    if (!done)
        return false;
    int64_t now_ns = clock_monotonic_ns(), rest_ns = (now_ns - l->started_ns) * REST_FACTOR;

    free_runs(l->runs, l->count);
    l->runs = TAKE(done->runs);
    l->count = done->count;
    done->count = 0;
    free(l->problem);
    l->problem = failure ? mem_strdup(failure) : NULL;
    l->loaded = true;
    l->due_ns = now_ns + MIN(MAX(rest_ns, REFRESH_MS * NS_PER_MS), 5 * NS_PER_S);
    task_free(TAKE(l->listing));
    return true;
}

/* A tape that does not even open counts as altered, as it does for `verify`. */
static void collect_verdict(struct run_list *l)
{
    const char *failure = NULL;
    const struct verify_report *report = l->verifying ? task_result(l->verifying, &failure) : NULL;

    if (!report)
        return;
    intptr_t verdict = failure ? VERIFY_ALTERED : report->verdict;

    map_put(&l->verdicts, span_of(l->verifying_id), (void *)(verdict - UNVERIFIED));
    task_free(TAKE(l->verifying));
}

int run_list_verdict(struct run_list *l, const struct listed_run *run)
{
    if (run->damaged || !run->sealed)
        return run->damaged ? VERIFY_ALTERED : UNVERIFIED;
    collect_verdict(l);
    int verdict = (int)(intptr_t)map_get(&l->verdicts, span_of(run->id)) + UNVERIFIED;

    if (verdict == UNVERIFIED && !l->verifying) {
        memcpy(l->verifying_id, run->id, sizeof(run->id));
        l->verifying = run_verify(l->store, run->id);
    }
    return verdict;
}

void run_list_rest(struct run_list *l)
{
    task_free(TAKE(l->verifying));
}

void run_list_free(struct run_list *l)
{
    task_free(l->listing);
    task_free(l->verifying);
    free_runs(l->runs, l->count);
    free(l->problem);
    map_clear(&l->verdicts, NULL);
}
