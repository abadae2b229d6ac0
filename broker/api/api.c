/* From a request's head to its route: who asks, whether they may, and what they name. */
#include "broker/api/api.h"

#include <event2/http.h>
#include <strings.h>

#include "base/mem.h"
#include "base/units.h"
#include "broker/api/routes.h"
#include "broker/reference.h"

enum {
    MAX_WAIT_S = 600
};

/* `path` is still percent-encoded. {path} takes the rest, and any other {part} one segment. */
static bool matches(const char *pattern, struct span path, struct span *id, struct span *rest)
{
    struct span wanted = span_of(pattern), part, segment;

    *id = *rest = (struct span){ 0 };
    while (span_split(&wanted, '/', &part)) {
        if (span_is(part, "{path}")) {
            *rest = path;
            return path.len > 0;
        }
        if (!span_split(&path, '/', &segment))
            return false;
        if (span_starts(part, "{") && segment.len)
            *id = segment;
        else if (!span_equal(part, segment))
            return false;
    }
    return path.len == 0;
}

static char *decode(struct span encoded)
{
    AUTO(mem_drop) char *text = mem_dup(encoded.data ? encoded.data : "", encoded.len);

    return evhttp_uridecode(text, false, NULL);
}

static bool find_route(struct call *c)
{
    struct request *r = c->request;
    struct span path = span_from(r->target, strcspn(r->target, "?")), id, rest;
    AUTO(buf_free) struct buf allowed = { 0 };

    for (const struct route *route = api_routes; route < api_routes + api_route_count; route++) {
        if (!matches(route->pattern, path, &id, &rest))
            continue;
        if (strcmp(route->method, r->method) == 0) {
            c->route = route;
            c->id = decode(id);
            c->rest = decode(rest);
            return true;
        }
        buf_printf(&allowed, "%s%s", allowed.len ? ", " : "", route->method);
    }
    if (allowed.len) {
        reply_header(r, "Allow", "%s", allowed.data);
        reply_problem(r, PROBLEM_METHOD, "it takes %s", allowed.data);
    } else {
        reply_problem(r, PROBLEM_NOT_FOUND, "there is no route %.*s; /openapi.json lists them",
                      (int)MIN(path.len, 200), path.data);
    }
    return false;
}

static bool authenticate(struct call *c)
{
    const char *field = http_fields_get(c->request->headers, "Authorization");
    bool given = field && strncasecmp(field, "Bearer ", 7) == 0 &&
                 http_fields_count(c->request->headers, "Authorization") == 1;
    struct error err = { 0 };
    int found = given ? token_authenticate(c->api->db, span_of(field + 6 + strspn(field + 6, " ")),
                                           &c->token, &err)
                      : 0;

    if (found == 0) {
        reply_header(c->request, "WWW-Authenticate", "Bearer realm=\"sandtape\"%s",
                     given ? ", error=\"invalid_token\"" : "");
        reply_problem(c->request, PROBLEM_UNAUTHENTICATED, "%s",
                      given ? "the token is unknown, revoked or expired, or its tenant is disabled"
                            : "send one header `Authorization: Bearer TOKEN`");
    }
    if (found > 0)
        LIST_INSERT_HEAD(&c->api->calls, c, link);
    return call_ok(c, found, &err) && found;
}

static bool authorise(struct call *c)
{
    enum access access = c->route->access;
    enum role needed = access == ACCESS_APPROVE ? ROLE_APPROVE
                       : access == ACCESS_RUN   ? ROLE_RUN
                                                : ROLE_READ;

    if (access == ACCESS_METRICS || (c->token.role >= needed && c->token.role <= ROLE_APPROVE))
        return true;
    reply_problem(c->request, PROBLEM_FORBIDDEN, "this needs the role '%s', and the token has '%s'",
                  role_name(needed), role_name(c->token.role));
    return false;
}

static bool has_room(struct call *c)
{
    const struct call *other;
    int64_t open = 0;

    LIST_FOREACH(other, &c->api->calls, link)
    open += strcmp(other->token.tenant, c->token.tenant) == 0;
    if (open <= c->api->config->tenant_requests)
        return true;
    reply_header(c->request, "Retry-After", "1");
    reply_problem(c->request, PROBLEM_TOO_MANY, "a tenant may have %jd at once",
                  (intmax_t)c->api->config->tenant_requests);
    return false;
}

