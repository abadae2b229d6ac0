/* Carries one of the job's outputs to the transcript and to the caller, at the reader's pace. */
#pragma once

#include "runner/transcript.h"

struct outlet;

struct outlet_spec {
    enum event_kind kind;
    int source_fd; /* does not block; a pipe is closed by the outlet, a terminal is borrowed */
    bool terminal;
    int destination_fd;    /* the caller's; -1 to record only */
    watch_fn *before_show; /* called before each piece is passed on; may be NULL */
    void *context;
};

struct outlet *outlet_new(struct loop *loop, struct transcript *transcript,
                          const struct outlet_spec *spec);
void outlet_free(struct outlet *o); /* accepts NULL */

/* Once the job is gone: records all that it left, whether or not the reader is ready for it. */
void outlet_drain(struct outlet *o);
/* Passes on the runner's own words, as if the job had written them. */
void outlet_say(struct outlet *o, enum event_kind kind, struct span text);

/* When it last took output, on the monotonic clock, and whether that ended within a line. */
int64_t outlet_last_output_ns(const struct outlet *o, bool *mid_line);
size_t outlet_pending_bytes(const struct outlet *o);
/* The errno with which writing failed, or 0. A reader that went away is no failure. */
int outlet_failure(const struct outlet *o);
int outlet_source_fd(const struct outlet *o); /* -1 once it is closed */
