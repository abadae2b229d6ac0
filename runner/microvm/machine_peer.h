/* A virtual machine, as the peer of a session. */
#pragma once

#include "runner/microvm/machine.h"
#include "runner/microvm/peer.h"

struct machine_peer {
    struct peer peer;
    struct machine *machine;
    const struct share *share;
};

/* Borrows the machine, and the share of its spec. */
struct machine_peer machine_peer(struct machine *machine, const struct machine_spec *spec);
