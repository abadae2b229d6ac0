/* What the headers of an untrusted ELF file say. It reads a few small pieces and maps nothing. */
#pragma once

#include "base/hash.h"

enum {
    BUILD_ID_MAX_BYTES = 64,
    INTERPRETER_MAX_BYTES = 4096,
};

struct elf_facts {
    char build_id[2 * BUILD_ID_MAX_BYTES + 1]; /* in hexadecimal; empty when it has none */
    char interpreter[INTERPRETER_MAX_BYTES + 1];
};

/* False unless the file is a program or library. The descriptor's offset stays. */
bool inspect_elf(int fd, struct elf_facts *out);