static bool read_query(struct call *c)
{
    const char *mark = strchr(c->request->target, '?'), *known = c->route->parameters;
    const struct evkeyval *pair;

    if (strstr(c->request->target, "%00") ||
        (mark && evhttp_parse_query_str(mark + 1, &c->query))) {
        reply_problem(c->request, PROBLEM_MALFORMED,
                      "write the query as NAME=VALUE&NAME=VALUE, and use no %%00");
        return false;
    }
    TAILQ_FOREACH(pair, &c->query, next)
    {
        if (!list_has(known, pair->key) || call_parameter(c, pair->key) != pair->value) {
            reply_problem(c->request, PROBLEM_MALFORMED,
                          "the parameter '%.80s' is unknown or repeated; this route takes %s",
                          pair->key, *known ? known : "none");
            return false;
        }
    }
    return true;
}

static bool body_fits(struct call *c, uint64_t bytes)
{
    int64_t most = c->route->access == ACCESS_ANYONE ? 0 : c->api->config->request_bytes;

    if (bytes <= (uint64_t)most)
        return true;
    reply_problem(c->request, PROBLEM_TOO_LARGE, "this body may have at most %s",
                  format_size(most).text);
    return false;
}

static void on_head(void *api, struct request *r)
{
    struct call *c = r->state = mem_alloc(sizeof(*c));

    c->api = api;
    c->request = r;
    TAILQ_INIT(&c->query);
    if (!find_route(c))
        return;
    if (c->route->access != ACCESS_ANYONE && !(authenticate(c) && authorise(c) && has_room(c)))
        return;
    r->vouched = c->route->access != ACCESS_ANYONE;
    if (!read_query(c) || !call_number(c, "wait", 0, MAX_WAIT_S, &c->wait_s))
        return;
    if (c->route->begin)
        c->route->begin(c);
    else if (r->length != UINT64_MAX)
        body_fits(c, r->length);
}

static void on_body(struct request *r, struct span piece)
{
    struct call *c = r->state;

    if (c->upload)
        upload_add(c, piece);
    else if (body_fits(c, c->body.len + piece.len))
        buf_add_span(&c->body, piece);
}

/* A citation names a job only if it is the job's own, digest and all. */
static int find_job(struct call *c, struct error *err)
{
    char id[ID_SIZE];

    if (reference_id(span_of(c->id), id, NULL) < 0)
        return 0;
    int found = job_find(c->api->db, c->token.tenant, id, &c->job, err);

    if (found > 0 && strcmp(c->id, id) != 0)
        return strcasecmp(c->id, member_text(c->job.report, "citation")) == 0;
    return found;
}

/* What belongs to another tenant looks exactly like what does not exist. */
static bool find_subject(struct call *c)
{
    bool is_job = span_starts(span_of(c->route->pattern), "/jobs/");
    struct error err = { 0 };

    if (!is_job && !span_starts(span_of(c->route->pattern), "/inputs/"))
        return true;
    int found = is_job ? find_job(c, &err)
                       : input_find(c->api->db, c->token.tenant, c->id, &c->input, &err);

    if (found == 0)
        reply_problem(c->request, PROBLEM_NOT_FOUND, "there is no %s '%.80s'",
                      is_job ? "job" : "input", c->id);
    return call_ok(c, found, &err) && found;
}

static void on_end(struct request *r)
{
    struct call *c = r->state;

    if (find_subject(c))
        c->route->handle(c);
    buf_free(&c->body);
}

static void on_close(struct request *r)
{
    struct call *c = r->state;

    if (c->token.id[0])
        LIST_REMOVE(c, link);
    if (c->wait)
        event_free(c->wait);
    upload_free(c->upload);
    job_free(&c->job);
    buf_free(&c->body);
    evhttp_clear_headers(&c->query);
    free(c->id);
    free(c->rest);
    free(c);
}

struct http_handler api_handler(struct api *api)
{
    return (struct http_handler){ on_head, on_body, on_end, on_close, api };
}

void api_job_ended(void *api, const char *id)
{
    struct call *c;

    LIST_FOREACH(c, &((struct api *)api)->calls, link)
    if (c->wait && strcmp(c->job.id, id) == 0)
        job_reply_now(c);
}

void api_tick(struct api *api)
{
    struct call *c;

    LIST_FOREACH(c, &api->calls, link)
    if (token_in_force(api->db, c->token.id, NULL) == 0)
        request_abort(c->request);
}
