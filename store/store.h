/*
 * The folder that holds a user's tapes, key and shared content:
 *     tapes/ID.tape   one for each run; ID.tape-wal and -shm lie beside it until it is sealed
 *     last            a link to the tape of the command that was started last
 *     shared.db       system files, kept once
 *     key.pem, key.pub
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/span.h"
#include "base/strlist.h"

struct store;

/* Who asked for this command: under sudo, the invoking user. */
struct store_owner {
    uid_t uid;
    gid_t gid;
    char *name;
    char *home;
    bool through_sudo;
};

/*
 * Opens $SANDTAPE_HOME or its default. With `create` it is made if missing; without, a missing
 * store opens as an empty one. Under sudo every file in it is opened as the invoking user.
 */
int store_open(bool create, struct store **out, struct error *err);
void store_free(struct store *s);
DEFINE_DROP(store_drop, struct store *, store_free)

const char *store_path(const struct store *s);
const struct store_owner *store_owner(const struct store *s);

/* The path of `name` in the store, or of a run's tape. The caller frees it. */
char *store_file(const struct store *s, const char *name);
char *store_tape_path(const struct store *s, const char *id);

/* Appends the ID of every tape, sorted. It opens none of them. */
int store_list(const struct store *s, struct strlist *ids, struct error *err);

/* Fills `err` for a write to the store that failed, with its remedy; returns the negative errno. */
int store_error(const struct store *s, int errnum, struct error *err);

/* Writes a whole file of mode 0600 and syncs it. Without `replace`: -EEXIST if it is there. */
int store_put_file(const struct store *s, const char *name, struct span bytes, bool replace,
                   struct error *err);

/*
 * Gives the calling thread the file rights of the store's owner until the scope ends:
 *     AUTO(store_leave) int rights = store_enter();
 * Any call that takes a path in the store needs this; SQLite's own calls have it already. Scopes
 * nest, and do nothing unless under sudo. A change of rights clears the thread's parent-death
 * signal, and a thread or process started within a scope inherits the rights.
 */
int store_enter(void);
void store_leave(const int *rights);
