/*
 * Feeds the caller's standard input to the job through a pipe, and records it. What the job leaves
 * unread stays in the caller's file, pipe or socket for the next reader.
 */
#pragma once

#include "runner/transcript.h"

struct inlet;

/* Takes over both ends of the job's pipe, whose write end must not block. */
struct inlet *inlet_new(struct loop *loop, struct transcript *transcript, int source_fd,
                        const int pipe_fds[2]);
/* Once the job is gone: settles with the source for what was read. Accepts NULL. */
void inlet_free(struct inlet *in);
