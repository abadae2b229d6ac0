/* One message on a Unix socket, with descriptors. Nothing here allocates. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

enum {
    PARCEL_MAX_FDS = 32
};

struct parcel {
    int fds[PARCEL_MAX_FDS];
    size_t count;
    pid_t sender; /* on receipt, where the socket has SO_PASSCRED */
};

int parcel_send(int socket_fd, const void *body, size_t len, const int *fds, size_t count);
/* The body must have exactly `len` bytes: any other, and the end of the stream, give -EPIPE. */
int parcel_receive(int socket_fd, void *body, size_t len, int flags, struct parcel *out);
/* Closes descriptors from the end, until `count` are left. */
void parcel_trim(struct parcel *p, size_t count);
