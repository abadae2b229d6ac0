/* A match is claimed only from two whole records that were compared in every aspect. */
#include "replay/rerun/verdict.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "replay/state.h"
#include "store/json.h"

struct evidence {
    const struct judging *judging;
    const struct performance *performance;
    const struct trail *original, *replay;
    const struct differences *differences;
};

static bool is_input(const struct difference *d)
{
    return d->aspect == ASPECT_INPUTS || d->aspect == ASPECT_PROGRAMS;
}

static const struct difference *replaced_input(const struct evidence *e)
{
    for (size_t i = 0; i < e->differences->count; i++) {
        const struct difference *d = &e->differences->items[i];
        AUTO(mem_drop)
        char *path = is_input(d) ? state_absolute(e->original->tape, d->subject) : NULL;

        if (path && replacements_find(e->judging->with, span_of(path)))
            return d;
    }
    return NULL;
}

/* A file that only the replay failed to find, before it went another way. */
static const char *missing_file(const struct evidence *e)
{
    uint64_t before = e->differences->items[0].sides[1].seq;

    for (struct map_iter it = { 0 }; map_next(&e->replay->missing, &it);)
        if ((uintptr_t)it.value < before && !map_get(&e->original->missing, it.key) &&
            !span_starts(it.key, "/proc/"))
            return it.key.data;
    return NULL;
}

static const char *concurrency(const struct evidence *e)
{
    if (e->original->runs_go)
        return "Go takes the order of maps and selects from rdtsc, and runs goroutines on threads: "
               "a replay reproduces neither.";
    if (e->original->threads)
        return "The job has threads, and a replay does not reproduce the order in which they run.";
    if (e->original->signalled)
        return "The job's processes signal each other, and a signal came at another point.";
    if (e->original->parallel)
        return "The job's processes run side by side, and may have raced with another result.";
    return NULL;
}

static const char *timing(const struct evidence *e)
{
    const struct answers_report *answers = &e->performance->answers;

    if (e->original->switched_protocols)
        return "The job uses a WebSocket, whose messages a replay sends all at once.";
    if (e->original->chose_port)
        return "The job listens on a port that the kernel chose, and got another one.";
    if (answers->moved_ids)
        return "Some processes could not be given their recorded IDs.";
    if (concurrency(e))
        return concurrency(e);
    if (tape_start(e->original->tape)->terminal)
        return "The job ran on a terminal, and a key came at another point of its work.";
    if (answers->missed_clocks)
        return "The job read the clock more often than it had: it depends on how long things take.";
    return NULL;
}

static char *find_cause(const struct evidence *e)
{
    const struct difference *first = &e->differences->items[0], *replaced = replaced_input(e);
    const struct performance *p = e->performance;
    const char *kernel =
        json_string_value(json_object_get(tape_start(e->original->tape)->details, "kernel"));
    const char *ours =
        json_string_value(json_object_get(tape_start(e->replay->tape)->details, "kernel"));

    if (replaced)
        return mem_printf("%s was replaced with --with.", replaced->subject);
    if (is_input(first) && !first->sides[0].text)
        return mem_printf("The replay read %s, which the recorded run did not, so the tape lacks "
                          "its content. %s",
                          first->subject, timing(e) ?: "");
    if (first->aspect == ASPECT_REQUESTS && *p->unanswered)
        return mem_printf("The tape has no reply to %s. %s", p->unanswered, timing(e) ?: "");
    if (missing_file(e))
        return mem_printf("The replay looked for %s, which is not on the tape. %s", missing_file(e),
                          timing(e) ?: "");
    if (timing(e))
        return mem_strdup(timing(e));
    if (p->answers.missed)
        return mem_printf("The job asked for an input that the tape does not have: %s.",
                          p->answers.first_missed);
    if (!span_equal(span_of(kernel), span_of(ours)))
        return mem_printf("It was recorded on Linux %.64s and replayed on %.64s, and may depend on "
                          "that, or on the processor.",
                          kernel ?: "?", ours ?: "?");
    return mem_strdup("The job took in something that is not recorded: the processor's own clock, "
                      "random numbers or identity (rdtsc, rdrand, cpuid), or a timer's signal.");
}

