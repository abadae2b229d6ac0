/* Builds error messages. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Appends ": TAIL", shortening the head if need be: the cause matters more than a long name. */
static void append_cause(char *text, size_t size, const char *tail)
{
    size_t tail_len = strlen(tail), at = strlen(text), longest = size * 3 / 4;

    if (at + tail_len + 3 > size && tail_len > longest) {
        tail += tail_len - longest;
        tail_len = longest;
    }
    if (at + tail_len + 3 > size) {
        at = size - tail_len - 3;
        memset(text + at - 3, '.', 3);
    }
    snprintf(text + at, size - at, ": %.*s", (int)tail_len, tail);
}

void error_format(struct error *err, int errnum, const char *fmt, ...)
{
    va_list args;

    if (!err)
        return;
    va_start(args, fmt);
    vsnprintf(err->text, sizeof(err->text), fmt, args);
    va_end(args);
    err->remedy[0] = '\0';
    if (errnum)
        append_cause(err->text, sizeof(err->text), strerror(errnum));
}

void error_prepend(struct error *err, const char *fmt, ...)
{
    char inner[sizeof(err->text)];
    va_list args;

    if (!err)
        return;
    memcpy(inner, err->text, sizeof(inner));
    va_start(args, fmt);
    vsnprintf(err->text, sizeof(err->text), fmt, args);
    va_end(args);
    append_cause(err->text, sizeof(err->text), inner);
}

void error_remedy(struct error *err, const char *fmt, ...)
{
    va_list args;

    if (!err)
        return;
    va_start(args, fmt);
    vsnprintf(err->remedy, sizeof(err->remedy), fmt, args);
    va_end(args);
}
