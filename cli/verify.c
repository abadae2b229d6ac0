/* sandtape verify: checks one tape, and words the verdict. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/units.h"
#include "cli/open.h"
#include "cli/review.h"
#include "cli/sheet.h"
#include "store/json.h"
#include "store/verify.h"

static void say_verdict(const struct tape *t, const struct verify_report *r)
{
    const char *word = "Verified", *rest = "is sealed, intact and complete";
    enum color color = r->verdict == VERIFY_COMPLETE ? COLOR_GREEN : COLOR_YELLOW;

    if (r->verdict == VERIFY_ALTERED) {
        word = "Altered";
        rest = "is not as it was recorded";
    } else if (verify_file_refuted(r)) {
        word = "No match";
        rest = "is intact, and does not show that file being produced";
    } else if (r->verdict == VERIFY_UNTRUSTED) {
        word = "Untrusted";
        rest = "is intact, but signed by a key that is not trusted";
    } else if (r->verdict == VERIFY_INCOMPLETE) {
        word = "Incomplete";
        rest = r->sealed ? "is sealed and intact, but has gaps"
               : tape_end(t)->status == RUN_RUNNING
                   ? "is intact so far, and still running"
                   : "is intact as far as it goes, but was never sealed";
    }
    printf("%s%s%s: run %s %s\n",
           print_color(stdout, verify_exit_status(r) == VERIFY_ALTERED ? COLOR_RED : color), word,
           print_color(stdout, COLOR_NONE), tape_start(t)->id, rest);
}

static void say_file(struct sheet *s, const char *name, const struct verify_report *r)
{
    s->label = "File";
    if (r->file_final)
        sheet_line(s, COLOR_GREEN, "%s is exactly what the run left at %s", name, r->file_path);
    else if (r->file_is_output)
        sheet_line(s, COLOR_GREEN, "%s is exactly the run's standard output", name);
    else if (r->file_path)
        sheet_line(s, COLOR_YELLOW,
                   "%s is exactly what the run wrote to %s at event %" PRIu64
                   ", and later replaced or removed",
                   name, r->file_path, r->file_seq);
    else
        sheet_line(s, COLOR_RED, "%s is neither a file that the run wrote, nor its output", name);
}

static void say_content(struct sheet *s, const struct verify_report *r)
{
    char hex[HASH_HEX_SIZE];

    s->label = "Checked";
    sheet_line(s, COLOR_NONE, "%s, the plain tables, and %s (%s)",
               counted(r->events, "event", "events").text,
               counted(r->contents, "stored content", "stored contents").text,
               format_size(r->content_bytes).text);
    if (r->shared_missing)
        sheet_line(s, COLOR_YELLOW,
                   "not checked: %s that the job read, which neither the tape nor this store holds",
                   counted(r->shared_missing, "system file", "system files").text);
    s->label = "Gaps";
    if (r->gaps)
        sheet_line(s, COLOR_YELLOW, "%s: `sandtape events RUN --kind record.gap` lists them",
                   format_count(r->gaps).text);
    s->label = "Erased";
    for (size_t i = 0; i < r->erasure_count; i++) {
        const struct verify_erasure *e = &r->erasures[i];

        sheet_line(s, COLOR_YELLOW, "%s, by %s at %.19sZ: %s",
                   counted(e->count, "content", "contents").text, e->who, e->when, e->why);
        if (!e->trusted)
            sheet_line(s, COLOR_YELLOW, "signed by a key that is not trusted: %s",
                       hex_encode(e->key.bytes, KEY_BYTES, hex));
    }
}

static void say_report(const struct tape *t, const struct verify_report *r, const char *file)
{
    const struct run_start *start = tape_start(t);
    struct sheet s = { .out = stdout, .label = "Problem" };
    char hex[HASH_HEX_SIZE];

    say_verdict(t, r);
    for (size_t i = 0; i < r->problems.count; i++, s.label = "Problem")
        sheet_line(&s, COLOR_RED, "%s", r->problems.items[i]);
    if (r->verdict == VERIFY_ALTERED)
        return;
    if (file)
        say_file(&s, file, r);
    s.label = "By";
    sheet_line(&s, COLOR_NONE, "%s on %s, %s UTC", start->principal ?: "unknown",
               start->hostname ?: "unknown", format_date(start->started_ns).text);
    say_content(&s, r);
    s.label = "Key";
    if (!r->sealed) {
        sheet_line(&s, COLOR_YELLOW, "none: without a seal, nothing shows who wrote this tape");
        return;
    }
    sheet_line(&s, COLOR_NONE, "%s", hex_encode(tape_signer(t)->bytes, KEY_BYTES, hex));
    if (!r->trusted)
        sheet_line(&s, COLOR_YELLOW,
                   "not trusted: give the signer's key.pub with --key, or to `sandtape trust add`");
    s.label = "Citation";
    sheet_line(&s, COLOR_NONE, "%s", tape_citation(t));
}

static void print_report_json(const struct tape *t, const struct verify_report *r)
{
    AUTO(json_drop) json_t *object = verify_report_json(t, r);

    print_json(object, true);
}

static int check(const struct cli_args *args, struct opened_run *run, struct verify_report *report,
                 struct error *err)
{
    AUTO(mem_drop) struct public_key *keys = mem_alloc((args->flag_count + 1) * sizeof(*keys));
    AUTO(progress_end) struct progress progress = { .label = "Verifying" };
    struct verify_options options = { .keys = keys,
                                      .progress = progress_update,
                                      .context = &progress };
    struct hash file;
    int rc = 0;

    for (size_t i = 0; i < args->flag_count; i++)
        if (strcmp(args->flags[i].name, "key") == 0 &&
            public_key_read(args->flags[i].value, &keys[options.key_count++], err) < 0)
            return CLI_WRONG_USAGE;
    if (cli_has(args, "file")) {
        rc = review_hash_file(cli_value(args, "file"), &file, err);
        options.file = &file;
    }
    if (rc < 0 || (rc = run_open(args->words[0], run, err)) < 0)
        return rc;
    return verify_tape(run->tape, &options, report, err);
}

static int verify_one(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(verify_report_free) struct verify_report report = { .verdict = VERIFY_ALTERED };
    int rc = check(args, &run, &report, err);

    if (rc < 0 && rc != CLI_WRONG_USAGE && cli_has(args, "json")) {
        strlist_add(&report.problems, err->text);
        print_report_json(NULL, &report);
    }
    if (rc < 0)
        return rc;
    if (cli_has(args, "json"))
        print_report_json(run.tape, &report);
    else
        say_report(run.tape, &report, cli_value(args, "file"));
    return verify_exit_status(&report);
}

static int run_verify(const struct cli_args *args, struct error *err)
{
    if (cli_has(args, "all") == (args->word_count > 0))
        return cli_usage_error(err, "name one RUN, or pass --all");
    if (cli_has(args, cli_has(args, "all") ? "file" : "checkpoint"))
        return cli_usage_error(err, "--file goes with a RUN, and --checkpoint with --all");
    return cli_has(args, "all") ? review_verify_all(args, err) : verify_one(args, err);
}

static const struct cli_option options[] = {
    { "key", "PUB", "trust only this public key, a file or 64 hex digits; repeatable", 0 },
    { "file", "FILE", "check also that the run produced exactly this; - is standard input", 0 },
    { "all", NULL, "check every tape, and the store against its ledger", 0 },
    { "checkpoint", "FILE", "with --all: check the ledger against a note from `checkpoint`", 0 },
    { "json", NULL, "print the verdict as one object", 0 },
    { 0 },
};

static const struct cli_command verify_command = {
    .name = "verify",
    .usage = "RUN [--key PUB] [--file FILE] | --all [--checkpoint FILE]",
    .summary = "Check that a tape, or the whole store, is as it was recorded",
    .details = "It checks the hash chain, the content, the plain tables and the seal. Given a\n"
               "citation, it also checks that this is the very tape that was cited. With --all\n"
               "it names every tape that was altered, replaced or removed, and the worst\n"
               "finding decides the exit status.\n\n"
               "Exit status:\n"
               "  0  sealed, intact and complete\n"
               "  1  altered or unreadable, or the run did not produce FILE\n"
               "  3  intact, but unsealed or with gaps\n"
               "  4  intact, but signed by a key that is not trusted\n",
    .group = GROUP_REVIEW,
    .options = options,
    .max_words = 1,
    .run = run_verify,
};

CLI_COMMAND(verify_command);
