/* Decides which files the inspector sees: each program and library once, and packages at the end.
 */
#pragma once

#include "recorder/decoding.h"

struct programs *programs_new(struct sink *sink);
void programs_free(struct programs *p);

/* `e`, just emitted, read or ran the file that is open as `fd` (or -1). */
void programs_used(struct decoder *d, const struct event *e, int fd, bool written);
/* The same for content that is on the tape already; the file is opened only if need be. */
void programs_used_again(struct decoder *d, const struct event *e, struct record *r, bool written);
/* The dynamic loader that the content with this hash asks for, or NULL. */
const char *programs_loader(const struct decoder *d, const struct hash *content);

/* `e` gave the file at `path` its content or its name. */
void programs_note_change(struct decoder *d, const struct event *e, struct span path);
void programs_list_packages(struct decoder *d);

/* Opens the modules, adds them to the snapshot, and appends the backtrace. */
void programs_unwind(struct decoder *d, struct crash_snapshot *crash, const struct module *modules,
                     struct buf *frames);
