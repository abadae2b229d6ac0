/* sandtape box get. */
#include "cli/box.h"

#include <sys/stat.h>

#include "base/mem.h"

static const struct cli_option options[] = {
    { "json", NULL, "print the result object", 0 },
    { "quiet", NULL, "print no citation", 'q' },
    { 0 },
};

/* The job decides whether PATH is a folder, and must not spread files over one of the user's. */
static char *destination(const char *given, const char *name)
{
    struct stat st;

    if (!given)
        return mem_strdup(name);
    AUTO(mem_drop) char *last = box_last_name(given);
    bool inside = strcmp(last, name) != 0 && stat(given, &st) == 0 && S_ISDIR(st.st_mode);

    return inside ? mem_printf("%s/%s", given, name) : mem_strdup(given);
}

static int get(const struct cli_args *args, struct error *err)
{
    AUTO(box_caller_close) struct box_caller caller = { 0 };
    AUTO(mem_drop) char *name = box_last_name(args->words[1]);
    AUTO(mem_drop) char *file = destination(args->words[2], name);
    struct run_outcome outcome;
    int rc = box_caller_open(false, &caller, err);

    if (rc == 0)
        rc = box_get(&caller, args->words[0], args->words[1], file, &outcome, err);
    return rc < 0 ? rc : box_report_copy(args, caller.store, &outcome, err);
}

static const struct cli_command command = {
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
CLI_COMMAND(command);
