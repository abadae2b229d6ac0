/* Listening sockets and TLS. */
#include <event2/listener.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/address.h"
#include "base/cleanup.h"
#include "base/mem.h"
#include "broker/http/private.h"
#include "broker/log.h"

#define UNIX_PREFIX "unix:"

DEFINE_DROP(tls_drop, SSL_CTX *, SSL_CTX_free)

struct http_server *http_server_new(struct event_base *base, const struct http_handler *handler,
                                    const struct http_limits *limits)
{
    struct http_server *s = mem_alloc(sizeof(*s));

    s->base = base;
    s->handler = *handler;
    s->limits = *limits;
    TAILQ_INIT(&s->connections);
    return s;
}

void http_server_free(struct http_server *s)
{
    if (!s)
        return;
    for (struct listener *l; (l = LIST_FIRST(&s->listeners)); free(l)) {
        LIST_REMOVE(l, link);
        evconnlistener_free(l->socket);
        event_free(l->rest);
        if (l->path)
            unlink(l->path);
        free(l->path);
    }
    while (!TAILQ_EMPTY(&s->connections))
        connection_free(TAILQ_FIRST(&s->connections));
    feeds_finish(s);
    SSL_CTX_free(s->tls);
    free(s);
}

const struct http_counts *http_server_counts(const struct http_server *s)
{
    return &s->counts;
}

static int tls_error(const char *what, const char *path, struct error *err)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);

    ERR_clear_error();
    error_format(err, 0, "load the TLS %s %s: %s", what, path, reason ? reason : "it is not valid");
    error_remedy(err, "Give a PEM certificate chain, and its PEM key without a passphrase.");
    return -EINVAL;
}

int http_server_use_tls(struct http_server *s, const char *certificate, const char *key,
                        struct error *err)
{
    AUTO(tls_drop) SSL_CTX *tls = SSL_CTX_new(TLS_server_method());

    if (!tls || !SSL_CTX_use_certificate_chain_file(tls, certificate))
        return tls_error("certificate", certificate, err);
    SSL_CTX_set_default_passwd_cb_userdata(tls, ""); /* or it would ask on the terminal */
    if (!SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) || !SSL_CTX_check_private_key(tls))
        return tls_error("key", key, err);
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_free(s->tls);
    s->tls = TAKE(tls);
    return 0;
}

static void on_accept(struct evconnlistener *socket, int fd, struct sockaddr *peer, int len,
                      void *context)
{
    struct listener *l = context;

    (void)socket, (void)peer, (void)len;
    if (!l->path)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    connection_open(l->server, fd, !l->path && l->server->tls);
}

/* Out of descriptors, the socket stays readable: rest, or the loop would spin. */
static void on_accept_failed(struct evconnlistener *socket, void *context)
{
    struct listener *l = context;

    log_line("error: accept a connection: %s", strerror(errno));
    evconnlistener_disable(socket);
    evtimer_add(l->rest, &(struct timeval){ .tv_sec = 1 });
}

static void on_rested(int fd, short what, void *context)
{
    (void)fd, (void)what;
    evconnlistener_enable(((struct listener *)context)->socket);
}

static int add_listener(struct http_server *s, const struct sockaddr *address, socklen_t len,
                        const char *path)
{
    AUTO(fd_drop)
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, address, len) < 0 || (path && chmod(path, 0660) < 0) || listen(fd, SOMAXCONN) < 0)
        return error_code(errno);
    struct listener *l = mem_alloc(sizeof(*l));

    l->server = s;
    l->path = path ? mem_strdup(path) : NULL;
    l->rest = evtimer_new(s->base, on_rested, l);
    l->socket = evconnlistener_new(s->base, on_accept, l,
                                   LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    evconnlistener_set_error_cb(l->socket, on_accept_failed);
    LIST_INSERT_HEAD(&s->listeners, l, link);
    return fd_take(&fd);
}

static void remove_if_dead(const struct sockaddr_un *address)
{
    AUTO(fd_drop) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct stat st;

    if (lstat(address->sun_path, &st) == 0 && S_ISSOCK(st.st_mode) &&
        connect(probe, address, sizeof(*address)) < 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
}

static int listen_unix(struct http_server *s, const char *path, struct buf *url, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    if (!*path || strlen(path) >= sizeof(address.sun_path))
        return error_fail(err, EINVAL, "a socket's path must have 1 to %zu bytes",
                          sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, strlen(path));
    remove_if_dead(&address);
    int fd = add_listener(s, (struct sockaddr *)&address, sizeof(address), path);

    if (fd < 0)
        return error_set(err, fd, "make the socket");
    buf_printf(url, UNIX_PREFIX "%s", path);
    return 0;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static int listen_tcp(struct http_server *s, const char *address, struct buf *url,
                      struct error *err)
{
    AUTO(addresses_drop) struct addrinfo *found = NULL;
    int rc = address_resolve(address, &found, err);

    if (rc == -EINVAL)
        return error_fail(err, EINVAL, "write HOST:PORT, as in 127.0.0.1:7411, or unix:PATH");
    if (rc < 0)
        return rc;
    if (!s->tls && !is_loopback(found->ai_addr)) {
        error_format(err, 0, "tokens would cross the network in clear text");
        error_remedy(err, "Set tls-certificate and tls-key, or listen on loopback or unix:PATH.");
        return -EPERM;
    }
    int fd = add_listener(s, found->ai_addr, found->ai_addrlen, NULL);

    if (fd < 0)
        return error_set(err, fd, "bind the port");
    buf_add_text(url, s->tls ? "https://" : "http://");
    address_of_socket(fd, url);
    return 0;
}

int http_server_listen(struct http_server *s, const char *address, struct buf *url,
                       struct error *err)
{
    int rc = span_starts(span_of(address), UNIX_PREFIX)
                 ? listen_unix(s, address + strlen(UNIX_PREFIX), url, err)
                 : listen_tcp(s, address, url, err);

    return rc < 0 ? error_wrap(err, rc, "listen on %s", address) : 0;
}
