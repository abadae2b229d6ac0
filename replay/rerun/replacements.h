/* Files of the host that stand in for recorded ones, to try a fix. */
#pragma once

#include "store/tape.h"

struct replacement {
    char *path; /* as the job saw it, links resolved */
    int fd;     /* a copy, so that the file may be a pipe and may change meanwhile */
    uint32_t mode;
    struct content_ref content;
};

/* A zeroed list is empty. */
struct replacements {
    struct replacement *items;
    size_t count;
};

/* From PATH=FILE; -EINVAL if the text has another form. */
int replacements_add(struct replacements *list, struct tape *t, const char *text,
                     struct error *err);
const struct replacement *replacements_find(const struct replacements *list, struct span path);
void replacements_free(struct replacements *list); /* also serves AUTO */