static void add_owned(struct strlist *list, char *text)
{
    strlist_add(list, text);
    free(text);
}

static bool was_ended_from_outside(const struct run_end *end)
{
    return end->status == RUN_TIMEOUT || end->status == RUN_CANCELLED ||
           end->status == RUN_OUT_OF_MEMORY || end->status == RUN_OVER_LIMIT;
}

static void add_all(struct strlist *to, const struct strlist *from)
{
    for (size_t i = 0; i < from->count; i++)
        strlist_add(to, from->items[i]);
}

static void find_reasons(const struct evidence *e, struct verdict *v)
{
    const struct run_end *end = tape_end(e->original->tape);

    add_all(&v->reasons, &e->judging->original->doubts);
    if (e->performance->interrupted)
        strlist_add(&v->reasons, "The replay was interrupted.");
    if (e->replay->gaps)
        strlist_add(&v->reasons, "The replay's own recording has a gap.");
    if (v->differences.output_unchecked)
        strlist_add(&v->reasons, "Some output is not on the tape, and could not be compared.");
    if (v->differences.count && v->differences.count == v->differences.interleaved)
        strlist_add(&v->reasons, "Processes that ran side by side wrote the same bytes, but mixed "
                                 "them within lines, so the output cannot be compared.");
    if (v->differences.count && was_ended_from_outside(end) && !replaced_input(e)) {
        AUTO(mem_drop) char *how = ending_text(end);

        add_owned(&v->reasons, mem_printf("The run was ended from outside (%s), at a point that a "
                                          "replay cannot hit exactly.",
                                          how));
    }
}

static bool was_read(const struct trail *t, const char *path)
{
    struct span name = state_relative(t->tape, span_of(path));

    for (size_t i = 0; i < t->fact_count; i++)
        if (t->facts[i].kind <= FACT_PROGRAM && span_is(name, t->facts[i].subject))
            return true;
    return false;
}

static void find_notes(const struct evidence *e, struct verdict *v)
{
    const struct replacements *with = e->judging->with;

    add_all(&v->notes, &v->differences.harmless);
    for (size_t i = 0; i < with->count; i++)
        if (!was_read(e->replay, with->items[i].path))
            add_owned(&v->notes, mem_printf("The job never read %s, so --with changed nothing "
                                            "that it took from there.",
                                            with->items[i].path));
    if (v->end.status == RUN_TIMEOUT && tape_end(e->original->tape)->status != RUN_TIMEOUT)
        add_owned(&v->notes,
                  mem_printf("The replay was ended after %s; --timeout gives it longer.",
                             format_duration(e->performance->timeout_ms * NS_PER_MS).text));
    if (v->differences.count && *e->performance->unanswered && replaced_input(e))
        add_owned(&v->notes,
                  mem_printf("The tape has no reply to %s.", e->performance->unanswered));
    if (v->differences.count && replaced_input(e))
        for (size_t i = 0; i < v->differences.count; i++) {
            const struct difference *d = &v->differences.items[i];
            AUTO(mem_drop) char *path = state_absolute(e->original->tape, d->subject);

            if (is_input(d) && !d->sides[0].text && !replacements_find(with, span_of(path)))
                return add_owned(&v->notes,
                                 mem_printf("The job now reads %s, whose content is not on the "
                                            "tape: supply it with another --with.",
                                            d->subject));
        }
}

int verdict_reach(const struct judging *j, const struct performance *replay, struct verdict *out,
                  struct error *err)
{
    AUTO(tape_drop) struct tape *tape = NULL;
    AUTO(trail_free) struct trail trail = { 0 };
    const struct evidence e = { j, replay, j->trail, &trail, &out->differences };
    int rc = tape_open(j->store, replay->outcome.citation, &tape, err);

