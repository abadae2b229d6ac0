/* Pairs the facts of two trails, closest likeness first. What stays unequal is a difference. */
#include "replay/rerun/differences.h"

#include <signal.h>

#include "base/mem.h"
#include "base/units.h"
#include "replay/rerun/excerpt.h"

enum {
    MAX_EXCERPTS = 20, /* of each aspect */
    MAX_EXCERPT_BYTES = 64 << 20,
    MAX_STREAM_BYTES = 256 << 20,
};

struct pairing {
    const struct fact *partner;
    bool equal;
    uint64_t position;    /* for the second run's: where the first run had got to */
    struct pairing *next; /* with the same key */
};

struct finder {
    const struct trail *trails[2];
    struct pairing *pairings[2];
    bool is_replay;
    uint64_t harmless[FACT_KINDS], renamed;
    struct differences *out;
};

static const enum aspect aspect_of[FACT_KINDS] = {
    [FACT_INPUT] = ASPECT_INPUTS,     [FACT_PROGRAM] = ASPECT_PROGRAMS,
    [FACT_COMMAND] = ASPECT_COMMANDS, [FACT_ENDING] = ASPECT_COMMANDS,
    [FACT_CONTACT] = ASPECT_REQUESTS, [FACT_REQUEST] = ASPECT_REQUESTS,
    [FACT_VERSION] = ASPECT_FILES,    [FACT_RESULT] = ASPECT_FILES,
};

static void pair_by(struct finder *f, enum fact_key key)
{
    const struct trail *a = f->trails[0], *b = f->trails[1];
    struct map waiting = { 0 };

    for (size_t i = b->fact_count; i-- > 0;)
        if (!f->pairings[1][i].partner)
            f->pairings[1][i].next =
                map_put(&waiting, MAP_KEY(b->facts[i].keys[key]), &f->pairings[1][i]);
    for (size_t i = 0; i < a->fact_count; i++) {
        struct span name = MAP_KEY(a->facts[i].keys[key]);
        struct pairing *mine = &f->pairings[0][i];
        struct pairing *theirs = mine->partner ? NULL : map_get(&waiting, name);

        if (!theirs)
            continue;
        map_put(&waiting, name, theirs->next);
        mine->partner = &b->facts[theirs - f->pairings[1]];
        theirs->partner = &a->facts[i];
        mine->equal = theirs->equal = key <= KEY_SAME_BUT_IDS;
        f->renamed += key == KEY_SAME_BUT_IDS;
    }
    map_clear(&waiting, NULL);
}

static void pair(struct finder *f)
{
    uint64_t position = 0;

    for (size_t side = 0; side < 2; side++)
        f->pairings[side] = mem_alloc((f->trails[side]->fact_count + 1) * sizeof(struct pairing));
    for (enum fact_key key = KEY_SAME; key < FACT_KEYS; key++)
        pair_by(f, key);
    for (size_t i = 0; i < f->trails[1]->fact_count; i++) {
        struct pairing *p = &f->pairings[1][i];

        if (p->partner && p->partner->kind != FACT_RESULT)
            position = MAX(position, p->partner->seq);
        p->position = position;
    }
}

/* Whether the run's scheduling, rather than the job, decides if it has this fact. */
static bool is_up_to_chance(const struct finder *f, size_t side, const struct fact *fact,
                            bool paired)
{
    const struct trail *t = f->trails[side];
    const struct trail_process *p = trail_process(t, fact->process);

    if (fact->kind == FACT_VERSION)
        return fact->superseded && (t->parallel || t->threads);
    if (fact->kind == FACT_ENDING && paired)
        return p->signal == SIGPIPE || p->outlived || (t->signalled && trail_was_cut_short(p));
    if (fact->kind == FACT_ENDING || fact->kind == FACT_COMMAND)
        return !paired && fact->process > 1 && trail_was_cut_short(p);
    return false;
}

