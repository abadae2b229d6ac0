/* What a guest says of its job before and after it runs, as JSON. The host keeps what is plausible.
 */
#pragma once

#include "runner/backend.h"

struct claimed_start {
    bool ebpf;
    int64_t now_ns; /* on the guest's monotonic clock */
    json_t *limits; /* an object; the caller frees it */
};

void claims_format_start(const struct run_start *start, struct buf *out);
bool claims_read_start(struct span text, struct claimed_start *out);

/* `answers`, of a replay or else NULL, holds the tally of what the job was served. */
void claims_format_end(const struct run_end *end, const struct job_ending *ending,
                       const struct answers *answers, struct buf *out);
bool claims_read_end(struct span text, struct run_end *end, struct job_ending *ending,
                     struct answers *answers);
