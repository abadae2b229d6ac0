/* Error messages that grow as they travel up: "start sandbox: create work: Permission denied". */
#pragma once

#include <errno.h>

/* Text may hold bytes from a job or a tape: escape it before display. */
struct error {
    char text[1024];
    char remedy[512]; /* empty when none is known */
};

#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))

PRINTF_LIKE(3, 4) void error_format(struct error *err, int errnum, const char *fmt, ...);
PRINTF_LIKE(2, 3) void error_prepend(struct error *err, const char *fmt, ...);
PRINTF_LIKE(2, 3) void error_remedy(struct error *err, const char *fmt, ...);

/* Turns an errno of either sign into a result that is always negative. */
static inline int error_code(int errnum)
{
    if (errnum < 0)
        return errnum;
    int rc = -errnum;
    return rc < 0 ? rc : -EIO;
}

/*
 * Each yields a negative errno; `err` may be NULL. They are macros so that the compiler and the
 * analyser can see that the result is negative.
 *   error_set   "MESSAGE: strerror(errnum)"
 *   error_fail  "MESSAGE" alone, where the message already names the cause
 *   error_wrap  "MESSAGE: what err held"
 */
#define error_set(err, errnum, ...) \
    ({ \
        int set_rc_ = error_code(errnum); \
        error_format(err, -set_rc_, __VA_ARGS__); \
        set_rc_; \
    })
#define error_fail(err, errnum, ...) \
    ({ \
        int fail_rc_ = error_code(errnum); \
        error_format(err, 0, __VA_ARGS__); \
        fail_rc_; \
    })
#define error_wrap(err, rc, ...) \
    ({ \
        int wrap_rc_ = error_code(rc); \
        error_prepend(err, __VA_ARGS__); \
        wrap_rc_; \
    })
