/*
 * Puts the job's input and output on the tape, a burst at a time, in order with the recorder's
 * events. Failures stick in the sink, which reports them.
 */
#pragma once

#include "recorder/recorder.h"
#include "recorder/redact.h"
#include "runner/loop.h"

struct transcript;

/* For input alone, `recorder` may be NULL. */
struct transcript *transcript_new(struct loop *loop, struct recorder *recorder,
                                  struct redactor *redactor, uint64_t output_limit_bytes);
void transcript_free(struct transcript *t); /* accepts NULL */

/* Call it before the job can read the bytes. None at all is the end of input. */
void transcript_input(struct transcript *t, struct span bytes);
/* What was typed on the job's terminal while its standard input is something else. */
void transcript_keys(struct transcript *t, struct span bytes);
/* Takes EV_IO_STDOUT or EV_IO_STDERR, and returns the part that is within the output limit. */
struct span transcript_output(struct transcript *t, enum event_kind kind, struct span bytes);
void transcript_resize(struct transcript *t, int columns, int rows);

/* Records the output that waits, so that an event emitted next follows it. */
void transcript_flush(struct transcript *t);

bool transcript_overflowed(const struct transcript *t);
/* The last few kilobytes of output, where a failing job says why. */
struct span transcript_tail(const struct transcript *t);
