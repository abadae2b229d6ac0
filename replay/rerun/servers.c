/* Each connection is a socket pair, with the gateway at one end and a peer at the other. */
#include "replay/rerun/servers.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "replay/rerun/replies.h"
#include "runner/gateway/http_reader.h"

enum {
    READ_BYTES = 64 << 10,
    TURN_POLL_MS = 5,
    FAILURE_DELAY_MS = 50,   /* a real failure is slower than the job's return from connect */
    MAX_TURN_WAIT_MS = 2000, /* for a request that a job which has strayed may never make */
};

#define NO_REPLY "sandtape: the tape has no reply to this request\n"

struct servers {
    struct origin origin;
    struct replies replies;
    int scratch_fd;
    char *unanswered;
    LIST_HEAD(, peer) peers;
};

struct peer {
    LIST_ENTRY(peer) link;
    struct servers *servers;
    struct origin_request request;
    char *host;
    const struct attempt *attempt; /* NULL if the run never connected there */
    int fd, spool_fd;
    struct watch *timer, *readable, *writable;
    struct http_reader reader;
    struct hasher body;
    struct buf input;
    struct reply *reply;
    int64_t asked_ns;
    enum reply_ending ending;
};

static void peer_release(struct peer *p)
{
    LIST_REMOVE(p, link);
    fd_drop(&p->fd);
    fd_drop(&p->spool_fd);
    http_reader_free(&p->reader);
    buf_free(&p->input);
    free(p->host);
    free(p);
}

static void peer_close(void *peer)
{
    struct peer *p = peer;

    watch_free(p->timer);
    watch_free(p->readable);
    watch_free(p->writable);
    peer_release(p);
}

static void await_request(struct peer *p)
{
    http_reader_start(&p->reader, HTTP_REQUEST);
    hasher_start(&p->body);
    watch_set(p->readable, true);
    if (p->input.len)
        watch_trigger(p->readable);
}

static void on_writable(void *peer)
{
    struct peer *p = peer;
    ssize_t len = sendfile(p->fd, p->spool_fd, NULL, 1 << 20);

    if (len > 0 || (len < 0 && errno == EAGAIN))
        return;
    if (len < 0 || p->ending == REPLY_CLOSE)
        return peer_close(p);
    watch_set(p->writable, false);
    await_request(p);
}

static int spool(struct peer *p)
{
    static const char refusal[] = "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n"
                                  "Content-Type: text/plain\r\n\r\n" NO_REPLY;
    struct servers *s = p->servers;

    if (p->spool_fd < 0)
        p->spool_fd = openat(s->scratch_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (p->spool_fd < 0 || ftruncate(p->spool_fd, 0) < 0 || lseek(p->spool_fd, 0, SEEK_SET) < 0)
        return error_code(errno);
    if (p->reply)
        return reply_write(&s->replies, p->reply, p->spool_fd);
    return io_write_all(p->spool_fd, refusal, strlen(refusal)) ?: REPLY_CLOSE;
}

/* Replies to requests that were under way together go out in the order that they came in. */
static void answer(void *peer)
{
    struct peer *p = peer;
    struct replies *replies = &p->servers->replies;

    if (p->reply && p->reply->exchange->status && !replies_is_turn(replies, p->reply)) {
        if (clock_monotonic_ns() - p->asked_ns < MAX_TURN_WAIT_MS * NS_PER_MS)
            return watch_after(p->timer, TURN_POLL_MS);
        replies_skip_to(replies, p->reply);
    }
    int rc = spool(p);

    if (p->reply)
        p->reply->sent = true;
    if (rc < 0 || lseek(p->spool_fd, 0, SEEK_SET) < 0)
        return peer_close(p);
    p->ending = rc;
    watch_set(p->writable, true);
}

static void take_request(struct peer *p)
{
    struct servers *s = p->servers;
    const struct asking asking = { p->host, p->request.port,
                                   http_method_str(p->reader.parser.method),
                                   buf_span(&p->reader.subject), hasher_finish(&p->body) };

    watch_set(p->readable, false);
    p->reply = replies_take(&s->replies, &asking);
    p->asked_ns = clock_monotonic_ns();
    if (!p->reply && !s->unanswered)
        s->unanswered = mem_printf("%s %s:%u%.*s", asking.method, asking.host, asking.port,
                                   SPAN_ARG(asking.target));
    answer(p);
}

/* Takes what it uses off the input, up to the end of a request. */
static enum http_progress parse(struct peer *p)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct span rest = buf_span(&p->input);
    enum http_progress progress = HTTP_NEEDS_INPUT;

    while (rest.len && progress != HTTP_GOT_END && progress != HTTP_MALFORMED) {
        progress = http_reader_next(&p->reader, &rest);
        if (progress == HTTP_GOT_BODY)
            hasher_add(&p->body, p->reader.piece.data, p->reader.piece.len);
        if (progress == HTTP_GOT_HEAD && p->reader.has_body &&
            http_fields_get(&p->reader.headers, "Expect"))
            send(p->fd, go_on, strlen(go_on), MSG_NOSIGNAL);
    }
    memmove(p->input.data, rest.data, rest.len);
    buf_resize(&p->input, rest.len);
    return progress;
}

