/* Routes that describe the broker, and the caller's place in it. */
#include "broker/api/routes.h"
#include "store/key.h"

void get_health(struct call *c)
{
    struct error err = { 0 };
    int64_t waiting;

    if (c->api->stopping)
        reply_problem(c->request, PROBLEM_UNAVAILABLE, "it is shutting down");
    else if (call_ok(c, jobs_waiting(c->api->db, &waiting, &err), &err))
        reply_json(c->request, 200,
                   json_pack("{ss ss}", "status", "ok", "version", SANDTAPE_VERSION));
}

void get_document(struct call *c)
{
    reply_bytes(c->request, 200, "application/json", span_of(api_document));
}

void get_key(struct call *c)
{
    AUTO(buf_free) struct buf pem = { 0 };
    struct public_key key;
    struct error err = { 0 };

    if (!call_ok(c, key_of_store(c->api->store, &key, &err), &err))
        return;
    public_key_pem(&key, &pem);
    reply_bytes(c->request, 200, "application/x-pem-file", buf_span(&pem));
}

void get_tenant(struct call *c)
{
    struct error err = { 0 };
    struct tenant t;

    if (!call_ok(c, tenant_get(c->api->db, c->token.tenant, &t, &err), &err))
        return;
    json_t *view = tenant_view(&t);

    json_object_set_new(view, "token", token_view(&c->token));
    reply_json(c->request, 200, view);
}

void get_runtimes(struct call *c)
{
    AUTO(runtime_list_free) struct runtime_list list = { 0 };
    struct error err = { 0 };

    if (!call_ok(c, runtime_list(c->api->db, c->token.tenant, NULL, &list, &err), &err))
        return;
    json_t *items = json_array();

    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(items, runtime_describe(list.items[i].name, list.items[i].sha256,
                                                      list.items[i].definition));
    reply_json(c->request, 200, json_pack("{so}", "runtimes", items));
}
