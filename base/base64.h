/* Standard base64, with padding. */
#pragma once

#include "base/buf.h"

void base64_encode(struct buf *out, struct span bytes); /* appends */
bool base64_decode(struct buf *out, struct span text);  /* appends; false for anything malformed */
