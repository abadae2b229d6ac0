/* Neither end has a certificate or trusts an authority, so only the token can complete a handshake.
 */
#include "runner/pod/line.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <openssl/err.h>

#include "base/mem.h"

enum {
    MAX_UNSENT_BYTES = 512 << 10,
    PIECE_BYTES = 256 << 10,
};

static unsigned give_token(struct line_keys *keys, unsigned char *psk, unsigned room)
{
    struct hash token = keys->token(keys->context, keys->run);

    if (room < sizeof(token))
        return 0;
    memcpy(psk, &token, sizeof(token));
    return sizeof(token);
}

static unsigned as_client(SSL *session, const char *hint, char *identity, unsigned identity_room,
                          unsigned char *psk, unsigned room)
{
    struct line_keys *keys = SSL_get_app_data(session);

    (void)hint;
    snprintf(identity, identity_room, "%s", keys->run);
    return give_token(keys, psk, room);
}

static unsigned as_server(SSL *session, const char *identity, unsigned char *psk, unsigned room)
{
    struct line_keys *keys = SSL_get_app_data(session);

    if (!run_id_valid(span_of(identity)))
        return 0;
    memcpy(keys->run, identity, sizeof(keys->run));
    return give_token(keys, psk, room);
}

SSL_CTX *line_tls_new(void)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_method());

    /* A key given this way goes with SHA-256. */
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set_num_tickets(tls, 0)) {
        SSL_CTX_free(tls);
        return NULL;
    }
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_psk_client_callback(tls, as_client);
    SSL_CTX_set_psk_server_callback(tls, as_server);
    return tls;
}

SSL *line_session(SSL_CTX *tls, struct line_keys *keys)
{
    SSL *session = SSL_new(tls);

    if (!session)
        return NULL;
    SSL_set_app_data(session, keys);
    /* A server that offers a certificate in place of the token is refused. */
    if (keys->run[0])
        SSL_set_verify(session, SSL_VERIFY_PEER, NULL);
    return session;
}

struct splice {
    struct bufferevent *ends[2];
    bool closed[2];
    void (*on_end)(void *context);
    void *context;
};

static size_t unsent_bytes(struct bufferevent *end)
{
    return evbuffer_get_length(bufferevent_get_output(end));
}

static void move_bytes(struct bufferevent *unused, void *splice)
{
    struct splice *s = splice;

    (void)unused;
    for (int from = 0; from < 2; from++) {
        struct evbuffer *input = bufferevent_get_input(s->ends[from]);
        struct bufferevent *to = s->ends[!from];

        if (s->closed[!from])
            evbuffer_drain(input, SIZE_MAX);
        else
            bufferevent_write_buffer(to, input);
        if (s->closed[from] && (s->closed[!from] || unsent_bytes(to) == 0))
            return s->on_end(s->context);
        bool wanted = !s->closed[from] && unsent_bytes(to) < MAX_UNSENT_BYTES;

        if (wanted != !!(bufferevent_get_enabled(s->ends[from]) & EV_READ))
            (wanted ? bufferevent_enable : bufferevent_disable)(s->ends[from], EV_READ);
    }
}

static void on_closed(struct bufferevent *end, short what, void *splice)
{
    struct splice *s = splice;

    if (what & BEV_EVENT_CONNECTED)
        return;
    ERR_clear_error();
    s->closed[end == s->ends[1]] = true;
    move_bytes(end, s);
}

struct splice *splice_new(struct bufferevent *a, struct bufferevent *b,
                          void (*on_end)(void *context), void *context)
{
    struct splice *s = mem_alloc(sizeof(*s));

    *s = (struct splice){ .ends = { a, b }, .on_end = on_end, .context = context };
    for (int i = 0; i < 2; i++) {
        bufferevent_setcb(s->ends[i], move_bytes, move_bytes, on_closed, s);
        bufferevent_set_max_single_read(s->ends[i], PIECE_BYTES);
        bufferevent_set_max_single_write(s->ends[i], PIECE_BYTES);
        bufferevent_enable(s->ends[i], EV_READ | EV_WRITE);
    }
    return s;
}

void splice_free(struct splice *s)
{
    if (!s)
        return;
    bufferevent_free(s->ends[0]);
    bufferevent_free(s->ends[1]);
    free(s);
}
