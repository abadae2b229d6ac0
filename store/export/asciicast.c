/* The job's output as an asciicast of version 2, which every player reads. Input is left out. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "store/export/defuse.h"
#include "store/export/exporter.h"
#include "store/json.h"
#include "store/mask.h"

/*
 * Masking holds back an unfinished line, but keeps lengths. So each frame waits here until its
 * bytes come out of the mask, and typing keeps its pace.
 */
struct frame {
    int64_t time_ns;
    size_t len;
    char size[48]; /* set for a resize, which has no bytes */
};

struct cast {
    struct exporter exporter;
    struct error *err;
    int64_t started_ns, now_ns;
    struct defuser defuser;
    struct mask_stream mask;
    struct buf clean, masked;
    struct frame *frames;
    size_t frame_count;
};

static void add_line(struct cast *c, int64_t time_ns, char code, struct span data)
{
    uint64_t us =
        time_ns > c->started_ns ? ((uint64_t)time_ns - (uint64_t)c->started_ns) / 1000 : 0;

    buf_printf(&c->exporter.text, "[%" PRIu64 ".%06u,\"%c\",", us / 1000000,
               (unsigned)(us % 1000000), code);
    json_write_string(&c->exporter.text, data);
    buf_add_text(&c->exporter.text, "]\n");
}

static int release_frames(struct cast *c)
{
    struct span ready = buf_span(&c->masked), data;
    size_t done = 0;

    for (; done < c->frame_count && span_take(&ready, c->frames[done].len, &data); done++) {
        const struct frame *f = &c->frames[done];

        add_line(c, f->time_ns, f->len ? 'o' : 'r', f->len ? data : span_of(f->size));
    }
    if (done) {
        c->frame_count -= done;
        memmove(c->frames, c->frames + done, c->frame_count * sizeof(*c->frames));
    }
    if (ready.len < c->masked.len) {
        memmove(c->masked.data, ready.data, ready.len);
        buf_resize(&c->masked, ready.len);
    }
    return exporter_flush(&c->exporter, false, c->err);
}

static int add_piece(void *context, const void *data, size_t len)
{
    struct cast *c = context;

    buf_clear(&c->clean);
    defuse(&c->defuser, span_from(data, data ? len : 0), &c->clean);
    if (c->clean.len == 0)
        return 0;
    *ARRAY_PUSH(c->frames, c->frame_count) =
        (struct frame){ .time_ns = c->now_ns, .len = c->clean.len };
    mask_stream_write(&c->mask, buf_span(&c->clean), &c->masked);
    return release_frames(c);
}

static int add_event(struct cast *c, const struct event *e)
{
    static const char missing[] = "[output that was erased or never kept]\r\n";
    struct content_ref ref;

    c->now_ns = e->time_ns;
    if (e->kind == EV_IO_RESIZE) {
        struct frame *f = ARRAY_PUSH(c->frames, c->frame_count);

        f->time_ns = e->time_ns;
        snprintf(f->size, sizeof(f->size), "%" PRId64 "x%" PRId64, event_int(e, FIELD_COLUMNS),
                 event_int(e, FIELD_ROWS));
        return release_frames(c);
    }
    int rc = event_content(e, &ref)
                 ? tape_content(c->exporter.job->tape, &ref, add_piece, c, c->err)
                 : 0;

    return rc == -ENODATA ? add_piece(c, missing, strlen(missing)) : rc;
}

static int add_header(struct cast *c, struct tape_cursor *cursor)
{
    const struct run_start *start = tape_start(c->exporter.job->tape);
    struct event e;

    tape_cursor_only(cursor, EVENT_BIT(EV_IO_RESIZE));
    int rc = tape_next(cursor, &e, c->err);
    int64_t columns = rc > 0 ? event_int(&e, FIELD_COLUMNS) : 0;
    int64_t rows = rc > 0 ? event_int(&e, FIELD_ROWS) : 0;

    buf_printf(&c->exporter.text,
               "{\"version\":2,\"width\":%" PRId64 ",\"height\":%" PRId64 ",\"timestamp\":%" PRId64,
               columns > 0 ? columns : 80, rows > 0 ? rows : 24, start->started_ns / NS_PER_S);
    exporter_command(&c->clean, buf_span(&start->argv));
    exporter_member(&c->exporter.text, "command", buf_span(&c->clean));
    exporter_member(&c->exporter.text, "title",
                    span_of(tape_citation(c->exporter.job->tape) ?: start->id));
    buf_add_text(&c->exporter.text, "}\n");
    return rc;
}

int export_asciicast(const struct export_job *job, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct cast c = {
        .exporter.job = job,
        .err = err,
        .started_ns = tape_start(job->tape)->started_ns,
        .defuser.add_returns = !tape_start(job->tape)->terminal,
    };
    struct event e;
    int rc = tape_events(job->tape, 1, &cursor, err);

    if (rc == 0 && (rc = add_header(&c, cursor)) >= 0) {
        tape_cursor_only(cursor, EVENT_BIT(EV_IO_STDOUT) | EVENT_BIT(EV_IO_STDERR) |
                                     EVENT_BIT(EV_IO_RESIZE));
        tape_cursor_seek(cursor, 1);
    }
    while (rc >= 0 && (rc = tape_next(cursor, &e, err)) > 0)
        rc = add_event(&c, &e);
    mask_stream_end(&c.mask, &c.masked);
    if (rc == 0)
        rc = release_frames(&c);
    if (rc == 0)
        rc = exporter_flush(&c.exporter, true, err);
    exporter_free(&c.exporter);
    buf_free(&c.clean);
    buf_free(&c.masked);
    free(c.frames);
    return rc;
}
