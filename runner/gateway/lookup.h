/* Resolves a name as the host's own programs do, without blocking the caller. */
#pragma once

#include "runner/policy/host.h"

enum {
    LOOKUP_MAX_ADDRESSES = 16
};

struct lookup_answer {
    int failure; /* 0, or a code for gai_strerror */
    size_t count;
    struct ip addresses[LOOKUP_MAX_ADDRESSES];
};

/*
 * Gives a descriptor from which one lookup_answer can be read, or a negative errno. Closing it
 * abandons the look-up. The calling thread must have SIGPIPE blocked.
 */
int lookup_start(const char *name);
