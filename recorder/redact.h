/* A sink in front of another, which replaces declared secrets before anything is hashed. */
#pragma once

#include "recorder/replace.h"
#include "store/run_info.h"
#include "store/sink.h"

struct redactor;

/* Both must outlive it. With NULL `secrets` it costs nothing: its sink is `next` itself. */
struct redactor *redactor_new(const struct replacer *secrets, struct sink *next);
void redactor_free(struct redactor *r); /* accepts NULL */

/* For all but standard input, output and error. Each content is redacted as one whole. */
struct sink *redactor_sink(struct redactor *r);

/*
 * Records the next bytes of EV_IO_STDIN, EV_IO_STDOUT or EV_IO_STDERR: stores them and emits the
 * event. An ending that could start a secret waits for the next call. No bytes is the end of that
 * stream, which is itself an event only for standard input. Any thread may call.
 */
int redactor_io(struct redactor *r, enum event_kind kind, struct span bytes);
/* The same for keys that reach the job's terminal when that is not its standard input. */
int redactor_keys(struct redactor *r, struct span bytes);
/* Sends those bytes to `take` instead, for a guest whose host does the recording. */
void redactor_divert_io(struct redactor *r,
                        int (*take)(void *context, enum event_kind kind, struct span bytes),
                        void *context);
/* Records what still waits. Call it before sealing. */
int redactor_finish(struct redactor *r);

/* These change their argument, so give the job its own copy first. `secrets` may be NULL. */
void redact_start(const struct replacer *secrets, struct run_start *start);
void redact_end(const struct replacer *secrets, struct run_end *end);
