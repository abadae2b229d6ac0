/* What a tenant's boxes use outside its jobs: their files, and the tapes that are no job's. */
#pragma once

#include "store/broker/state.h"

/* Each takes a total so far, and charges the tenant for the difference from the last. */
int box_charge_files(struct broker_db *db, const char *tenant, int64_t bytes, struct error *err);
int box_charge_tape(struct broker_db *db, const char *tenant, const char *id, int64_t cpu_ms,
                    struct error *err);
/* Measures a few more of those tapes, which may have been pruned. Start `cursor` at 0. */
int box_charges_remeasure(struct broker_db *db, int64_t *cursor, struct error *err);
