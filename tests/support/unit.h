/* cmocka with the headers that it needs, and a check for calls that fill a struct error. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

/* `call` may use `err`, which this declares. */
#define assert_ok(call) \
    do { \
        struct error err = { 0 }; \
        if ((call) < 0) \
            fail_msg("%s: %s", #call, err.text); \
    } while (0)

#define assert_contains(text, part) \
    do { \
        if (!strstr(text, part)) \
            fail_msg("'%s' is not in '%s'", part, text); \
    } while (0)

/* A seeded generator for property tests. `state` must not be 0. */
static inline uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    return *state ^= *state << 17;
}
