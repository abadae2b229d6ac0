/* Words what a job reached, and what it was refused. */
#include "cli/report_state.h"

#include "base/mem.h"
#include "runner/policy/network.h"
#include "store/describe.h"

/*
 * A peer's line is that of its connections: look-ups and requests that went well would repeat it.
 * The C library tries sockets that are not there on every look-up of a user or a host.
 */
static bool is_traffic(const struct summary_connection *c)
{
    bool ok = strcmp(c->result, "ok") == 0;

    if (span_is(span_of(c->verdict), "denied") || (!ok && span_is(span_of(c->protocol), "unix")))
        return false;
    return !ok || (strcmp(c->kind, "net.dns") != 0 && strcmp(c->kind, "net.http") != 0);
}

static void say_connection(struct report *r, const struct summary_connection *c)
{
    AUTO(buf_free) struct buf peer = { 0 };
    AUTO(buf_free) struct buf note = { 0 };
    bool listens = strcmp(c->kind, "net.listen") == 0, failed = strcmp(c->result, "ok") != 0;

    buf_add_text(&peer, listens                           ? "listened on "
                        : strcmp(c->kind, "net.dns") == 0 ? "look-up of "
                                                          : "");
    describe_peer(&peer, span_of(c->host), span_of(c->address), c->port);
    buf_printf(&note, "%s%s%s", c->verdict ?: "", c->protocol ? " " : "", c->protocol ?: "");
    if (failed)
        buf_printf(&note, ", failed with %s", c->result);
    if (c->count > 1)
        report_add_part(&note, counted(c->count, "time", "times").text);
    if (c->bytes_sent || c->bytes_received)
        buf_printf(&note, ", sent %s, received %s", format_size(c->bytes_sent).text,
                   format_size(c->bytes_received).text);
    sheet_item(&r->sheet, failed ? COLOR_YELLOW : COLOR_NONE, peer.data, note.data);
    if (failed && c->reason)
        sheet_line(&r->sheet, COLOR_YELLOW, "%s%s", c->reason,
                   strcmp(c->result, "EKEYREJECTED") == 0 ? "; --ca FILE trusts another authority"
                                                          : "");
}

void report_network(struct report *r)
{
    size_t seen = 0;
    uint64_t requests = 0;

    r->sheet.label = "Network";
    for (size_t i = 0; i < r->s->connection_count; i++) {
        const struct summary_connection *c = &r->s->connections[i];

        if (is_traffic(c) && (seen++ < SHORT_LIST || r->all))
            say_connection(r, c);
        requests += strcmp(c->kind, "net.http") == 0 ? c->count : 0;
    }
    report_more(r, r->all || seen < SHORT_LIST ? 0 : seen - SHORT_LIST, "events", " --kind net");
    if (requests)
        sheet_line(&r->sheet, COLOR_DIM, "%s: sandtape http %.8s",
                   counted(requests, "request", "requests").text, r->start->id);
}

/* The flag that would allow a destination, or else the rule that refused it. */
static void add_cause(struct tape *t, const struct summary_denial *d, struct buf *method,
                      struct buf *note)
{
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;
    AUTO(buf_free) struct buf flag = { 0 };
    struct event e;

    if (tape_events(t, d->seq, &c, NULL) < 0 || tape_next(c, &e, NULL) <= 0)
        return;
    buf_add_span(method, event_bytes(&e, FIELD_METHOD));
    if (network_allow_flag(&e, &flag))
        buf_printf(note, "%s%s allows it", note->len ? "; " : "", buf_text(&flag));
    else if (d->detail)
        buf_printf(note, "%s%s", note->len ? "; " : "", d->detail);
}

static void say_denial(struct report *r, const struct summary_denial *d)
{
    static const char *const phrases[][2] = {
        { "syscall.denied", "system call" }, { "net.dns", "look-up of" },
        { "net.connect", "connection to" },  { "net.datagram", "datagram to" },
        { "net.listen", "listening on" },    { "net.http", "request for" },
        { "net.close", "traffic with" },     { "process.exec", "running" },
        { "file.read", "reading" },          { "file.delete", "deleting" },
        { "dir.delete", "deleting" },        { "file.rename", "renaming" },
        { "file.attr", "changing" },
    };
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(buf_free) struct buf note = { 0 };
    const char *phrase = "writing";
    bool network = span_starts(span_of(d->kind), "net.");

    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strcmp(d->kind, phrases[i][0]) == 0)
            phrase = phrases[i][1];
    if (!network)
        report_add_part(&note, d->result);
    if (d->count > 1)
        report_add_part(&note, counted(d->count, "time", "times").text);
    if (network)
        add_cause(r->s->tape, d, &text, &note);
    buf_printf(&text, "%s ", text.len ? "" : phrase);
    describe_path(&text, span_of(d->target), r->start->workspace);
    sheet_item(&r->sheet, COLOR_RED, text.data, note.data);
}

/* Refused destinations and calls come before refused files, of which there can be many. */
void report_denials(struct report *r)
{
    size_t room = report_shown(r, r->s->denial_count, SHORT_LIST);
    uint64_t said = 0;

    r->sheet.label = "Blocked";
    for (int files = 0; files < 2; files++) {
        for (size_t i = 0; i < r->s->denial_count && room; i++) {
            const struct summary_denial *d = &r->s->denials[i];

            if ((d->target[0] == '/') != files)
                continue;
            say_denial(r, d);
            said += d->count;
            room--;
        }
    }
    report_more(r, r->s->counts.denials - MIN(said, r->s->counts.denials), "events", " --failed");
}
