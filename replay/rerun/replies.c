/* Indexes a tape's exchanges. What they hold is untrusted, and the gateway parses it again. */
#include "replay/rerun/replies.h"

#include <stdio.h>

#include "base/io.h"
#include "base/mem.h"
#include "replay/contents.h"
#include "runner/gateway/http_reader.h"

enum {
    MAX_HEAD_BYTES = 1 << 20,
    MAX_LOOK_AHEAD = 1024, /* among requests to one URL, for the same body */
};

struct queue {
    void **items;
    size_t count, next;
};

static void enqueue(struct map *queues, struct span key, void *item)
{
    struct queue *queue = map_get(queues, key);

    if (!queue)
        map_put(queues, key, queue = mem_alloc(sizeof(*queue)));
    *ARRAY_PUSH(queue->items, queue->count) = item;
}

static void queue_free(void *queue)
{
    free(((struct queue *)queue)->items);
    free(queue);
}

static void attempts_free(void *attempts)
{
    struct queue *queue = attempts;

    for (size_t i = 0; i < queue->count; i++) {
        struct attempt *a = queue->items[i];

        free(a->reason);
        free(a->address);
        free(a);
    }
    queue_free(queue);
}

static char *copy_field(const struct event *e, enum event_field field)
{
    return mem_printf("%.*s", SPAN_ARG(event_bytes(e, field)));
}

/* `servers` gets the host and port of each connection. */
static void add_attempt(struct replies *r, const struct event *e, struct map *servers)
{
    struct span host = event_bytes(e, event_has(e, FIELD_HOST) ? FIELD_HOST : FIELD_ADDRESS);
    char *server = mem_printf("%.*s %u", SPAN_ARG(host), (uint16_t)event_int(e, FIELD_PORT));
    int64_t connection = event_int(e, FIELD_CONNECTION);
    struct attempt *a = mem_alloc(sizeof(*a));

    *a = (struct attempt){ e->result, false, copy_field(e, FIELD_REASON),
                           copy_field(e, FIELD_ADDRESS) };
    a->in_tls = a->result == EKEYREJECTED || a->result == EPROTO;
    /* A handshake that the job broke off is the job's to break off again. */
    if (a->result == ECANCELED || span_starts(span_of(a->reason), "TLS with the job"))
        *a = (struct attempt){ 0, false, a->reason, a->address };
    enqueue(&r->attempts, span_of(server), a);
    free(map_put(servers, MAP_KEY(connection), server));
}

static int load_attempts(struct replies *r, struct map *servers, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;
    int rc = tape_events(r->tape, 1, &cursor, err);

    if (rc == 0)
        tape_cursor_only(cursor, EVENT_BIT(EV_NET_CONNECT));
    while (rc >= 0 && (rc = tape_next(cursor, &e, err)) > 0)
        if (event_has(&e, FIELD_CONNECTION))
            add_attempt(r, &e, servers);
    return rc;
}

static struct span target_of(const struct buf *url)
{
    const char *scheme_end = strstr(buf_text(url), "://");
    const char *slash = scheme_end ? strchr(scheme_end + 3, '/') : NULL;

    return span_of(slash ?: "*");
}

static int by_arrival(const void *left, const void *right)
{
    uint64_t a = ((const struct reply *)left)->exchange->seq;
    uint64_t b = ((const struct reply *)right)->exchange->seq;

    return (a > b) - (a < b);
}

static void index_replies(struct replies *r, const struct map *servers)
{
    AUTO(buf_free) struct buf key = { 0 };

    /* The gateway refuses again what it refused. */
    for (size_t i = 0; i < r->exchanges.count; i++)
        if (span_is(buf_span(&r->exchanges.items[i]->verdict), "allowed"))
            ARRAY_PUSH(r->items, r->count)->exchange = r->exchanges.items[i];
    if (r->count)
        qsort(r->items, r->count, sizeof(*r->items), by_arrival);
    for (size_t i = 0; i < r->count; i++) {
        const struct recorded_exchange *x = r->items[i].exchange;

        buf_clear(&key);
        buf_printf(&key, "%s %s %.*s", (char *)map_get(servers, MAP_KEY(x->connection)) ?: "",
                   buf_text(&x->method), SPAN_ARG(target_of(&x->url)));
        enqueue(&r->by_request, buf_span(&key), &r->items[i]);
    }
}

int replies_load(struct tape *t, struct replies *out, struct error *err)
{
    struct map servers = { 0 };

    out->tape = t;
    int rc = load_attempts(out, &servers, err);

    if (rc == 0 && (rc = exchanges_load(t, 0, &out->exchanges, err)) == 0)
        index_replies(out, &servers);
    map_clear(&servers, free);
    return rc;
}

