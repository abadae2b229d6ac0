/* Shared lists of mapped files. */
#include "recorder/modules.h"

#include <stdlib.h>

#include "base/mem.h"

/* A backtrace through a module past this many has addresses but no names. */
enum {
    MAX_MODULES = 2048
};

void modules_add(struct module **list, struct span path, const __u64 mapping[MAPPING_WORDS])
{
    uint32_t depth = *list ? (*list)->depth + 1 : 1;

    if (mapping[MAPPING_SIZE] == 0 || depth > MAX_MODULES)
        return;
    struct module *m = mem_alloc(sizeof(*m) + path.len + 1);

    m->older = *list;
    m->users = 1;
    m->depth = depth;
    m->start = mapping[MAPPING_START];
    m->size = mapping[MAPPING_SIZE];
    m->offset = mapping[MAPPING_OFFSET];
    span_read(&path, m->path, path.len);
    *list = m;
}

struct module *modules_share(struct module *list)
{
    if (list)
        list->users++;
    return list;
}

void modules_clear(struct module **list)
{
    for (struct module *m = *list; m && --m->users == 0;) {
        struct module *older = m->older;

        free(m);
        m = older;
    }
    *list = NULL;
}

bool modules_is_current(const struct module *list, const struct module *m)
{
    for (; list != m; list = list->older)
        if (list->start < m->start + m->size && m->start < list->start + list->size)
            return false;
    return true;
}
