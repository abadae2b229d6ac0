/* Gathers output into bursts, and counts it against the limit. */
#include "runner/transcript.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"

enum {
    BURST_MS = 10,
    BURST_BYTES = 1 << 20,
    TAIL_BYTES = 4096,
};

struct transcript {
    struct recorder *recorder;
    struct redactor *redactor;
    struct watch *timer;
    enum event_kind burst_kind;
    struct buf burst;
    struct buf tail;
    int64_t flushed_ns;
    uint64_t room_bytes;
    bool overflowed;
};

static void burst_over(void *context)
{
    transcript_flush(context);
}

struct transcript *transcript_new(struct loop *loop, struct recorder *recorder,
                                  struct redactor *redactor, uint64_t output_limit_bytes)
{
    struct transcript *t = mem_alloc(sizeof(*t));

    t->recorder = recorder;
    t->redactor = redactor;
    t->timer = watch_timer(loop, burst_over, t);
    t->room_bytes = output_limit_bytes ? output_limit_bytes : UINT64_MAX;
    return t;
}

void transcript_free(struct transcript *t)
{
    if (!t)
        return;
    buf_free(&t->burst);
    buf_free(&t->tail);
    free(t);
}

static void keep_tail(struct buf *tail, struct span bytes)
{
    size_t added = MIN(bytes.len, TAIL_BYTES);
    size_t kept = MIN(tail->len, TAIL_BYTES - added);

    if (kept < tail->len) {
        memmove(tail->data, tail->data + tail->len - kept, kept);
        buf_resize(tail, kept);
    }
    buf_add(tail, bytes.data + bytes.len - added, added);
}

void transcript_flush(struct transcript *t)
{
    if (t->burst.len == 0)
        return;
    watch_set(t->timer, false);
    recorder_sync(t->recorder);
    redactor_io(t->redactor, t->burst_kind, buf_span(&t->burst));
    keep_tail(&t->tail, buf_span(&t->burst));
    buf_clear(&t->burst);
    t->flushed_ns = clock_monotonic_ns();
}

void transcript_input(struct transcript *t, struct span bytes)
{
    transcript_flush(t);
    if (t->recorder)
        recorder_sync(t->recorder);
    redactor_io(t->redactor, EV_IO_STDIN, bytes);
}

void transcript_keys(struct transcript *t, struct span bytes)
{
    transcript_flush(t);
    redactor_keys(t->redactor, bytes);
}

struct span transcript_output(struct transcript *t, enum event_kind kind, struct span bytes)
{
    if (bytes.len > t->room_bytes) {
        bytes.len = t->room_bytes;
        t->overflowed = true;
    }
    t->room_bytes -= bytes.len;
    if (kind != t->burst_kind)
        transcript_flush(t);
    t->burst_kind = kind;
    buf_add_span(&t->burst, bytes);
    /* After a silence nothing waits, so that a lone line keeps its place among the job's events. */
    if (t->burst.len >= BURST_BYTES || clock_monotonic_ns() - t->flushed_ns >= BURST_MS * NS_PER_MS)
        transcript_flush(t);
    else
        watch_within(t->timer, BURST_MS);
    return bytes;
}

void transcript_resize(struct transcript *t, int columns, int rows)
{
    struct event e = { .kind = EV_IO_RESIZE };

    transcript_flush(t);
    event_set_int(&e, FIELD_COLUMNS, columns);
    event_set_int(&e, FIELD_ROWS, rows);
    sink_emit(redactor_sink(t->redactor), &e);
}

bool transcript_overflowed(const struct transcript *t)
{
    return t->overflowed;
}

struct span transcript_tail(const struct transcript *t)
{
    return buf_span(&t->tail);
}
