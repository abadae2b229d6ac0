/* Options, notes and JSON members that the file commands have in common. */
#include "cli/files.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/spell.h"
#include "base/units.h"
#include "replay/state.h"
#include "store/json.h"
#include "store/summary.h"

int files_seq(const struct cli_args *args, const char *option, const struct tape *t, uint64_t *seq,
              struct error *err)
{
    const char *text = cli_value(args, option);
    int64_t number = 0;

    if (!text)
        return 0;
    if (parse_integer(text, 0, INT64_MAX, &number, NULL) < 0)
        return cli_usage_error(err, "--%s takes the number of an event, not '%s'", option, text);
    if ((uint64_t)number > tape_event_count(t))
        return cli_usage_error(err, "--%s %s: the run's last event is %" PRIu64, option, text,
                               tape_event_count(t));
    *seq = (uint64_t)number;
    return 0;
}

void files_selection(const struct cli_args *args, const struct tape *t, struct selection *out)
{
    for (size_t i = 1; i < args->word_count; i++) {
        AUTO(mem_drop) char *path = state_absolute(t, args->words[i]);

        strlist_add(&out->paths, path);
    }
    for (size_t i = 0; i < args->flag_count; i++)
        if (strcmp(args->flags[i].name, "exclude") == 0)
            strlist_add(&out->exclude, args->flags[i].value);
}

void files_note(const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    AUTO(mem_drop) char *text = mem_vprintf(fmt, args);
    va_end(args);
    /* A pager would draw over stderr. */
    FILE *out = print_is_terminal(stdout) && print_is_terminal(stderr) ? stdout : stderr;

    fflush(stdout);
    fprintf(out, "%ssandtape: ", print_color(out, COLOR_YELLOW));
    print_safe(out, span_of(text));
    fprintf(out, "%s\n", print_color(out, COLOR_NONE));
}

void files_note_incomplete(struct tape *t)
{
    struct summary_counts counts = { 0 };

    if (tape_end(t)->status == RUN_RUNNING)
        files_note("the run is still going: this is what it has done so far");
    else if (!tape_citation(t))
        files_note("the run was interrupted: its last changes may be missing");
    else if (summary_counts(t, &counts, NULL) == 0 && counts.gaps)
        files_note("the tape has %" PRIu64 " gap%s: see `sandtape events %s --kind record.gap`",
                   counts.gaps, plural(counts.gaps), tape_start(t)->id);
}

void files_note_remarks(const struct apply_plan *plan)
{
    enum {
        MOST_NAMED = 10
    };
    size_t count = 0;

    for (size_t i = 0; i < plan->count; i++) {
        const struct apply_item *item = &plan->items[i];

        if (item->reason && ++count <= MOST_NAMED)
            files_note("%s %s: %s", item->state == APPLY_SKIPPED ? "skipped" : "applied",
                       item->path, item->reason);
    }
    if (count > MOST_NAMED)
        files_note("and %zu more like these", count - MOST_NAMED);
}

struct neighbour {
    struct spelling spelling;
    char *name, *path;
};

/* The same last name elsewhere, or one that is spelt nearly the same. */
static int offer_path(void *context, const struct event *e)
{
    struct neighbour *n = context;
    struct span path = event_bytes(e, e->kind == EV_FILE_RENAME ? FIELD_TO : FIELD_PATH);

    if (e->result != 0 || e->kind < EV_FILE_READ || e->kind > EV_FILE_RENAME)
        return 0;
    AUTO(mem_drop) char *name = mem_dup(path_name(path).data, path_name(path).len);

    spelling_offer(&n->spelling, name);
    if (n->spelling.best == name) {
        free(n->name);
        free(n->path);
        n->name = TAKE(name);
        n->path = mem_dup(path.data, path.len);
    }
    return 0;
}

int files_unknown_path(struct tape *t, const char *path, struct error *err)
{
    struct neighbour n = { .spelling.typed = path_name(span_of(path)).data };
    int rc = error_fail(
        err, ENOENT, "%.*s is not on the tape: the job neither read nor changed it under that name",
        SPAN_ARG(state_relative(t, span_of(path))));

    state_scan(t, offer_path, &n, NULL);
    if (n.path && strcmp(n.path, path) != 0)
        error_remedy(err, "Did you mean %.*s?", SPAN_ARG(state_relative(t, span_of(n.path))));
    else
        error_remedy(err,
                     "`sandtape events %s --kind file` lists the files that it did; a symbolic "
                     "link goes by its target.",
                     tape_start(t)->id);
    free(n.name);
    free(n.path);
    return rc;
}

void files_json_content(json_t *object, const char *prefix, bool known,
                        const struct content_ref *content)
{
    AUTO(mem_drop) char *size = mem_printf("%ssize", prefix);
    AUTO(mem_drop) char *hash = mem_printf("%ssha256", prefix);

    json_object_set_new(object, size,
                        known ? json_integer((json_int_t)content->size) : json_null());
    json_set_hash(object, hash, known ? &content->sha256 : NULL);
}

void files_json_mode(json_t *object, const char *key, uint32_t mode)
{
    json_object_set_new(object, key, mode ? json_sprintf("%04o", mode & 07777) : json_null());
}
