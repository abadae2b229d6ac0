/* An owned list of strings. A zeroed one is empty; once used, `items` ends in NULL, like argv. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strlist {
    char **items;
    size_t count;
};

void strlist_add(struct strlist *list, const char *text); /* copies */
bool strlist_has(const struct strlist *list, const char *text);
void strlist_free(struct strlist *list); /* also serves AUTO */
