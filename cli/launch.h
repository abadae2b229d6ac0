/* What the commands that start jobs share. */
#pragma once

#include <jansson.h>

#include "cli/command.h"
#include "runner/policy/policy.h"

/* Applies each --policy, then the flags of POLICY_FLAGS, and validates. Other flags are skipped. */
int launch_read_policy(const struct cli_args *args, struct policy *policy, struct error *err);
/* Adds each --label to an object. */
int launch_read_labels(const struct cli_args *args, json_t *labels, struct error *err);
