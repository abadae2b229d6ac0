/* Whether one policy stays within another. */
#pragma once

#include "runner/policy/policy.h"

/*
 * Names a setting by which `p` may allow more than `bound`; NULL if there is none. It errs towards
 * naming one: network rules pass only if they are the same, or allow nothing.
 */
const char *policy_excess(const struct policy *p, const struct policy *bound);
