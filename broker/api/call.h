/* What routes share. A function here that gives false or NULL has already replied. */
#pragma once

#include "broker/api/api.h"
#include "broker/http/feed.h"
#include "broker/runtime.h"
#include "broker/tenant_view.h"
#include "store/json.h"

/* Takes the result of a call on the state: false for an error. */
bool call_ok(struct call *c, int rc, const struct error *err);

const char *call_parameter(const struct call *c, const char *name); /* NULL when absent */
/* `out` stays as it is when the parameter is absent. */
bool call_number(struct call *c, const char *name, int64_t min, int64_t max, int64_t *out);

struct page {
    int64_t limit;
    int64_t before_seq;
};

/* From `limit` and `cursor`, which is the ID that the page before ended with. */
bool call_page(struct call *c, bool of_jobs, struct page *out);
/* Takes `items`, which has one more than the page if another follows. */
void call_reply_page(struct call *c, const char *key, json_t *items, const struct page *page);

/* The body as an object with no other members than `known`, a list with commas. */
json_t *call_json(struct call *c, const char *known);
bool list_has(const char *list, const char *word);

/* How many more bytes the tenant may store, uploads under way counted; INT64_MAX for any number. */
int64_t call_storage_left(const struct call *c, const struct tenant *t);
void call_refuse_storage(struct call *c, const struct tenant *t);
/* Whether new work that stores `bytes` may start: by the tenant's quota and budget. Fills in `t`.
 */
bool call_admit(struct call *c, int64_t bytes, struct tenant *t);

/* Has the reply saved under the last name of `path`, whatever its type. */
void call_attach(struct call *c, const char *path);
/* Sends a file from a feed. */
int feed_file(struct feed *f, int fd, const char *type, struct error *err);
