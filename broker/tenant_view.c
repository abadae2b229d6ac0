/* A limit that is not set is null. */
#include "broker/tenant_view.h"

#include "base/clock.h"
#include "base/units.h"
#include "store/json.h"

json_t *json_time(int64_t ns)
{
    return ns ? json_string(format_time(ns).text) : json_null();
}

static json_t *json_limit(int64_t limit)
{
    return limit ? json_integer(limit) : json_null();
}

json_t *tenant_view(const struct tenant *t)
{
    json_t *view = json_pack("{ss sb}", "name", t->name, "disabled", t->disabled);

    json_set_int(view, "concurrency", t->concurrency);
    json_set_int(view, "queue", t->queue);
    json_object_set_new(view, "cpu_budget_ms", json_limit(t->cpu_budget_ms));
    json_set_int(view, "cpu_period_ms", t->cpu_period_ns / NS_PER_MS);
    json_set_int(view, "cpu_used_ms", t->period_cpu_ms);
    json_object_set_new(view, "cpu_renews", json_time(t->period_end_ns));
    json_object_set_new(view, "storage_quota_bytes", json_limit(t->storage_quota));
    json_set_int(view, "storage_used_bytes", t->storage_bytes);
    json_set_int(view, "awaiting_approval", t->awaiting);
    json_set_int(view, "queued", t->queued);
    json_set_int(view, "running", t->running);
    return view;
}

json_t *token_view(const struct token *t)
{
    return json_pack("{ss ss? ss ss so so so}", "id", t->id, "tenant",
                     t->tenant[0] ? t->tenant : NULL, "principal", t->principal, "role",
                     role_name(t->role), "created", json_time(t->created_ns), "expires",
                     json_time(t->expires_ns), "revoked", json_time(t->revoked_ns));
}
