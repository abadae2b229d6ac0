/* What a pod says of the machine and the sandbox that it gives its job. A replay needs it. */
#pragma once

#include "base/buf.h"
#include "store/run_info.h"

/* `details` is as the namespace backend describes a start. */
void place_format(const json_t *details, struct buf *out);
/* Keeps the members that such details have, where they are of the right types. NULL if unsound. */
json_t *place_read(struct span text);
