/* The folder on the host that takes a job's writes, for as long as the job lasts. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/span.h"

struct scratch {
    char *base; /* holds the scratch folders of all of this user's runs */
    char *path;
    int fd; /* locked while the run lasts */
    bool in_memory;
};

/* Also removes what killed runs left. `fallback` is one more folder to try, or NULL. */
int scratch_create(const char *fallback, struct scratch *out, struct error *err);
void scratch_remove(struct scratch *s);
