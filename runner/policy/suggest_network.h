/* The network rules that a run's traffic needs. */
#pragma once

#include "base/map.h"
#include "runner/policy/network.h"
#include "store/event.h"

/* A zeroed one has seen nothing. */
struct traffic {
    struct map endpoints;     /* by HOST:PORT */
    struct map http;          /* the connections that carried requests */
    struct map names;         /* that were looked up */
    struct map private_peers; /* ADDRESS:PORT that names led to */
    struct map denied;        /* what --allow would take */
    uint64_t sent_bytes;
};

void traffic_add(struct traffic *t, const struct event *e); /* ignores other kinds */
void traffic_free(struct traffic *t);

/* New rules that allow this traffic, within `old`, whose denials and treatments they keep. */
struct network_rules *traffic_rules(const struct traffic *t, const struct network_rules *old);
