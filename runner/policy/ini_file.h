/* The syntax that a policy file shares with the other INI files: sections, keys and lines. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct ini_file {
    /* Set by the caller. A function that fails fills the error that ini_file_read was given. */
    const char *section_forms; /* for an error: "[NAME]" */
    bool (*is_key)(const char *name);
    int (*on_section)(void *context);
    /* Also called for each line that continues a key. `text` is for value_split. */
    int (*on_entry)(void *context, const char *typed_key, const char *text);
    void *context;

    /* Where the reading stands. Names are in lower case, with dashes. */
    size_t line;
    char *section; /* NULL before the first */
    char *label;   /* a section's second word, as typed, or NULL */
    char *key;     /* the last one in this section */
};

/* Stops at the first mistake. The error starts with NAME:LINE. */
int ini_file_read(struct ini_file *file, struct span text, const char *name, struct error *err);
