/* How a client names a run: by its whole ID or its citation, never by a path, a prefix or "last".
 */
#pragma once

#include "store/tape.h"

/* Checks the form alone, and gives the ID. -EINVAL for anything else. */
int reference_id(struct span name, char id[RUN_ID_LEN + 1], struct error *err);

/* -ENOENT, in words that show nothing of the host, if there is no such run. */
int reference_open(struct store *store, const char *name, struct tape **out, struct error *err);
