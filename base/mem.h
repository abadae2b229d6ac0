/*
 * Allocation that never returns NULL: out of memory, the process aborts. Cap any size that comes
 * from untrusted input before asking.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <sys/param.h> /* MIN, MAX */

#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *mem_checked(void *pointer); /* for memory from elsewhere */
NEVER_NULL void *mem_alloc(size_t size);     /* zeroed */
NEVER_NULL void *mem_resize(void *old, size_t count, size_t size);
NEVER_NULL char *mem_strdup(const char *text);
NEVER_NULL char *mem_dup(const void *data, size_t len); /* adds a NUL after the copy */
NEVER_NULL PRINTF_LIKE(1, 2) char *mem_printf(const char *fmt, ...);
NEVER_NULL PRINTF_LIKE(1, 0) char *mem_vprintf(const char *fmt, va_list args);

/* Makes room for element `count` of an array that only this function ever sized, and zeroes it. */
NEVER_NULL void *mem_grow(void *items, size_t count, size_t size);

/* Appends a zeroed element to the array `items` of `count` elements, and yields its address. */
#define ARRAY_PUSH(items, count) \
    ((items) = mem_grow(items, count, sizeof(*(items))), &(items)[(count)++])
