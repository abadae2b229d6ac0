/* What the parts of the gateway share. Once started, it belongs to the gateway's thread. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "runner/gateway/gateway.h"
#include "runner/gateway/names.h"
#include "runner/gateway/supplies.h"
#include "runner/loop.h"

struct listener {
    struct gateway *gateway;
    int fd;
    struct watch *watch;
};

struct gateway {
    struct gateway_options options;
    struct gateway_job job;
    struct supplies supplies;
    struct names *names;
    /* These three are NULL when the rules allow nothing. */
    struct authority *authority;
    struct tls *tls;
    struct origin *origin;

    struct loop *loop;
    struct listener resolver, listeners[2], stop, calls;
    int calls_write_fd;
    struct watch *deadline, *resume;
    pthread_t thread;
    bool running;
    bool finishing; /* the job is gone */

    LIST_HEAD(, connection) connections;
    size_t open_count, max_open;
    int64_t last_connection, last_exchange;
    uint64_t uploaded_bytes;
    bool upload_refused;
};

/* An event of the process that sends from this port of the job, if that is known. */
struct event gateway_event(struct gateway *g, enum event_kind kind, int protocol, uint16_t port);
/* Whether the job itself was given a declared secret, which may then turn up in any traffic. */
bool gateway_job_holds_secret(const struct gateway *g);
