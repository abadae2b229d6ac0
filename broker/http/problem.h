/* Every way in which the broker refuses a request, as RFC 9457 problem details. */
#pragma once

#include <jansson.h>

/* X(TAG, status, the end of its type, title) */
#define PROBLEMS(X) \
    X(MALFORMED, 400, "malformed", "The request is malformed") \
    X(UNAUTHENTICATED, 401, "unauthenticated", "A valid bearer token is needed") \
    X(FORBIDDEN, 403, "forbidden", "The token may not do this") \
    X(NOT_FOUND, 404, "not-found", "There is no such thing") \
    X(METHOD, 405, "method", "The route does not take this method") \
    X(TOO_SLOW, 408, "too-slow", "The request took too long to arrive") \
    X(CONFLICT, 409, "conflict", "It is not in a state for this") \
    X(GONE, 410, "gone", "It is no longer kept") \
    X(TOO_LARGE, 413, "too-large", "The request is too large") \
    X(MEDIA_TYPE, 415, "media-type", "The route does not take this kind of body") \
    X(INVALID, 422, "invalid", "The request cannot be carried out as it is") \
    X(KEY_REUSED, 422, "idempotency-key-reused", "The key belongs to another request") \
    X(QUEUE_FULL, 429, "queue-full", "Too many jobs are waiting") \
    X(CPU_BUDGET, 429, "cpu-budget", "The CPU budget is used up") \
    X(TOO_MANY, 429, "too-many-requests", "Too many requests are open") \
    X(HEAD_TOO_LARGE, 431, "head-too-large", "The request's headers are too large") \
    X(INTERNAL, 500, "internal", "The broker failed") \
    X(UNAVAILABLE, 503, "unavailable", "The broker cannot take this now") \
    X(STORAGE_QUOTA, 507, "storage-quota", "The storage quota is used up")

#define AS_PROBLEM(tag, status, type, title) PROBLEM_##tag,
enum problem {
    PROBLEMS(AS_PROBLEM)
};
#undef AS_PROBLEM

#define PROBLEM_MEDIA "application/problem+json"

int problem_status(enum problem problem);
json_t *problem_json(enum problem problem, const char *detail);
