/*
 * Holds content back until the event that names it, for a source such as the gateway whose content
 * may begin under one tape and end under the next.
 */
#pragma once

#include "store/sink.h"

struct holdback;

/* Passes on the event with its content. Called with no lock of the holdback's held. */
typedef int holdback_emit_fn(void *context, struct event *e, int content_fd, struct span content);

/* Large content waits in nameless files in `folder_fd`, which is borrowed. */
struct holdback *holdback_new(int folder_fd, holdback_emit_fn *emit, void *context);
struct sink *holdback_sink(struct holdback *s);
void holdback_free(struct holdback *s); /* accepts NULL */
