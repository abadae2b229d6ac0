/* sandtape image import, ls, rm and commit */
#include "runner/image/image.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/open.h"
#include "cli/table.h"
#include "store/json.h"

#define SHORT_DIGEST "%.19s"

static const char *text_of(const json_t *facts, const char *key)
{
    const char *text = json_string_value(json_object_get(facts, key));

    return text ? text : "";
}

static uint64_t number_of(const json_t *facts, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(facts, key));
}

static int read_options(const struct cli_args *args, struct progress *progress,
                        struct image_options *out, struct error *err)
{
    const char *max_size = cli_value(args, "max-size");

    *out = (struct image_options){
        .name = args->words[1],
        .tag = cli_value(args, "tag"),
        .digest = cli_value(args, "digest"),
        .max_bytes = IMAGE_DEFAULT_MAX_BYTES,
        .progress = progress_update,
        .context = progress,
    };
    return max_size && parse_size(max_size, &out->max_bytes, err) < 0 ? CLI_WRONG_USAGE : 0;
}

static void announce(const struct cli_args *args, const char *verb, const json_t *facts)
{
    uint64_t files = number_of(facts, "files"), left_out = number_of(facts, "left_out");
    uint64_t redacted = number_of(facts, "redacted");

    if (cli_has(args, "json"))
        return print_json(facts, true);
    printf("%s %s%s%s: %s file%s, %s\n%s\n", verb, print_color(stdout, COLOR_BOLD),
           text_of(facts, "name"), print_color(stdout, COLOR_NONE), format_count(files).text,
           files == 1 ? "" : "s", format_size(number_of(facts, "bytes")).text,
           text_of(facts, "digest"));
    if (left_out)
        printf("Devices and sockets left out: %s. The sandbox has its own /dev.\n",
               format_count(left_out).text);
    if (redacted)
        printf("Files with a placeholder for a secret: %s.\n", format_count(redacted).text);
    if (*text_of(facts, "replaced"))
        printf("The name was that of " SHORT_DIGEST ", which stays until you remove it.\n",
               text_of(facts, "replaced"));
}

static int run_import(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    AUTO(json_drop) json_t *facts = NULL;
    struct progress progress = { .label = "Importing files" };
    struct image_options options;
    int rc = read_options(args, &progress, &options, err);

    if (rc == 0 && strcmp(args->words[0], "-") == 0 && isatty(STDIN_FILENO))
        return cli_usage_error(err, "\"-\" reads an archive from standard input: pipe one in");
    if (rc == 0 && (rc = store_open(true, &store, err)) == 0)
        rc = image_import(store, args->words[0], &options, &facts, err);
    progress_end(&progress);
    if (rc == 0)
        announce(args, "Imported", facts);
    return rc;
}

static int run_commit(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(json_drop) json_t *facts = NULL;
    struct progress progress = { .label = "Copying files" };
    struct image_options options;
    int rc = read_options(args, &progress, &options, err);

    if (rc == 0 && (rc = run_open(args->words[0], &run, err)) == 0)
        rc = image_commit(run.tape, &options, &facts, err);
    progress_end(&progress);
    if (rc < 0)
        return rc;
    announce(args, "Committed", facts);
    if (run_failed(tape_end(run.tape)))
        fputs("The run failed, so what it installed may be incomplete.\n", stderr);
    return 0;
}

static void add_row(struct table *table, const json_t *facts, const char *name)
{
    int64_t now_ns = clock_wall_ns(), created_ns = now_ns;

    parse_time(text_of(facts, "created"), now_ns, &created_ns, &(struct error){ 0 });
    table_add(table, name ? COLOR_BOLD : COLOR_DIM, span_of(name ? name : "(none)"));
    table_addf(table, COLOR_NONE, SHORT_DIGEST, text_of(facts, "digest"));
    table_addf(table, COLOR_NONE, "%s", format_size(number_of(facts, "bytes")).text);
    table_addf(table, COLOR_DIM, "%s", format_age(now_ns - created_ns).text);
    table_add(table, COLOR_NONE, span_of(text_of(facts, "format")));
    table_add(table, COLOR_DIM, span_of(text_of(facts, "source")));
}

