/* How a policy file writes values: quotes, commas and comments after them. */
#pragma once

#include "base/buf.h"
#include "base/strlist.h"

enum value_form {
    VALUE_ONE,
    VALUE_PATHS,     /* separated by commas; a space is part of a name */
    VALUE_WORDS,     /* separated by commas or spaces */
    VALUE_VARIABLES, /* the same, but a NAME=VALUE takes the rest of the line */
};

/* Adds what follows a key's equals sign to `out`: nothing, if that is empty. */
int value_split(const char *text, enum value_form form, struct strlist *out, struct error *err);
/* Appends one value, quoted if any form would read it otherwise. The result is safe to show. */
void value_quote(const char *value, struct buf *out);
