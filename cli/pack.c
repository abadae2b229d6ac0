/* sandtape pack: one file that replays anywhere. */
#include "store/pack.h"

#include "base/units.h"
#include "cli/files.h"
#include "cli/open.h"
#include "store/json.h"

static void print_result(const struct tape *t, const char *path, const struct pack_report *r)
{
    AUTO(json_drop) json_t *result = json_object();

    json_set_bytes(result, "id", span_of(tape_start(t)->id));
    json_set_bytes(result, "citation", span_of(tape_citation(t)));
    json_set_bytes(result, "tape", span_of(path));
    json_set_int(result, "size", (int64_t)r->size);
    json_set_int(result, "system_files", (int64_t)r->files);
    json_set_int(result, "erased", (int64_t)r->erased);
    json_object_set_new(result, "replayable", json_boolean(tape_end(t)->replayable && !r->erased));
    print_json(result, true);
}

static void say_result(const struct tape *t, const char *path, const struct pack_report *r)
{
    printf("Packed %s and %s system file%s into ", tape_start(t)->id, format_count(r->files).text,
           plural(r->files));
    print_safe(stdout, span_of(path));
    printf(" (%s).\n", format_size(r->size).text);
    puts("It holds all that the job read, random bytes included: share it with care.");
    if (!tape_end(t)->replayable || r->erased)
        puts("A replay of it will be inconclusive; `sandtape replay` says why.");
}

static int run_pack(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(progress_end) struct progress progress = { .label = "Packing" };
    const struct pack_options options = { cli_has(args, "force"), progress_update, &progress };
    const char *path = cli_value(args, "output");
    struct pack_report report;

    if (!path || !*path)
        return cli_usage_error(err, "name the file to write, with -o FILE");
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0)
        return rc;
    rc = pack_write(run.tape, path, &options, &report, err);
    if (rc < 0)
        return error_wrap(err, rc, "pack %s", tape_start(run.tape)->id);
    progress_end(&progress);
    (cli_has(args, "json") ? print_result : say_result)(run.tape, path, &report);
    return 0;
}

static const struct cli_option options[] = {
    { "output", "FILE", "the tape to write", 'o' },
    { "force", NULL, "replace FILE if it exists", 0 },
    { "json", NULL, "print the result as one object", 0 },
    { 0 },
};

static const struct cli_command pack_command = {
    .name = "pack",
    .usage = "RUN -o FILE",
    .summary = "Make one self-contained tape, to replay elsewhere",
    .details = "The store keeps the programs and libraries that jobs read once for all runs. This\n"
               "copies a tape with those of its run inside. The seal and citation stay the same.\n"
               "\n"
               "Example:\n"
               "  sandtape pack last -o failure.tape\n"
               "  sandtape replay failure.tape          # on any machine, as any user\n",
    .group = GROUP_REPLAY,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = run_pack,
};

CLI_COMMAND(pack_command);
