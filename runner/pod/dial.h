/* A pod's way to its broker. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

/*
 * Claims `run` at HOST:PORT, trying for half a minute, and returns a socket that a thread joins to
 * the connection. That thread calls `on_end` when the connection is over.
 */
int pod_dial(const char *address, const char *run, const struct hash *token, void (*on_end)(void *),
             struct error *err);
