/* The files and variables through which programs in the sandbox find and trust the gateway. */
#pragma once

#include "runner/namespace/sandbox.h"

enum {
    SUPPLIES_MAX_FILES = 4
};

/* A zeroed one is empty. */
struct supplies {
    struct sandbox_file files[SUPPLIES_MAX_FILES];
    struct buf contents[SUPPLIES_MAX_FILES];
    size_t file_count;
    struct strlist variables;
};

void supplies_add_resolver(struct supplies *s, const char *hostname);
/* `authorities` are PEM certificates for the job to trust beside the system's. */
void supplies_add_trust(struct supplies *s, struct span authorities);
/* Whether this is a file that starts with the authority of one run. */
bool supplies_is_bundle(struct span path);
void supplies_free(struct supplies *s);
