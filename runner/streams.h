/* The job's standard input, output and error: which are pipes, which a terminal, and their relay.
 */
#pragma once

#include <jansson.h>

#include "runner/terminal.h"

struct streams;

/*
 * `caller` holds the caller's descriptors, which are borrowed; -1 is empty input, or output that
 * is only recorded. Without `allow_terminal` the job gets pipes whatever they are.
 */
int streams_create(const int caller[3], bool allow_terminal, struct streams **out,
                   struct error *err);
void streams_free(struct streams *s); /* accepts NULL; before the loop is freed */

/* How the caller's descriptors are told apart. */
void streams_choose_terminal(const int caller[3],
                             bool on_terminal[3]); /* sets only those that are */
bool streams_input_is_empty(int fd);
bool streams_same_file(int one, int other);

/* What the job is to get: a descriptor, or -1 for its terminal. Valid until streams_start. */
int streams_job_fd(const struct streams *s, int number);
bool streams_use_terminal(const struct streams *s);
/* Adds what a replay needs to give the job the same: "streams" and "terminal_modes". */
void streams_describe(const struct streams *s, json_t *details);

void streams_start(struct streams *s, struct loop *loop, struct transcript *transcript,
                   int master_fd);
struct terminal *streams_terminal(const struct streams *s); /* NULL when there is none */

/* Where output is read from: 1 or 2 for a pipe, 0 for the terminal. -1 if it is not, or no more. */
int streams_source_fd(const struct streams *s, int number);

/* Writes a line of the runner's own to the job's standard error. */
void streams_say(struct streams *s, const char *line);
/* Once the job is gone: records the rest, and gives the caller's input and terminal back. */
void streams_finish(struct streams *s);

/* Whether the last output to the file behind the caller's standard error ended within a line. */
bool streams_mid_line(const struct streams *s);
/* Output that the caller has yet to take; the loop passes it on. */
size_t streams_pending_bytes(const struct streams *s);
/* Fails if output could not be written for any reason but that its reader went away. */
int streams_check(const struct streams *s, struct error *err);
