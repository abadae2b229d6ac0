/* A caller's request for a job, checked for form and not yet for what it names. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/hash.h"

#define SUBMISSION_MEMBERS "runtime,code,input_ids,idempotency_key,labels"

/* Its texts are borrowed from the body. A zeroed one is empty. */
struct submission {
    const char *runtime, *code;
    const char *box;            /* set by the caller beforehand, or NULL */
    json_t *input_ids, *labels; /* never NULL */
    char *key;                  /* NULL for none */
    /* Equal for two bodies that ask for the same, however they are written. */
    char fingerprint[HASH_HEX_SIZE];
};

/* `key_header` is the Idempotency-Key header, or NULL. The error is for the caller. */
int submission_read(const json_t *body, const char *key_header, struct submission *out,
                    struct error *err);
void submission_free(struct submission *s); /* also serves AUTO */

/* -EINVAL unless it is an object of short strings. */
int submission_check_labels(json_t *labels, struct error *err);
