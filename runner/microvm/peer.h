/* What holds a guest, as its session sees it: a virtual machine here, or a pod far away. */
#pragma once

#include <sys/types.h>

#include "runner/microvm/wire.h"

/* An implementation embeds this first in its own state. */
struct peer {
    const struct peer_ops *ops;
    int port_fd;        /* does not block; ends when the guest does */
    int log_fd;         /* or -1 */
    int root_fd;        /* of the files that the guest shares with the host, or -1 */
    uid_t uid;          /* the job's, on the host */
    int64_t grace_ms;   /* how late the guest may be in saying that it has ended the job */
    int64_t silence_ms; /* after which it counts as lost */
};

struct peer_ops {
    bool (*read_log)(struct peer *p); /* false at its end; only with a `log_fd` */
    /* Why the port has ended, or the guest has fallen silent. The peer keeps the phrase. */
    const char *(*explain)(struct peer *p, bool silent);
    /* Ends the port at this monotonic time, or with 0 never. */
    void (*set_deadline)(struct peer *p, int64_t deadline_ns);
    bool (*passed_deadline)(struct peer *p);
    void (*pause)(struct peer *p, bool paused); /* only for a run that takes signals */
    void (*stop)(struct peer *p);               /* may be called again */
    int (*tcp_socket)(struct peer *p); /* for a connection over loopback; negative if none */
    /* Takes FRAME_PLACE, and says whether it is sound. May be NULL. */
    bool (*take_place)(struct peer *p, struct span body);
};
