/* Socket and TLS input and output. Either peer may stall, vanish or send anything. */
#include "runner/gateway/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <unistd.h>

static struct span queue_span(const struct byte_queue *q)
{
    return span_from(buf_text(&q->bytes) + q->taken, q->bytes.len - q->taken);
}

static void queue_compact(struct byte_queue *q)
{
    struct span rest = queue_span(q);

    if (q->taken == 0)
        return;
    memmove(q->bytes.data, rest.data, rest.len);
    buf_resize(&q->bytes, rest.len);
    q->taken = 0;
}

struct span stream_input(const struct stream *s)
{
    return queue_span(&s->in);
}

void stream_consume(struct stream *s, size_t len)
{
    s->in.taken += len;
}

bool stream_exhausted(const struct stream *s)
{
    return s->ended && stream_input(s).len == 0;
}

static bool wants_input(const struct stream *s)
{
    return !s->ended && stream_input(s).len < STREAM_BUFFER_BYTES;
}

static void end_input(struct stream *s, int errnum)
{
    s->ended = true;
    s->read_error = errnum;
}

/* What a TLS call's failure means: EAGAIN, 0 for an orderly end, or another errno. */
static int tls_failure(struct stream *s, int rc)
{
    int errnum = errno;
    int kind = SSL_get_error(s->tls, rc);

    s->tls_needs_room = kind == SSL_ERROR_WANT_WRITE;
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return EAGAIN;
    if (kind == SSL_ERROR_ZERO_RETURN)
        return 0;
    if (kind == SSL_ERROR_SYSCALL)
        return errnum && errnum != EAGAIN ? errnum : ECONNRESET;
    s->tls_problem = ERR_reason_error_string(ERR_peek_error());
    return EPROTO;
}

/* TLS first reads the bytes that came before it started, and then the socket. */
static bool switch_to_socket(struct stream *s)
{
    BIO *socket_bio = SSL_get_wbio(s->tls);

    if (SSL_get_rbio(s->tls) == socket_bio || BIO_pending(SSL_get_rbio(s->tls)))
        return false;
    BIO_up_ref(socket_bio);
    SSL_set0_rbio(s->tls, socket_bio);
    return true;
}

static void read_tls(struct stream *s)
{
    do {
        char *room = buf_reserve(&s->in.bytes, SSL3_RT_MAX_PLAIN_LENGTH);

        ERR_clear_error();
        int rc = s->handshaking ? SSL_do_handshake(s->tls)
                                : SSL_read(s->tls, room, SSL3_RT_MAX_PLAIN_LENGTH);

        s->tls_unread = s->tls_needs_room = false;
        if (rc <= 0) {
            int errnum = tls_failure(s, rc);

            if (errnum != EAGAIN)
                end_input(s, errnum);
            else if (!s->tls_needs_room)
                s->tls_unread = switch_to_socket(s);
            continue;
        }
        if (!s->handshaking)
            buf_resize(&s->in.bytes, s->in.bytes.len + (size_t)rc);
        s->tls_unread = s->handshaking || SSL_has_pending(s->tls);
        s->handshaking = false;
    } while (s->tls_unread && wants_input(s));
}

