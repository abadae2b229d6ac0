/* The servers of a recorded run, played by its tape: an origin that opens no connection. */
#pragma once

#include "runner/gateway/origin.h"
#include "store/tape.h"

struct servers;

/* For one run, whose gateway has the tape to itself. Replies are spooled in `scratch_fd`. */
int servers_new(struct tape *t, int scratch_fd, struct servers **out, struct error *err);
struct origin *servers_origin(struct servers *s);
/* The first request to which the tape had no reply, or NULL. Untrusted. */
const char *servers_first_unanswered(const struct servers *s);
void servers_free(struct servers *s); /* accepts NULL; after the run, whose loop had the watches */
DEFINE_DROP(servers_drop, struct servers *, servers_free)
