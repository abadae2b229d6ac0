/* Tells from a client's first bytes which protocol it speaks. */
#pragma once

#include "base/span.h"

enum sniffed {
    SNIFF_TLS,
    SNIFF_HTTP, /* or near enough that some server might take it for a request */
    SNIFF_OTHER,
    SNIFF_LIKELY,   /* so far a start of TLS or of a usual request: worth waiting for more */
    SNIFF_UNLIKELY, /* so far a line that could still end as a request does */
};

enum sniffed sniff(struct span opening);
bool is_http_token_char(char c);