static int run_ls(const struct cli_args *args, struct error *err)
{
    static const struct table_column columns[] = {
        { .title = "NAME" },  { .title = "DIGEST" }, { .title = "SIZE", .right = true },
        { .title = "ADDED" }, { .title = "FORMAT" }, { .title = "SOURCE", .shrinks = true },
    };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    AUTO(store_drop) struct store *store = NULL;
    AUTO(json_drop) json_t *images = NULL;
    int rc = store_open(false, &store, err);

    if (rc < 0 || (rc = image_list(store, &images, err)) < 0)
        return rc;
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *facts = json_array_get(images, i), *names = json_object_get(facts, "names");

        if (cli_has(args, "json"))
            print_json(facts, false);
        for (size_t k = 0; k == 0 || k < json_array_size(names); k++)
            add_row(table, facts, json_string_value(json_array_get(names, k)));
    }
    if (!cli_has(args, "json") && json_array_size(images))
        table_print(table, stdout, 0);
    else if (!cli_has(args, "json"))
        puts("There are no images. `sandtape image import` adds one.");
    return 0;
}

static int run_rm(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    int rc = store_open(false, &store, err);

    for (size_t i = 0; rc >= 0 && i < args->word_count; i++) {
        if ((rc = image_remove(store, args->words[i], err)) < 0)
            break;
        AUTO(json_drop) json_t *json = json_pack("{sb}", "image_removed", rc);

        json_set_bytes(json, "name", span_of(args->words[i]));
        if (cli_has(args, "json"))
            print_json(json, false);
        else
            printf(rc ? "Removed %s.\n" : "Removed the name %s; the image has another.\n",
                   args->words[i]);
    }
    return MIN(rc, 0);
}

static const struct cli_command import_command = {
    .name = "image import",
    .usage = "SOURCE [NAME]",
    .summary = "Add an image for jobs to run in",
    .details =
        "SOURCE is an OCI layout (a folder or a tar), a `docker save` archive, a tar of a root\n"
        "file system, a folder that holds one, or - for standard input. NAME defaults to its tag\n"
        "or file name.\n\n"
        "  docker save debian:12 | sandtape image import -\n"
        "  sandtape image import rootfs.tar.gz alpine\n"
        "  sandtape run --image alpine -- cat /etc/os-release",
    .group = GROUP_RECORD,
    .options =
        (const struct cli_option[]){
            { "tag", "TAG", "which image, if SOURCE holds several", 0 },
            { "digest", "SHA256", "refuse it unless its file, manifest or image has this digest",
              0 },
            { "max-size", "SIZE", "refuse it if it unpacks to more (default 32G)", 0 },
            { "json", NULL, "print the image's facts as JSON", 0 },
            { 0 } },
    .min_words = 1,
    .max_words = 2,
    .run = run_import,
};
CLI_COMMAND(import_command);

static const struct cli_command commit_command = {
    .name = "image commit",
    .usage = "RUN NAME",
    .summary = "Make an image of what a run installed",
    .details =
        "The new image is the run's, with the changes on its tape outside the workspace, /tmp,\n"
        "/var/tmp and /run.\n\n"
        "  sandtape run --image debian --user root -- ./install-tools.sh\n"
        "  sandtape image commit last tools",
    .group = GROUP_RECORD,
    .options = (const struct cli_option[]){ { "max-size", "SIZE",
                                              "refuse an image that is larger (default 32G)", 0 },
                                            { "json", NULL, "print the image's facts as JSON", 0 },
                                            { 0 } },
    .min_words = 2,
    .max_words = 2,
    .run = run_commit,
};
CLI_COMMAND(commit_command);

static const struct cli_command ls_command = {
    .name = "image ls",
    .usage = "",
    .summary = "List the images",
    .group = GROUP_RECORD,
    .options =
        (const struct cli_option[]){ { "json", NULL, "print a line of JSON for each", 0 }, { 0 } },
    .run = run_ls,
};
CLI_COMMAND(ls_command);

static const struct cli_command rm_command = {
    .name = "image rm",
    .usage = "NAME...",
    .summary = "Remove images",
    .details = "An image goes with its last name, or with all of them if NAME is its digest.\n"
               "The tapes of runs that used it stay as they are.",
    .group = GROUP_RECORD,
    .options =
        (const struct cli_option[]){ { "json", NULL, "print a line of JSON for each", 0 }, { 0 } },
    .min_words = 1,
    .max_words = -1,
    .run = run_rm,
};
CLI_COMMAND(rm_command);
