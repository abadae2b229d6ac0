/* An SQLite VFS for a tape's writer, which joins neighbouring page writes into large ones. */
#pragma once

#define DB_GATHER_VFS "sandtape-gather"

/* Registers it, on top of the default VFS. */
void db_gather_register(void);