static void on_readable(void *peer)
{
    struct peer *p = peer;
    ssize_t len = read(p->fd, buf_reserve(&p->input, READ_BYTES), READ_BYTES);

    if (len == 0 || (len < 0 && errno != EAGAIN))
        return peer_close(p);
    if (p->ending == REPLY_SILENCE)
        return;
    buf_resize(&p->input, p->input.len + (size_t)MAX(len, 0));
    enum http_progress progress = parse(p);

    if (progress == HTTP_MALFORMED)
        peer_close(p);
    else if (progress == HTTP_GOT_END)
        take_request(p);
}

static void connect_peer(void *peer)
{
    struct peer *p = peer;
    const struct origin_request request = p->request;
    const struct attempt *a = p->attempt;
    struct origin_link link = { .fd = -1, .without_tls = true, .result = a ? a->result : 0 };
    int ends[2];

    snprintf(link.reason, sizeof(link.reason), "%s", a ? a->reason : "");
    snprintf(link.address, sizeof(link.address), "%s", a ? a->address : "");
    if (a && a->in_tls) {
        link.tls_result = link.result;
        link.result = 0;
    }
    if (!link.result && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        link.result = errno;
    if (link.result) {
        peer_close(p);
    } else {
        link.fd = ends[0];
        p->fd = ends[1];
        watch_free(p->timer);
        p->timer = watch_timer(request.loop, answer, p);
        p->readable = watch_readable(request.loop, p->fd, on_readable, p);
        p->writable = watch_writable(request.loop, p->fd, on_writable, p);
        await_request(p);
    }
    request.done(request.context, &link);
}

static void *open_peer(struct origin *origin, const struct origin_request *request)
{
    struct servers *s = (struct servers *)origin;
    struct peer *p = mem_alloc(sizeof(*p));

    *p = (struct peer){ .servers = s, .request = *request, .fd = -1, .spool_fd = -1 };
    p->host = mem_strdup(request->host);
    p->timer = watch_timer(request->loop, connect_peer, p);
    LIST_INSERT_HEAD(&s->peers, p, link);
    p->attempt = replies_next_attempt(&s->replies, p->host, request->port);
    watch_after(p->timer, p->attempt && p->attempt->result ? FAILURE_DELAY_MS : 0);
    return p;
}

int servers_new(struct tape *t, int scratch_fd, struct servers **out, struct error *err)
{
    AUTO(servers_drop) struct servers *s = mem_alloc(sizeof(*s));
    int rc = replies_load(t, &s->replies, err);

    if (rc < 0)
        return rc;
    s->origin = (struct origin){ open_peer, peer_close };
    s->scratch_fd = scratch_fd;
    *out = TAKE(s);
    return 0;
}

struct origin *servers_origin(struct servers *s)
{
    return &s->origin;
}

const char *servers_first_unanswered(const struct servers *s)
{
    return s->unanswered;
}

void servers_free(struct servers *s)
{
    if (!s)
        return;
    for (struct peer *p = LIST_FIRST(&s->peers), *next; p; p = next) {
        next = LIST_NEXT(p, link);
        peer_release(p);
    }
    replies_free(&s->replies);
    free(s->unanswered);
    free(s);
}
