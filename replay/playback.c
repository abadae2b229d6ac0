/* See playback.h. Output is masked before it is emulated. */
#include "replay/playback.h"

#include "base/clock.h"
#include "base/mem.h"
#include "store/mask.h"

enum {
    DEFAULT_ROWS = 24,
    DEFAULT_COLUMNS = 80,
    /* How much output a seek goes through. A full-screen program may have drawn long ago. */
    PIPE_WINDOW_BYTES = 1 << 20,
    TERMINAL_WINDOW_BYTES = 32 << 20,
    CUE_COST_BYTES = 64, /* what fetching one piece costs, counted as output */
    MAX_PIECE_BYTES = 16 << 20,
    LOOKAHEAD_CUES = 256,
    STEP_BYTES = 16 << 10, /* between looks at the clock */
};

/* One piece of output, or a change of size. */
struct cue {
    uint64_t seq;
    uint64_t cost_before; /* of all earlier cues */
    struct hash sha256;
    uint32_t size;
    uint16_t rows, columns; /* in force from this cue on */
    uint8_t kept;
};

/* A screen, and how far it has got. */
struct take {
    struct screen *screen;
    size_t first, next, read;       /* cues */
    size_t lengths[LOOKAHEAD_CUES]; /* of those from `next` to `read`; a ring */
    struct mask_stream mask;
    struct buf masked; /* what the mask has given back */
    size_t whole;      /* bytes of it that are final; the rest is from a copy */
    size_t taken;      /* bytes of it that have been shown */
    struct buf piece;  /* of the cue before `next` */
    size_t piece_done;
};

struct playback {
    struct tape *tape;
    bool pipe;
    int rows, columns; /* of the viewer for a pipe; otherwise the latest recorded */
    struct cue *cues;
    size_t count;
    uint64_t cost;
    struct take shown, coming; /* going back starts afresh, out of sight */
    bool refit;
};

static void take_free(struct take *take)
{
    screen_free(take->screen);
    buf_free(&take->mask.held);
    buf_free(&take->masked);
    buf_free(&take->piece);
    *take = (struct take){ 0 };
}

struct playback *playback_new(struct tape *t)
{
    struct playback *p = mem_alloc(sizeof(*p));

    p->tape = t;
    p->pipe = !tape_start(t)->terminal;
    p->rows = DEFAULT_ROWS;
    p->columns = DEFAULT_COLUMNS;
    p->shown.screen = screen_new(p->rows, p->columns, p->pipe);
    return p;
}

void playback_free(struct playback *p)
{
    if (!p)
        return;
    take_free(&p->shown);
    take_free(&p->coming);
    free(p->cues);
    free(p);
}

void playback_note(struct playback *p, const struct event *e)
{
    struct content_ref ref = { 0 };
    int64_t rows = event_int(e, FIELD_ROWS), columns = event_int(e, FIELD_COLUMNS);

    if (e->kind == EV_IO_RESIZE && !p->pipe && rows > 0 && columns > 0) {
        p->rows = (int)MIN(rows, (int64_t)SCREEN_MAX_SIDE);
        p->columns = (int)MIN(columns, (int64_t)SCREEN_MAX_SIDE);
    } else if ((e->kind != EV_IO_STDOUT && e->kind != EV_IO_STDERR) || !event_content(e, &ref)) {
        return;
    }
    struct cue *cue = ARRAY_PUSH(p->cues, p->count);

    *cue = (struct cue){ e->seq,  p->cost,    ref.sha256, MIN(ref.size, (uint64_t)UINT32_MAX),
                         p->rows, p->columns, ref.kept };
    p->cost += cue->size + CUE_COST_BYTES;
}

void playback_fit(struct playback *p, int rows, int columns)
{
    if (!p->pipe || (rows == p->rows && columns == p->columns))
        return;
    p->rows = rows;
    p->columns = columns;
    p->refit = true;
    take_free(&p->coming);
}

