/* A broker that is restarting is waited for. One that refuses the token is not asked again. */
#include "runner/pod/dial.h"

#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <pthread.h>

#include "base/address.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"
#include "runner/pod/line.h"

enum {
    PATIENCE_S = 30,
    ATTEMPT_S = 10,
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 1000,
    UNANSWERED_MS = 120000, /* after which heartbeats that nobody acknowledges end the connection */
};

DEFINE_DROP(session_drop, SSL *, SSL_free)
DEFINE_DROP(tls_drop, SSL_CTX *, SSL_CTX_free)

static struct hash own_token(void *token, const char *run)
{
    (void)run;
    return *(const struct hash *)token;
}

static int connect_one(const struct addrinfo *to)
{
    const struct timeval patience = { .tv_sec = ATTEMPT_S };
    AUTO(fd_drop) int fd = socket(to->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, to->ai_addr, to->ai_addrlen) < 0)
        return errno == EINPROGRESS ? -ETIMEDOUT : error_code(errno);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ UNANSWERED_MS }, sizeof(int));
    return fd_take(&fd);
}

static int connect_to(const char *address, struct error *err)
{
    AUTO(addresses_drop) struct addrinfo *found = NULL;
    int rc = address_resolve(address, &found, err);

    for (const struct addrinfo *a = found; a; a = a->ai_next) {
        if ((rc = connect_one(a)) >= 0)
            break;
        error_format(err, -rc, "connect");
    }
    return rc;
}

/* -EACCES if it is no use trying again. */
static int claim(SSL *session, int fd, struct error *err)
{
    char answer = 0;

    ERR_clear_error();
    if (!SSL_set_fd(session, fd) || SSL_connect(session) != 1 ||
        SSL_read(session, &answer, 1) != 1) {
        unsigned long code = ERR_peek_error();

        if (!code || ERR_SYSTEM_ERROR(code) ||
            ERR_GET_REASON(code) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
            return error_fail(err, ECONNRESET, "it did not answer");
        return error_fail(err, EACCES, "it does not know this token for this run (TLS: %s)",
                          ERR_reason_error_string(code) ?: "failure");
    }
    if (answer == LINE_NOT_NOW)
        return error_fail(err, EAGAIN, "it does not wait for this run");
    return answer == LINE_ADMITTED ? 0 : error_fail(err, EACCES, "the token has been used");
}

static void *copy_bytes(void *base)
{
    event_base_dispatch(base);
    return NULL;
}

/* Takes the session and its socket. They last as long as the process. */
static int join(SSL *session, int fd, void (*on_end)(void *), struct error *err)
{
    struct event_base *base = event_base_new();
    pthread_t thread;
    int ends[2];

    if (!base || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "make a channel");
    evutil_make_socket_nonblocking(fd);
    evutil_make_socket_nonblocking(ends[1]);
    splice_new(bufferevent_openssl_socket_new(base, fd, session, BUFFEREVENT_SSL_OPEN, 0),
               bufferevent_socket_new(base, ends[1], 0), on_end, NULL);
    int failure = pthread_create(&thread, NULL, copy_bytes, base);

    return failure ? error_set(err, failure, "start a thread") : ends[0];
}

int pod_dial(const char *address, const char *run, const struct hash *token, void (*on_end)(void *),
             struct error *err)
{
    struct line_keys keys = { own_token, (void *)token, "" };
    int64_t give_up_ns = clock_monotonic_ns() + PATIENCE_S * NS_PER_S;
    AUTO(tls_drop) SSL_CTX *tls = line_tls_new();

    snprintf(keys.run, sizeof(keys.run), "%s", run);
    for (int pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        AUTO(session_drop) SSL *session = tls ? line_session(tls, &keys) : NULL;

        if (!session)
            return error_fail(err, ENOTSUP, "OpenSSL offers no TLS 1.3 with a pre-shared key");
        AUTO(fd_drop) int fd = connect_to(address, err);
        int rc = fd < 0 ? fd : claim(session, fd, err);

        if (rc == 0)
            return join(TAKE(session), fd_take(&fd), on_end, err);
        if (rc == -EACCES || rc == -EINVAL || clock_monotonic_ns() > give_up_ns)
            return error_wrap(err, rc, "claim run %s at the broker %s", run, address);
        usleep(pause_ms * 1000);
    }
}
