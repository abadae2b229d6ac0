/*
 * Stands in for whoever called the recorded run: the pipes or terminal that the job had, and its
 * input piece by piece, each once the job has written what it had written by then.
 */
#pragma once

#include "store/tape.h"

struct feeder;

int feeder_new(struct tape *t, struct feeder **out, struct error *err);
const int *feeder_stdio(const struct feeder *f); /* three, as a run_request takes them */
void feeder_start(struct feeder *f);             /* as the job starts */
void feeder_free(struct feeder *f);              /* accepts NULL */
DEFINE_DROP(feeder_drop, struct feeder *, feeder_free)
