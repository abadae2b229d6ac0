/* Locks on files of the store. They end with their process. */
#pragma once

#include <sys/file.h>

#include "store/store.h"

/* Whoever removes, erases, imports, holds or changes keys takes this one exclusively. */
#define LOCK_ADMIN "admin.lock"

/*
 * Opens `name` for reading and writing, making it if need be, and applies flock's `operation`.
 * Returns the descriptor, or -EWOULDBLOCK under LOCK_NB. For LOCK_SH, a read-only file will do.
 */
int lock_take(const struct store *store, const char *name, int operation, struct error *err);
/* For AUTO. It unlocks first, since a child may hold a copy of the descriptor. */
void lock_drop(int *fd);
