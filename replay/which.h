/* The runs of a store that produced some content. */
#pragma once

#include "store/catalog/catalog.h"
#include "store/verify.h"

struct which_match {
    const struct catalog_run *run;
    /* The tape's own word, freshly checked: the verdict, and where the content was written. */
    const struct verify_report *report;
};

/* Returns 0 to go on; anything else ends the search and is its result. */
typedef int which_visit_fn(void *context, const struct which_match *match);

struct which_search {
    struct hash sha256;
    size_t limit; /* of runs; 0 for none */
    const struct store_observer *observer;
    which_visit_fn *visit;
    void *context;
};

/* Newest first. The catalog only proposes runs; a tape that cannot be read goes to the observer. */
int which_find(struct store *store, const struct which_search *search, struct error *err);
/* Whether any run wrote to this absolute path; if so, gives the newest one's ID. */
bool which_wrote_path(struct store *store, const char *path, char id[RUN_ID_LEN + 1]);
