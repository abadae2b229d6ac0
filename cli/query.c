/* sandtape query */
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/review.h"
#include "cli/table.h"
#include "store/describe.h"
#include "store/json.h"
#include "store/query/cell.h"
#include "store/query/query.h"

enum {
    MAX_SQL_BYTES = 1 << 20,
    MAX_TABLE_ROWS = 100000,
    MAX_MEMORY_KIB = 1 << 20,
    WATCH_US = 50000,
    QUOTED_BYTES = 60, /* of the query, on each side of an error */
};

static volatile sig_atomic_t ticks_left;

/* SQLite cannot be stopped within one function call, nor told how much memory it may take. */
static void on_tick(int signal)
{
    struct rusage usage;
    const char *message = NULL;

    (void)signal;
    if (ticks_left-- <= 0)
        message = "sandtape: the query was stopped at its time limit\n";
    else if (getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss > MAX_MEMORY_KIB)
        message = "sandtape: the query was stopped at its memory limit of 1 GiB\n";
    if (message) {
        io_write_all(STDERR_FILENO, message, strlen(message));
        _exit(1);
    }
}

static void watch(int64_t cpu_limit_ns)
{
    ticks_left = (sig_atomic_t)MIN(cpu_limit_ns / 1000 / WATCH_US + 20, INT32_MAX);
    sigaction(SIGPROF, &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART }, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){ { 0, WATCH_US }, { 0, WATCH_US } }, NULL);
}

static int print_as_json(struct query *q, struct error *err)
{
    int rc;

    while ((rc = query_next(q, err)) > 0 && !ferror(stdout)) {
        AUTO(json_drop) json_t *row = json_object();

        for (size_t i = 0; i < query_column_count(q); i++) {
            AUTO(json_drop) json_t *name = json_from_bytes(span_of(query_column_name(q, i)));
            struct query_value value = query_value(q, i);

            if (value.type == VALUE_INTEGER)
                json_set_int(row, json_string_value(name), value.integer);
            else if (value.type == VALUE_REAL && isfinite(value.real))
                json_object_set_new(row, json_string_value(name), json_real(value.real));
            else
                json_set_bytes(row, json_string_value(name), value.text);
        }
        print_json(row, false);
    }
    return MIN(rc, 0);
}

static int print_as_csv(struct query *q, struct error *err)
{
    AUTO(buf_free) struct buf line = { 0 };
    int rc = query_next(q, err);

    for (bool heading = true; (rc > 0 || (rc == 0 && heading)) && !ferror(stdout);
         heading = false) {
        buf_clear(&line);
        for (size_t i = 0; i < query_column_count(q); i++) {
            struct query_value value =
                heading ? (struct query_value){ .type = VALUE_TEXT,
                                                .text = span_of(query_column_name(q, i)) }
                        : query_value(q, i);

            buf_add_text(&line, i ? "," : "");
            if (value.type == VALUE_TEXT)
                cell_csv(&line, value.text);
            else
                buf_add_span(&line, value.text);
        }
        puts(buf_text(&line));
        rc = heading ? rc : query_next(q, err);
    }
    return MIN(rc, 0);
}

static int print_as_table(struct query *q, struct error *err)
{
    size_t count = query_column_count(q), rows = 0;
    AUTO(mem_drop) struct table_column *columns = mem_alloc((count + 1) * sizeof(*columns));
    int rc = query_next(q, err);

    if (rc < 0 || count == 0)
        return MIN(rc, 0);
    for (size_t i = 0; i < count; i++) {
        enum value_type type = rc ? query_value(q, i).type : VALUE_NULL;

        columns[i] = (struct table_column){ .title = query_column_name(q, i),
                                            .right = type == VALUE_INTEGER || type == VALUE_REAL };
    }
    AUTO(table_drop) struct table *table = table_new(columns, count);

    for (; rc > 0 && rows < MAX_TABLE_ROWS; rc = query_next(q, err), rows++)
        for (size_t i = 0; i < count; i++)
            table_add(table, COLOR_NONE, query_value(q, i).text);
    if (rc > 0) {
        rc = error_fail(err, E2BIG, "the result has more than %s rows, too many for a table",
                        format_count(MAX_TABLE_ROWS).text);
        error_remedy(err, "Add a LIMIT, or pass --csv or --json.");
    }
    if (rc < 0)
        return rc;
    pager_start();
    table_print(table, stdout, 0);
    return 0;
}

