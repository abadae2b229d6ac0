/* sandtape salvage: a readable tape from what is left of a broken one. */
#include "store/salvage.h"

#include "base/units.h"
#include "cli/command.h"
#include "cli/files.h"
#include "cli/print.h"
#include "store/json.h"

static void print_result(const char *path, const struct salvage_report *r)
{
    AUTO(json_drop) json_t *result = json_object();

    json_set_bytes(result, "id", span_of(r->id));
    json_set_bytes(result, "tape", span_of(path));
    json_set_int(result, "events", (int64_t)r->events);
    json_object_set_new(result, "sealed_events",
                        r->sealed_events ? json_integer((json_int_t)r->sealed_events)
                                         : json_null());
    json_set_int(result, "hash_only", (int64_t)r->hash_only);
    json_object_set_new(result, "start_cut", json_boolean(r->start_cut));
    print_json(result, true);
}

static void say_result(const char *path, const struct salvage_report *r)
{
    printf("Salvaged %s", format_count(r->events).text);
    if (r->sealed_events)
        printf(" of %s", format_count(r->sealed_events).text);
    printf(" event%s of run %s into ", plural(r->sealed_events ?: r->events), r->id);
    print_safe(stdout, span_of(path));
    puts(".");
    if (r->hash_only)
        printf("For %s, only the hash of the content is left.\n", format_count(r->hash_only).text);
    if (r->start_cut)
        puts("The end of the start record is lost, and with it some of the run's settings.");
    puts("The new tape has no seal, so nothing shows who wrote it.");
}

static int run_salvage(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    const char *path = cli_value(args, "output");
    struct salvage_report report;

    if (!path || !*path)
        return cli_usage_error(err, "name the file to write, with -o FILE");
    int rc = store_open(false, &store, err);

    if (rc < 0 || (rc = salvage_write(store, args->words[0], path, &report, err)) < 0)
        return rc;
    (cli_has(args, "json") ? print_result : say_result)(path, &report);
    return 0;
}

static const struct cli_option options[] = {
    { "output", "FILE", "the tape to write, which must not exist", 'o' },
    { "json", NULL, "print the result as one object", 0 },
    { 0 },
};

static const struct cli_command salvage_command = {
    .name = "salvage",
    .usage = "RUN -o FILE",
    .summary = "Copy what is left of a cut or damaged tape into a readable one",
    .details = "It keeps the events up to the first block that is missing or damaged, and all\n"
               "content that is whole. The new tape is unsealed, and ends in a gap.\n"
               "\n"
               "Example:\n"
               "  sandtape salvage cut.tape -o rest.tape\n"
               "  sandtape events rest.tape\n",
    .group = GROUP_REVIEW,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = run_salvage,
};

CLI_COMMAND(salvage_command);
