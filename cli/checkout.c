/* sandtape checkout: the workspace at one moment, in a new folder. */
#include "replay/checkout.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/open.h"
#include "replay/state.h"
#include "store/json.h"
#include "store/ledger/trust.h"

enum {
    EXIT_INCOMPLETE = 3,
    NAMED_OMISSIONS = 20,
};

static void print_object(const char *folder, uint64_t seq, const struct checkout_report *r)
{
    AUTO(json_drop) json_t *object = json_object();
    json_t *omissions = json_array();

    for (size_t i = 0; i < r->omission_count; i++) {
        json_t *item = json_object();

        json_set_masked(item, "path", span_of(r->omissions[i].path));
        json_set_bytes(item, "reason", span_of(r->omissions[i].reason));
        json_object_set_new(item, "written", json_boolean(r->omissions[i].written));
        json_array_append_new(omissions, item);
    }
    json_set_bytes(object, "folder", span_of(folder));
    json_set_int(object, "seq", (int64_t)seq);
    json_set_int(object, "files", (int64_t)r->files);
    json_set_int(object, "folders", (int64_t)r->folders);
    json_set_int(object, "bytes", (int64_t)r->bytes);
    json_set_int(object, "filled", (int64_t)r->filled);
    json_set_int(object, "filled_newer", (int64_t)r->filled_newer);
    json_object_set_new(object, "omissions", omissions);
    print_json(object, true);
}

static void print_report(const char *folder, const struct checkout_options *options,
                         const struct checkout_report *r)
{
    printf("Wrote %s file%s (%s) to ", format_count(r->files).text, plural(r->files),
           format_size(r->bytes).text);
    print_safe(stdout, span_of(folder));
    if (options->seq == STATE_END || options->seq == 0)
        printf(", as at the %s of the run.\n", options->seq ? "end" : "start");
    else
        printf(", as just after event %" PRIu64 ".\n", options->seq);
    if (options->fill)
        printf("Added %s file%s that the job never touched, as %s now.\n",
               format_count(r->filled).text, plural(r->filled),
               r->filled == 1 ? "it is" : "they are");
    else
        puts("Files that the job never touched are not on the tape; --fill copies them from the "
             "workspace.");
    if (r->filled_newer)
        files_note("of the added files, %s changed after the run began",
                   format_count(r->filled_newer).text);
    for (size_t i = 0; i < MIN(r->omission_count, NAMED_OMISSIONS); i++)
        files_note("%s%s: %s", r->omissions[i].path, r->omissions[i].written ? "" : " is left out",
                   r->omissions[i].reason);
    if (r->omission_count > NAMED_OMISSIONS)
        files_note("and %zu more; --json lists all", r->omission_count - NAMED_OMISSIONS);
}

/* A stranger's tape must not choose which of this machine's folders is copied. */
static int choose_fill(const struct cli_args *args, const struct opened_run *run,
                       struct checkout_options *options, struct error *err)
{
    const struct public_key *signer = tape_signer(run->tape);

    options->fill = cli_value(args, "fill-from");
    if (options->fill || !cli_has(args, "fill"))
        return 0;
    if (!signer || !trust_is_own(run->store, signer))
        return cli_usage_error(err, "this store did not sign the tape: name the folder to fill "
                                    "from with --fill-from DIR");
    if (options->from && !path_within(span_of(options->from), state_workspace(run->tape), NULL))
        return cli_usage_error(err, "--fill copies from the workspace, and %s is not in it",
                               options->from);
    options->fill = options->from ? options->from : state_workspace(run->tape).data;
    return 0;
}

static int run_checkout(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(checkout_report_free) struct checkout_report report = { 0 };
    AUTO(progress_end) struct progress progress = { .label = "Files written" };
    struct checkout_options options = { .seq = STATE_END,
                                        .progress = progress_update,
                                        .context = &progress };
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0 || (rc = files_seq(args, "at", run.tape, &options.seq, err)) < 0)
        return rc;
    AUTO(mem_drop)
    char *from =
        cli_has(args, "folder") ? state_absolute(run.tape, cli_value(args, "folder")) : NULL;

    options.from = from;
    if ((rc = choose_fill(args, &run, &options, err)) < 0 ||
        (rc = checkout_write(run.tape, args->words[1], &options, &report, err)) < 0)
        return rc;
    progress_end(&progress);
    if (cli_has(args, "json"))
        print_object(args->words[1], MIN(options.seq, tape_event_count(run.tape)), &report);
    else
        print_report(args->words[1], &options, &report);
    files_note_incomplete(run.tape);
    return report.omission_count ? EXIT_INCOMPLETE : 0;
}

static const struct cli_option options[] = {
    { "at", "SEQ", "just after this event; 0 is before the run", 0 },
    { "fill", NULL, "copy what the job never touched from the workspace as it is now", 0 },
    { "fill-from", "DIR", "the same, from another copy of the workspace", 0 },
    { "folder", "PATH", "write this folder of the job, such as /tmp, not the workspace", 0 },
    { "json", NULL, "one object that says what was written", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "checkout",
    .usage = "RUN DIR [OPTIONS]",
    .summary = "Write the workspace as it was at any event into a new folder",
    .details = "The tape holds the files that the job read or changed. DIR must be new or empty.\n"
               "Exits 3 when a file's true content is not on the tape.\n\n"
               "  sandtape checkout last /tmp/before --at 0\n"
               "  sandtape checkout last /tmp/then --at 412 --fill\n",
    .group = GROUP_FILES,
    .unverified = true,
    .options = options,
    .min_words = 2,
    .max_words = 2,
    .run = run_checkout,
};
CLI_COMMAND(command);
