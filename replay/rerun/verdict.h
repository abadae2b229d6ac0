/* Whether a replay did what its original did; and if not, where it left it, and likely why. */
#pragma once

#include "replay/rerun/differences.h"
#include "replay/rerun/stage.h"

/* The exit statuses of `sandtape replay`. */
enum verdict_kind {
    VERDICT_REPRODUCED = 0,
    VERDICT_DIVERGED = 1,
    VERDICT_INCONCLUSIVE = 3,
};

/* A zeroed one is empty. All text is untrusted. */
struct verdict {
    enum verdict_kind kind;
    char id[RUN_ID_LEN + 1]; /* the replay's; empty if nothing was run */
    char citation[CITATION_SIZE];
    struct run_end end; /* the replay's, without details */
    struct differences differences;
    char *cause;            /* of the first difference; NULL if there is none */
    struct strlist reasons; /* why it is inconclusive */
    struct strlist notes;
    struct answers_report answers;
};

struct judging {
    struct store *store;
    const struct original_run *original;
    const struct trail *trail; /* the original's */
    const struct replacements *with;
};

int verdict_reach(const struct judging *j, const struct performance *replay, struct verdict *out,
                  struct error *err);
/* For a tape that lacks too much to be run. */
void verdict_without_running(const struct original_run *original, struct verdict *out);
void verdict_free(struct verdict *v); /* also serves AUTO */

const char *verdict_name(enum verdict_kind kind);
json_t *verdict_json(const struct verdict *v, const struct tape *original);
