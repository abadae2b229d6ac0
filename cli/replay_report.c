/* A replay's verdict for people. All text in it is a job's, and is masked and escaped here. */
#include <inttypes.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/replay.h"
#include "cli/table.h"
#include "store/describe.h"
#include "store/mask.h"

enum {
    LABEL_WIDTH = 10,
    USUAL_WIDTH = 100,
    TAIL_LINES = 6,
    TAIL_BYTES = 16 << 10,
};

static enum color color_of(enum verdict_kind kind)
{
    return kind == VERDICT_REPRODUCED ? COLOR_GREEN
           : kind == VERDICT_DIVERGED ? COLOR_RED
                                      : COLOR_YELLOW;
}

void replay_say(FILE *out, const char *label, const char *text)
{
    AUTO(buf_free) struct buf safe = { 0 };
    size_t width = MIN(print_width(out), USUAL_WIDTH) ?: SIZE_MAX;
    size_t margin = label ? LABEL_WIDTH + 3 : 2, column = margin;
    struct span word;

    describe_text(&safe, span_of(text));
    if (label)
        fprintf(out, "  %s%-*s%s", print_color(out, COLOR_DIM), LABEL_WIDTH, label,
                print_color(out, COLOR_NONE));
    else
        fputc(' ', out);
    for (struct span rest = buf_span(&safe); span_split(&rest, ' ', &word);) {
        if (column > margin && column + text_width(word) > width) {
            fprintf(out, "\n%*s", (int)margin - 1, "");
            column = margin;
        }
        fprintf(out, " %.*s", SPAN_ARG(word));
        column += text_width(word) + 1;
    }
    fputc('\n', out);
}

static void add_check(struct table *t, const char *name, uint64_t differences, const char *scope)
{
    table_add(t, COLOR_NONE, span_of(name));
    table_add(t, differences ? COLOR_RED : COLOR_GREEN, span_of(differences ? "differs" : "same"));
    table_add(t, COLOR_DIM, span_of(scope));
}

static void add_counted(struct table *t, const char *name, uint64_t differences, uint64_t count)
{
    AUTO(buf_free) struct buf scope = { 0 };

    buf_printf(&scope, "%s", count ? format_count(count).text : "none");
    if (differences)
        buf_printf(&scope, " recorded; %s difference%s", format_count(differences).text,
                   plural(differences));
    add_check(t, name, differences, scope.data);
}

static void say_checks(const struct tape *original, const struct verdict *v)
{
    static const struct table_column columns[] = { { 0 }, { 0 }, { .shrinks = true } };
    AUTO(table_drop) struct table *t = table_new(columns, COUNT_OF(columns));
    const uint64_t *totals = v->differences.totals, *checked = v->differences.checked;
    AUTO(mem_drop) char *was = ending_text(tape_end(original));
    AUTO(mem_drop) char *now = ending_text(&v->end);
    AUTO(mem_drop) char *both = mem_printf("%s, now %s", was, now);

    add_check(t, "exit status", totals[ASPECT_EXIT], totals[ASPECT_EXIT] ? both : was);
    if (v->differences.output_unchecked && !totals[ASPECT_OUTPUT]) {
        table_add(t, COLOR_NONE, span_of("output"));
        table_add(t, COLOR_YELLOW, span_of("unchecked"));
        table_add(t, COLOR_DIM, span_of(""));
    } else {
        add_check(t, "output", totals[ASPECT_OUTPUT], format_size(checked[ASPECT_OUTPUT]).text);
    }
    add_counted(t, "file versions", totals[ASPECT_FILES], checked[ASPECT_FILES]);
    add_counted(t, "commands", totals[ASPECT_COMMANDS], checked[ASPECT_COMMANDS]);
    add_counted(t, "requests", totals[ASPECT_REQUESTS], checked[ASPECT_REQUESTS]);
    add_counted(t, "input files", totals[ASPECT_INPUTS] + totals[ASPECT_PROGRAMS],
                checked[ASPECT_INPUTS] + checked[ASPECT_PROGRAMS]);
    putchar('\n');
    table_print(t, stdout, 2);
}

static void say_heading(const char *title)
{
    printf("\n%s%s%s", print_color(stdout, COLOR_BOLD), title, print_color(stdout, COLOR_NONE));
}

/* Long text would be cut just where it differs, so it gets a line of its own. */
static bool fits_beside(const struct difference *d)
{
    size_t width = print_width(stdout) ?: 2 * USUAL_WIDTH;

    return span_of(d->sides[0].text).len + span_of(d->sides[1].text).len + 40 <= width ||
           MAX(span_of(d->sides[0].text).len, span_of(d->sides[1].text).len) * 2 + 16 <= width;
}

static void add_place(struct table *t, const struct side *s)
{
    if (s->seq && s->pid)
        table_addf(t, COLOR_DIM, "event %" PRIu64 ", process %u", s->seq, s->pid);
    else if (s->seq)
        table_addf(t, COLOR_DIM, "event %" PRIu64, s->seq);
    else
        table_add(t, COLOR_DIM, span_of(""));
}

