/* Messages between the runner and the sandbox's first two processes. Safe in a forked child. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum message_kind {
    MESSAGE_FAILED,     /* value: an errno; text: what failed; mount: which, or 0 */
    MESSAGE_REFUSED,    /* the same, when the host does not let us use a namespace */
    MESSAGE_SKIPPED,    /* the same, for an optional mount */
    MESSAGE_STAGE,      /* the empty stage */
    MESSAGE_PLACE,      /* mount: which; its live and pristine folders */
    MESSAGE_NAMESPACES, /* the root folder, then the mount, network and user namespaces */
    MESSAGE_TERMINAL,   /* the master side */
    MESSAGE_STARTED,    /* init has forked the job */
    MESSAGE_LISTENER,   /* from the job: its seccomp listener; value: the Landlock version */
    MESSAGE_WAITING,    /* from the job: it is confined */
    MESSAGE_STATUS,     /* value: a wait status of the job */
    MESSAGE_PROCEED,    /* to init or the job */
    MESSAGE_SIGNAL,     /* to init; value: a signal for the job */
};

#define MESSAGE_MAX_FDS 4

struct message {
    enum message_kind kind;
    int value;
    int mount;
    pid_t sender; /* on receipt, if the socket has SO_PASSCRED */
    int fds[MESSAGE_MAX_FDS];
    size_t fd_count;
    char text[512];
};

int channel_send(int fd, const struct message *m);
/* The caller owns the descriptors, which are close-on-exec. -EPIPE when the other end is gone. */
int channel_receive(int fd, struct message *m, int flags);
/* Sends what error_fail left in `err`, with the errno that it returned. */
void channel_send_error(int fd, enum message_kind kind, int rc, int mount, const struct error *err);
