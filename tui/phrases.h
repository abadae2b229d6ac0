/* Short styled texts that several views show. Each appends to `out`, without a newline. */
#pragma once

#include "tui/run.h"
#include "tui/text.h"

enum {
    TIME_COLUMNS = 8,
    VERB_COLUMNS = 7,
    LABEL_COLUMNS = 11,
    UNVERIFIED = -1, /* in place of a verdict */
};

/* Seconds since the start, on the right of `width` columns. */
void phrase_time(struct buf *out, int64_t time_ns, int width);
void phrase_status(struct buf *out, enum run_status status, int exit_code, int signal);
void phrase_exit(struct buf *out, const struct event *exit);
void phrase_seal(struct buf *out, bool sealed, uint64_t gaps, int verdict);
void phrase_labels(struct buf *out, json_t *labels);
/* Starts a line of a document with a label; its value hangs beside it. */
void phrase_label(struct buf *out, const char *label);
void phrase_path(struct buf *out, const struct run *r, struct span path);

/* One frame of a backtrace, with its source relative to the workspace. */
void phrase_frame(struct buf *out, const struct run *r, struct span frame);

/* The command line, or just the program's name, of an exec event. */
void phrase_command(struct buf *out, struct run *r, uint32_t exec_seq);
void phrase_program(struct buf *out, struct run *r, uint32_t exec_seq);

/* An event is one word for what happened, and the rest. */
void phrase_verb(struct buf *out, struct run *r, uint32_t seq);
void phrase_event(struct buf *out, struct run *r, uint32_t seq);
/* Time, word and the rest, in columns. */
void phrase_row(struct buf *out, struct run *r, uint32_t seq);

/* What is wrong with the tape, if anything: one line each, with its newline. */
void phrase_warnings(struct buf *out, struct run *r);
