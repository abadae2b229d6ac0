/* Prometheus text. A tenant sees its own figures; a monitor sees all, and the broker's. */
#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "broker/api/routes.h"

struct metrics {
    struct buf text;
    const char *name; /* of the family being written */
};

static void family(struct metrics *m, const char *name, const char *type, const char *help)
{
    m->name = name;
    buf_printf(&m->text, "# HELP sandtape_%s %s\n# TYPE sandtape_%s %s\n", name, help, name, type);
}

/* Names of tenants and statuses need no escaping. */
static void sample(struct metrics *m, const char *suffix, const struct tenant *t,
                   const char *status, double value)
{
    buf_printf(&m->text, "sandtape_%s%s{tenant=\"%s\"", m->name, suffix, t->name);
    if (status)
        buf_printf(&m->text, ",status=\"%s\"", status);
    buf_printf(&m->text, "} %.15g\n", value);
}

static void add_jobs(struct metrics *m, struct scheduler *s, const struct tenant *first,
                     const struct tenant *end)
{
    const struct tenant *t;
    const char *status;
    json_t *count;

    family(m, "jobs", "gauge", "Jobs that have not ended.");
    for (t = first; t < end; t++) {
        sample(m, "", t, "awaiting_approval", (double)t->awaiting);
        sample(m, "", t, "queued", (double)t->queued);
        sample(m, "", t, "running", (double)t->running);
    }
    family(m, "jobs_ended_total", "counter", "Jobs that have ended.");
    for (t = first; t < end; t++)
        json_object_foreach(scheduler_tally(s, t->name)->ended, status, count)
            sample(m, "", t, status, json_number_value(count));
    family(m, "queue_wait_seconds", "summary", "Time from entering the queue to starting.");
    for (t = first; t < end; t++) {
        sample(m, "_sum", t, NULL, (double)scheduler_tally(s, t->name)->wait_ns / NS_PER_S);
        sample(m, "_count", t, NULL, (double)scheduler_tally(s, t->name)->started);
    }
    family(m, "cpu_seconds_total", "counter", "CPU time of jobs that have ended.");
    for (t = first; t < end; t++)
        sample(m, "", t, NULL, (double)scheduler_tally(s, t->name)->cpu_ms / 1000);
}

static void add_quotas(struct metrics *m, const struct tenant *first, const struct tenant *end)
{
    const struct tenant *t;

    family(m, "cpu_budget_left_seconds", "gauge", "What is left of the period's CPU budget.");
    for (t = first; t < end; t++)
        if (t->cpu_budget_ms)
            sample(m, "", t, NULL, (double)MAX(t->cpu_budget_ms - t->period_cpu_ms, 0) / 1000);
    family(m, "storage_bytes", "gauge", "Space that inputs, tapes and boxes take.");
    for (t = first; t < end; t++)
        sample(m, "", t, NULL, (double)t->storage_bytes);
    family(m, "storage_quota_bytes", "gauge", "Space that they may take.");
    for (t = first; t < end; t++)
        if (t->storage_quota)
            sample(m, "", t, NULL, (double)t->storage_quota);
}

static void add_gauge(struct metrics *m, const char *name, const char *help, int64_t value)
{
    family(m, name, "gauge", help);
    buf_printf(&m->text, "sandtape_%s %jd\n", name, (intmax_t)value);
}

static void add_broker(struct metrics *m, const struct api *api)
{
    const struct http_counts *counts = http_server_counts(api->server);
    AUTO(buf_free) struct buf pages = { 0 };

    family(m, "http_replies_total", "counter", "Replies, by status code.");
    for (size_t code = 0; code < COUNT_OF(counts->replies); code++)
        if (counts->replies[code])
            buf_printf(&m->text, "sandtape_%s{code=\"%zu\"} %ju\n", m->name, code,
                       (uintmax_t)counts->replies[code]);
    add_gauge(m, "http_connections", "Open connections.", (int64_t)counts->connections);
    add_gauge(m, "workers", "Jobs that may run at once.", api->config->workers);
    if (io_read_file(AT_FDCWD, "/proc/self/statm", 200, &pages) == 0)
        add_gauge(m, "resident_memory_bytes", "The broker's own memory.",
                  strtoll(pages.data + strcspn(pages.data, " "), NULL, 10) * getpagesize());
}

void get_metrics(struct call *c)
{
    AUTO(tenant_list_free) struct tenant_list list = { 0 };
    bool monitor = c->token.role == ROLE_MONITOR;
    struct metrics m = { 0 };
    struct error err = { 0 };
    int rc =
        monitor ? tenant_list(c->api->db, &list, &err)
                : tenant_get(c->api->db, c->token.tenant, ARRAY_PUSH(list.items, list.count), &err);

    if (!call_ok(c, rc, &err))
        return;
    if (list.count) {
        add_jobs(&m, c->api->scheduler, list.items, list.items + list.count);
        add_quotas(&m, list.items, list.items + list.count);
    }
    if (monitor)
        add_broker(&m, c->api);
    reply_bytes(c->request, 200, "text/plain; version=0.0.4; charset=utf-8", buf_span(&m.text));
    buf_free(&m.text);
}
