/* A sink that keeps what it is given as text, for tests to search. */
#pragma once

#include "base/buf.h"
#include "store/sink.h"

struct text_sink {
    struct sink sink;
    struct buf events;  /* a line each: "kind field=value ...", without hashes */
    struct buf content; /* of every content, in the order that they ended */
    uint64_t count;
};

struct text_sink text_sink_make(void);    /* it claims to recall every file */
void text_sink_free(struct text_sink *m); /* also serves AUTO */
