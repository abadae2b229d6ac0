/* sandtape why: the processes and inputs behind a file. */
#include <inttypes.h>

#include "base/mem.h"
#include "cli/files.h"
#include "cli/open.h"
#include "replay/lineage.h"
#include "replay/state.h"
#include "store/json.h"

static json_t *step_json(const struct lineage_step *step, size_t index)
{
    json_t *object = json_object();

    json_set_int(object, "step", (int64_t)index);
    json_object_set_new(object, "parent",
                        index ? json_integer((json_int_t)step->parent) : json_null());
    json_set_bytes(object, "link", span_of(lineage_link_name(step->link)));
    json_set_bytes(object, "kind", span_of(lineage_kind_name(step->kind)));
    json_set_int(object, "seq", (int64_t)step->seq);
    if (step->path.data)
        json_set_masked(object, step->kind == LINEAGE_NETWORK ? "peer" : "path", step->path);
    if (step->kind == LINEAGE_FILE) {
        files_json_content(object, "", step->has_content, &step->content);
        json_object_set_new(object, "original", json_boolean(step->original));
    }
    if (step->process) {
        json_set_int(object, "pid", step->pid);
        json_set_int(object, "process", step->process);
        json_set_masked_list(object, "argv", step->argv);
    }
    if (step->kind == LINEAGE_PROCESS)
        json_set_int(object, "folded", (int64_t)step->folded);
    if (step->repeated)
        json_set_int(object, "same_as", (int64_t)step->first);
    return object;
}

static void print_object(const struct lineage *l)
{
    AUTO(json_drop) json_t *object = json_object();
    AUTO(buf_free) struct buf sources = { 0 };
    json_t *steps = json_array();

    for (size_t i = 0; i < l->count; i++)
        json_array_append_new(steps, step_json(&l->steps[i], i));
    lineage_sources(l, &sources);
    json_set_masked(object, "path", l->steps[0].path);
    files_json_content(object, "", l->steps[0].has_content, &l->steps[0].content);
    json_set_int(object, "gaps", (int64_t)l->gaps);
    json_set_masked_list(object, "inputs", buf_span(&sources));
    json_object_set_new(object, "steps", steps);
    print_json(object, true);
}

static void print_tree(const struct tape *t, const struct lineage *l)
{
    static const enum color colors[] = {
        [LINEAGE_FILE] = COLOR_CYAN,
        [LINEAGE_PROCESS] = COLOR_BOLD,
        [LINEAGE_NETWORK] = COLOR_MAGENTA,
        [LINEAGE_STDIN] = COLOR_MAGENTA,
    };
    AUTO(lineage_line_free) struct lineage_line line = { 0 };
    const char *dim = print_color(stdout, COLOR_DIM), *plain = print_color(stdout, COLOR_NONE);
    bool ascii = *print_symbol("", "ascii");

    pager_start();
    for (size_t i = 0; i < l->count; i++) {
        const struct lineage_step *step = &l->steps[i];
        enum color color = step->original ? COLOR_GREEN : colors[step->kind];

        lineage_describe(t, l, i, ascii, &line);
        printf("%s%s%s%s%s%s%s", dim, buf_text(&line.branches), plain, buf_text(&line.verb),
               print_color(stdout, color), buf_text(&line.subject), plain);
        if (line.note.len)
            printf("  %s(%s)%s", dim, line.note.data, plain);
        putchar('\n');
    }
}

static int run_why(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(lineage_free) struct lineage l = { 0 };
    struct lineage_options options = { .all = cli_has(args, "all") };
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0 || (rc = files_seq(args, "at", run.tape, &options.seq, err)) < 0)
        return rc;
    if (cli_has(args, "at") && options.seq == 0)
        return cli_usage_error(err, "--at 0 is before the run, when nothing had happened yet");
    AUTO(mem_drop) char *path = state_absolute(run.tape, args->words[1]);

    rc = lineage_trace(run.tape, span_of(path), &options, &l, err);
    if (rc < 0)
        return rc == -ENOENT && !options.seq ? files_unknown_path(run.tape, path, err) : rc;
    if (cli_has(args, "json"))
        print_object(&l);
    else
        print_tree(run.tape, &l);
    files_note_incomplete(run.tape);
    return 0;
}

static const struct cli_option options[] = {
    { "at", "SEQ", "explain the file as it was just after this event", 0 },
    { "all", NULL, "list system files, and all that parent processes took in", 'a' },
    { "json", NULL, "one object, with the inputs and every step", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "why",
    .usage = "RUN PATH [OPTIONS]",
    .summary = "Draw the processes and inputs behind a file",
    .details = "It follows pipes, redirections, renames, temporary files and programs that the\n"
               "run built. A step means that data could have flowed: the tape has every open\n"
               "and redirection, not each read.\n\n"
               "  sandtape why last report.csv\n"
               "  sandtape why last report.csv --json | jq -r '.inputs[]'\n",
    .group = GROUP_FILES,
    .unverified = true,
    .options = options,
    .min_words = 2,
    .max_words = 2,
    .run = run_why,
};
CLI_COMMAND(command);
