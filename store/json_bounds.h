/* JSON from a stranger, measured before it is parsed: two bytes of it can cost the parser 200. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"

enum {
    JSON_MAX_VALUES = 2 * 1000 * 1000,
    JSON_MAX_CONTAINERS = 100 * 1000,
};

/* Of text that need not be valid. */
struct json_shape {
    size_t depth;
    size_t values;     /* the members of all lists and objects; an empty one counts as having one */
    size_t containers; /* lists and objects */
};

struct json_shape json_shape_of(struct span text);

/* As json_loadb, within the limits above. The error is a phrase that starts with "is" or "has". */
json_t *json_load_bounded(struct span text, size_t flags, struct error *err);
