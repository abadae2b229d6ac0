/*
 * An Aho-Corasick automaton over the patterns, behind a filter that samples four bytes in every
 * few and so skips most input unread. The input is untrusted; time is linear in it.
 */
#include "recorder/replace.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/strlist.h"

enum {
    ROOT = 0,
    GRAM_BYTES = 4,
    FILTER_BITS = 16,
    MAX_WINDOW_BYTES = 32,
    MIN_BREAKS = 4,     /* two CR LF pairs */
    HARMLESS_BYTES = 3, /* of a pattern's start, which a line of live output is not held for */
    SLICE_BYTES = 64 * 1024,
};

/* A prefix of one or more patterns. */
struct node {
    uint32_t child, sibling;
    uint32_t fallback; /* the longest proper suffix that is also a prefix */
    uint32_t match;    /* the longest suffix that is a whole pattern, or ROOT */
    uint32_t admitted; /* the longest suffix, itself included, that no guard keeps quiet about */
    uint32_t depth;
    uint32_t pattern; /* the pattern that ends here, or else one that passes through */
    unsigned char byte;
};

struct replacer {
    struct node *nodes;
    size_t node_count;
    struct strlist from, to;
    uint32_t first[256]; /* the root's children */
    size_t window;       /* no pattern is shorter */
    size_t max_breaks;   /* more line breaks in a row end an occurrence */
    bool guarded;
    uint8_t filter[(1U << FILTER_BITS) / 8];
};

static bool is_break(char c)
{
    return c == '\n' || c == '\r';
}

static uint32_t gram_at(const char *at)
{
    uint32_t gram;

    memcpy(&gram, at, sizeof(gram));
    return gram;
}

static uint32_t filter_slot(uint32_t gram)
{
    return (gram * 0x9e3779b1U) >> (32 - FILTER_BITS);
}

static bool gram_has(uint32_t gram, char c)
{
    uint32_t zeroed = gram ^ (0x01010101U * (unsigned char)c);

    return (zeroed - 0x01010101U) & ~zeroed & 0x80808080U;
}

static uint32_t child_of(const struct replacer *r, uint32_t parent, unsigned char byte)
{
    if (parent == ROOT)
        return r->first[byte];
    uint32_t n = r->nodes[parent].child;

    while (n && r->nodes[n].byte != byte)
        n = r->nodes[n].sibling;
    return n;
}

static uint32_t advance(const struct replacer *r, uint32_t state, unsigned char byte)
{
    for (;; state = r->nodes[state].fallback) {
        uint32_t next = child_of(r, state, byte);

        if (next || state == ROOT)
            return next;
    }
}

struct replacer *replacer_new(void)
{
    struct replacer *r = mem_alloc(sizeof(*r));

    ARRAY_PUSH(r->nodes, r->node_count)->depth = 0;
    r->window = MAX_WINDOW_BYTES;
    r->max_breaks = MIN_BREAKS;
    return r;
}

void replacer_free(struct replacer *r)
{
    if (!r)
        return;
    strlist_free(&r->from);
    strlist_free(&r->to);
    free(r->nodes);
    free(r);
}

void replacer_guard(struct replacer *r, bool guarded)
{
    r->guarded = guarded;
}

static void insert(struct replacer *r, const char *from, const char *to)
{
    uint32_t at = ROOT, pattern = r->from.count;
    size_t quiet_bytes = r->guarded ? strlen(from) / 2 : 0;

    for (const char *c = from; *c; c++) {
        unsigned char byte = *c;
        uint32_t next = child_of(r, at, byte);

        if (!next) {
            struct node fresh = { .sibling = r->nodes[at].child,
                                  .depth = r->nodes[at].depth + 1,
                                  .pattern = pattern,
                                  .byte = byte };

            next = r->node_count;
            *ARRAY_PUSH(r->nodes, r->node_count) = fresh;
            r->nodes[at].child = next;
            if (at == ROOT)
                r->first[byte] = next;
        }
        at = next;
        if (r->nodes[at].depth > quiet_bytes)
            r->nodes[at].admitted = at;
    }
    if (r->nodes[at].match)
        return;
    r->nodes[at].match = at;
    r->nodes[at].pattern = pattern;
    r->window = MIN(r->window, r->nodes[at].depth);
    strlist_add(&r->from, from);
    strlist_add(&r->to, to);
}

void replacer_add(struct replacer *r, struct span from, const char *to)
{
    struct buf joined_from = { 0 }, joined_to = { 0 };
    size_t breaks = 0;

    for (size_t i = 0; i < from.len; i++) {
        breaks = is_break(from.data[i]) ? breaks + 1 : 0;
        r->max_breaks = MAX(r->max_breaks, 2 * breaks);
        if (!breaks) {
            buf_add_char(&joined_from, from.data[i]);
            buf_add_char(&joined_to, to[i]);
        }
    }
    if (joined_from.len >= REPLACE_MIN_BYTES)
        insert(r, joined_from.data, joined_to.data);
    buf_free(&joined_from);
    buf_free(&joined_to);
}

void replacer_compile(struct replacer *r)
{
    uint32_t *queue = mem_alloc(r->node_count * sizeof(*queue));

    for (size_t head = 0, tail = 1; head < tail; head++) {
        uint32_t parent = queue[head];

        for (uint32_t n = r->nodes[parent].child; n; n = r->nodes[n].sibling) {
            struct node *node = &r->nodes[n];

            if (parent != ROOT)
                node->fallback = advance(r, r->nodes[parent].fallback, node->byte);
            if (!node->match)
                node->match = r->nodes[node->fallback].match;
            if (!node->admitted)
                node->admitted = r->nodes[node->fallback].admitted;
            queue[tail++] = n;
        }
    }
    free(queue);
    for (size_t p = 0; p < r->from.count; p++) {
        for (size_t i = 0; i + GRAM_BYTES <= r->window; i++) {
            uint32_t slot = filter_slot(gram_at(r->from.items[p] + i));

            r->filter[slot / 8] |= 1U << (slot % 8);
        }
    }
}

