/* The judgements that keep a lineage short: what is routine, and what took no part. */
#pragma once

#include "replay/flow.h"
#include "replay/lineage.h"

/* Whether a path lies in a folder of the system, outside the workspace. */
bool rules_is_system(const struct tape *t, struct span path);
/* A system file that the run did not write, or a file of an installed library. */
bool rules_is_routine(const struct tape *t, const struct flow_input *input);
/* A file that held nothing yet, or that the stage itself had left empty. */
bool rules_is_own_scratch(const struct flow_stage *s, const struct flow_input *input);
/* Whether the input told the stage what to start: its program, a script, a Makefile. */
bool rules_is_instruction(const struct flow_stage *s, const struct flow_input *input);

/* The program that started this one; NULL for the first. */
const struct flow_stage *rules_starter(const struct flow_stage *s);
/*
 * Whether a shell that had taken in data gave this program an argument that is not in its script.
 * `scripts` is a cache, zeroed at first.
 */
bool rules_has_computed_argument(struct tape *t, const struct flow_stage *s, struct map *scripts);
void rules_forget_scripts(struct map *scripts);

/* Drops the optional steps that explain nothing, and sets `depth` and `last` in the rest. */
void rules_prune(struct lineage *l, const bool *optional);
void rules_reverse(void *items, size_t count, size_t size);