/* How many cues have a `seq`, or a cost before them, of at most `value`. */
static size_t count_through(const struct playback *p, uint64_t value, bool by_cost)
{
    size_t low = 0, high = p->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if ((by_cost ? p->cues[middle].cost_before : p->cues[middle].seq) <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The cue to start from, for the screen after `end` of them. */
static size_t window_start(const struct playback *p, size_t end)
{
    uint64_t window = p->pipe ? PIPE_WINDOW_BYTES : TERMINAL_WINDOW_BYTES;
    uint64_t cost = end < p->count ? p->cues[end].cost_before : p->cost;

    return cost > window ? count_through(p, cost - window, true) - 1 : 0;
}

/* Reads one more cue into the mask, which gives back the lines that are whole. */
static void read_ahead(struct playback *p, struct take *take)
{
    const struct cue *cue = &p->cues[take->read];
    struct content_ref ref = { .sha256 = cue->sha256, .size = cue->size, .kept = cue->kept };
    AUTO(buf_free) struct buf raw = { 0 };
    struct error err;
    int rc = cue->size ? tape_content_read(p->tape, &ref, MAX_PIECE_BYTES, &raw, &err) : 0;

    if (rc < 0 || raw.len < cue->size) {
        buf_clear(&raw);
        buf_printf(&raw, "\r\n\033[7m[%u bytes of output are %s]\033[27m\r\n", cue->size,
                   rc == -ENODATA ? "not on the tape"
                   : rc < 0       ? "unreadable"
                                  : "too many to show");
    }
    take->lengths[take->read++ % LOOKAHEAD_CUES] = raw.len;
    buf_reserve(&take->masked, 0);
    buf_resize(&take->masked, take->whole);
    mask_stream_write(&take->mask, buf_span(&raw), &take->masked);
    take->whole = take->masked.len;
}

static void drop_taken(struct take *take)
{
    size_t used = MIN(take->taken, take->whole);

    if (used == 0 || used < take->masked.len / 2)
        return;
    memmove(take->masked.data, take->masked.data + used, take->masked.len - used);
    buf_resize(&take->masked, take->masked.len - used);
    take->taken -= used;
    take->whole -= used;
}

/*
 * A token that is written a key at a time has its shape only at its end, so the mask gets the rest
 * of the line first. Where that is far off, or not there yet, a copy of the mask is finished early.
 */
static void load_next(struct playback *p, struct take *take)
{
    drop_taken(take);
    if (take->read == take->next)
        read_ahead(p, take);
    size_t from = take->taken, to = from + take->lengths[take->next % LOOKAHEAD_CUES];
    size_t limit = take->read - take->next < LOOKAHEAD_CUES / 2 ? take->next + LOOKAHEAD_CUES : 0;

    while (take->whole < to && take->read < MIN(p->count, limit))
        read_ahead(p, take);
    if (take->masked.len < to) {
        struct mask_stream copy = { .in_key = take->mask.in_key };

        buf_add_span(&copy.held, buf_span(&take->mask.held));
        mask_stream_end(&copy, &take->masked);
    }
    buf_clear(&take->piece);
    buf_add(&take->piece, buf_text(&take->masked) + from, to - from);
    take->taken = to;
    take->piece_done = 0;
    if (!p->pipe)
        screen_resize(take->screen, p->cues[take->next].rows, p->cues[take->next].columns);
    take->next++;
}

static bool advance(struct playback *p, struct take *take, size_t end, int64_t deadline_ns)
{
    while (take->next < end || take->piece_done < take->piece.len) {
        if (take->piece_done >= take->piece.len)
            load_next(p, take);
        size_t len = MIN(take->piece.len - take->piece_done, (size_t)STEP_BYTES);

        screen_write(take->screen, span_from(buf_text(&take->piece) + take->piece_done, len),
                     p->cues[take->next - 1].seq);
        take->piece_done += len;
        if (clock_monotonic_ns() >= deadline_ns)
            break;
    }
    return take->next == end && take->piece_done >= take->piece.len;
}

bool playback_seek(struct playback *p, uint64_t seq, int64_t deadline_ns)
{
    size_t end = count_through(p, seq, false), start = window_start(p, end);

    if (!p->refit && p->shown.next >= start && p->shown.next <= end) {
        take_free(&p->coming);
        return advance(p, &p->shown, end, deadline_ns);
    }
    if (!p->coming.screen || p->coming.next < start || p->coming.next > end) {
        take_free(&p->coming);
        p->coming.screen = screen_new(p->rows, p->columns, p->pipe);
        p->coming.first = p->coming.next = p->coming.read = start;
    }
    if (!advance(p, &p->coming, end, deadline_ns))
        return false;
    take_free(&p->shown);
    p->shown = p->coming;
    p->coming = (struct take){ 0 };
    p->refit = false;
    return true;
}

const struct screen *playback_screen(const struct playback *p)
{
    return p->shown.screen;
}

bool playback_is_partial(const struct playback *p)
{
    return p->shown.first > 0;
}

uint64_t playback_after(const struct playback *p, uint64_t seq)
{
    size_t through = count_through(p, seq, false);

    return through < p->count ? p->cues[through].seq : 0;
}

uint64_t playback_before(const struct playback *p, uint64_t seq)
{
    size_t before = seq ? count_through(p, seq - 1, false) : 0;

    return before ? p->cues[before - 1].seq : 0;
}
