/* Puts a secret's value into a request's headers in place of its placeholder. */
#pragma once

#include "runner/gateway/http_reader.h"
#include "runner/policy/secrets.h"

/* Looks in every header but Host, and inside Basic authentication. Says whether it found any. */
bool credentials_insert(const struct secret *secret, struct http_fields *headers);