/* Either may be NULL. */
static bool is_harmless(const struct finder *f, const struct fact *a, const struct fact *b)
{
    enum fact_kind kind = (a ?: b)->kind;

    if (kind == FACT_VERSION && a && b)
        return is_up_to_chance(f, 0, a, true) && is_up_to_chance(f, 1, b, true);
    return (a && is_up_to_chance(f, 0, a, b)) || (b && is_up_to_chance(f, 1, b, a));
}

static bool is_beside_the_point(const struct finder *f, const struct fact *a, const struct fact *b)
{
    enum fact_kind kind = (a ?: b)->kind;

    if (!f->is_replay)
        return kind == FACT_VERSION || (kind == FACT_ENDING && !(a && b));
    /* Reading less shows in what the job then does. */
    return kind <= FACT_PROGRAM && (!b || (!a && b->contents->size == 0));
}

static void place_side(struct side *side, const struct trail *t, const struct fact *fact)
{
    const struct trail_process *p = trail_process(t, fact->process);

    side->seq = fact->seq;
    side->pid = p->pid;
    side->command = *p->command ? mem_printf("%.400s", p->command) : NULL;
}

static void set_excerpt(struct difference *d, const char *part, struct excerpt *x)
{
    d->where = mem_printf("%s%s", part, x->where);
    for (size_t side = 0; side < 2; side++) {
        AUTO(buf_free) struct buf text = { 0 };

        /* A NUL would end the text early. */
        for (size_t i = 0; i < x->sides[side].len; i++)
            buf_add_char(&text, x->sides[side].data[i] ?: '?');
        free(d->sides[side].text);
        d->sides[side].text = mem_strdup(buf_text(&text));
    }
}

static void quote_contents(const struct finder *f, struct difference *d, const struct fact *a,
                           const struct fact *b)
{
    static const char *const parts[FACT_CONTENTS] = { "request head, ", "request body, ",
                                                      "reply, " };
    AUTO(buf_free) struct buf first = { 0 };
    AUTO(buf_free) struct buf second = { 0 };
    AUTO(excerpt_free) struct excerpt x = { 0 };
    size_t count = a->kind == FACT_REQUEST ? FACT_CONTENTS : 1, i = 0;

    while (i < count && hash_equal(&a->contents[i].sha256, &b->contents[i].sha256))
        i++;
    if (i == count || a->kind == FACT_PROGRAM || (i == 2 && strcmp(a->value, b->value) != 0))
        return;
    if (tape_content_read(f->trails[0]->tape, &a->contents[i], MAX_EXCERPT_BYTES, &first, NULL) ||
        tape_content_read(f->trails[1]->tape, &b->contents[i], MAX_EXCERPT_BYTES, &second, NULL))
        return;
    if (excerpt_find(buf_span(&first), buf_span(&second), &x))
        set_excerpt(d, a->kind == FACT_REQUEST ? parts[i] : "", &x);
}

static void add_facts(struct finder *f, const struct fact *a, const struct fact *b,
                      uint64_t position)
{
    const struct fact *either = a ?: b;
    bool akin = a && b && strcmp(a->subject, b->subject) != 0;
    const char *subject = !akin                          ? either->subject
                          : either->kind == FACT_COMMAND ? "a command's arguments"
                                                         : "a request's URL";
    struct difference *d = differences_add(f->out, aspect_of[either->kind], subject,
                                           !a     ? NULL
                                           : akin ? a->subject
                                                  : a->value,
                                           !b     ? NULL
                                           : akin ? b->subject
                                                  : b->value);

    if (!d)
        return;
    d->position = position;
    if (a)
        place_side(&d->sides[0], f->trails[0], a);
    if (b)
        place_side(&d->sides[1], f->trails[1], b);
    if (!akin && a && b && a->contents && b->contents && f->out->totals[d->aspect] <= MAX_EXCERPTS)
        quote_contents(f, d, a, b);
}

/* The last version of a file and the file as the run left it make one difference. */
static bool repeats_last(const struct finder *f, const struct fact *fact, uint64_t position)
{
    const struct difference *last = f->out->count ? &f->out->items[f->out->count - 1] : NULL;

    return fact->kind == FACT_RESULT && last && last->aspect == ASPECT_FILES &&
           last->position == position && strcmp(last->subject, fact->subject) == 0;
}

