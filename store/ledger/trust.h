/* The keys whose seals this store accepts: its own, its former ones, and other signers'. */
#pragma once

#include "store/key.h"

enum trust_role {
    TRUST_CURRENT,
    TRUST_RETIRED,
    TRUST_SIGNER,
};

struct trusted_key {
    struct public_key key;
    enum trust_role role;
    char *name;
    char *since; /* RFC 3339: when it was retired or added; "" for the current key */
};

/* The current key first, then the others, oldest first. */
struct trust_list {
    struct trusted_key *items;
    size_t count;
};

int trust_load(struct store *store, struct trust_list *out, struct error *err);
void trust_list_free(struct trust_list *list); /* also serves AUTO */
const struct trusted_key *trust_find(const struct trust_list *list, const struct public_key *key);
const char *trust_role_name(enum trust_role role);

/* Both are false when the list cannot be read. */
bool trust_has(struct store *store, const struct public_key *key);
bool trust_is_own(struct store *store, const struct public_key *key);

/* Each of these leaves an entry in the ledger. */
int trust_add(struct store *store, const struct public_key *key, const char *name,
              struct error *err);
/* `which` is a signer's name, or the first 8 or more digits of its key. */
int trust_remove(struct store *store, const char *which, struct public_key *removed,
                 struct error *err);
/* Makes a new key and destroys the old, whose seals stay trusted. */
int trust_rotate(struct store *store, struct public_key *retired, struct public_key *current,
                 struct error *err);
