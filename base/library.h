/* Loads a heavy library only when a command needs it, so that the others start quickly. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/*
 * List the functions once, then derive a struct of pointers and its symbol table:
 *     #define CALLS(X) X(foo_open) X(foo_close)
 *     static struct { CALLS(LIBRARY_POINTER) } foo;
 *     #define AS_SYMBOL(name) { #name, &foo.name },
 *     static const struct library_symbol symbols[] = { CALLS(AS_SYMBOL) };
 */
#define LIBRARY_POINTER(name) __typeof__(name) *(name);

struct library_symbol {
    const char *name;
    void *pointer; /* the address of the function pointer to set */
};

/* The library stays loaded. `package` is what to install, for the error's remedy. */
int library_load(const char *soname, const char *package, const struct library_symbol *symbols,
                 size_t count, struct error *err);
