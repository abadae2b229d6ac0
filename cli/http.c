/* sandtape http: the requests that a job made, and what came back. */
#include <inttypes.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/open.h"
#include "cli/table.h"
#include "replay/contents.h"
#include "replay/exchanges.h"
#include "store/json.h"
#include "store/mask.h"

enum {
    SHOWN_BYTES = 128 * 1024 /* of each part; more than any head */
};

static bool is_head(size_t part)
{
    return part == PART_REQUEST_HEAD || part == PART_RESPONSE_HEAD;
}

static bool is_denied(const struct recorded_exchange *x)
{
    return span_is(buf_span(&x->verdict), "denied");
}

static void describe_trouble(const struct recorded_exchange *x, struct buf *out)
{
    if (is_denied(x))
        buf_printf(out, "denied: %s", buf_text(&x->rule));
    else if (x->result)
        buf_add_span(out, buf_span(&x->reason));
    else if (x->parts[PART_RESPONSE_BODY].result)
        buf_add_text(out, "cut short");
    else if (!x->seq)
        buf_add_text(out, "no reply on the tape");
}

static void add_size(struct table *t, const struct recorded_part *body)
{
    table_addf(t, COLOR_NONE, "%s", body->present ? format_size(body->content.size).text : "-");
}

static void list(const struct exchanges *all)
{
    static const struct table_column columns[] = {
        { .title = "#", .right = true },
        { .title = "METHOD" },
        { .title = "STATUS" },
        { .title = "PID", .right = true },
        { .title = "SENT", .right = true },
        { .title = "RECEIVED", .right = true },
        { .title = "URL", .shrinks = true },
        { .title = "", .shrinks = true },
    };
    AUTO(table_drop) struct table *t = table_new(columns, COUNT_OF(columns));

    for (size_t i = 0; i < all->count; i++) {
        const struct recorded_exchange *x = all->items[i];
        AUTO(buf_free) struct buf trouble = { 0 };

        describe_trouble(x, &trouble);
        table_addf(t, COLOR_DIM, "%" PRId64, x->id);
        table_add(t, COLOR_NONE, buf_span(&x->method));
        table_addf(t, x->status >= 400 ? COLOR_RED : COLOR_GREEN, x->status ? "%" PRId64 : "-",
                   x->status);
        table_addf(t, COLOR_NONE, "%" PRIu32, x->pid);
        add_size(t, &x->parts[PART_REQUEST_BODY]);
        add_size(t, &x->parts[PART_RESPONSE_BODY]);
        table_add(t, COLOR_NONE, buf_span(&x->url));
        table_add(t, COLOR_RED, buf_span(&trouble));
    }
    pager_start();
    table_print(t, stdout, 0);
}

static int read_masked(struct tape *t, const struct recorded_part *part, struct buf *out,
                       struct error *err)
{
    int rc = part->content.size ? tape_content_read(t, &part->content, SHOWN_BYTES, out, err) : 0;

    if (out->len)
        mask_bytes(out->data, out->len);
    return rc;
}

static int show_part(struct tape *t, const struct recorded_exchange *x, size_t which,
                     struct error *err)
{
    const struct recorded_part *part = &x->parts[which];
    const char *absence = contents_absence(t, &part->content);
    AUTO(buf_free) struct buf bytes = { 0 }, text = { 0 };
    int rc = absence ? 0 : read_masked(t, part, &bytes, err);

    if (rc < 0)
        return rc;
    if (!is_head(which) && diff_is_binary(buf_span(&bytes)))
        buf_clear(&bytes);
    escape_text(&text, buf_span(&bytes));
    while (span_ends(buf_span(&text), "\n"))
        buf_resize(&text, text.len - 1);
    if (text.len)
        printf("%s%s%s\n\n", print_color(stdout, is_head(which) ? COLOR_CYAN : COLOR_NONE),
               text.data, print_color(stdout, COLOR_NONE));
    if (bytes.len == part->content.size && !part->result)
        return 0;
    printf("%s[%s, %s", print_color(stdout, COLOR_DIM), exchange_part_names[which],
           format_size(part->content.size).text);
    if (part->result)
        printf(", cut short by %s", format_errno(part->result).text);
    if (absence)
        printf(": %s", absence);
    else if (bytes.len < part->content.size)
        printf(": --part %s gives all of it", exchange_part_names[which]);
    printf("]%s\n\n", print_color(stdout, COLOR_NONE));
    return 0;
}

static int show(struct tape *t, const struct recorded_exchange *x, struct error *err)
{
    AUTO(buf_free) struct buf trouble = { 0 };
    int rc = 0;

    pager_start();
    for (size_t i = 0; rc == 0 && i < EXCHANGE_PARTS; i++)
        if (x->parts[i].present)
            rc = show_part(t, x, i, err);
    describe_trouble(x, &trouble);
    print_safe(stdout, buf_span(&trouble));
    if (trouble.len)
        putchar('\n');
    return rc;
}

static int print_part(struct tape *t, const struct recorded_exchange *x, size_t which,
                      struct error *err)
{
    const struct recorded_part *part = &x->parts[which];
    const char *absence = part->present ? contents_absence(t, &part->content) : NULL;

