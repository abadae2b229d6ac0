/*
 * Styled text: UTF-8 in a `struct buf`, with markers that switch the style. Markers are control
 * bytes, which escaping removes from whatever a job wrote, so a job cannot forge one.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define PLAIN "\001a"
#define DIM "\001b"
#define BOLD "\001c"
#define GOOD "\001d"
#define BAD "\001e"
#define WARN "\001f"
#define ACCENT "\001g"
#define NET "\001h"
#define HEADING "\001i"
#define CHOSEN "\001j" /* the tab that is open, the time cursor */
#define ALARM "\001k"  /* banners */
#define CAUTION "\001l"
#define FOUND "\001m"
#define REMOVED "\001n"

#define HANG "\002" /* in a document: where the line's continuations start */

enum {
    TEXT_STYLE_MARK = 1,
    TEXT_HANG_MARK = 2,
    TEXT_LINK_MARK = 3,
    TEXT_FIRST_STYLE = 'a',
    TEXT_ROW_BYTES = 4096, /* of a job's text, more than one row can show */
};

/* Reads the locale. Call it before any other thread starts. */
void text_start(void);
bool text_is_ascii(void);

/* Each appends untrusted bytes on one line: masked, escaped, and fit for the locale. */
void text_job(struct buf *out, struct span bytes);
void text_argv(struct buf *out, struct span argv);
/* For text that is already masked and escaped. */
void text_escaped(struct buf *out, struct span safe);

static inline struct span text_head(struct span bytes)
{
    return span_from(bytes.data, bytes.len < TEXT_ROW_BYTES ? bytes.len : TEXT_ROW_BYTES);
}

void text_counted(struct buf *out, uint64_t number, const char *one, const char *many);
void text_repeat(struct buf *out, const char *text, int times);

/* One character of styled text. */
struct glyph {
    uint32_t code;
    int width;
    char style; /* carried from one glyph to the next: start from 0, which is plain */
    bool hang;  /* HANG stood before it */
};

bool text_next(struct span *rest, struct glyph *glyph);
int text_measure(struct span text);

enum text_fit {
    FIT_LEFT,
    FIT_RIGHT,
    FIT_TAIL, /* on the left, and the start goes if it is too long */
};

/* Pads or shortens what `line` holds from the offset `from` on, to exactly `width` columns. */
void text_resize(struct buf *line, size_t from, int width, enum text_fit fit);
/* Appends `text` as a column of that width, and a space. */
void text_column(struct buf *line, const char *text, int width, enum text_fit fit);

/* Where `needle` starts in `text`, whatever the case of ASCII letters; NULL if nowhere. */
const char *text_find(struct span text, struct span needle);
/* The same question, of what styled text shows. */
bool text_shows(struct span styled, struct span needle);
