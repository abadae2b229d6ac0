/* Writes one tape. It commits at least once a second, on a thread of its own. */
#pragma once

#include "store/blank_tape.h"
#include "store/run_info.h"
#include "store/sink.h"
#include "store/store.h"

struct writer;

struct writer_options {
    uint64_t content_budget_bytes; /* on the tape, deduplicated, uncompressed; 0: no limit */
    struct blank_tape *blank;      /* borrowed; NULL to have one made */
};

/* Fills in `start->id` (unless it is set) and `started_ns`, and makes the tape. */
int writer_create(struct store *store, struct run_start *start,
                  const struct writer_options *options, struct writer **out, struct error *err);
struct sink *writer_sink(struct writer *w);
const char *writer_path(const struct writer *w);

/* Becomes readable when the tape can no longer be written: end the job. */
int writer_failure_fd(const struct writer *w);
/* The cause, or 0 while all is well. */
int writer_error(const struct writer *w, struct error *err);

/* Writes the rest, the plain tables and the seal, and syncs. Reports any earlier failure. */
int writer_seal(struct writer *w, const struct run_end *end, char citation[CITATION_SIZE],
                struct error *err);
/* Accepts NULL. An unsealed tape is left readable, as interrupted. */
void writer_free(struct writer *w);
DEFINE_DROP(writer_drop, struct writer *, writer_free)