    if (absence)
        return error_fail(err, ENODATA, "%s of exchange %" PRId64 ": %s",
                          exchange_part_names[which], x->id, absence);
    if (!part->present)
        return 0;
    if (print_is_terminal(stdout))
        return show_part(t, x, which, err);
    return contents_write(t, &part->content, STDOUT_FILENO, false, err);
}

static int add_part(struct tape *t, const struct recorded_part *part, bool with_text,
                    json_t *object, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };
    bool available = !contents_absence(t, &part->content);

    json_set_int(object, "size", (int64_t)part->content.size);
    json_set_hash(object, "sha256", &part->content.sha256);
    json_set_bytes(object, "result", span_of(format_errno(part->result).text));
    json_object_set_new(object, "available", json_boolean(available));
    if (!with_text || !available)
        return 0;
    int rc = read_masked(t, part, &text, err);

    json_set_bytes(object, "text", buf_span(&text));
    json_object_set_new(object, "text_truncated", json_boolean(text.len < part->content.size));
    return rc;
}

static int print_object(struct tape *t, const struct recorded_exchange *x, bool alone,
                        struct error *err)
{
    const struct {
        const char *key;
        const struct buf *text;
    } texts[] = { { "method", &x->method },
                  { "url", &x->url },
                  { "verdict", &x->verdict },
                  { "rule", &x->rule },
                  { "reason", &x->reason } };
    AUTO(json_drop)
    json_t *object = json_pack("{sI sI sI sI sI so? ss}", "exchange", (json_int_t)x->id,
                               "connection", (json_int_t)x->connection, "seq", (json_int_t)x->seq,
                               "process", (json_int_t)x->process, "pid", (json_int_t)x->pid,
                               "status", x->status ? json_integer(x->status) : NULL, "result",
                               format_errno(x->result).text);
    int rc = 0;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_set_masked(object, texts[i].key, span_from(texts[i].text->data, texts[i].text->len));
    for (size_t i = 0; rc == 0 && i < EXCHANGE_PARTS; i++) {
        json_t *part = x->parts[i].present ? json_object() : json_null();

        json_object_set_new(object, exchange_part_names[i], part);
        if (x->parts[i].present)
            rc = add_part(t, &x->parts[i], alone, part, err);
    }
    if (rc == 0)
        print_json(object, alone);
    return rc;
}

static int parse_choice(const struct cli_args *args, int64_t *id, size_t *part, struct error *err)
{
    const char *name = cli_value(args, "part");

    if (args->word_count > 1 && parse_integer(args->words[1], 1, INT64_MAX, id, NULL) < 0)
        return cli_usage_error(err, "an exchange is a number from 1, not '%s'", args->words[1]);
    if (!name)
        return 0;
    if (!*id || cli_has(args, "json"))
        return cli_usage_error(err, "--part needs the number of an exchange, and no --json");
    for (*part = 0; *part < EXCHANGE_PARTS; ++*part)
        if (strcmp(name, exchange_part_names[*part]) == 0)
            return 0;
    return cli_usage_error(
        err, "--part is request_head, request_body, response_head or response_body, not '%s'",
        name);
}

static int run_http(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(exchanges_free) struct exchanges all = { 0 };
    size_t part = EXCHANGE_PARTS;
    int64_t id = 0;
    int rc = parse_choice(args, &id, &part, err);

    if (rc == 0)
        rc = run_open(args->words[0], &run, err);
    if (rc < 0 || (rc = exchanges_load(run.tape, id, &all, err)) < 0)
        return rc;
    if (id && all.count == 0) {
        error_format(err, 0, "the run has no exchange %" PRId64, id);
        error_remedy(err, "list them with: sandtape http %s", args->words[0]);
        return -ENOENT;
    }
    if (cli_has(args, "json")) {
        for (size_t i = 0; rc == 0 && i < all.count; i++)
            rc = print_object(run.tape, all.items[i], id != 0, err);
        return rc;
    }
    if (id)
        return part < EXCHANGE_PARTS ? print_part(run.tape, all.items[0], part, err)
                                     : show(run.tape, all.items[0], err);
    if (all.count)
        list(&all);
    else
        fputs("The run made no HTTP request.\n", stderr);
    return 0;
}

static const struct cli_option options[] = {
    { "part", "NAME", "only request_head, request_body, response_head or response_body", 0 },
    { "json", NULL, "a line for each exchange; for one, an object with its text", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "http",
    .usage = "RUN [EXCHANGE] [OPTIONS]",
    .summary = "List a run's HTTP requests, or show one with its reply",
    .details = "Credentials are masked. Piped or redirected, --part gives the exact bytes.\n\n"
               "  sandtape http last\n"
               "  sandtape http last 3\n"
               "  sandtape http last 3 --part response_body > download.tgz\n",
    .group = GROUP_INSPECT,
    .unverified = true,
    .options = options,
    .min_words = 1,
    .max_words = 2,
    .run = run_http,
};
CLI_COMMAND(command);
