/* How two runs differ. All text is untrusted. */
#pragma once

#include "replay/rerun/trail.h"

enum aspect {
    ASPECT_SETTING, /* the command, policy and machine */
    ASPECT_ENVIRONMENT,
    ASPECT_CHANCE,
    ASPECT_INPUTS,
    ASPECT_PROGRAMS,
    ASPECT_COMMANDS,
    ASPECT_REQUESTS,
    ASPECT_FILES,
    ASPECT_OUTPUT,
    ASPECT_EXIT,
    ASPECTS,
};

enum {
    DIFFERENCES_MAX_LISTED = 200 /* of each aspect; the totals are always whole */
};

struct side {
    char *text; /* NULL when this run has no such thing */
    uint64_t seq;
    uint32_t pid;
    char *command; /* of the process, or NULL */
};

struct difference {
    enum aspect aspect;
    char *subject;
    char *where; /* within the subject, as "line 3"; or NULL */
    struct side sides[2];
    uint64_t position; /* the first run's event at or after which it lies */
};

/* A zeroed one has none. */
struct differences {
    struct difference *items;
    size_t count;
    uint64_t totals[ASPECTS];
    uint64_t checked[ASPECTS]; /* how many the first run has; for output, its bytes */
    bool output_unchecked;
    uint64_t interleaved; /* streams of several writers that hold the same bytes in another order */
    struct strlist harmless; /* sentences on what only scheduling changed */
};

/* A run and its replay, earliest difference first. Free `out` even on failure. */
int differences_of_replay(const struct trail *original, const struct trail *replay,
                          struct differences *out, struct error *err);
/* Any two runs, by aspect. */
int differences_of_runs(const struct trail *a, const struct trail *b, struct differences *out,
                        struct error *err);
void differences_free(struct differences *d); /* also serves AUTO */

const char *aspect_name(enum aspect aspect); /* as JSON has it */
json_t *difference_json(const struct difference *d, const char *const side_names[2]);
/* "exit 1", "SIGSEGV", "timeout". The caller frees it. */
char *ending_text(const struct run_end *end);

/* For the parts of the comparison. Returns NULL once enough of that aspect are listed. */
struct difference *differences_add(struct differences *d, enum aspect aspect, const char *subject,
                                   const char *a, const char *b);
void differences_add_setting(const struct trail *a, const struct trail *b, struct differences *out);
