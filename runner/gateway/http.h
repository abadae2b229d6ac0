/* HTTP/1 on a connection: one exchange at a time, each checked, rewritten and recorded. */
#pragma once

#include <stdbool.h>

struct connection;
struct http_session;

struct http_session *http_session_new(struct connection *c);
bool http_step(struct connection *c);           /* says whether it did anything */
void http_session_free(struct http_session *h); /* accepts NULL; records what was under way */
