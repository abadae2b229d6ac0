/* Reads the parts of a request, which is untrusted. */
#include "broker/api/call.h"

#include <ctype.h>
#include <event2/http.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/api/routes.h"
#include "store/json_bounds.h"

enum {
    DEFAULT_PAGE = 50,
    MAX_PAGE = 200,
    MAX_JSON_DEPTH = 8,
    MAX_JSON_VALUES = 4096,
};

bool call_ok(struct call *c, int rc, const struct error *err)
{
    if (rc < 0)
        reply_failure(c->request, err);
    return rc >= 0;
}

const char *call_parameter(const struct call *c, const char *name)
{
    return evhttp_find_header(&c->query, name);
}

bool call_number(struct call *c, const char *name, int64_t min, int64_t max, int64_t *out)
{
    const char *text = call_parameter(c, name);
    struct error err = { 0 };

    if (!text || parse_integer(text, min, max, out, &err) == 0)
        return true;
    reply_problem(c->request, PROBLEM_MALFORMED, "%s: %s", name, err.text);
    return false;
}

bool call_page(struct call *c, bool of_jobs, struct page *out)
{
    const char *cursor = call_parameter(c, "cursor");
    struct error err = { 0 };

    *out = (struct page){ DEFAULT_PAGE, INT64_MAX };
    if (!call_number(c, "limit", 1, MAX_PAGE, &out->limit))
        return false;
    if (!cursor)
        return true;
    int found = of_jobs ? job_find(c->api->db, c->token.tenant, cursor, &c->job, &err)
                        : input_find(c->api->db, c->token.tenant, cursor, &c->input, &err);

    if (found == 0)
        reply_problem(c->request, PROBLEM_MALFORMED, "cursor: give the `next` of an earlier page");
    out->before_seq = of_jobs ? c->job.seq : c->input.seq;
    return call_ok(c, found, &err) && found;
}

void call_reply_page(struct call *c, const char *key, json_t *items, const struct page *page)
{
    bool more = json_array_remove(items, page->limit) == 0;
    json_t *next = more ? json_object_get(json_array_get(items, page->limit - 1), "id") : NULL;

    reply_json(c->request, 200, json_pack("{so sO?}", key, items, "next", next));
}

bool list_has(const char *list, const char *word)
{
    struct span rest = span_of(list), item;

    while (span_split(&rest, ',', &item))
        if (span_is(item, word))
            return true;
    return false;
}

/* Before the parser, which would spend memory and time on each value. */
static const char *shape_fault(struct span text)
{
    struct json_shape shape = json_shape_of(text);

    if (shape.depth > MAX_JSON_DEPTH)
        return "is nested more than 8 deep";
    return shape.values > MAX_JSON_VALUES ? "has more than 4,096 values" : NULL;
}

static bool has_known_members(struct call *c, json_t *object, const char *known)
{
    const char *name;
    json_t *value;

    json_object_foreach(object, name, value)
    {
        if (!list_has(known, name)) {
            reply_problem(c->request, PROBLEM_INVALID,
                          "unknown member '%.80s'; this route takes only %s", name, known);
            return false;
        }
    }
    return true;
}

json_t *call_json(struct call *c, const char *known)
{
    struct span text = buf_span(&c->body), mark;
    const char *fault = shape_fault(text);
    json_error_t error = { 0 };

    if (fault) {
        reply_problem(c->request, PROBLEM_MALFORMED, "the JSON %s", fault);
        return NULL;
    }
    if (span_starts(text, "\ufeff"))
        span_take(&text, strlen("\ufeff"), &mark);
    AUTO(json_drop)
    json_t *body =
        text.len ? json_loadb(text.data, text.len, JSON_REJECT_DUPLICATES, &error) : json_object();

    if (!body && json_error_code(&error) == json_error_null_character)
        reply_problem(c->request, PROBLEM_MALFORMED, "text in the JSON may not hold \\u0000");
    else if (!body)
        reply_problem(c->request, PROBLEM_MALFORMED,
                      "the body is not JSON: %s, at line %d column %d", error.text, error.line,
                      error.column);
    else if (!json_is_object(body))
        reply_problem(c->request, PROBLEM_MALFORMED, "the body must be a JSON object");
    else if (has_known_members(c, body, known))
        return TAKE(body);
    return NULL;
}

int64_t call_storage_left(const struct call *c, const struct tenant *t)
{
    int64_t left = t->storage_quota - t->storage_bytes;
    const struct call *other;

    if (!t->storage_quota)
        return INT64_MAX;
    LIST_FOREACH(other, &c->api->calls, link)
    if (other->upload && strcmp(other->token.tenant, t->name) == 0)
        left -= upload_reserved_bytes(other->upload);
    return left;
}

void call_refuse_storage(struct call *c, const struct tenant *t)
{
    reply_problem(c->request, PROBLEM_STORAGE_QUOTA,
                  "%s stores %s of its %s, and this does not fit; delete inputs, boxes or "
                  "snapshots, or ask the operator to prune tapes",
                  t->name, format_size(t->storage_bytes).text, format_size(t->storage_quota).text);
}

static bool has_cpu(struct call *c, const struct tenant *t)
{
    int64_t wait_ns = t->period_end_ns - clock_wall_ns();

    if (!t->cpu_budget_ms || t->period_cpu_ms < t->cpu_budget_ms)
        return true;
    reply_header(c->request, "Retry-After", "%jd", (intmax_t)(MAX(wait_ns, 0) / NS_PER_S + 1));
    reply_problem(c->request, PROBLEM_CPU_BUDGET, "%s has used %s of its %s; it is renewed in %s",
                  t->name, format_duration(t->period_cpu_ms * NS_PER_MS).text,
                  format_duration(t->cpu_budget_ms * NS_PER_MS).text,
                  format_duration(wait_ns).text);
    return false;
}

bool call_admit(struct call *c, int64_t bytes, struct tenant *t)
{
    struct error err = { 0 };

    if (c->api->stopping) {
        reply_header(c->request, "Retry-After", "5");
        reply_problem(c->request, PROBLEM_UNAVAILABLE, "it is shutting down");
        return false;
    }
    if (!call_ok(c, tenant_get(c->api->db, c->token.tenant, t, &err), &err))
        return false;
    if (call_storage_left(c, t) <= bytes) {
        call_refuse_storage(c, t);
        return false;
    }
    return has_cpu(c, t);
}

void call_attach(struct call *c, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    AUTO(mem_drop) char *encoded = evhttp_uriencode(name, -1, false);
    AUTO(mem_drop) char *plain = mem_strdup(name);

    for (char *at = plain; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(".-", *at))
            *at = '_';
    reply_header(c->request, "Content-Disposition",
                 "attachment; filename=\"%s\"; filename*=UTF-8''%s", plain, encoded);
}

int feed_file(struct feed *f, int fd, const char *type, struct error *err)
{
    char piece[64 << 10];
    struct stat st;

    if (fstat(fd, &st) < 0)
        return error_set(err, errno, "measure a download");
    int rc = feed_begin(f, 200, type, st.st_size);

    for (off_t left = st.st_size; left > 0 && rc == 0;) {
        ssize_t len = io_read_full(fd, piece, MIN((off_t)sizeof(piece), left));

        if (len <= 0)
            return error_set(err, len ? (int)len : EIO, "read a download");
        rc = feed_write(f, piece, len);
        left -= len;
    }
    return rc;
}
