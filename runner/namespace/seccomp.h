/* The job's system-call filter. What it does not allow goes to a listener, to be logged. */
#pragma once

#include "recorder/recorder.h"

/* The allowlist, compiled by libseccomp at build time from generate/allowlist.c. */
extern const struct sock_filter seccomp_allowlist[];
extern const unsigned short seccomp_allowlist_length;

/* The whole filter; free its instructions. */
struct sock_fprog seccomp_filter_new(const struct recorder_filters *recorder);
/* Returns the listener. Safe in a forked child. */
int seccomp_load_with_listener(const struct sock_fprog *filter);
int seccomp_denial_errno(const struct seccomp_data *call);
