/* What the rules say of a connection, and what the tape is told of it. */
#include <stdarg.h>
#include <stdio.h>

#include "runner/gateway/connection.h"

struct outcome outcome_of(int result, const char *rule, const char *fmt, ...)
{
    struct outcome o = { .result = result };
    va_list args;

    snprintf(o.refused_by, sizeof(o.refused_by), "%s", rule ? rule : "");
    va_start(args, fmt);
    vsnprintf(o.reason, sizeof(o.reason), fmt, args);
    va_end(args);
    return o;
}

struct event connection_event(const struct connection *c, enum event_kind kind)
{
    struct event e = { .kind = kind, .process = c->process, .pid = c->pid };

    event_set_int(&e, FIELD_CONNECTION, c->id);
    return e;
}

void connection_describe(const struct connection *c, const struct outcome *o, struct event *e)
{
    e->result = o->result;
    event_set_text(e, FIELD_HOST, c->to.named ? c->to.host : NULL);
    event_set_text(e, FIELD_ADDRESS, c->address[0] ? c->address : NULL);
    event_set_int(e, FIELD_PORT, c->port);
    event_set_text(e, FIELD_PROTOCOL, "tcp");
    event_set_text(e, FIELD_VERDICT, o->refused_by[0] ? "denied" : "allowed");
    event_set_text(e, FIELD_RULE, o->refused_by[0] ? o->refused_by : c->to.decision.rule);
    event_set_text(e, FIELD_REASON, o->reason[0] ? o->reason : NULL);
}

void connection_announce(struct connection *c)
{
    if (c->announced)
        return;
    struct event e = connection_event(c, EV_NET_CONNECT);

    c->announced = true;
    connection_describe(c, &c->outcome, &e);
    sink_emit(c->gateway->job.sink, &e);
}

/* A connection that never came to be has no close. */
void connection_record_close(struct connection *c)
{
    struct event e = connection_event(c, EV_NET_CLOSE);
    bool stillborn = !c->announced && c->outcome.result;

    connection_announce(c);
    if (stillborn)
        return;
    connection_describe(c, &c->outcome, &e);
    event_set_int(&e, FIELD_BYTES_SENT, (int64_t)c->bytes_sent);
    event_set_int(&e, FIELD_BYTES_RECEIVED, (int64_t)c->bytes_received);
    sink_emit(c->gateway->job.sink, &e);
}

bool connection_serves(const struct connection *c, const char *host)
{
    struct ip ip;

    if (strcmp(host, c->name) == 0 || (host_is_loopback(host) && host_is_loopback(c->name)))
        return true;
    /* An allowed address may be asked for an allowed name, as curl --resolve does. */
    return ip_parse(c->name, &ip) && !ip_parse(host, &ip) &&
           network_decide_host(c->gateway->options.rules, host, c->port).allowed;
}

struct host_treatment connection_treatment(const struct connection *c, const char *host)
{
    const struct network_rules *rules = c->gateway->options.rules;
    struct host_treatment treatment = network_treatment(rules, c->to.host, c->port);
    struct host_treatment asked = network_treatment(rules, host, c->port);

    treatment.http_only |= asked.http_only;
    treatment.hash_bodies |= asked.hash_bodies;
    treatment.passthrough = (treatment.passthrough || asked.passthrough) && !treatment.http_only;
    return treatment;
}

bool connection_spend(struct connection *c, size_t len, struct outcome *refusal)
{
    struct gateway *g = c->gateway;
    uint64_t budget = g->options.upload_budget_bytes;

    if (budget == 0 || len <= budget - g->uploaded_bytes) {
        g->uploaded_bytes += len;
        c->bytes_sent += len;
        return true;
    }
    if (!g->upload_refused) {
        struct event e = { .kind = EV_LIMIT_HIT, .process = c->process, .pid = c->pid };

        event_set_text(&e, FIELD_LIMIT, policy_limit_name(LIMIT_UPLOAD));
        event_set_int(&e, FIELD_VALUE, (int64_t)budget);
        sink_emit(g->job.sink, &e);
        g->upload_refused = true;
    }
    *refusal =
        outcome_of(EDQUOT, "upload budget", "the run may send %ju bytes in all", (uintmax_t)budget);
    return false;
}
