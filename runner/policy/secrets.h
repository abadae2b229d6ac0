/* The values behind a policy's secrets, and the placeholders that stand for them. */
#pragma once

#include "recorder/replace.h"
#include "runner/policy/policy.h"

enum {
    SECRET_MIN_BYTES = REPLACE_MIN_BYTES,
    SECRET_MAX_BYTES = 32 * 1024,
};

struct secret {
    const char *name;            /* the policy's */
    const struct strlist *hosts; /* the policy's; empty: the job gets the value itself */
    char *value;                 /* with hosts, it holds no control character */
    char *placeholder;           /* as long as the value, of A-Z, a-z, 0-9 and _ */
};

/* A zeroed one holds none. */
struct secrets {
    struct secret *items;
    size_t count;
    /* Each turns values, however encoded, into placeholders, and is NULL when it would be empty. */
    struct replacer *all;      /* for the tape */
    struct replacer *withheld; /* those with hosts: for all that reaches the job, such as replies */
};

/* Takes each value from the caller's variable of that name. The policy must outlive the result. */
int secrets_load(const struct policy *p, struct secrets *out, struct error *err);
void secrets_free(struct secrets *s); /* also serves AUTO */

/*
 * Sets each secret's variable in `environment`, a list of NAME=VALUE that is otherwise complete,
 * and turns withheld values in its other variables into placeholders.
 */
void secrets_set_environment(const struct secrets *s, struct strlist *environment);
/* Turns withheld values in `text`, such as an argument of the job, into placeholders. */
void secrets_withhold(const struct secrets *s, char *text);

/* Whether the gateway may send the value to this name or address, over TLS. */
bool secret_goes_to(const struct secret *s, const char *host, uint16_t port);
