/* Decides whether a tape may be applied, and to which folder, and lists what that would change. */
#include "replay/apply_private.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/mem.h"
#include "base/path.h"
#include "replay/place.h"
#include "replay/state.h"
#include "store/ledger/trust.h"
#include "store/verify.h"

/* A gap that names a path elsewhere cannot hide a change in the workspace. */
static int refuse_gaps(struct tape *t, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;
    int rc = tape_events(t, 1, &cursor, err);

    if (rc == 0)
        tape_cursor_only(cursor, EVENT_BIT(EV_RECORD_GAP));
    while (rc >= 0 && (rc = tape_next(cursor, &e, err)) > 0) {
        struct span path = event_bytes(&e, FIELD_PATH);

        if (!path.len || path_within(path, state_workspace(t), NULL))
            return error_fail(err, ENODATA, "the tape has a gap at event %" PRIu64 " (%.*s)", e.seq,
                              SPAN_ARG(event_bytes(&e, FIELD_REASON)));
    }
    return rc;
}

static int check_tape(struct tape *t, const struct apply_options *options, struct error *err)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    const struct verify_options check = { .skip_shared = true,
                                          .progress = options->progress,
                                          .context = options->context };

    if (tape_end(t)->status == RUN_RUNNING)
        return error_fail(err, EBUSY, "the run has not ended yet");
    int rc = verify_tape(t, &check, &report, err);

    if (rc < 0)
        return rc;
    if (report.verdict == VERIFY_ALTERED)
        return error_fail(err, EBADMSG, "the tape was altered: %s",
                          report.problems.count ? report.problems.items[0] : "it does not verify");
    if (options->incomplete)
        return 0;
    if (!report.sealed)
        rc =
            error_fail(err, ENODATA, "the run was interrupted, so its last changes may be missing");
    else if (report.gaps)
        rc = refuse_gaps(t, err);
    if (rc == -ENODATA)
        error_remedy(err, "`sandtape apply %s --incomplete` applies what the tape does hold.",
                     tape_start(t)->id);
    return rc;
}

static int open_workspace(struct apply *a, const char *named, struct error *err)
{
    const struct public_key *signer = tape_signer(a->tape);
    const char *path = named ? named : tape_start(a->tape)->workspace;
    int rc = 0;

    if (!named && (!path || *path != '/' || !signer || !trust_is_own(a->store, signer)))
        rc = error_fail(err, EPERM,
                        "this store did not sign the tape, so the folder that it names "
                        "is not taken on trust");
    else if (!(a->workspace = realpath(path, NULL)) ||
             (a->root_fd = open(a->workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        rc = error_set(err, errno, "open the workspace %s", path);
    else if (!named && strcmp(a->workspace, path) != 0)
        rc = error_fail(err, ELOOP, "the workspace %s now leads to %s", path, a->workspace);
    if (rc < 0 && !named)
        error_remedy(err, "Name the folder to change with --workspace DIR.");
    return rc;
}

struct candidate {
    char *path;
    struct apply_work work;
    enum apply_action action;
};

struct gathering {
    struct apply *apply;
    const struct selection *selection;
    struct candidate *items;
    size_t count;
};

static void add_candidate(struct gathering *g, struct span path, enum apply_action action,
                          const struct tree_node *before, const struct tree_node *after)
{
    struct span rest;

    if (!path_within(path, state_workspace(g->apply->tape), &rest))
        g->apply->plan.outside++;
    else if (rest.len)
        *ARRAY_PUSH(g->items, g->count) = (struct candidate){ mem_dup(rest.data, rest.len),
                                                              { .before = before, .after = after },
                                                              action };
}

/* A file that ends as it began can still have a new time, or be what a new name links to. */
static int note_unchanged(void *context, struct span path, const struct tree_node *node)
{
    struct gathering *g = context;
    struct apply *a = g->apply;
    const struct tree_node *before = tree_find_original(a->changes.to, path);
    struct span name = state_relative(a->tape, path);

    if (!before || !S_ISREG(node->mode) || before->mode != node->mode ||
        !change_same_content(before, node))
        return 0;
    if (node->links > 1)
        free(map_put(&a->anchors, MAP_KEY(node->id), mem_dup(name.data, name.len)));
    if (before->mtime_ns != node->mtime_ns && selection_has(g->selection, path))
        add_candidate(g, path, APPLY_TOUCH, before, node);
    return 0;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct candidate *)a)->path, ((const struct candidate *)b)->path);
}