    if (rc < 0 || (rc = trail_load(tape, &trail, err)) < 0 ||
        (rc = differences_of_replay(j->trail, &trail, &out->differences, err)) < 0)
        return error_wrap(err, rc, "compare with the replay %s", replay->outcome.id);
    memcpy(out->id, replay->outcome.id, sizeof(out->id));
    memcpy(out->citation, replay->outcome.citation, sizeof(out->citation));
    out->end = *tape_end(tape);
    out->end.details = NULL;
    out->answers = replay->answers;
    find_reasons(&e, out);
    find_notes(&e, out);
    out->kind = out->reasons.count       ? VERDICT_INCONCLUSIVE
                : out->differences.count ? VERDICT_DIVERGED
                                         : VERDICT_REPRODUCED;
    if (out->kind == VERDICT_DIVERGED)
        out->cause = find_cause(&e);
    return 0;
}

void verdict_without_running(const struct original_run *original, struct verdict *out)
{
    out->kind = VERDICT_INCONCLUSIVE;
    add_all(&out->reasons, &original->doubts);
}

void verdict_free(struct verdict *v)
{
    differences_free(&v->differences);
    strlist_free(&v->reasons);
    strlist_free(&v->notes);
    free(v->cause);
    *v = (struct verdict){ 0 };
}

const char *verdict_name(enum verdict_kind kind)
{
    return kind == VERDICT_REPRODUCED ? "reproduced"
           : kind == VERDICT_DIVERGED ? "diverged"
                                      : "inconclusive";
}

static void set_sentences(json_t *object, const char *key, const struct strlist *list)
{
    AUTO(buf_free) struct buf items = { 0 };

    for (size_t i = 0; i < list->count; i++)
        buf_add(&items, list->items[i], strlen(list->items[i]) + 1);
    json_set_masked_list(object, key, buf_span(&items));
}

static json_t *run_json(const char *id, const char *citation, const struct run_end *end)
{
    return json_pack("{ss ss ss so so sI}", "id", id, "citation", citation, "status",
                     run_status_name(end->status), "exit_code",
                     end->exit_code < 0 ? json_null() : json_integer(end->exit_code), "signal",
                     end->signal ? json_integer(end->signal) : json_null(), "duration_ms",
                     (json_int_t)(end->duration_ns / NS_PER_MS));
}

static json_t *checks_json(const struct verdict *v)
{
    json_t *checks = json_object();

    for (enum aspect aspect = ASPECT_INPUTS; *v->id && aspect < ASPECTS; aspect++)
        json_object_set_new(checks, aspect_name(aspect),
                            json_pack("{sI sI}", "checked",
                                      (json_int_t)v->differences.checked[aspect], "differences",
                                      (json_int_t)v->differences.totals[aspect]));
    return checks;
}

json_t *verdict_json(const struct verdict *v, const struct tape *original)
{
    static const char *const sides[2] = { "original", "replay" };
    json_t *list = json_array();

    for (size_t i = 0; i < v->differences.count; i++)
        json_array_append_new(list, difference_json(&v->differences.items[i], sides));
    json_t *object =
        json_pack("{si ss so so so sO?}", "schema", 1, "verdict", verdict_name(v->kind), "original",
                  run_json(tape_start(original)->id, tape_citation(original), tape_end(original)),
                  "replay", *v->id ? run_json(v->id, v->citation, &v->end) : json_null(), "checks",
                  checks_json(v), "first_difference", json_array_get(list, 0));

    json_set_masked(object, "cause", span_of(v->cause));
    set_sentences(object, "reasons", &v->reasons);
    set_sentences(object, "notes", &v->notes);
    json_object_set_new(object, "differences", list);
    json_object_set_new(object, "answers",
                        json_pack("{sI sI sI}", "served", (json_int_t)v->answers.served,
                                  "missed_clocks", (json_int_t)v->answers.missed_clocks, "missed",
                                  (json_int_t)v->answers.missed));
    return object;
}