static void say_difference(const char *title, const struct difference *d)
{
    static const struct table_column columns[] = { { "ORIGINAL", .shrinks = true },
                                                   { "REPLAY", .shrinks = true } };
    AUTO(table_drop) struct table *t = table_new(columns, COUNT_OF(columns));
    AUTO(mem_drop) char *subject = mem_printf("%.300s", d->subject);
    const char *absent = d->aspect <= ASPECT_PROGRAMS ? "(not read)" : "(did not happen)";
    const char *command = d->sides[0].command ?: d->sides[1].command;
    bool beside = fits_beside(d);

    say_heading(title);
    fputs(": ", stdout);
    print_safe(stdout, span_of(subject));
    printf("%s%s\n", d->where ? ", " : "", d->where ?: "");
    for (size_t side = 0; side < 2; side++)
        add_place(t, &d->sides[side]);
    for (size_t side = 0; beside && side < 2; side++)
        table_add(t, side ? COLOR_GREEN : COLOR_RED, span_of(d->sides[side].text ?: absent));
    table_print(t, stdout, 2);
    for (size_t side = 0; !beside && side < 2; side++)
        replay_say(stdout, side ? "replay" : "original", d->sides[side].text ?: absent);
    if (command && d->aspect != ASPECT_COMMANDS) {
        fputs("  by ", stdout);
        print_safe(stdout, span_of(command));
        putchar('\n');
    }
}

static void say_differences(const struct differences *all)
{
    size_t effect = 0;

    say_difference("First difference", &all->items[0]);
    while (effect < all->count && all->items[effect].aspect <= ASPECT_PROGRAMS)
        effect++;
    if (effect && effect < all->count)
        say_difference("First effect", &all->items[effect]);
}

static int keep_tail(void *tail, const void *data, size_t len)
{
    struct buf *b = tail;

    if (data)
        buf_add(b, data, len);
    if (b->len > 2 * TAIL_BYTES) {
        memmove(b->data, b->data + b->len - TAIL_BYTES, TAIL_BYTES);
        buf_resize(b, TAIL_BYTES);
    }
    return 0;
}

static void say_last_output(struct store *store, const char *id)
{
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(buf_free) struct buf tail = { 0 };
    size_t start = 0;
    struct span line;

    if (tape_open(store, id, &t, NULL) < 0 ||
        tape_output(t, EVENT_BIT(EV_IO_STDOUT) | EVENT_BIT(EV_IO_STDERR), keep_tail, &tail, NULL) ||
        tail.len == 0)
        return;
    mask_bytes(tail.data, tail.len);
    for (size_t at = tail.len - 1, lines = 0; at-- > 0 && !start;)
        if (tail.data[at] == '\n' && ++lines == TAIL_LINES)
            start = at + 1;
    say_heading(start ? "The end of the replay's output" : "The replay's output");
    putchar('\n');
    for (struct span rest = span_from(tail.data + start, tail.len - start);
         span_split(&rest, '\n', &line);) {
        AUTO(buf_free) struct buf safe = { 0 };

        escape_line(&safe, span_from(line.data, line.len - span_ends(line, "\r")));
        text_fit(&safe, MAX(print_width(stdout) ?: 2 * USUAL_WIDTH, 10) - 2);
        printf("  %s\n", buf_text(&safe));
    }
}

static void say_headline(const struct tape *original, const struct verdict *v)
{
    const char *id = tape_start(original)->id;
    AUTO(mem_drop) char *ending = ending_text(tape_end(original));

    printf("%s%s%s%s: ", print_color(stdout, COLOR_BOLD), print_color(stdout, color_of(v->kind)),
           verdict_name(v->kind), print_color(stdout, COLOR_NONE));
    if (v->kind == VERDICT_REPRODUCED)
        printf(run_failed(tape_end(original)) ? "%s failed the same way again (%s)\n"
                                              : "%s did the same again (%s)\n",
               id, ending);
    else if (v->kind == VERDICT_DIVERGED)
        printf("the replay of %s went another way\n", id);
    else
        printf(*v->id ? "%s was run again, but that proves nothing\n" : "%s was not run again\n",
               id);
}

void replay_report(const struct replay_session *s, const struct verdict *v)
{
    say_headline(s->run.tape, v);
    for (size_t i = 0; i < v->reasons.count; i++)
        replay_say(stdout, i ? "" : "because", v->reasons.items[i]);
    if (!*v->id)
        return replay_say(stdout, "next", "--anyway runs it on what the tape has.");
    say_checks(s->run.tape, v);
    if (v->differences.count)
        say_differences(&v->differences);
    if (v->cause) {
        say_heading("Likely cause");
        putchar('\n');
        replay_say(stdout, NULL, v->cause);
    }
    if (run_failed(&v->end) || s->with.count)
        say_last_output(s->options.store, v->id);
    putchar('\n');
    for (size_t i = 0; i < v->notes.count; i++)
        replay_say(stdout, "note", v->notes.items[i]);
    AUTO(mem_drop)
    char *made =
        mem_printf("%s (%s; the original took %s)", v->id, format_duration(v->end.duration_ns).text,
                   format_duration(tape_end(s->run.tape)->duration_ns).text);

    replay_say(stdout, "replay", made);
    replay_say(stdout, "citation", v->citation);
}

void replay_report_line(const struct verdict *v, int64_t number, int64_t count)
{
    const struct difference *first = v->differences.count ? &v->differences.items[0] : NULL;
    AUTO(buf_free) struct buf place = { 0 };

    if (first) {
        buf_add_text(&place, "  at ");
        describe_text(&place, span_of(first->subject));
        buf_printf(&place, "%s%s", first->where ? ", " : "", first->where ?: "");
        text_fit(&place, USUAL_WIDTH / 2);
    }
    printf("%*" PRId64 "  %s  %s%s%s%s\n", snprintf(NULL, 0, "%" PRId64, count) + 2, number, v->id,
           print_color(stdout, color_of(v->kind)), verdict_name(v->kind),
           print_color(stdout, COLOR_NONE), buf_text(&place));
    fflush(stdout);
}
