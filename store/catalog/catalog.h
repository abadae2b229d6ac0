/*
 * The index over all runs of a store. It follows the ledger, and holds nothing that cannot be
 * rebuilt from the tapes.
 */
#pragma once

#include "base/strlist.h"
#include "store/run_info.h"
#include "store/store.h"

struct catalog;

/* How long work reports to a person. Any member may be NULL, and so may the whole. */
struct store_observer {
    void (*progress)(void *context, uint64_t done, uint64_t total);
    /* A tape that cannot be read; the work goes on without it. `problem` is untrusted text. */
    void (*damaged)(void *context, const char *id, const char *problem);
    void *context;
};

/*
 * Opens the catalog and brings it up to date, also with tapes that changed behind the ledger's
 * back. One that is missing or corrupt is built anew; in a read-only or full store, a temporary one
 * is.
 */
int catalog_open(struct store *store, const struct store_observer *observer, struct catalog **out,
                 struct error *err);
/* Takes in what has happened since. It is cheap when nothing has. */
int catalog_refresh(struct catalog *c, struct error *err);
/* Throws the catalog away, and checks and reads each tape again. Gives the number of runs. */
int64_t catalog_rebuild(struct store *store, const struct store_observer *observer,
                        struct error *err);
/* After a removal: leaves no trace of the runs that are gone, in free pages or in the journal. */
int catalog_scrub(struct catalog *c, struct error *err);
void catalog_free(struct catalog *c);
DEFINE_DROP(catalog_drop, struct catalog *, catalog_free)

/*
 * For the end of a run. It adds several runs at a time, and neither waits nor fails: what it
 * leaves, the next reader does.
 */
void catalog_update(struct store *store);

/* A run must pass every test that is set, and every item of each list. Zeroed, all runs pass. */
struct catalog_filter {
    struct strlist read, wrote, executed; /* globs, as for path_matches */
    struct strlist touched;               /* any of the three */
    struct strlist hosts;                 /* globs over names and addresses, in either case */
    struct strlist labels;                /* KEY=VALUE, or KEY for any value */
    const struct hash *hash;              /* content that the run read, executed or wrote */
    bool hash_written;                    /* only where the run wrote it */
    const char *principal;                /* a glob */
    bool denied;                          /* a call or a network attempt was denied */
    bool failed;                          /* it has ended, and not with exit status 0 */
    bool held;
    int64_t since_ns, until_ns; /* bounds on its start; 0 for none */
    size_t limit;               /* 0 for none */
};

void catalog_filter_free(struct catalog_filter *f);

/* Borrowed for the length of a visit. Text is untrusted. */
struct catalog_run {
    const char *id;
    const char *citation; /* NULL when unsealed */
    const char *principal;
    const char *workspace;
    const char *labels; /* a JSON object */
    const char *json;   /* its line in `ls --json`, masked, without `held` and `tape` */
    struct span argv;   /* each ended by a NUL */
    int64_t started_ns;
    int64_t duration_ns;
    enum run_status status;
    int exit_code; /* -1 when there is none */
    int signal;
    uint64_t events;
    uint64_t gaps;
    uint64_t changes; /* paths created, modified or deleted */
    uint64_t denied;  /* calls and network attempts */
    uint64_t tape_bytes;
    bool held;
};

/* Returns 0 to go on; anything else ends the listing and is its result. */
typedef int catalog_visit_fn(void *context, const struct catalog_run *run);

/* Visits the runs that pass, newest first. */
int catalog_list(struct catalog *c, const struct catalog_filter *filter, catalog_visit_fn *visit,
                 void *context, struct error *err);