static void consider(struct finder *f, const struct fact *a, const struct fact *b,
                     uint64_t position)
{
    if (is_beside_the_point(f, a, b) || repeats_last(f, a ?: b, position))
        return;
    if (is_harmless(f, a, b))
        f->harmless[(a ?: b)->kind]++;
    else
        add_facts(f, a, b, position);
}

/* Both runs are walked in step, so that what is listed is what came first. */
static void add_unequal_facts(struct finder *f)
{
    const struct trail *a = f->trails[0], *b = f->trails[1];

    for (size_t i = 0, j = 0; i <= a->fact_count; i++) {
        uint64_t seq = i < a->fact_count ? a->facts[i].seq : UINT64_MAX;

        for (; j < b->fact_count && (i == a->fact_count || f->pairings[1][j].position < seq); j++)
            if (!f->pairings[1][j].partner)
                consider(f, NULL, &b->facts[j], f->pairings[1][j].position);
        if (i == a->fact_count)
            break;
        enum fact_kind kind = a->facts[i].kind;

        f->out->checked[aspect_of[kind]] += kind != FACT_ENDING && kind != FACT_CONTACT &&
                                            kind != (f->is_replay ? FACT_RESULT : FACT_VERSION);
        if (!f->pairings[0][i].equal)
            consider(f, &a->facts[i], f->pairings[0][i].partner, seq);
    }
}

/* The event that holds a byte of a stream; 0 if the stream is shorter. */
static uint64_t seq_of_byte(struct tape *t, enum event_kind kind, uint64_t offset)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;

    if (tape_events(t, 1, &cursor, NULL) < 0)
        return 0;
    tape_cursor_only(cursor, EVENT_BIT(kind));
    for (uint64_t total = 0; tape_next(cursor, &e, NULL) > 0;)
        if ((total += (uint64_t)event_int(&e, FIELD_SIZE)) > offset)
            return e.seq;
    return 0;
}

static void place_in_stream(const struct finder *f, struct difference *d, enum event_kind kind,
                            uint64_t offset)
{
    for (size_t side = 0; side < 2; side++)
        d->sides[side].seq = seq_of_byte(f->trails[side]->tape, kind, offset);
    d->position = d->sides[0].seq;
    for (size_t i = 0; !d->sides[0].seq && i < f->trails[1]->fact_count; i++)
        if (f->trails[1]->facts[i].seq < d->sides[1].seq)
            d->position = f->pairings[1][i].position;
}

static int compare_stream(struct finder *f, size_t number, struct error *err)
{
    static const char *const names[] = { "standard input", "standard output", "standard error" };
    const struct trail_stream *a = &f->trails[0]->streams[number];
    const struct trail_stream *b = &f->trails[1]->streams[number];
    enum event_kind kind = EV_IO_STDIN + number;
    AUTO(buf_free) struct buf first = { 0 };
    AUTO(buf_free) struct buf second = { 0 };
    AUTO(excerpt_free) struct excerpt x = { 0 };
    bool lost = a->lost || b->lost;
    int rc = 0;

    f->out->output_unchecked |= lost;
    if (lost ? a->bytes == b->bytes : hash_equal(&a->sha256, &b->sha256))
        return 0;
    if (!lost && ((rc = tape_output_read(f->trails[0]->tape, EVENT_BIT(kind), MAX_STREAM_BYTES,
                                         &first, err)) ||
                  (rc = tape_output_read(f->trails[1]->tape, EVENT_BIT(kind), MAX_STREAM_BYTES,
                                         &second, err))))
        return rc;
    bool shuffled = a->shared && b->shared && first.len == a->bytes && second.len == b->bytes &&
                    excerpt_same_bytes(buf_span(&first), buf_span(&second));

    if (shuffled && excerpt_same_lines(buf_span(&first), buf_span(&second))) {
        AUTO(mem_drop)
        char *note = mem_printf("Processes that ran side by side wrote the same lines to %s in "
                                "another order.",
                                names[number]);

        strlist_add(&f->out->harmless, note);
        return 0;
    }
    struct difference *d =
        differences_add(f->out, number ? ASPECT_OUTPUT : ASPECT_INPUTS, names[number],
                        format_size(a->bytes).text, format_size(b->bytes).text);
    bool found = excerpt_find(buf_span(&first), buf_span(&second), &x);

    f->out->interleaved += shuffled;
    if (d && found)
        set_excerpt(d, "", &x);
    if (d)
        place_in_stream(f, d, kind, found ? x.offset : first.len);
    return 0;
}

