/* Narrows a run's policy to what the run used. The tape is untrusted. */
#pragma once

#include "base/buf.h"
#include "store/tape.h"

/*
 * Appends a policy file, with comments on what was left out; it is safe to show. It allows
 * nothing that the run's own policy did not, unless `include_denied` adds the hosts it was refused.
 */
int policy_suggest(struct tape *t, bool include_denied, struct buf *out, struct error *err);
