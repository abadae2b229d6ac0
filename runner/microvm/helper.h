/* The system's own programs that a guest is made with, such as dpkg-deb and mke2fs. */
#pragma once

#include "base/buf.h"

/* The path of a program in the system's folders, never the caller's PATH; NULL if it is missing. */
char *helper_find(const char *name);

struct helper_call {
    const char *const *argv;
    const char *variable; /* NAME=VALUE to add to its environment, or NULL */
    const char *folder;   /* to run it in, or NULL */
    const char *package;  /* that has it, for the remedy */
};

/* Appends its standard output to `out`, if given. The error quotes its last complaint. */
int helper_run(const struct helper_call *call, struct buf *out, struct error *err);
