/* sandtape box put, and box get. */
#include <sys/stat.h>

#include "base/mem.h"
#include "cli/box.h"

static const struct cli_option options[] = {
    { "json", NULL, "print the result object", 0 },
    { "quiet", NULL, "print no citation", 'q' },
    { 0 },
};

typedef int copy_fn(const struct box_caller *caller, const char *name, const char *from,
                    const char *to, struct run_outcome *out, struct error *err);

/* With or without slashes after it; "." for none. The caller frees it. */
static char *last_name(const char *path)
{
    struct span rest = span_of(path), last = span_of(".");

    for (struct span name; span_split(&rest, '/', &name);)
        if (name.len)
            last = span_is(name, "..") ? span_of(".") : name;
    return mem_dup(last.data, last.len);
}

/* The job decides whether PATH is a folder, and must not spread files over one of the user's. */
static char *destination(const char *given, const char *name)
{
    struct stat st;

    if (!given)
        return mem_strdup(name);
    AUTO(mem_drop) char *last = last_name(given);
    bool inside = strcmp(last, name) != 0 && stat(given, &st) == 0 && S_ISDIR(st.st_mode);

    return inside ? mem_printf("%s/%s", given, name) : mem_strdup(given);
}

static int copy(const struct cli_args *args, copy_fn *carry, const char *to, struct error *err)
{
    AUTO(box_caller_close) struct box_caller caller = { 0 };
    struct run_outcome outcome;
    int rc = box_caller_open(false, &caller, err);

    if (rc < 0 || (rc = carry(&caller, args->words[0], args->words[1], to, &outcome, err)) < 0)
        return rc;
    if (cli_has(args, "json"))
        return box_report(args, caller.store, outcome.id, err);
    if (!cli_has(args, "quiet"))
        fprintf(stderr, "%s\n", outcome.citation);
    return 0;
}

static int put(const struct cli_args *args, struct error *err)
{
    AUTO(mem_drop) char *name = last_name(args->words[1]);

    return copy(args, box_put, args->words[2] ?: name, err);
}

static int get(const struct cli_args *args, struct error *err)
{
    AUTO(mem_drop) char *name = last_name(args->words[1]);
    AUTO(mem_drop) char *file = destination(args->words[2], name);

    return copy(args, box_get, file, err);
}

static const struct cli_command put_command = {
    .name = "box put",
    .usage = "NAME FILE [PATH]",
    .summary = "Copy a file or folder into a box",
    .details = "PATH is absolute, or from the workspace; by default it is the last name of FILE.\n"
               "The copy is a run, whose citation is printed.\n"
               "\n"
               "Example:\n"
               "  sandtape box put dev ~/data.csv input/data.csv\n",
    .group = GROUP_SERVE,
    .options = options,
    .min_words = 2,
    .max_words = 3,
    .run = put,
};
CLI_COMMAND(put_command);

static const struct cli_command get_command = {
    .name = "box get",
    .usage = "NAME PATH [FILE]",
    .summary = "Copy a file or folder out of a box",
    .details = "PATH is absolute, or from the workspace; by default FILE is its last name.\n"
               "If FILE is a folder of another name, the copy goes inside it.\n"
               "The copy is a run, whose citation is printed and whose tape has the content.\n"
               "\n"
               "Example:\n"
               "  sandtape box get dev /tmp/screenshot.png\n",
    .group = GROUP_SERVE,
    .options = options,
    .min_words = 2,
    .max_words = 3,
    .run = get,
};
CLI_COMMAND(get_command);
