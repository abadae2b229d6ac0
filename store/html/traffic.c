/* What went in and out: the network, and the job's output. */
#include "base/mem.h"
#include "base/units.h"
#include "store/db.h"
#include "store/describe.h"
#include "store/html/markup.h"
#include "store/mask.h"

enum {
    MAX_REQUESTS = 500,
    OUTPUT_END_BYTES = 64 * 1024, /* shown of each end of a long output */
};

static void put_verdict(struct page *p, const char *verdict)
{
    html(p, "<td class=fit><span class='pill %m'>%t</span>",
         span_is(span_of(verdict), "denied")    ? "bad"
         : span_is(span_of(verdict), "allowed") ? "good"
                                                : "",
         verdict ?: "unknown");
}

static int put_requests(struct page *p, struct error *err)
{
    static const char sql[] =
        "SELECT verdict, method, substr(url, 1, 2000), status, count(*) OVER ()"
        " FROM connections WHERE kind = 'net.http' ORDER BY seq";
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    uint64_t shown = 0, total = 0;
    sqlite3 *db;
    int rc = tape_tables(p->tape, &db, err);

    if (rc == 0)
        rc = db_prepare(db, sql, &rows, err);
    for (; rc >= 0 && shown < MAX_REQUESTS && (rc = db_step(rows, err)) > 0; shown++) {
        int status = sqlite3_column_int(rows, 3);

        total = (uint64_t)sqlite3_column_int64(rows, 4);
        html(p, shown ? "<tr>" : "<h3>Requests</h3><div class=scroll><table><tr>");
        put_verdict(p, db_column(rows, 0).data);
        html(p, "<td class=fit><code>%t</code><td><code>%t</code><td class='num %m'>",
             db_column(rows, 1).data, db_column(rows, 2).data, status >= 400 ? "bad" : "dim");
        html(p, status ? "%d\n" : "\n", status);
    }
    html(p, shown ? "</table></div>" : "");
    html_cut(p, shown, total, "events --kind net.http");
    return MIN(rc, 0);
}

/* The C library tries a socket that is not there on every look-up of a user or a host. */
static bool is_routine(const struct summary_connection *c)
{
    return strcmp(c->result, "ENOENT") == 0 && path_is_routine(span_of(c->address), NULL);
}

int html_network(struct page *p, struct error *err)
{
    const struct summary *s = &p->summary;
    size_t routine = 0;

    for (size_t i = 0; i < s->connection_count; i++)
        routine += is_routine(&s->connections[i]);
    if (s->connection_count == routine) {
        html(p, "<p class=none>The run made no use of the network.</p>");
        return 0;
    }
    html(p, "<div class=scroll><table><tr><th><th>Peer<th>Activity<th class=num>Times"
            "<th class=num>Sent<th class=num>Received");
    for (size_t i = 0; i < s->connection_count; i++) {
        const struct summary_connection *c = &s->connections[i];
        AUTO(buf_free) struct buf peer = { 0 };
        bool traffic = c->bytes_sent || c->bytes_received;

        if (is_routine(c))
            continue;
        describe_peer(&peer, span_of(c->host), span_of(c->address), c->port);
        html(p, "\n<tr>");
        put_verdict(p, c->verdict);
        html(p,
             "<td><code>%t</code><td>%t <span class=dim>%t</span><td class=num>%t<td class=num>%t"
             "<td class=num>%t",
             buf_text(&peer), html_activity(c->kind), c->protocol, format_count(c->count).text,
             traffic ? format_size(c->bytes_sent).text : "",
             traffic ? format_size(c->bytes_received).text : "");
    }
    html(p, "</table></div>");
    if (s->connection_count == SUMMARY_MAX_ITEMS)
        html(p, "<p class=cut>There may be more peers on the tape.</p>");
    return put_requests(p, err);
}

/* The two ends of a long text, which is masked whole so that no cut can split a token. */
struct excerpt {
    struct mask_stream mask;
    struct buf head, tail;
    uint64_t skipped;
};

static void keep_ends(struct excerpt *x, size_t slack)
{
    struct span rest = buf_span(&x->tail), part;

    span_take(&rest, MIN(rest.len, OUTPUT_END_BYTES - x->head.len), &part);
    buf_add_span(&x->head, part);
    if (rest.len > OUTPUT_END_BYTES + slack) {
        span_take(&rest, rest.len - OUTPUT_END_BYTES, &part);
        x->skipped += part.len;
    }
    if (rest.len < x->tail.len) {
        memmove(x->tail.data, rest.data, rest.len);
        buf_resize(&x->tail, rest.len);
    }
}

static int take_output(void *context, const void *data, size_t len)
{
    struct excerpt *x = context;

    mask_stream_write(&x->mask, data ? span_from(data, len) : span_from("", 1), &x->tail);
    keep_ends(x, OUTPUT_END_BYTES);
    return 0;
}

/* Colour codes would only be noise. Every other control sequence is shown, escaped. */
static void put_without_colours(struct page *p, const struct buf *text)
{
    const char *at = buf_text(text), *end = at + text->len;

    for (const char *found; (found = memmem(at, (size_t)(end - at), "\033[", 2));) {
        const char *final = found + 2 + strspn(found + 2, "0123456789;:");

        html_lines(p, span_from(at, (size_t)((*final == 'm' ? found : final) - at)));
        at = final + (*final == 'm');
    }
    html_lines(p, span_from(at, (size_t)(end - at)));
}

int html_output(struct page *p, struct error *err)
{
    struct excerpt x = { 0 };
    int rc = tape_output(p->tape, EVENT_BIT(EV_IO_STDOUT) | EVENT_BIT(EV_IO_STDERR), take_output,
                         &x, err);

    mask_stream_end(&x.mask, &x.tail);
    keep_ends(&x, 0);
    if (x.head.len) {
        html(p, "<pre class=terminal>");
        put_without_colours(p, &x.head);
        if (x.skipped)
            html(p, "</pre><p class=cut>%t not shown.</p><pre class=terminal>",
                 format_size(x.skipped).text);
        put_without_colours(p, &x.tail);
        html(p, "</pre>");
    }
    if (rc == -ENODATA)
        html(p, "<p class=cut>Output from here on was erased or not kept.</p>");
    else if (rc == 0 && !x.head.len)
        html(p, "<p class=none>The run printed nothing.</p>");
    buf_free(&x.head);
    buf_free(&x.tail);
    return rc == -ENODATA ? 0 : rc;
}
