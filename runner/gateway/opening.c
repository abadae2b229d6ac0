/* The start of a connection: which protocol the job speaks, and the two TLS handshakes. */
#include "runner/gateway/connection.h"
#include "runner/gateway/http.h"
#include "runner/gateway/sniff.h"

static bool reset(struct connection *c, struct outcome outcome)
{
    connection_reset(c, outcome);
    return true;
}

/* Relaying anything at all to a web port would be a way round the check of Host. */
static bool wants_http(const struct connection *c)
{
    return c->treatment.http_only || c->proxy_headers ||
           ((c->port == 80 || c->port == 443) && !c->treatment.passthrough);
}

static struct outcome not_http(const struct connection *c)
{
    return outcome_of(EPROTO, "HTTP only", "%s",
                      c->treatment.http_only
                          ? "this host has request rules, and the job sent no HTTP"
                          : "for other protocols on this port, set tls = passthrough for the host");
}

static bool start_relay(struct connection *c, bool undecided)
{
    if (wants_http(c))
        return reset(c, not_http(c));
    c->undecided = undecided;
    connection_enter(c, PHASE_RELAY);
    return true;
}

bool opening_sniff(struct connection *c)
{
    struct span input = stream_input(&c->job);
    enum sniffed found = sniff(input);

    if (found == SNIFF_HTTP) {
        c->http = http_session_new(c);
        connection_enter(c, PHASE_HTTP);
        return true;
    }
    if (found == SNIFF_TLS && !c->secure && !c->proxy_headers) {
        connection_enter(c, PHASE_HELLO);
        return true;
    }
    if (found == SNIFF_TLS || found == SNIFF_OTHER || (input.len && c->job.ended))
        return start_relay(c, false);
    if (wants_http(c)) {
        if (!c->job.ended && !stream_exhausted(&c->server))
            return false;
        connection_close(c);
        return true;
    }
    if (input.len)
        return (found == SNIFF_UNLIKELY || c->waits) && start_relay(c, true);
    /* A server that speaks first is no web server. */
    return (c->job.ended || c->server.ended || stream_input(&c->server).len) &&
           start_relay(c, stream_input(&c->server).len == 0);
}

bool opening_permits(struct connection *c, struct span more)
{
    if (!c->undecided)
        return true;
    buf_add_span(&c->opening, more);
    enum sniffed found = sniff(buf_span(&c->opening));

    if (found == SNIFF_OTHER) {
        c->undecided = false;
        buf_free(&c->opening);
    }
    if (found != SNIFF_HTTP && found != SNIFF_TLS)
        return true;
    return !reset(c, outcome_of(EPROTO, "unchecked request",
                                "HTTP or TLS began in a way that could not be checked"));
}

/* Fails the job's handshake with a fatal alert, which its error message will name. */
static bool refuse_tls(struct connection *c, char alert, struct outcome outcome)
{
    const char record[] = { SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, alert };

    c->outcome = outcome;
    stream_write(&c->job, span_from(record, sizeof(record)));
    connection_close(c);
    return true;
}

static bool start_tls(struct connection *c, struct stream *s, SSL *tls, enum phase next)
{
    if (!tls)
        return reset(c, outcome_of(EIO, NULL, "OpenSSL could not start TLS for %s", c->name));
    stream_start_tls(s, tls);
    connection_enter(c, next);
    return true;
}

static bool start_job_tls(struct connection *c)
{
    struct gateway *g = c->gateway;

    return start_tls(c, &c->job, tls_to_job(g->tls, g->authority, c->name, &c->hello),
                     PHASE_JOB_TLS);
}

bool opening_hello(struct connection *c)
{
    struct hello *hello = &c->hello;
    int rc = tls_read_hello(c->gateway->tls, stream_input(&c->job), hello);

    if (rc == -EAGAIN && !c->job.ended)
        return false;
    if (rc < 0)
        return refuse_tls(
            c, SSL_AD_DECODE_ERROR,
            outcome_of(EBADMSG, "malformed TLS", "the ClientHello cannot be read within 32 KiB"));
    if (hello->name[0] && !connection_serves(c, hello->name))
        return refuse_tls(
            c, SSL_AD_UNRECOGNIZED_NAME,
            outcome_of(EACCES, "SNI mismatch", "the job asked %s for %s", c->name, hello->name));
    if (hello->name[0])
        memcpy(c->name, hello->name, sizeof(c->name));
    c->treatment = connection_treatment(c, c->name);
    if (c->treatment.passthrough)
        return start_relay(c, false);
    if (hello->needs_http2)
        return refuse_tls(c, SSL_AD_NO_APPLICATION_PROTOCOL,
                          outcome_of(EPROTO, "HTTP/2 only",
                                     "HTTP/2 cannot be inspected: set tls = passthrough for %s",
                                     c->name));
    if (c->tls_result)
        return refuse_tls(
            c, c->tls_result == EKEYREJECTED ? SSL_AD_BAD_CERTIFICATE : SSL_AD_HANDSHAKE_FAILURE,
            outcome_of(c->tls_result, NULL, "TLS with %s failed when it was recorded", c->name));
    if (c->without_tls)
        return start_job_tls(c);
    return start_tls(c, &c->server, tls_to_server(c->gateway->tls, c->name, hello),
                     PHASE_SERVER_TLS);
}

static const char *handshake_problem(const struct stream *s)
{
    if (s->tls_problem)
        return s->tls_problem;
    return s->read_error ? strerror(s->read_error) : "connection closed";
}

bool opening_server_tls(struct connection *c)
{
    if (!c->server.handshaking) {
        tls_adopt_protocol(c->server.tls, &c->hello);
        return start_job_tls(c);
    }
    if (!c->server.ended)
        return false;
    long verified = SSL_get_verify_result(c->server.tls);

    if (verified != X509_V_OK)
        return refuse_tls(c, SSL_AD_BAD_CERTIFICATE,
                          outcome_of(EKEYREJECTED, NULL, "the certificate of %s is not trusted: %s",
                                     c->name, X509_verify_cert_error_string(verified)));
    return refuse_tls(
        c, SSL_AD_HANDSHAKE_FAILURE,
        outcome_of(EPROTO, NULL, "TLS with %s failed: %s", c->name, handshake_problem(&c->server)));
}

bool opening_job_tls(struct connection *c)
{
    if (!c->job.handshaking) {
        c->secure = true;
        connection_enter(c, PHASE_SNIFFING);
        return true;
    }
    return c->job.ended &&
           reset(c, outcome_of(EPROTO, NULL,
                               "TLS with the job failed (%s): a program that pins certificates "
                               "needs tls = passthrough for %s",
                               handshake_problem(&c->job), c->name));
}
