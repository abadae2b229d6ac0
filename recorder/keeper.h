/*
 * Loading the eBPF sensor takes far longer than a short job, so a small background process keeps
 * spare copies between runs. A run takes one for itself alone and gives it back afterwards. The
 * keeper detaches them soon after the last run, and later exits.
 */
#pragma once

#include <stdbool.h>

#include "recorder/ebpf_object.h"

/* The hidden subcommand that calls keeper_main. */
#define KEEPER_COMMAND "keep-sensor"

enum {
    KEEPER_SLOW_FDS = 4
};

/* False when there is no spare copy of this very sensor. Its links may be gone. */
bool keeper_take(struct ebpf_object *out);

/*
 * Passes a copy on, starting the keeper if need be; the caller still closes its own descriptors.
 * It takes `slow_fds`, where they are not -1: the keeper waits out their last close instead.
 */
void keeper_give(const struct ebpf_object *object, int slow_fds[KEEPER_SLOW_FDS]);

/* Serves the listening socket that is standard input, until idle. */
int keeper_main(struct error *err);
