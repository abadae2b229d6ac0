/* What the host asks of a guest: one job, and no more of the policy than a guest needs. */
#pragma once

#include <termios.h>

#include "runner/backend.h"

enum order_stream {
    STREAM_NONE,
    STREAM_PIPE,
    STREAM_TERMINAL,
};

/* The part that crosses as it is. */
struct order_facts {
    int64_t wall_ns;
    uint8_t seed[64]; /* for the guest's random numbers */
    uint32_t streams[3];
    struct termios modes; /* of the caller's terminal, if `has_modes` */
    uint32_t has_modes;
    uint32_t umask;
    uint32_t has_root; /* the share is an image, or a copy of an earlier job's files */
    uint32_t apart;    /* there is no share: the guest has a system of its own */
    uint32_t root_uid, root_gid;
    uint32_t owner_uid, owner_gid;
};

/* As the guest holds it. `job` points into the rest, and lacks its descriptors, root and route. */
struct order {
    struct order_facts facts;
    struct backend_job job;
    struct policy policy;
    struct store_owner owner;
    struct strlist texts, argv, envp, read_only;
    struct sandbox_file *files;
};

void order_format(const struct backend_job *job, const struct order_facts *facts, struct buf *out);
/* `out` must start zeroed, and is to be freed even on failure. */
int order_parse(struct span text, struct order *out, struct error *err);
void order_free(struct order *o);