static int print_tables(void)
{
    AUTO(buf_free) struct buf text = { 0 };
    size_t room = print_width(stdout) ?: 100;

    query_describe_tables(&text);
    for (struct span rest = buf_span(&text), line, word;
         span_split(&rest, '\n', &line) && span_split(&line, ' ', &word);) {
        size_t used = 12;

        printf("%s%-12.*s%s", print_color(stdout, COLOR_BOLD), SPAN_ARG(word),
               print_color(stdout, COLOR_NONE));
        for (; span_split(&line, ' ', &word); used += word.len + 1) {
            if (used + word.len + 1 > room)
                used = (size_t)printf("\n%12s", "") - 1;
            printf(" %.*s", SPAN_ARG(word));
        }
        putchar('\n');
    }
    return 0;
}

/* Prints SQLite's message with its line and column, and points at the place. */
static int point_at_error(const char *sql, size_t offset, const struct error *err)
{
    AUTO(buf_free) struct buf shown = { 0 };
    size_t line = 1, start = 0;

    for (size_t i = 0; i < offset; i++)
        if (sql[i] == '\n') {
            line++;
            start = i + 1;
        }
    size_t from = offset - MIN(offset - start, QUOTED_BYTES);

    fputs("sandtape: ", stderr);
    print_safe(stderr, span_of(err->text));
    fprintf(stderr, ", at line %zu, column %zu\n", line, offset - start + 1);
    describe_text(&shown, span_from(sql + from, offset - from));
    int indent = (int)text_width(buf_span(&shown));

    describe_text(&shown,
                  span_from(sql + offset, MIN(strcspn(sql + offset, "\r\n"), QUOTED_BYTES)));
    fprintf(stderr, "  %s\n  %*s^\n%s%s", buf_text(&shown), indent, "", err->remedy,
            *err->remedy ? "\n" : "");
    return 1;
}

static int read_request(const struct cli_args *args, struct buf *sql, int64_t *limit_ns,
                        struct error *err)
{
    if (args->word_count == 0)
        return cli_usage_error(err, "give the SQL, in quotes, or - to read it from standard input");
    if (cli_has(args, "json") && cli_has(args, "csv"))
        return cli_usage_error(err, "pass either --json or --csv");
    if (parse_duration(cli_value(args, "timeout") ?: "10s", limit_ns, err) < 0)
        return CLI_WRONG_USAGE;
    if (strcmp(args->words[0], "-") != 0) {
        buf_add_text(sql, args->words[0]);
        return 0;
    }
    int rc = io_read_all(STDIN_FILENO, MAX_SQL_BYTES, sql);

    return rc < 0 ? error_set(err, rc, "read the query, of at most 1 MiB") : 0;
}

static int run_query(const struct cli_args *args, struct error *err)
{
    AUTO(review_close) struct review r = { 0 };
    AUTO(tape_drop) struct tape *tape = NULL;
    AUTO(query_drop) struct query *q = NULL;
    AUTO(buf_free) struct buf sql = { 0 };
    struct query_options options = { .observer = &r.observer };
    int offset;

    if (cli_has(args, "tables"))
        return print_tables();
    int rc = read_request(args, &sql, &options.cpu_limit_ns, err);

    if (rc < 0 || (rc = review_open(&r, "Indexing", false, err)) < 0 ||
        (cli_has(args, "run") && (rc = tape_open(r.store, cli_value(args, "run"), &tape, err)) < 0))
        return rc;
    options.tape = tape;
    rc = query_start(r.store, buf_text(&sql), &options, &q, &offset, err);
    progress_end(&r.progress);
    if (rc < 0)
        return offset < 0 ? rc : point_at_error(buf_text(&sql), (size_t)offset, err);
    watch(options.cpu_limit_ns);
    return (cli_has(args, "json")  ? print_as_json
            : cli_has(args, "csv") ? print_as_csv
                                   : print_as_table)(q, err);
}

static const struct cli_command query = {
    .name = "query",
    .usage = "[--run RUN] [--json|--csv] SQL",
    .summary = "Run read-only SQL over all runs, or over one",
    .details =
        "The tables are run, processes, files, changes, connections, denials, usage, packages\n"
        "and notices, joined by run_id. `events` has the events of --run, and events(RUN)\n"
        "those of any. A SQL of - is read from standard input.\n\n"
        "  sandtape query \"SELECT run_id, principal, started FROM run JOIN files USING (run_id)\n"
        "                  WHERE path LIKE '%/payments.csv' AND reads\"\n"
        "  sandtape query --run last \"SELECT kind, count(*) FROM events GROUP BY kind\"",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){
            { "run", "RUN", "query this run alone", 0 },
            { "json", NULL, "print a line of JSON for each row", 0 },
            { "csv", NULL, "print CSV, with formulas neutralised", 0 },
            { "timeout", "TIME", "the processor time that the query may take (default 10s)", 0 },
            { "tables", NULL, "list the tables and their columns", 0 },
            { 0 } },
    .max_words = 1,
    .run = run_query,
};
CLI_COMMAND(query);
