/* The files that a process has mapped as code, newest first. A child shares its parent's list. */
#pragma once

#include <stdint.h>

#include "base/span.h"
#include "bpf/wire.h"

struct module {
    struct module *older;
    uint32_t users, depth;
    uint64_t start, size, offset;
    char path[];
};

void modules_add(struct module **list, struct span path, const __u64 mapping[MAPPING_WORDS]);
struct module *modules_share(struct module *list);
void modules_clear(struct module **list);

/* False once a newer module has taken some of its addresses. */
bool modules_is_current(const struct module *list, const struct module *m);
