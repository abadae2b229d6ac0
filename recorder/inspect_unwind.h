/*
 * The unwinder: this same binary, started as `sandtape unwind` for one crash. Its standard input
 * is a request, then its modules, then the stack. It writes frames, each ended by a NUL.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define UNWIND_COMMAND "unwind"

enum {
    UNWIND_REGISTERS = 17,
    UNWIND_SP = 7,
    UNWIND_PC = 16,
    UNWIND_MAX_MODULES = 2048,
    UNWIND_MAX_STACK_BYTES = 16 * 1024 * 1024,
    UNWIND_MAX_OUTPUT_BYTES = 128 * 1024,
};

struct unwind_request {
    uint64_t registers[UNWIND_REGISTERS];
    uint64_t stack_start;
    uint64_t module_count;
};

struct unwind_module {
    uint64_t start;
    uint64_t offset;
    int32_t fd;       /* inherited */
    int32_t debug_fd; /* its separate debug file, or -1 */
    char name[256];
};

/* Serves the request, and exits: with 0 if the backtrace went as far as it could. */
_Noreturn void unwind_main(void);

/* Gives up privileges, and all but reading what is open and writing to standard output. */
int unwind_confine(struct error *err);