void replies_free(struct replies *r)
{
    map_clear(&r->by_request, queue_free);
    map_clear(&r->attempts, attempts_free);
    exchanges_free(&r->exchanges);
    free(r->items);
}

const struct attempt *replies_next_attempt(struct replies *r, const char *host, uint16_t port)
{
    AUTO(mem_drop) char *server = mem_printf("%s %u", host, port);
    struct queue *queue = map_get(&r->attempts, span_of(server));

    if (!queue)
        return NULL;
    queue->next += queue->next < queue->count;
    return queue->items[queue->next - 1];
}

static bool has_body(const struct reply *reply, const struct hash *body)
{
    const struct recorded_part *part = &reply->exchange->parts[PART_REQUEST_BODY];
    struct hash recorded = part->present ? part->content.sha256 : hash_of("", 0);

    return hash_equal(&recorded, body);
}

struct reply *replies_take(struct replies *r, const struct asking *asking)
{
    AUTO(mem_drop)
    char *key = mem_printf("%s %u %s %.*s", asking->host, asking->port, asking->method,
                           SPAN_ARG(asking->target));
    struct queue *queue = map_get(&r->by_request, span_of(key));

    if (!queue)
        return NULL;
    while (queue->next + 1 < queue->count && ((struct reply *)queue->items[queue->next])->taken)
        queue->next++;
    struct reply *chosen = queue->items[queue->next];

    for (size_t i = queue->next; i < MIN(queue->count, queue->next + MAX_LOOK_AHEAD); i++) {
        struct reply *reply = queue->items[i];

        if (!reply->taken && has_body(reply, &asking->body)) {
            chosen = reply;
            break;
        }
    }
    chosen->taken = true;
    return chosen;
}

bool replies_is_turn(struct replies *r, const struct reply *reply)
{
    while (r->turn < r->count && (r->items[r->turn].sent || !r->items[r->turn].exchange->status))
        r->turn++;
    return r->items + r->turn >= reply;
}

void replies_skip_to(struct replies *r, const struct reply *reply)
{
    r->turn = MAX(r->turn, (size_t)(reply - r->items));
}

static int write_chunk(void *fd, const void *data, size_t len)
{
    int rc = dprintf(*(int *)fd, "%zx\r\n", len) < 0 ? error_code(errno)
                                                     : io_write_all(*(int *)fd, data, len);

    return rc < 0 ? rc : io_write_all(*(int *)fd, "\r\n", 2);
}

static int write_body(struct tape *t, const struct recorded_part *body, bool chunked, int fd)
{
    int rc = 0;

    if (body->present && body->content.size)
        rc = chunked ? contents_stream(t, &body->content, write_chunk, &fd, NULL)
                     : contents_write(t, &body->content, fd, false, NULL);
    return rc == 0 && chunked && !body->result ? io_write_all(fd, "0\r\n\r\n", 5) : rc;
}

static enum reply_ending ending_of(int result)
{
    return result == ECONNABORTED || result == ECANCELED ? REPLY_SILENCE : REPLY_CLOSE;
}

int reply_write(const struct replies *r, const struct reply *reply, int fd)
{
    const struct recorded_exchange *x = reply->exchange;
    const struct recorded_part *body = &x->parts[PART_RESPONSE_BODY];
    AUTO(http_reader_free) struct http_reader reader = { 0 };
    AUTO(buf_free) struct buf head = { 0 };

    if (!x->parts[PART_RESPONSE_HEAD].present)
        return ending_of(x->result);
    int rc = tape_content_read(r->tape, &x->parts[PART_RESPONSE_HEAD].content, MAX_HEAD_BYTES,
                               &head, NULL);
    struct span rest = buf_span(&head);

    if (rc < 0)
        return rc;
    http_reader_start(&reader, HTTP_RESPONSE);
    reader.answers_head = span_is(buf_span(&x->method), "HEAD");
    if (http_reader_next(&reader, &rest) != HTTP_GOT_HEAD)
        return -EBADMSG;
    if ((rc = io_write_all(fd, head.data, head.len)) < 0 ||
        (rc = write_body(r->tape, body, reader.has_body && reader.chunked, fd)) < 0)
        return rc;
    if (x->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return REPLY_SILENCE;
    if (body->result)
        return ending_of(body->result);
    return reader.keep_alive ? REPLY_KEEP_ALIVE : REPLY_CLOSE;
}
