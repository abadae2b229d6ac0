/* What changed, file by file, and the files that the run wrote and removed again. */
#include "base/diff.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/db.h"
#include "store/html/markup.h"
#include "store/mask.h"

enum {
    MAX_FILES = 500,
    MAX_PASSING_FILES = 100,
    MAX_FILE_BYTES = 1 << 20,
    MAX_LINE_BYTES = 2000,
    MAX_FILE_LINES = 500,
    MAX_PAGE_BYTES = 4 << 20, /* of lines, in all files together */
    OPEN_FILES = 6,           /* those that are unfolded at first */
};

/* Each gives path, change, type, size, and the hashes before and after. The workspace is first. */
static const char changed_sql[] =
    "SELECT path, change, type, size, old_sha256, sha256 FROM changes"
    " ORDER BY substr(path, 1, length(?2)) != ?2, type = 'folder', path LIMIT ?1";
static const char passing_sql[] =
    "SELECT path, iif(execs, 'run, then removed', 'removed'), 'file', NULL, NULL, output_sha256"
    " FROM files WHERE writes AND deletes AND ?2 NOT NULL AND path NOT IN (SELECT path FROM "
    "changes)"
    " AND output_sha256 NOT IN (SELECT sha256 FROM changes WHERE sha256 NOT NULL)"
    " AND output_sha256 NOT LIKE 'e3b0c44298fc1c14%'" /* empty */
    " ORDER BY execs = 0, first_seq LIMIT ?1";

struct changes {
    struct page *page;
    struct map refs; /* from a hash in hex to struct content_ref */
    size_t bytes_left, files_open;
    /* Of the file in hand. */
    bool writing;
    int added, removed, lines;
    bool cut;
};

static int count_or_put_line(void *context, const struct diff_line *line)
{
    struct changes *c = context;
    struct page *p = c->page;
    struct span text = span_from(line->text.data, MIN(line->text.len, MAX_LINE_BYTES));

    if (!c->writing) {
        c->added += line->kind == DIFF_ADDED;
        c->removed += line->kind == DIFF_REMOVED;
        return 0;
    }
    c->cut = c->lines++ >= MAX_FILE_LINES || c->bytes_left < text.len + 64;
    if (c->cut)
        return 1;
    c->bytes_left -= text.len + 64;
    text.len -= span_ends(text, "\r");
    html(p, "<tr%m><td class=n>",
         line->kind == DIFF_ADDED     ? " class=add"
         : line->kind == DIFF_REMOVED ? " class=del"
         : line->kind == DIFF_HUNK    ? " class=hunk"
                                      : "");
    html(p, line->kind != DIFF_HUNK && line->before_number ? "%d<td class=n>" : "<td class=n>",
         (int)line->before_number);
    html(p, line->kind != DIFF_HUNK && line->after_number ? "%d<td>" : "<td>",
         (int)line->after_number);
    if (line->kind != DIFF_HUNK)
        fprintf(p->out, "%c ", line->kind);
    html_lines(p, text);
    html(p, line->text.len > MAX_LINE_BYTES ? "<span class=dim> \u2026</span>" : "");
    return 0;
}

/* Appends one masked side of a change. Gives NULL, or the reason why it cannot be shown. */
static const char *read_side(struct changes *c, struct span hash, struct buf *out)
{
    const struct content_ref *ref = map_get(&c->refs, hash);
    struct error err;

    if (!hash.data)
        return NULL;
    if (ref && ref->size > MAX_FILE_BYTES)
        return "too large to show";
    int rc = ref ? tape_content_read(c->page->tape, ref, MAX_FILE_BYTES, out, &err) : -ENODATA;

    if (rc < 0)
        return rc == -ENODATA ? "content erased or not kept" : "content altered";
    if (diff_is_binary(buf_span(out)))
        return "binary";
    mask_bytes(out->data, out->len);
    return NULL;
}

static void put_title(struct page *p, sqlite3_stmt *row)
{
    const char *change = db_column(row, 1).data ?: "";
    const char *type = db_column(row, 2).data ?: "file";

    html(p, "<code>%p%m</code> <span class='pill %m'>%t</span>", db_column(row, 0).data,
         strcmp(type, "folder") == 0 ? "/" : "",
         strcmp(change, "created") == 0    ? "good"
         : strcmp(change, "deleted") == 0  ? "bad"
         : strcmp(change, "modified") == 0 ? "note"
                                           : "warn",
         change);
    if (strcmp(type, "file") == 0 && sqlite3_column_type(row, 3) != SQLITE_NULL)
        html(p, "<span class='num dim'>%t</span>",
             format_size((uint64_t)sqlite3_column_int64(row, 3)).text);
    else if (strcmp(type, "file") != 0)
        html(p, "<span class='num dim'>%t</span>", type);
}