/*
 * The first offset from `at` where an occurrence may start. One that starts within a stride
 * covers the four bytes that end the window, so one look rules out the whole stride.
 */
static size_t skip_clean(const struct replacer *r, const char *data, size_t at, size_t len)
{
    for (; at + r->window <= len; at += r->window - GRAM_BYTES + 1) {
        uint32_t gram = gram_at(data + at + r->window - GRAM_BYTES), slot = filter_slot(gram);

        if ((r->filter[slot / 8] >> (slot % 8) & 1) || gram_has(gram, '\n') || gram_has(gram, '\r'))
            break;
    }
    return at;
}

/* Feeds `data` from `at` to the automaton, up to the end of a match; returns where it stopped. */
static size_t scan(struct replace_stream *s, const char *data, size_t at, size_t len, bool *matched)
{
    const struct replacer *r = s->replacer;
    size_t sample_at = at;

    *matched = false;
    while (at < len && !*matched) {
        if (s->state == ROOT && at >= sample_at) {
            at = skip_clean(r, data, at, len);
            sample_at = at + r->window - GRAM_BYTES + 1;
        }
        char c = data[at++];

        if (!is_break(c)) {
            s->breaks = 0;
            s->state = advance(r, s->state, c);
            *matched = r->nodes[s->state].match != ROOT;
        } else if (!s->joins_lines || ++s->breaks > r->max_breaks) {
            s->state = ROOT;
        }
    }
    return at;
}

/* Overwrites the node's text, which ends at `end` and may begin before `data`; returns its start.
 */
static size_t overwrite(const struct replacer *r, uint32_t node, char *data, size_t end)
{
    const char *to = r->to.items[r->nodes[node].pattern];

    for (size_t left = r->nodes[node].depth; left && end;)
        if (!is_break(data[--end]))
            data[end] = to[--left];
    return end;
}

bool replacer_apply(const struct replacer *r, char *data, size_t len)
{
    struct replace_stream s = { .replacer = r, .joins_lines = true };
    bool matched, replaced = false;

    for (size_t at = 0; at < len;) {
        at = scan(&s, data, at, len, &matched);
        if (matched)
            overwrite(r, r->nodes[s.state].match, data, at);
        replaced |= matched;
    }
    return replaced;
}

static void overwrite_held(struct replace_stream *s, uint32_t node, size_t end)
{
    size_t start = overwrite(s->replacer, node, s->held.data, end);

    s->first_replaced = s->past_replaced ? MIN(s->first_replaced, start) : start;
    s->past_replaced = end;
}

/* How much of the end of `text` a later match could still overwrite. */
static size_t undecided_bytes(const struct replace_stream *s, struct span text)
{
    const struct node *nodes = s->replacer->nodes;
    size_t left = nodes[s->splits_show ? nodes[s->state].admitted : s->state].depth, at = text.len;

    if (s->splits_show && s->breaks && left <= HARMLESS_BYTES)
        return 0;
    while (left && at)
        left -= !is_break(text.data[--at]);
    return text.len - at;
}

static void release(struct replace_stream *s, size_t len)
{
    if (len == 0)
        return;
    s->output(s->context, s->held.data, len, s->past_replaced && s->first_replaced < len);
    memmove(s->held.data, s->held.data + len, s->held.len - len);
    buf_resize(&s->held, s->held.len - len);
    s->first_replaced -= MIN(s->first_replaced, len);
    s->past_replaced -= MIN(s->past_replaced, len);
}

static void write_slice(struct replace_stream *s, struct span slice)
{
    size_t base = s->held.len;
    bool matched;
    size_t at = scan(s, slice.data, 0, slice.len, &matched);

    if (!matched && base == 0 && undecided_bytes(s, slice) == 0) {
        s->output(s->context, slice.data, slice.len, false);
        return;
    }
    buf_add_span(&s->held, slice);
    for (; matched; at = scan(s, slice.data, at, slice.len, &matched))
        overwrite_held(s, s->replacer->nodes[s->state].match, base + at);
    const struct node *node = &s->replacer->nodes[s->state];
    /* After a match that nothing can extend, only an overlapping one could follow. */
    bool settled = node->match == s->state && !node->child;

    release(s, s->held.len - (settled ? 0 : undecided_bytes(s, buf_span(&s->held))));
}

void replace_write(struct replace_stream *s, const void *data, size_t len)
{
    struct span rest = span_from(data, len), slice;

    while (rest.len && span_take(&rest, MIN(rest.len, SLICE_BYTES), &slice))
        write_slice(s, slice);
}

void replace_end(struct replace_stream *s)
{
    uint32_t tail = s->replacer->nodes[s->state].admitted;
    const struct node *node = &s->replacer->nodes[tail];

    if (s->held.len && node->match != tail) {
        size_t whole = strlen(s->replacer->from.items[node->pattern]);

        if (node->depth >= REPLACE_MIN_BYTES || (!s->breaks && 2 * node->depth >= whole))
            overwrite_held(s, tail, s->held.len);
    }
    release(s, s->held.len);
    replace_abandon(s);
}

void replace_abandon(struct replace_stream *s)
{
    buf_free(&s->held);
    s->state = ROOT;
    s->breaks = s->first_replaced = s->past_replaced = 0;
}
