/*
 * Replaces any of several byte strings by others of the same length, in one pass, however the
 * input is split. Where occurrences overlap, every byte of each is overwritten.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum {
    REPLACE_MIN_BYTES = 8 /* of a pattern, line breaks aside */
};

struct replacer;

struct replacer *replacer_new(void);
void replacer_free(struct replacer *r); /* accepts NULL */

/*
 * Adds a pattern that holds no NUL; `to` is as long as `from`. Line breaks in `from` are dropped,
 * so such a pattern is found only by a stream that joins lines. A short pattern is ignored.
 */
void replacer_add(struct replacer *r, struct span from, const char *to);
/* Adds the pair as it is, and as URLs, JSON, shells, base64 and hexadecimal spell it. */
void replacer_add_encoded(struct replacer *r, struct span from, const char *to);
/*
 * Guards the patterns added from now on. Whoever writes the input and reads the output could guess
 * a pattern a byte at a time, by seeing which endings are held back or replaced. Less than half of
 * a guarded pattern is never replaced, and is not held back by a stream whose splits show.
 */
void replacer_guard(struct replacer *r, bool guarded);
/* Call after the last pattern and before any use. From then on, threads may share it. */
void replacer_compile(struct replacer *r);

/* Replaces in place, joining lines; says whether it did. */
bool replacer_apply(const struct replacer *r, char *data, size_t len);

/* Gets the output. `replaced` says that some of these bytes are replacements. */
typedef void replace_output_fn(void *context, const char *data, size_t len, bool replaced);

/* Set the first five members and zero the rest. */
struct replace_stream {
    const struct replacer *replacer;
    bool joins_lines; /* an occurrence may be broken by line ends, as base64(1) and terminals do */
    bool splits_show; /* the output's pieces can be told apart afterwards */
    replace_output_fn *output;
    void *context;

    uint32_t state;
    size_t breaks; /* line breaks since the last other byte */
    struct buf held;
    size_t first_replaced, past_replaced; /* the part of `held` that has replacements */
};

/* Passes on all but an ending that could be the start of a pattern. */
void replace_write(struct replace_stream *s, const void *data, size_t len);
/*
 * Passes on the rest, and releases the stream, which may then be used afresh. Input that stops
 * well into a pattern has that part replaced.
 */
void replace_end(struct replace_stream *s);
void replace_abandon(struct replace_stream *s); /* the same, without output */
