/* sandtape output: what a job wrote, byte for byte, or made safe for a terminal. */
#include "base/escape.h"
#include "base/mem.h"
#include "cli/command.h"
#include "cli/open.h"
#include "cli/print.h"
#include "store/json.h"
#include "store/mask.h"

/* Text on its way to a terminal. */
struct viewer {
    struct mask_stream mask;
    struct buf text; /* masked, and held while it may end within a character or a CR LF */
    bool line_open;
};

static int write_failed(struct error *err)
{
    return error_set(err, errno, "write to standard output");
}

static int write_exact(void *err, const void *data, size_t len)
{
    for (size_t i = 0; !data && i < len; i++)
        putchar_unlocked('\0');
    return data && fwrite(data, 1, len, stdout) != len ? write_failed(err) : 0;
}

static void show_text(struct viewer *v, bool last)
{
    AUTO(buf_free) struct buf safe = { 0 };
    struct span text = buf_span(&v->text);
    size_t held = last ? 0 : span_ends(text, "\r");
    uint32_t code;

    for (size_t back = 1; !last && !held && back < 4 && back <= text.len; back++) {
        struct span tail = span_from(text.data + text.len - back, back);

        if ((uint8_t)tail.data[0] >= 0xc0 && !utf8_decode(tail, &code))
            held = back;
    }
    escape_text(&safe, span_from(text.data, text.len - held));
    fputs(buf_text(&safe), stdout);
    if (safe.len)
        v->line_open = !span_ends(buf_span(&safe), "\n");
    if (held)
        memmove(v->text.data, text.data + text.len - held, held);
    buf_resize(&v->text, held);
}

static int write_safe(void *viewer, const void *data, size_t len)
{
    struct viewer *v = viewer;
    AUTO(mem_drop) char *zeros = data ? NULL : mem_alloc(len);

    mask_stream_write(&v->mask, span_from(data ?: zeros, len), &v->text);
    show_text(v, false);
    return 0;
}

static int show_output(struct tape *t, uint64_t kinds, struct error *err)
{
    struct viewer v = { 0 };

    pager_start();
    int rc = tape_output(t, kinds, write_safe, &v, err);

    mask_stream_end(&v.mask, &v.text);
    show_text(&v, true);
    buf_free(&v.text);
    if (v.line_open)
        putchar('\n');
    return rc;
}

/* A line for each write, with its time. */
static int list_output(struct tape *t, uint64_t kinds, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;
    struct content_ref ref;
    struct event e;
    int rc = tape_events(t, 1, &c, err);

    if (rc == 0)
        tape_cursor_only(c, kinds);
    while (rc >= 0 && (rc = tape_next(c, &e, err)) > 0) {
        AUTO(json_drop) json_t *object = event_json(&e);
        AUTO(buf_free) struct buf bytes = { 0 };

        if (event_content(&e, &ref) && (rc = tape_content_read(t, &ref, 16 << 20, &bytes, err)) < 0)
            return rc;
        json_set_masked(object, "data", buf_span(&bytes));
        print_json(object, false);
    }
    return rc;
}

static int run_output(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    uint64_t kinds = (cli_has(args, "stdout") ? EVENT_BIT(EV_IO_STDOUT) : 0) |
                     (cli_has(args, "stderr") ? EVENT_BIT(EV_IO_STDERR) : 0) |
                     (cli_has(args, "stdin") ? EVENT_BIT(EV_IO_STDIN) : 0);
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0)
        return rc;
    kinds = kinds ?: EVENT_BIT(EV_IO_STDOUT);
    if (cli_has(args, "json"))
        rc = list_output(run.tape, kinds, err);
    else if (print_is_terminal(stdout))
        rc = show_output(run.tape, kinds, err);
    else
        rc = tape_output(run.tape, kinds, write_exact, err, err);
    return rc < 0 ? error_wrap(err, rc, "output of run %s", tape_start(run.tape)->id) : 0;
}

static const struct cli_option options[] = {
    { "stdout", NULL, "standard output, which is the default", 0 },
    { "stderr", NULL, "standard error; with --stdout, both in their order", 0 },
    { "stdin", NULL, "what the job was given as input", 0 },
    { "json", NULL, "one object for each write, with its time and its `data`", 0 },
    { 0 },
};

static const struct cli_command output_command = {
    .name = "output",
    .usage = "RUN [--stderr]",
    .summary = "Print what a run's job wrote",
    .details =
        "Into a file or a pipe it is exact. On a terminal, control sequences are shown\n"
        "escaped and tokens masked; `sandtape play` shows a terminal session as it looked.\n",
    .group = GROUP_INSPECT,
    .unverified = true,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = run_output,
};

CLI_COMMAND(output_command);
