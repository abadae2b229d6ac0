/* sandtape compare: how a good and a bad run differ, from what went in to what came out. */
#include "base/mem.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/open.h"
#include "replay/rerun/differences.h"
#include "store/describe.h"
#include "store/json.h"

enum {
    USUALLY_SHOWN = 8, /* of each aspect */
    MAX_WIDTH = 240,
};

static const char *const titles[ASPECTS] = {
    [ASPECT_SETTING] = "Setting",         [ASPECT_ENVIRONMENT] = "Environment",
    [ASPECT_CHANCE] = "Clock and chance", [ASPECT_INPUTS] = "Inputs",
    [ASPECT_PROGRAMS] = "Programs",       [ASPECT_COMMANDS] = "Commands",
    [ASPECT_REQUESTS] = "Requests",       [ASPECT_FILES] = "Resulting files",
    [ASPECT_OUTPUT] = "Output",           [ASPECT_EXIT] = "Exit status",
};

static void say_line(enum color color, const char *lead, const char *text, const char *more)
{
    AUTO(buf_free) struct buf line = { 0 };

    buf_add_text(&line, lead);
    describe_text(&line, span_of(text));
    if (more) {
        buf_add_text(&line, ", ");
        describe_text(&line, span_of(more));
    }
    text_fit(&line, print_width(stdout) ?: MAX_WIDTH);
    printf("%s%s%s\n", print_color(stdout, color), line.data, print_color(stdout, COLOR_NONE));
}

static void say_side(size_t side, bool nested, const char *text, const char *more)
{
    static const char *const leads[2][2] = { { "  - ", "    - " }, { "  + ", "    + " } };

    say_line(side ? COLOR_GREEN : COLOR_RED, leads[side][nested], text, more);
}

static void say_difference(const struct difference *d)
{
    bool self_explaining = d->aspect == ASPECT_ENVIRONMENT || d->aspect == ASPECT_EXIT;
    bool both = d->sides[0].text && d->sides[1].text;

    if (both && !self_explaining)
        say_line(COLOR_NONE, "  ", d->subject, d->where);
    for (size_t side = 0; side < 2; side++) {
        const char *text = d->sides[side].text;

        if (text && (both || self_explaining))
            say_side(side, !self_explaining, text, NULL);
        else if (text)
            say_side(side, false, d->subject, d->aspect == ASPECT_COMMANDS ? NULL : text);
    }
}

static void say_aspect(const struct differences *all, enum aspect aspect, size_t most)
{
    size_t shown = 0;

    printf("\n%s%s%s\n", print_color(stdout, COLOR_BOLD), titles[aspect],
           print_color(stdout, COLOR_NONE));
    for (size_t i = 0; i < all->count && shown < most; i++) {
        if (all->items[i].aspect == aspect) {
            say_difference(&all->items[i]);
            shown++;
        }
    }
    if (shown < all->totals[aspect])
        printf("  and %s more%s\n", format_count(all->totals[aspect] - shown).text,
               most == USUALLY_SHOWN ? " (--all)" : "");
}

static void say_run(size_t side, const struct tape *t)
{
    AUTO(mem_drop) char *ending = ending_text(tape_end(t));
    AUTO(mem_drop)
    char *line = mem_printf(
        "%s  %s  %s, %s%s", tape_start(t)->id, format_date(tape_start(t)->started_ns).text, ending,
        format_duration(tape_end(t)->duration_ns).text, tape_citation(t) ? "" : ", not sealed");

    say_line(side ? COLOR_GREEN : COLOR_RED, side ? "+ " : "- ", line, NULL);
}

static void say_comparison(const struct trail trails[2], const struct differences *all, size_t most)
{
    AUTO(buf_free) struct buf same = { 0 };

    pager_start();
    for (size_t side = 0; side < 2; side++)
        say_run(side, trails[side].tape);
    for (enum aspect aspect = 0; aspect < ASPECTS; aspect++) {
        const char *title = titles[aspect];

        if (all->totals[aspect])
            say_aspect(all, aspect, most);
        else if ((aspect != ASPECT_OUTPUT || !all->output_unchecked) &&
                 (aspect != ASPECT_CHANCE || trails[0].random_bytes))
            buf_printf(&same, "%s%c%s", same.len ? ", " : "", title[0] - 'A' + 'a', title + 1);
    }
    if (same.len)
        printf("\nThe same: %s.\n", same.data);
    for (size_t i = 0; i < all->harmless.count; i++)
        puts(all->harmless.items[i]);
    if (all->output_unchecked)
        puts("Some input or output is not on the tapes, and could not be compared.");
    if (trails[0].gaps || trails[1].gaps)
        puts("A recording has gaps, so there may be more.");
}

static void print_comparison(const struct trail trails[2], const struct differences *all)
{
    static const char *const sides[2] = { "a", "b" };
    json_t *list = json_array(), *counts = json_object();
    AUTO(json_drop)
    json_t *result =
        json_pack("{si ss ss sb so so}", "schema", 1, "a", tape_start(trails[0].tape)->id, "b",
                  tape_start(trails[1].tape)->id, "complete",
                  !all->output_unchecked && !trails[0].gaps && !trails[1].gaps &&
                      tape_citation(trails[0].tape) && tape_citation(trails[1].tape),
                  "counts", counts, "differences", list);

    for (enum aspect aspect = 0; aspect < ASPECTS; aspect++)
        json_set_int(counts, aspect_name(aspect), (int64_t)all->totals[aspect]);
    for (size_t i = 0; i < all->count; i++)
        json_array_append_new(list, difference_json(&all->items[i], sides));
    print_json(result, true);
}

struct pair {
    struct opened_run runs[2];
    struct trail trails[2];
};

static void pair_free(struct pair *p)
{
    for (size_t side = 0; side < 2; side++) {
        trail_free(&p->trails[side]);
        run_close(&p->runs[side]);
    }
}

static int run_compare(const struct cli_args *args, struct error *err)
{
    AUTO(pair_free) struct pair p = { 0 };
    AUTO(differences_free) struct differences all = { 0 };
    int rc = 0;

    for (size_t side = 0; side < 2 && rc == 0; side++)
        if ((rc = run_open(args->words[side], &p.runs[side], err)) == 0)
            rc = trail_load(p.runs[side].tape, &p.trails[side], err);
    if (rc < 0 || (rc = differences_of_runs(&p.trails[0], &p.trails[1], &all, err)) < 0)
        return rc;
    if (cli_has(args, "json"))
        print_comparison(p.trails, &all);
    else
        say_comparison(p.trails, &all,
                       cli_has(args, "all") ? DIFFERENCES_MAX_LISTED : USUALLY_SHOWN);
    return 0;
}

static const struct cli_option options[] = {
    { "all", NULL, "list up to 200 differences of each kind, not 8", 0 },
    { "json", NULL, "print the comparison as one object", 0 },
    { 0 },
};

static const struct cli_command compare_command = {
    .name = "compare",
    .usage = "RUN RUN [--all]",
    .summary = "Show how two runs differ, from their inputs to their results",
    .details =
        "Lines that start with - are the first run's, and with + the second's. Paths in the\n"
        "workspace are compared by their relative names. Nothing is run.\n"
        "\n"
        "Example:\n"
        "  sandtape compare GOOD BAD\n",
    .group = GROUP_REPLAY,
    .options = options,
    .min_words = 2,
    .max_words = 2,
    .run = run_compare,
};

CLI_COMMAND(compare_command);