static void read_plain(struct stream *s)
{
    ssize_t got = read(s->fd, buf_reserve(&s->in.bytes, STREAM_BUFFER_BYTES), STREAM_BUFFER_BYTES);

    if (got > 0)
        buf_resize(&s->in.bytes, s->in.bytes.len + (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        end_input(s, got ? errno : 0);
}

static void fill(struct stream *s)
{
    if (!wants_input(s))
        return;
    queue_compact(&s->in);
    if (s->tls)
        read_tls(s);
    else
        read_plain(s);
}

static void on_readable(void *stream)
{
    struct stream *s = stream;

    fill(s);
    s->notify(s->context);
}

static void on_writable(void *stream)
{
    struct stream *s = stream;

    if (s->tls_needs_room) {
        s->tls_needs_room = false;
        s->tls_unread = true;
    }
    s->notify(s->context);
}

void stream_open(struct stream *s, struct loop *loop, int fd, watch_fn *notify, void *context)
{
    int on = 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    *s = (struct stream){
        .fd = fd,
        .readable = watch_readable(loop, fd, on_readable, s),
        .writable = watch_writable(loop, fd, on_writable, s),
        .next_turn = watch_timer(loop, on_readable, s),
        .notify = notify,
        .context = context,
    };
}

void stream_close(struct stream *s, bool reset)
{
    static const struct linger at_once = { .l_onoff = 1 };

    if (!s->readable)
        return;
    if (reset) {
        setsockopt(s->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    } else {
        stream_end(s);
        stream_flush(s);
    }
    watch_free(s->readable);
    watch_free(s->writable);
    watch_free(s->next_turn);
    SSL_free(s->tls);
    close(s->fd);
    buf_free(&s->in.bytes);
    buf_free(&s->out.bytes);
    *s = (struct stream){ 0 };
}

void stream_start_tls(struct stream *s, SSL *tls)
{
    struct span early = stream_input(s);
    BIO *early_bio = BIO_new(BIO_s_mem());

    BIO_write(early_bio, early.data, (int)early.len);
    stream_consume(s, early.len);
    SSL_set_bio(tls, early_bio, BIO_new_socket(s->fd, BIO_NOCLOSE));
    SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    /* Many peers close without a TLS alert; HTTP's own framing shows a cut message. */
    SSL_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_read_ahead(tls, 1);
    SSL_set_default_read_buffer_len(tls, STREAM_BUFFER_BYTES);
    s->tls = tls;
    s->handshaking = true;
    fill(s);
}

bool stream_has_room(const struct stream *s)
{
    return queue_span(&s->out).len < STREAM_BUFFER_BYTES;
}

void stream_write(struct stream *s, struct span bytes)
{
    if (!s->readable || s->write_error || s->end_wanted)
        return;
    if (s->out.taken >= queue_span(&s->out).len)
        queue_compact(&s->out);
    buf_add_span(&s->out.bytes, bytes);
}

void stream_end(struct stream *s)
{
    s->end_wanted = true;
}

/* Gives the bytes sent, or a negative errno. */
static ssize_t send_some(struct stream *s, struct span bytes)
{
    size_t sent;

    if (!s->tls) {
        ssize_t rc = send(s->fd, bytes.data, bytes.len, MSG_NOSIGNAL);

        return rc < 0 ? -errno : rc;
    }
    ERR_clear_error();
    if (SSL_write_ex(s->tls, bytes.data, bytes.len, &sent))
        return (ssize_t)sent;
    int errnum = tls_failure(s, 0);

    return errnum ? -errnum : -EPIPE;
}

static void send_end(struct stream *s)
{
    ERR_clear_error();
    if (s->tls && !s->read_error && SSL_shutdown(s->tls) < 0 && SSL_want_write(s->tls))
        return;
    shutdown(s->fd, SHUT_WR);
    s->end_sent = true;
}

static void cork(const struct stream *s, int on)
{
    setsockopt(s->fd, IPPROTO_TCP, TCP_CORK, &on, sizeof(on));
}

/* False if the socket is full. TLS writes each record by itself, so several are sent corked. */
static bool send_queue(struct stream *s)
{
    bool corked = s->tls && queue_span(&s->out).len > 2 * (size_t)SSL3_RT_MAX_PLAIN_LENGTH;
    ssize_t sent;

    if (corked)
        cork(s, 1);
    while (queue_span(&s->out).len && (sent = send_some(s, queue_span(&s->out))) != -EAGAIN) {
        if (sent < 0)
            s->write_error = (int)-sent;
        s->out.taken = sent < 0 ? s->out.bytes.len : s->out.taken + (size_t)sent;
    }
    if (corked)
        cork(s, 0);
    return queue_span(&s->out).len == 0;
}

bool stream_flush(struct stream *s)
{
    size_t before = s->out.taken;

    if (!s->readable || s->handshaking)
        return false;
    if (!send_queue(s))
        return s->out.taken != before;
    bool ending = s->end_wanted && !s->end_sent && !s->write_error;

    if (ending)
        send_end(s);
    return s->out.taken != before || (ending && s->end_sent);
}

bool stream_flushed(const struct stream *s)
{
    return !s->readable || s->write_error ||
           (queue_span(&s->out).len == 0 && s->end_wanted == s->end_sent);
}

void stream_wait(struct stream *s)
{
    if (!s->readable)
        return;
    bool reading = wants_input(s);

    watch_set(s->readable, reading && !s->tls_needs_room);
    watch_set(s->writable, s->tls_needs_room || (!s->handshaking && !stream_flushed(s)));
    /* A trigger would run before the loop polls again, and a fast peer could starve the rest. */
    if (reading && s->tls_unread)
        watch_after(s->next_turn, 0);
}
