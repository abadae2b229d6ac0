/* The job's system-call filter. What it does not allow goes to a listener, to be logged. */
#pragma once

#include "recorder/recorder.h"

/* The allowlist, compiled by libseccomp at build time from generate/allowlist.c. */
extern const struct sock_filter seccomp_allowlist[];
extern const unsigned short seccomp_allowlist_length;

/*
 * The whole filter; free its instructions. With `lone_root`, root is the only ID that the job has,
 * and a change to any other owner goes to the listener, which answers that it was made.
 */
struct sock_fprog seccomp_filter_new(const struct recorder_filters *recorder, bool lone_root);
/* Returns the listener. Safe in a forked child. */
int seccomp_load_with_listener(const struct sock_fprog *filter);
int seccomp_denial_errno(const struct seccomp_data *call);
