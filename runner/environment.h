/* The job's variables: a list of NAME=VALUE that starts empty, not from the caller's. */
#pragma once

#include "base/strlist.h"

struct environment_spec {
    char *const *caller; /* ends in NULL; may be NULL */
    const char *user;
    const char *home;
    const char *cwd;
    /* An image's NAME=VALUE; then the caller's describe only the terminal. May be NULL. */
    const struct strlist *image;
    const char *traceparent;       /* instead of the caller's; may be NULL */
    const struct strlist *gateway; /* NAME=VALUE; may be NULL */
    const struct strlist *asked;   /* NAME=VALUE, or NAME for the caller's; these win */
};

struct strlist environment_build(const struct environment_spec *spec);
/* The value of `name` in a list that ends in NULL, or NULL. */
const char *environment_get(char *const *variables, const char *name);
/* By the W3C Trace Context rules; false for NULL. */
bool traceparent_valid(const char *text);