static void compare_endings(struct finder *f)
{
    AUTO(mem_drop) char *a = ending_text(tape_end(f->trails[0]->tape));
    AUTO(mem_drop) char *b = ending_text(tape_end(f->trails[1]->tape));

    f->out->checked[ASPECT_EXIT] = 1;
    if (strcmp(a, b) == 0)
        return;
    struct difference *d = differences_add(f->out, ASPECT_EXIT, "exit status", a, b);

    d->position = UINT64_MAX;
    for (size_t side = 0; side < 2; side++) {
        uint64_t seq = trail_process(f->trails[side], 1)->exit_seq;

        d->sides[side].seq = seq == UINT64_MAX ? 0 : seq;
    }
}

static void note_harmless(struct finder *f)
{
    if (f->renamed)
        strlist_add(&f->out->harmless, "Some processes got their IDs in another order, which shows "
                                       "in the names that they made from them.");
    if (f->harmless[FACT_COMMAND] || f->harmless[FACT_ENDING])
        strlist_add(&f->out->harmless, "Some processes that were cut short, by a closed pipe, a "
                                       "signal or the job's end, got a different distance.");
    if (f->harmless[FACT_VERSION])
        strlist_add(&f->out->harmless, "Some files that were being added to went through other "
                                       "states on their way to the same content.");
}

static int find(struct finder *f, struct error *err)
{
    int rc = 0;

    pair(f);
    /* Typed or piped, a replay's input is the recorded one, as far as the job reads it. */
    for (size_t number = f->is_replay; number < 3 && rc == 0; number++)
        rc = compare_stream(f, number, err);
    add_unequal_facts(f);
    f->out->checked[ASPECT_OUTPUT] =
        f->trails[0]->streams[1].bytes + f->trails[0]->streams[2].bytes;
    compare_endings(f);
    note_harmless(f);
    free(f->pairings[0]);
    free(f->pairings[1]);
    return rc;
}

/* What only the second run has lies after the event at its position, not at it. */
static int by_position(const void *left, const void *right)
{
    const struct difference *a = left, *b = right;

    if (a->position != b->position)
        return a->position < b->position ? -1 : 1;
    if (!a->sides[0].seq != !b->sides[0].seq)
        return a->sides[0].seq ? -1 : 1;
    if (a->sides[1].seq != b->sides[1].seq)
        return a->sides[1].seq < b->sides[1].seq ? -1 : 1;
    return a->aspect != b->aspect ? (int)a->aspect - (int)b->aspect
                                  : strcmp(a->subject, b->subject);
}

/* What both runs have says more than what only one has. */
static int by_aspect(const void *left, const void *right)
{
    const struct difference *a = left, *b = right;
    bool a_both = a->sides[0].text && a->sides[1].text,
         b_both = b->sides[0].text && b->sides[1].text;

    if (a->aspect != b->aspect)
        return (int)a->aspect - (int)b->aspect;
    return a_both != b_both ? b_both - a_both : by_position(a, b);
}

int differences_of_replay(const struct trail *original, const struct trail *replay,
                          struct differences *out, struct error *err)
{
    int rc = find(&(struct finder){ { original, replay }, .is_replay = true, .out = out }, err);

    if (out->count)
        qsort(out->items, out->count, sizeof(*out->items), by_position);
    return rc;
}

int differences_of_runs(const struct trail *a, const struct trail *b, struct differences *out,
                        struct error *err)
{
    int rc = find(&(struct finder){ { a, b }, .out = out }, err);

    differences_add_setting(a, b, out);
    if (out->count)
        qsort(out->items, out->count, sizeof(*out->items), by_aspect);
    return rc;
}
