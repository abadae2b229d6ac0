/* Makes a readable, unsealed tape of what is left of one that is cut short or damaged. */
#pragma once

#include "store/run_info.h"
#include "store/store.h"

struct salvage_report {
    char id[RUN_ID_LEN + 1];
    uint64_t events;
    uint64_t sealed_events; /* as its seal claims; 0 if there is none to read */
    uint64_t hash_only;     /* events whose content is gone */
    bool start_cut;         /* only the first members of the start record were left */
};

/* `name` is as for tape_open. `path` must not exist, and after a failure does not. */
int salvage_write(struct store *store, const char *name, const char *path,
                  struct salvage_report *out, struct error *err);
