/*
 * The table `events`: a tape's events, with a column for each field. It is also a function,
 * events(RUN), that reads any run of the store.
 */
#pragma once

#include "store/tape.h"

struct sqlite3;

/*
 * Both arguments are borrowed for the life of the connection. Without `store`, the user's is
 * opened, and plain `events` reads the tape that the connection has open. Gives an SQLite code.
 */
int events_table_register(struct sqlite3 *db, struct store *store, struct tape *tape);
