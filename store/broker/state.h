/*
 * The broker's state, in the store:
 *     broker/state.db    tenants, tokens, runtimes, inputs and jobs
 *     broker/inputs/ID   the bytes of each input
 * A handle belongs to one thread at a time. Any number of processes may have one.
 * A function that finds one thing returns 1 if it is there and 0 if not.
 */
#pragma once

#include <stdint.h>

#include "base/hash.h"
#include "store/run_info.h"
#include "store/store.h"

enum {
    NAME_SIZE = 65, /* of a tenant, principal or runtime, with its NUL */
    ID_SIZE = RUN_ID_LEN + 1,
};

struct broker_db;

int broker_db_open(struct store *store, struct broker_db **out, struct error *err);
void broker_db_free(struct broker_db *db);
DEFINE_DROP(broker_db_drop, struct broker_db *, broker_db_free)

/* Opens a tape as one file: an unsealed one is copied, with its journal folded in. */
int broker_tape_file(struct store *store, const char *id, struct error *err);
/* The space that a run's tape takes; 0 if there is none. */
int64_t broker_tape_bytes(struct store *store, const char *id);
