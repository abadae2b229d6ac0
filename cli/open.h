/* Opens the RUN that a command was given. */
#pragma once

#include "store/tape.h"

struct opened_run {
    struct store *store;
    struct tape *tape;
};

/* AUTO(run_close) struct opened_run run = { 0 }; rc = run_open(args->words[0], &run, err); */
int run_open(const char *name, struct opened_run *out, struct error *err);
void run_close(struct opened_run *run);
