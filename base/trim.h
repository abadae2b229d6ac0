/* Takes unwanted characters off both ends of a span. */
#pragma once

#include "base/span.h"

static inline struct span span_trim(struct span s, const char *unwanted)
{
    while (s.len && strchr(unwanted, s.data[0]))
        s = span_from(s.data + 1, s.len - 1);
    while (s.len && strchr(unwanted, s.data[s.len - 1]))
        s.len--;
    return s;
}