static void put_file(struct changes *c, sqlite3_stmt *row)
{
    AUTO(buf_free) struct buf before = { 0 };
    AUTO(buf_free) struct buf after = { 0 };
    struct page *p = c->page;
    struct error err;
    const char *note = c->bytes_left < MAX_LINE_BYTES + 64 ? "not shown: the page is full"
                       : read_side(c, db_column(row, 4), &before) ?: read_side(c, db_column(row, 5), &after);

    c->added = c->removed = c->lines = 0;
    c->writing = c->cut = false;
    if (!note && (before.len || after.len) &&
        diff_lines(buf_span(&before), buf_span(&after), DIFF_CONTEXT_LINES, count_or_put_line, c,
                   &err) < 0)
        note = err.text;
    if (note || c->added + c->removed == 0) {
        html(p, "<div class=file>");
        put_title(p, row);
        html(p, "<span class='num dim'>%t</span></div>\n", note);
        return;
    }
    bool open = c->added + c->removed <= 60 && c->files_open++ < OPEN_FILES;

    html(p, "<details%m><summary>", open ? " open" : "");
    put_title(p, row);
    html(p, c->removed ? "<span class='num bad'>\u2212%d</span>" : "", c->removed);
    html(p, c->added ? "<span class='num good'>+%d</span>" : "", c->added);
    html(p, "</summary><div class=diff><table>");
    c->writing = true;
    diff_lines(buf_span(&before), buf_span(&after), DIFF_CONTEXT_LINES, count_or_put_line, c, &err);
    html(p, "</table></div>%m</details>\n",
         c->cut ? "<p class=cut>The rest is on the tape.</p>" : "");
}

static int want_contents(struct changes *c, sqlite3_stmt *rows, struct error *err)
{
    int rc;

    while ((rc = db_step(rows, err)) > 0)
        for (int column = 4; column <= 5; column++)
            if (db_column(rows, column).data)
                free(map_put(&c->refs, db_column(rows, column),
                             mem_alloc(sizeof(struct content_ref))));
    return rc;
}

/* The tables have hashes alone; the events say how large each content is, and where. */
static int find_contents(struct changes *c, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    char hex[HASH_HEX_SIZE];
    struct content_ref ref;
    struct event e;
    int rc = tape_events(c->page->tape, 1, &cursor, err);

    while (rc >= 0 && map_count(&c->refs) && (rc = tape_next(cursor, &e, err)) > 0) {
        struct content_ref *wanted =
            event_content(&e, &ref)
                ? map_get(&c->refs, span_of(hex_encode(&ref.sha256, HASH_BYTES, hex)))
                : NULL;

        if (wanted && wanted->kept == KEEP_HASH)
            *wanted = ref;
    }
    return rc;
}

static int select_rows(struct changes *c, const char *sql, int limit, sqlite3_stmt **rows,
                       struct error *err)
{
    sqlite3 *db;
    int rc = tape_tables(c->page->tape, &db, err);

    if (rc < 0 || (rc = db_prepare(db, sql, rows, err)) < 0)
        return rc;
    sqlite3_bind_int(*rows, 1, limit);
    db_bind_text(*rows, 2, span_of(tape_start(c->page->tape)->workspace ?: ""));
    return want_contents(c, *rows, err);
}

int html_changes(struct page *p, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *changed = NULL;
    AUTO(stmt_drop) sqlite3_stmt *passing = NULL;
    const struct summary_counts *n = &p->summary.counts;
    struct changes c = { .page = p, .bytes_left = MAX_PAGE_BYTES };
    uint64_t shown = 0;
    int rc = select_rows(&c, changed_sql, MAX_FILES, &changed, err);

    if (rc == 0 && (rc = select_rows(&c, passing_sql, MAX_PASSING_FILES + 1, &passing, err)) == 0)
        rc = find_contents(&c, err);
    for (; rc >= 0 && (rc = db_step(changed, err)) > 0; shown++)
        put_file(&c, changed);
    if (rc == 0 && shown == 0)
        html(p, "<p class=none>The run left no file changed.</p>");
    html_cut(p, shown, n->created + n->modified + n->deleted, "diff");
    c.files_open = OPEN_FILES;
    for (shown = 0; rc >= 0 && (rc = db_step(passing, err)) > 0; shown++) {
        html(p, shown == 0 ? "<h3>Written and removed during the run</h3>" : "");
        if (shown < MAX_PASSING_FILES)
            put_file(&c, passing);
        else
            html(p, "<p class=cut>There are more on the tape.</p>");
    }
    map_clear(&c.refs, free);
    return MIN(rc, 0);
}
