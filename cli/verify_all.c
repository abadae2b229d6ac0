/* sandtape verify --all */
#include <fcntl.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/review.h"
#include "cli/table.h"
#include "store/json.h"
#include "store/ledger/audit.h"
#include "store/ledger/note.h"

enum {
    MAX_TOMBSTONES_SHOWN = 20 /* of pruned runs, which a store gathers by the thousand */
};

static enum color color_of(enum audit_state state)
{
    return state > AUDIT_UNTRUSTED ? COLOR_RED : state > AUDIT_PRUNED ? COLOR_YELLOW : COLOR_DIM;
}

static void print_findings(const struct audit_report *r)
{
    static const struct table_column columns[] = { { 0 }, { 0 }, { 0 } };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    uint64_t pruned_left = r->counts[AUDIT_PRUNED];

    if (pruned_left > MAX_TOMBSTONES_SHOWN)
        printf("Of the pruned runs, only the last %d are listed; --json has all.\n",
               MAX_TOMBSTONES_SHOWN);
    for (enum audit_state state = AUDIT_ERASED; state < AUDIT_STATES; state++)
        for (const struct audit_finding *f = r->findings; f < r->findings + r->finding_count; f++) {
            if (f->state != state ||
                (state == AUDIT_PRUNED && pruned_left-- > MAX_TOMBSTONES_SHOWN))
                continue;
            table_add(table, color_of(state), span_of(audit_state_name(state)));
            table_add(table, COLOR_NONE, span_of(f->id));
            table_add(table, COLOR_NONE, span_of(f->detail));
        }
    for (size_t i = 0; i < r->ledger_problems.count; i++) {
        table_add(table, COLOR_RED, span_of("altered"));
        table_add(table, COLOR_NONE, span_of("ledger"));
        table_add(table, COLOR_NONE, span_of(r->ledger_problems.items[i]));
    }
    table_print(table, stdout, 0);
    if (r->finding_count || r->ledger_problems.count)
        putchar('\n');
}

static void print_report(const struct audit_report *r)
{
    const char *separator = ": ";

    print_findings(r);
    fputs("Runs     ", stdout);
    fputs(format_count(r->runs).text, stdout);
    for (enum audit_state state = 0; state < AUDIT_STATES; state++)
        if (r->counts[state]) {
            printf("%s%s %s%s", separator, format_count(r->counts[state]).text,
                   state == AUDIT_GAPS ? "with " : "", audit_state_name(state));
            separator = ", ";
        }
    printf("\nLedger   %s %s", format_count(r->ledger_entries).text,
           r->ledger_entries == 1 ? "entry" : "entries");
    if (r->checkpoint_entries >= 0 && !r->ledger_problems.count)
        printf(", the first %s as in the checkpoint",
               format_count((uint64_t)r->checkpoint_entries).text);
    else if (!r->ledger_problems.count)
        fputs(", not held against a checkpoint", stdout);
    printf("\nVerdict  %s%s%s\n",
           print_color(stdout, r->verdict == VERIFY_COMPLETE  ? COLOR_GREEN
                               : r->verdict == VERIFY_ALTERED ? COLOR_RED
                                                              : COLOR_YELLOW),
           r->verdict == VERIFY_COMPLETE     ? "intact, and every run is accounted for"
           : r->verdict == VERIFY_ALTERED    ? "the store is not as it was recorded"
           : r->verdict == VERIFY_INCOMPLETE ? "intact, but some runs are unsealed or have gaps"
                                             : "intact, but some keys are not trusted",
           print_color(stdout, COLOR_NONE));
}

int review_verify_all(const struct cli_args *args, struct error *err)
{
    AUTO(review_close) struct review r = { 0 };
    AUTO(audit_report_free) struct audit_report report = { 0 };
    AUTO(buf_free) struct buf note = { 0 };
    const char *path = cli_value(args, "checkpoint");
    struct public_key key;
    struct audit_options options = { .observer = &r.observer,
                                     .keys = &key,
                                     .key_count = cli_has(args, "key") };
    int rc = options.key_count ? public_key_read(cli_value(args, "key"), &key, err) : 0;

    if (options.key_count && !path)
        return cli_usage_error(err, "with --all, --key names the signer of a --checkpoint");
    if (rc < 0 || (rc = review_open(&r, "Verifying", false, err)) < 0)
        return rc;
    if (path) {
        rc = strcmp(path, "-") == 0 ? io_read_all(STDIN_FILENO, NOTE_MAX_BYTES, &note)
                                    : io_read_file(AT_FDCWD, path, NOTE_MAX_BYTES, &note);
        if (rc < 0)
            return error_set(err, rc,
                             rc == -EFBIG ? "read the checkpoint %s, of at most 64 KiB"
                                          : "read the checkpoint %s",
                             path);
        options.checkpoint = buf_span(&note);
    }
    if ((rc = audit_store(r.store, &options, &report, err)) < 0)
        return rc;
    progress_end(&r.progress);
    if (cli_has(args, "json")) {
        AUTO(json_drop) json_t *json = audit_report_json(&report);

        print_json(json, true);
    } else {
        print_report(&report);
    }
    return report.verdict;
}
