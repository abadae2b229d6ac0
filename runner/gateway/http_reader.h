/* Reads HTTP/1 messages piece by piece, at the caller's pace, with the http-parser library. */
#pragma once

#include <http_parser.h>

#include "base/buf.h"

struct http_field {
    char *name, *value;
};

struct http_fields {
    struct http_field *items;
    size_t count;
};

const char *http_fields_get(const struct http_fields *f, const char *name); /* the first, or NULL */
size_t http_fields_count(const struct http_fields *f, const char *name);
void http_fields_add(struct http_fields *f, const char *name, const char *value);
void http_fields_remove(struct http_fields *f, const char *name);
void http_fields_format(const struct http_fields *f, struct buf *out); /* with the empty line */

struct http_reader {
    http_parser parser;
    bool answers_head; /* set for a response to HEAD, which has no body whatever it says */

    /* From HTTP_GOT_HEAD on. */
    struct buf subject; /* a request's target, or a response's reason phrase */
    struct http_fields headers, trailers;
    bool chunked, has_body, keep_alive;
    uint64_t length; /* UINT64_MAX when none was given */

    bool started, past_head, in_value;
    struct buf name, value;
    struct span piece;
    const char *problem;
    int progress;
};

enum http_progress {
    HTTP_NEEDS_INPUT,
    HTTP_GOT_HEAD,
    HTTP_GOT_BODY, /* in `piece`, which points into the input; without chunk framing */
    HTTP_GOT_END,
    HTTP_MALFORMED, /* `problem` says how */
};

/* Readies a zeroed or used reader for one message. */
void http_reader_start(struct http_reader *r, enum http_parser_type type);
void http_reader_free(struct http_reader *r);

/* Takes what it uses off `input`. Empty input stands for the end of the stream. */
enum http_progress http_reader_next(struct http_reader *r, struct span *input);
