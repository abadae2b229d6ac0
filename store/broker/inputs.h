/* Files that tenants upload. Once it is added, an input never changes. */
#pragma once

#include "store/broker/state.h"

enum {
    INPUT_OVERHEAD_BYTES = 4096 /* charged beside its size, so that empty ones are not free */
};

struct input {
    int64_t seq;
    char id[ID_SIZE];
    char tenant[NAME_SIZE], principal[NAME_SIZE];
    char name[1025];
    int64_t size;
    char sha256[HASH_HEX_SIZE];
    int64_t created_ns;
    int64_t used_ns; /* when it came, or a job last named it */
};

struct input_list {
    struct input *items;
    size_t count;
};

/* Each returns a descriptor. */
int input_file_create(struct store *store, const char *id, struct error *err);
int input_file_open(struct store *store, const char *id, struct error *err);
/* Syncs the file and its name. */
int input_file_sync(struct store *store, int fd, struct error *err);
void input_file_remove(struct store *store, const char *id);

/* Makes a synced file an input, and charges it to its tenant. */
int input_add(struct broker_db *db, const struct input *in, struct error *err);
int input_find(struct broker_db *db, const char *tenant, const char *id, struct input *out,
               struct error *err);
/* Newest first, from below `before_seq`. */
int input_list(struct broker_db *db, const char *tenant, int64_t before_seq, int limit,
               struct input_list *out, struct error *err);
void input_list_free(struct input_list *list); /* also serves AUTO */
/* -EBUSY while a job that has not ended needs it. */
int input_remove(struct broker_db *db, const struct input *in, struct error *err);

/* Removes some of those that no job needs and that were last used before that time. */
int inputs_expire(struct broker_db *db, int64_t before_ns, struct error *err);
/* Removes the files of uploads that a killed broker left unfinished. */
int inputs_tidy(struct broker_db *db, struct error *err);
