/* The folder that holds a user's tapes, key and shared content. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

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
