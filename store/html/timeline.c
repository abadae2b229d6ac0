/* The process tree, with a bar for the life of each process. */
#include "base/mem.h"
#include "base/units.h"
#include "store/db.h"
#include "store/html/markup.h"

enum {
    MAX_LANES = 1000,
    MAX_INDENT = 12,
};

/*
 * Of a very large run it takes the first process, those that failed and those that lasted longest,
 * in tree order. Parents outlast their children as a rule, so the tree holds together.
 */
static const char lanes_sql[] =
    "WITH RECURSIVE shown AS MATERIALIZED ("
    "  SELECT process, parent, pid, substr(coalesce(command, path, ''), 1, 2000) AS command,"
    "   start_us, duration_us, exit_code, signal FROM processes ORDER BY process > 1,"
    "   coalesce(exit_code, 1) = 0, duration_us DESC LIMIT ?),"
    " tree(process, depth) AS ("
    "  SELECT process, 0 FROM shown s WHERE NOT EXISTS"
    "   (SELECT 1 FROM shown WHERE process = s.parent AND process < s.process)"
    "  UNION ALL SELECT s.process, depth + 1 FROM tree t JOIN shown s"
    "   ON s.parent = t.process AND s.process > t.process ORDER BY 2 DESC, 1),"
    " ordered AS MATERIALIZED (SELECT row_number() OVER () AS place, * FROM tree)"
    " SELECT depth, pid, command, start_us, duration_us, exit_code, signal"
    " FROM ordered JOIN shown USING (process) ORDER BY place";

static void put_lane(struct page *p, sqlite3_stmt *row, double whole_us)
{
    const char *command = db_column(row, 2).data;
    bool ended = sqlite3_column_type(row, 4) != SQLITE_NULL;
    double start_us = MIN(MAX(sqlite3_column_double(row, 3), 0), whole_us);
    double lasted_us = ended ? MIN(MAX(sqlite3_column_double(row, 4), 0), whole_us - start_us)
                             : whole_us - start_us;
    int exit_code = sqlite3_column_int(row, 5), signal = sqlite3_column_int(row, 6);

    html(p, "<div class=lane><code style='padding-left:%dpx' title='%t'><i>%d</i>%t</code>",
         14 * MIN(sqlite3_column_int(row, 0), MAX_INDENT), command, sqlite3_column_int(row, 1),
         command);
    html(p,
         "<div class=track><b%m style='left:%f%%;width:%f%%'></b></div><span class='num "
         "dim'>%t</span>",
         exit_code || signal ? " class=bad" : "", 100 * start_us / whole_us,
         100 * lasted_us / whole_us, format_duration((int64_t)(lasted_us * 1000)).text);
    if (signal)
        html(p, "<span class='num bad'>%t</span></div>\n", format_signal(signal).text);
    else if (ended)
        html(p, "<span class='num %m'>exit %d</span></div>\n", exit_code ? "bad" : "dim",
             exit_code);
    else
        html(p, "<span class='num warn'>no exit</span></div>\n");
}

int html_timeline(struct page *p, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    int64_t whole_ns = MAX(tape_span_ns(p->tape), 1000);
    uint64_t shown = 0;
    sqlite3 *db;
    int rc = tape_tables(p->tape, &db, err);

    if (rc < 0 || (rc = db_prepare(db, lanes_sql, &rows, err)) < 0)
        return rc;
    if (p->summary.counts.processes == 0) {
        html(p, "<p class=none>No process was started.</p>");
        return 0;
    }
    sqlite3_bind_int(rows, 1, MAX_LANES);
    html(p,
         "<div class=scroll><div class='lane axis'><span>Command</span><div "
         "class=ticks><span>0</span>"
         "<span>%t</span><span>%t</span></div><span class=num>Lasted</span><span "
         "class=num>Ended</span></div>\n",
         format_duration(whole_ns / 2).text, format_duration(whole_ns).text);
    for (; (rc = db_step(rows, err)) > 0; shown++)
        put_lane(p, rows, (double)whole_ns / 1000);
    html(p, "</div>");
    html_cut(p, shown, p->summary.counts.processes, "show --all");
    return rc;
}
