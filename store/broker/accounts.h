/* What the operator sets up: tenants, their tokens, and the runtimes that they are granted. */
#pragma once

#include "store/broker/state.h"

/* -EINVAL unless it has 1 to 64 of a-z, A-Z, 0-9 and "._@-". `what` is for the message. */
int account_check_name(const char *what, const char *name, struct error *err);

struct tenant {
    char name[NAME_SIZE];
    bool disabled;
    int64_t concurrency;
    int64_t queue;         /* jobs that may wait */
    int64_t cpu_budget_ms; /* in each period; 0 for no limit */
    int64_t cpu_period_ns;
    int64_t storage_quota; /* bytes; 0 for no limit */

    /* Use, which is only read. */
    int64_t period_end_ns; /* 0 when no period is under way */
    int64_t period_cpu_ms;
    int64_t storage_bytes;
    int64_t awaiting, queued, running;
};

struct tenant_list {
    struct tenant *items;
    size_t count;
};

int tenant_find(struct broker_db *db, const char *name, struct tenant *out, struct error *err);
/* The same, but a missing tenant is -ENOENT. */
int tenant_get(struct broker_db *db, const char *name, struct tenant *out, struct error *err);
int tenant_put(struct broker_db *db, const struct tenant *t, struct error *err);
int tenant_list(struct broker_db *db, struct tenant_list *out, struct error *err);
void tenant_list_free(struct tenant_list *list); /* also serves AUTO */

/* Stored numbers. Up to ROLE_APPROVE, each may do all that the one before may. */
enum role {
    ROLE_READ,
    ROLE_RUN,
    ROLE_APPROVE,
    ROLE_MONITOR, /* of no tenant: it reads the metrics of all, and nothing else */
    ROLE_COUNT,
};

const char *role_name(enum role role);

enum {
    TOKEN_ID_SIZE = 9,
    TOKEN_SECRET_SIZE = 80,
};

#define TOKEN_PREFIX "stk_" /* of a secret; its ID follows */

struct token {
    char id[TOKEN_ID_SIZE];
    char tenant[NAME_SIZE]; /* empty for a monitor */
    char principal[NAME_SIZE];
    enum role role;
    int64_t created_ns, expires_ns, revoked_ns;
};

struct token_list {
    struct token *items;
    size_t count;
};

/* Fills in `id` and `created_ns`. Only the secret's hash is kept. */
int token_create(struct broker_db *db, struct token *t, char secret[TOKEN_SECRET_SIZE],
                 struct error *err);
/* Each finds only a token that is in force, of a tenant that is not disabled. */
int token_authenticate(struct broker_db *db, struct span secret, struct token *out,
                       struct error *err);
int token_in_force(struct broker_db *db, const char *id, struct error *err);
int token_revoke(struct broker_db *db, const char *id, struct error *err); /* -ENOENT */
int token_list(struct broker_db *db, struct token_list *out, struct error *err);
void token_list_free(struct token_list *list); /* also serves AUTO */

/* A definition is kept for good under its hash, so that a job can name the one it was given. */
struct runtime_record {
    char name[NAME_SIZE];
    char sha256[HASH_HEX_SIZE];
    json_t *definition;
    char *tenants; /* those that are granted it, with commas; NULL for none */
};

struct runtime_list {
    struct runtime_record *items;
    size_t count;
};

int runtime_put(struct broker_db *db, const char *name, const json_t *definition,
                struct error *err);
int runtime_remove(struct broker_db *db, const char *name, struct error *err); /* -ENOENT */
int runtime_grant(struct broker_db *db, const char *name, const char *tenant, bool granted,
                  struct error *err);
/* Those granted to `tenant` and named `name`; either may be NULL for all. Returns how many. */
int runtime_list(struct broker_db *db, const char *tenant, const char *name,
                 struct runtime_list *out, struct error *err);
void runtime_list_free(struct runtime_list *list); /* also serves AUTO */
int runtime_definition(struct broker_db *db, const char *sha256, json_t **out, struct error *err);
