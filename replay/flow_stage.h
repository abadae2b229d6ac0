/* Follows the standard descriptors of stages, to tell who used a redirection. For flow_load.c. */
#pragma once

#include "replay/flow.h"

/* Starts a stage with its parent's descriptors; `parent` may be NULL. */
struct flow_stage *stage_begin(struct flow *f, struct flow_stage *parent, const struct event *e);
void stage_end(struct flow_stage *s, uint64_t seq);
void stage_add_input(struct flow_stage *s, struct flow_input input);

/* Descriptor `fd`, from 0 to 2, is now `target`. */
void stage_redirect(struct flow_stage *s, int fd, struct flow_input target);
/* The stage opened one end of a pipe by name. */
void stage_open_pipe(struct flow_stage *s, struct flow_pipe *pipe, bool writable, uint64_t seq);

/* After the last event: ends all stages, and gives the ends that nobody took to their creators. */
void stage_settle(struct flow *f, uint64_t seq);
