/*
 * A job as server-sent events. The feed follows the state and the tape on disk, so a client that is
 * slow, late or back after a break misses nothing and holds nothing up.
 */
#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/api/routes.h"
#include "store/describe.h"
#include "store/mask.h"

#define OUTPUT_KINDS (EVENT_BIT(EV_IO_STDOUT) | EVENT_BIT(EV_IO_STDERR))
#define HEARTBEAT_NS (15 * NS_PER_S)

enum {
    POLL_MS = 100,
    FLUSH_BYTES = 32 << 10,
    MAX_WRITE_BYTES = 16 << 20,
};

struct follower {
    struct feed *feed;
    struct reading *reading;
    struct broker_db *db;
    struct tape *tape;
    struct tape_cursor *cursor;
    struct mask_stream output[2]; /* each holds back an unfinished line */
    char status[32];              /* as last told */
    struct buf text;
    int64_t sent_ns;
};

static const char *const stream_names[] = { "stdout", "stderr" };

static void follower_free(struct follower *f)
{
    tape_cursor_drop(&f->cursor);
    tape_drop(&f->tape);
    broker_db_free(f->db);
    for (size_t i = 0; i < COUNT_OF(f->output); i++)
        mask_stream_end(&f->output[i], &f->text);
    buf_free(&f->text);
}

static int flush(struct follower *f)
{
    if (f->text.len == 0 && clock_monotonic_ns() - f->sent_ns < HEARTBEAT_NS)
        return 0;
    if (f->text.len == 0)
        buf_add_text(&f->text, ":\n\n");
    int rc = feed_write(f->feed, f->text.data, f->text.len);

    buf_clear(&f->text);
    f->sent_ns = clock_monotonic_ns();
    return rc;
}

/* Takes `value`. JSON has no raw line break, so a job's text cannot forge a message. */
static void add_message(struct follower *f, const char *name, json_t *value)
{
    buf_printf(&f->text, "event: %s\ndata: ", name);
    json_write(&f->text, value, false);
    buf_add_text(&f->text, "\n\n");
    json_decref(value);
}

/* A client resumes after the last ID that it saw, so there is none while output is held back. */
static void add_id(struct follower *f, const struct event *e)
{
    if (f->output[0].held.len == 0 && f->output[1].held.len == 0)
        buf_printf(&f->text, "id: %ju\n", (uintmax_t)e->seq);
}

static void add_text(struct follower *f, size_t stream, struct span text)
{
    json_t *value = json_object();

    json_set_bytes(value, "text", text);
    add_message(f, stream_names[stream], value);
}

static int add_event(struct follower *f, const struct event *e, struct error *err)
{
    AUTO(buf_free) struct buf bytes = { 0 };
    AUTO(buf_free) struct buf masked = { 0 };
    struct content_ref content;
    size_t stream = e->kind == EV_IO_STDERR;
    int rc = -ENODATA;

    if ((EVENT_BIT(e->kind) & OUTPUT_KINDS) && event_content(e, &content))
        rc = tape_content_read(f->tape, &content, MAX_WRITE_BYTES, &bytes, err);
    /* Output that was erased or not kept still shows, as the event that names it. */
    if (rc == -ENODATA) {
        add_id(f, e);
        buf_add_text(&f->text, "event: event\ndata: ");
        event_write_json(&f->text, e);
        buf_add_text(&f->text, "\n\n");
        return 0;
    }
    mask_stream_write(&f->output[stream], buf_span(&bytes), &masked);
    if (masked.len) {
        add_id(f, e);
        add_text(f, stream, buf_span(&masked));
    }
    return rc;
}

static int catch_up(struct follower *f, struct error *err)
{
    const struct reading *r = f->reading;
    struct event e;
    int rc;

    if (f->tape)
        rc = tape_refresh(f->tape, err);
    else if (!r->job.started_ns || broker_tape_bytes(r->store, r->job.id) == 0)
        return 0;
    else if ((rc = tape_open(r->store, r->job.id, &f->tape, err)) == 0)
        rc = tape_events(f->tape, (uint64_t)r->after + 1, &f->cursor, err);
    if (rc >= 0 && r->kinds)
        tape_cursor_only(f->cursor, r->kinds);
    while (rc >= 0 && (rc = tape_next(f->cursor, &e, err)) > 0) {
        rc = add_event(f, &e, err);
        if (rc >= 0 && f->text.len > FLUSH_BYTES)
            rc = flush(f);
    }
    return rc;
}

static int finish(struct follower *f, struct error *err)
{
    json_t *view = NULL;

    for (size_t i = 0; i < COUNT_OF(f->output); i++) {
        AUTO(buf_free) struct buf rest = { 0 };

        mask_stream_end(&f->output[i], &rest);
        if (rest.len)
            add_text(f, i, buf_span(&rest));
    }
    int rc = job_view_whole(f->reading->store, &f->reading->job, &view, err);

    if (rc < 0)
        return rc;
    add_message(f, "end", view);
    return flush(f);
}

static int refresh_job(struct follower *f, struct error *err)
{
    struct job *j = &f->reading->job, fresh = { 0 };
    int rc = f->db ? 0 : broker_db_open(f->reading->store, &f->db, err);

    if (rc == 0 && (rc = job_find(f->db, j->tenant, j->id, &fresh, err)) > 0) {
        job_free(j);
        *j = fresh;
    }
    return rc;
}

static int write_stream(struct feed *feed, void *reading, struct error *err)
{
    AUTO(follower_free) struct follower f = { .feed = feed, .reading = reading };
    const struct job *j = &f.reading->job;
    int rc = feed_begin(feed, 200, "text/event-stream", FEED_ENDLESS);

    /* The job is read before the tape, so that once it has ended the tape is whole. */
    while (rc >= 0) {
        if (j->phase != PHASE_ENDED && strcmp(f.status, j->status) != 0)
            add_message(&f, "status", json_pack("{ss}", "status", j->status));
        memcpy(f.status, j->status, sizeof(f.status));
        if ((rc = catch_up(&f, err)) < 0)
            break;
        if (j->phase == PHASE_ENDED)
            return finish(&f, err);
        if ((rc = flush(&f)) == 0 && (rc = feed_pause(feed, POLL_MS)) == 0)
            rc = refresh_job(&f, err);
    }
    return rc;
}

void get_job_events(struct call *c)
{
    const char *resumed = http_fields_get(c->request->headers, "Last-Event-ID");
    const char *kinds = call_parameter(c, "kind");
    AUTO(event_filter_free) struct event_filter filter = { 0 };
    struct error err = { 0 };
    int64_t after = 0;

    if (!call_number(c, "after", 0, INT64_MAX - 1, &after))
        return;
    if (resumed && parse_integer(resumed, 0, INT64_MAX - 1, &after, &err) < 0)
        reply_problem(c->request, PROBLEM_MALFORMED, "Last-Event-ID: %s", err.text);
    else if (kinds && event_filter_add_kinds(&filter, kinds, &err) < 0)
        reply_problem(c->request, PROBLEM_MALFORMED, "kind: %s", err.text);
    else
        reading_start(c, &(struct reading){ .kinds = filter.kinds, .after = after }, write_stream);
}
