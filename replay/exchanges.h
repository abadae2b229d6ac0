/* The HTTP exchanges on a tape, each gathered from its events. */
#pragma once

#include "store/tape.h"

enum exchange_part {
    PART_REQUEST_HEAD,
    PART_REQUEST_BODY,
    PART_RESPONSE_HEAD,
    PART_RESPONSE_BODY,
    EXCHANGE_PARTS,
};

extern const char *const exchange_part_names[EXCHANGE_PARTS]; /* as net.content has them */

struct recorded_part {
    bool present; /* an empty body is not */
    int result;   /* an errno if it was cut short */
    struct content_ref content;
};

struct recorded_exchange {
    int64_t id, connection;
    uint64_t seq; /* of its net.http; 0 if the tape ends before that */
    uint32_t process, pid;
    int result;
    int64_t status;                                /* 0 when no response came */
    struct buf method, url, verdict, rule, reason; /* untrusted */
    struct recorded_part parts[EXCHANGE_PARTS];
};

/* In the order that the requests came. A zeroed one is empty. */
struct exchanges {
    struct recorded_exchange **items;
    size_t count;
};

/* Loads all of them, or if `only` is not 0, the one with that ID. Free `out` even on failure. */
int exchanges_load(struct tape *t, int64_t only, struct exchanges *out, struct error *err);
void exchanges_free(struct exchanges *list); /* also serves AUTO */
