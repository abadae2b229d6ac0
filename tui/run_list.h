/* The runs of a store, kept up to date and verified in the background. */
#pragma once

#include "base/map.h"
#include "store/catalog/catalog.h"
#include "tui/task.h"

/* Its text is styled, and safe to show. */
struct listed_run {
    struct catalog_run facts; /* its pointers are NULL */
    char id[RUN_ID_LEN + 1];
    bool sealed;
    bool damaged; /* the catalog refused it: the facts are what the tape claims, if it opens at all
                   */
    char *command, *principal, *labels, *citation;
};

/* Start from one that is zeroed but for `store`. */
struct run_list {
    struct store *store;
    struct listed_run *runs;
    size_t count;
    bool loaded;
    char *problem; /* untrusted; NULL when all is well */

    struct task *listing, *verifying;
    int64_t started_ns, due_ns;
    char verifying_id[RUN_ID_LEN + 1];
    struct map verdicts;
};

/* Call it often. True when `runs` has been replaced. */
bool run_list_update(struct run_list *l);
/* A verify_verdict, or UNVERIFIED. Asking starts the check, if no other is running. */
int run_list_verdict(struct run_list *l, const struct listed_run *run);
/* Stops the check that is running, while the list is out of sight. */
void run_list_rest(struct run_list *l);
void run_list_free(struct run_list *l);