/* A selected path needs the new folders above it. */
static bool is_wanted(const struct selection *selection, const struct change *c)
{
    for (size_t i = 0; c->after && S_ISDIR(c->after->mode) && i < selection->paths.count; i++)
        if (path_within(span_of(selection->paths.items[i]), span_of(c->path), NULL))
            return true;
    return selection_has(selection, span_of(c->path));
}

static void gather(struct apply *a, const struct selection *selection)
{
    struct gathering g = { .apply = a, .selection = selection };

    for (size_t i = 0; i < a->changes.count; i++) {
        const struct change *c = &a->changes.items[i];
        enum apply_action action = c->after ? APPLY_MODIFY : APPLY_DELETE;

        if (is_wanted(selection, c))
            add_candidate(&g, span_of(c->path), c->before ? action : APPLY_CREATE, c->before,
                          c->after);
    }
    tree_walk(a->changes.to, state_workspace(a->tape), note_unchanged, &g);
    if (g.count)
        qsort(g.items, g.count, sizeof(*g.items), by_path);
    a->plan.items = mem_alloc((g.count + 1) * sizeof(*a->plan.items));
    a->work = mem_alloc((g.count + 1) * sizeof(*a->work));
    a->plan.count = g.count;
    for (size_t i = 0; i < g.count; i++) {
        const struct candidate *c = &g.items[i];

        a->work[i] = c->work;
        a->plan.items[i] = (struct apply_item){
            .path = c->path,
            .action = c->action,
            .mode = (c->work.after ? c->work.after : c->work.before)->mode,
        };
        map_put(&a->indexes, span_of(c->path), (void *)(uintptr_t)(i + 1));
    }
    free(g.items);
}

int apply_prepare(struct store *store, struct tape *t, const struct apply_options *options,
                  struct apply **out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(apply_drop) struct apply *a = mem_alloc(sizeof(*a));
    struct stat stage;

    *a = (struct apply){ .tape = t, .store = store, .root_fd = -1, .force = options->force };
    a->progress = options->progress;
    a->context = options->context;
    int rc = check_tape(t, options, err);

    if (rc < 0 || (rc = open_workspace(a, options->workspace, err)) < 0 ||
        (rc = changes_load(t, 0, STATE_END, &(struct selection){ 0 }, &a->changes, err)) < 0)
        return error_wrap(err, rc, "apply run %s", tape_start(t)->id);
    a->plan.workspace = a->workspace;
    a->stage_name = mem_printf(APPLY_STAGE_PREFIX "%.*s", (int)strcspn(tape_start(t)->id, "/"),
                               tape_start(t)->id);
    a->resumed = apply_stat(a, a->stage_name, &stage) == 0 && S_ISDIR(stage.st_mode);
    gather(a, &options->selection);
    apply_inspect(a);
    for (size_t i = 0; i < a->plan.count; i++)
        a->plan.totals[a->plan.items[i].state]++;
    *out = TAKE(a);
    return 0;
}

const struct apply_plan *apply_plan(const struct apply *a)
{
    return &a->plan;
}

void apply_free(struct apply *a)
{
    if (!a)
        return;
    for (size_t i = 0; i < a->plan.count; i++) {
        free((char *)a->plan.items[i].path);
        free(a->work[i].source);
        free(a->work[i].remark);
    }
    free(a->plan.items);
    free(a->work);
    free(a->workspace);
    free(a->stage_name);
    map_clear(&a->indexes, NULL);
    map_clear(&a->anchors, free);
    changes_free(&a->changes);
    fd_drop(&a->root_fd);
    free(a);
}

const char *apply_action_name(enum apply_action action)
{
    static const char *const names[] = { "create", "modify", "delete", "touch" };

    return names[action];
}

const char *apply_state_name(enum apply_state state)
{
    static const char *const names[] = { "pending", "done", "skipped", "conflict", "blocked" };

    return names[state];
}
