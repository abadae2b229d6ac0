/* Untrusted bytes made safe to show. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Decodes one UTF-8 character from the front of `s`; returns its length, or 0 if invalid. */
size_t utf8_decode(struct span s, uint32_t *code);
bool utf8_valid(struct span s);

/*
 * Appends `s` for a terminal. Control characters, direction overrides and bytes that are not
 * UTF-8 become \n, \x1b, \u202e and the like.
 */
void escape_line(struct buf *out, struct span s);
/* The same, but newlines and tabs stay, and CR LF becomes a newline. */
void escape_text(struct buf *out, struct span s);
/* One shell word, quoted only where it needs to be, and as safe as escape_line. */
void escape_word(struct buf *out, struct span s);
/* NUL-terminated arguments as one shell line. */
void escape_argv(struct buf *out, struct span argv);
