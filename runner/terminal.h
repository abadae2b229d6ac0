/* Joins the caller's terminal to the job's: keys, modes and window size. An outlet has the output.
 */
#pragma once

#include "runner/transcript.h"

struct terminal;

struct terminal_spec {
    int caller_fd;
    int master_fd; /* borrowed; does not block */
    bool is_stdin;
    bool is_stdout;
};

struct terminal *terminal_new(struct loop *loop, struct transcript *transcript,
                              const struct terminal_spec *spec);
void terminal_free(struct terminal *t); /* accepts NULL; restores the caller's modes */

/* Follows a change of size, of the foreground group or of the job's modes. Takes a terminal. */
void terminal_update(void *terminal);
/* Gives the caller's terminal back until the next update. */
void terminal_release(struct terminal *t);

/*
 * SIGINT or SIGTSTP if the last key typed stands for it, else 0. In raw mode such a key reaches
 * the job, but not the rest of the caller's process group.
 */
int terminal_key_signal(const struct terminal *t);
