/* Scope-bound cleanup. Every handler preserves errno. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO(fn) __attribute__((cleanup(fn)))

static inline void fd_drop(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Hands a descriptor over and leaves -1 behind. */
static inline int fd_take(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

/* For any pointer from malloc. */
static inline void mem_drop(void *pointer)
{
    int saved = errno;

    free(*(void **)pointer);
    errno = saved;
}

/* Hands a pointer over and leaves NULL behind. */
#define TAKE(pointer) \
    ({ \
        __auto_type taken_ = (pointer); \
        (pointer) = NULL; \
        taken_; \
    })

/* Defines the handler `name` for a variable of `type`, a pointer that `release` frees. */
#define DEFINE_DROP(name, type, release) \
    static inline void name(__typeof__(type) *handle) \
    { \
        int saved = errno; \
        if (*handle) \
            release(*handle); \
        errno = saved; \
    }
