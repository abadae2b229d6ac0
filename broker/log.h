/* The broker's log: one line on standard error for each thing that its operator should know. */
#pragma once

#include "base/error.h"

/* From any thread. The text may be untrusted. */
PRINTF_LIKE(1, 2) void log_line(const char *fmt, ...);
void log_error(const struct error *err);
