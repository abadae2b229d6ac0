/* Limits as text. */
#pragma once

#include "runner/policy/policy.h"

/* Takes an amount, "none" or "default". */
int limit_parse(enum limit_kind kind, const char *text, struct limit *out, struct error *err);
