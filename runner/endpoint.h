/*
 * One of the caller's descriptors, read and written without blocking. Its flags are shared with
 * other processes and stay as they are.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum endpoint_kind {
    ENDPOINT_FILE, /* seekable, and always ready */
    ENDPOINT_PIPE,
    ENDPOINT_SOCKET,
    ENDPOINT_TERMINAL,
    ENDPOINT_OTHER,
};

struct endpoint {
    int fd; /* the one to wait on */
    enum endpoint_kind kind;
    bool reopened; /* `fd` is our own, and does not block */
};

/* `access` is O_RDONLY or O_WRONLY. */
struct endpoint endpoint_open(int fd, int access);
void endpoint_close(struct endpoint *e);

/* Each gives a count, -EAGAIN when it would block, or another negative errno. */
ssize_t endpoint_read(const struct endpoint *e, void *data, size_t len);
ssize_t endpoint_write(const struct endpoint *e, const void *data, size_t len);

/* Whether this is our controlling terminal and another process group has the use of it. */
bool endpoint_in_background(const struct endpoint *e);
bool endpoint_edits_lines(const struct endpoint *e); /* a terminal in canonical mode */
bool endpoint_ready(int fd, short events);
