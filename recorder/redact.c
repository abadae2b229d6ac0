/* Redaction of events, content, the standard streams and the run's description. */
#include "recorder/redact.h"

#include <pthread.h>

#include "base/cleanup.h"
#include "base/map.h"
#include "base/mem.h"
#include "store/mask.h"

/* Standard input, output and error, in the order of their kinds, then the keyboard. */
enum {
    KEYS_STREAM = EV_IO_STDERR - EV_IO_STDIN + 1,
    STREAM_COUNT,
};

/* One standard stream, whose pieces are separate events. */
struct io_stream {
    pthread_mutex_t lock;
    struct replace_stream stream;
    struct buf ready;
    bool replaced;
};

struct redactor {
    struct sink sink;
    struct sink *next;
    const struct replacer *secrets;
    struct io_stream io[STREAM_COUNT];
    int (*take_io)(void *context, enum event_kind kind, struct span bytes);
    void *take_context;
    /*
     * The store's cache knows files as they are without redaction, and keying it by the secrets
     * would let guesses be tested against it. So files are remembered for this run alone.
     */
    pthread_mutex_t seen_lock;
    struct map seen; /* of struct content_ref */
};

struct redacted_content {
    struct sink_content content;
    struct sink_content *next;
    struct replace_stream stream;
    bool replaced;
};

static bool replace_text(const void *secrets, char *data, size_t len)
{
    return replacer_apply(secrets, data, len);
}

static int emit(struct sink *s, struct event *e)
{
    struct redactor *r = (struct redactor *)s;
    AUTO(buf_free) struct buf texts = { 0 };
    struct event clean = *e;

    if (mask_event_with(&clean, &texts, replace_text, r->secrets))
        event_set_flag(&clean, FIELD_REDACTED, true);
    int rc = sink_emit(r->next, &clean);

    e->seq = clean.seq;
    return rc;
}

static void pass_content(void *context, const char *data, size_t len, bool replaced)
{
    struct redacted_content *c = context;

    c->replaced |= replaced;
    sink_content_write(c->next, data, len);
}

static struct sink_content *content_begin(struct sink *s, enum content_keep keep)
{
    struct redactor *r = (struct redactor *)s;
    struct redacted_content *c = mem_alloc(sizeof(*c));

    c->content.sink = s;
    c->next = sink_content_begin(r->next, keep);
    c->stream = (struct replace_stream){
        .replacer = r->secrets, .joins_lines = true, .output = pass_content, .context = c
    };
    return &c->content;
}

static void content_write(struct sink_content *content, const void *data, size_t len)
{
    struct redacted_content *c = (struct redacted_content *)content;

    if (data) {
        replace_write(&c->stream, data, len);
    } else if (len) {
        /* No secret holds a NUL, so the hole's first byte settles all that waits. */
        replace_write(&c->stream, "", 1);
        if (len > 1)
            sink_content_write(c->next, NULL, len - 1);
    }
}

static int content_end(struct sink_content *content, struct content_ref *out)
{
    AUTO(mem_drop) struct redacted_content *c = (struct redacted_content *)content;

    replace_end(&c->stream);
    int rc = sink_content_end(c->next, out);

    if (rc == 0 && out)
        out->redacted |= c->replaced;
    return rc;
}

static bool recall(struct sink *s, struct span key, enum content_keep keep, struct content_ref *out)
{
    struct redactor *r = (struct redactor *)s;

    pthread_mutex_lock(&r->seen_lock);
    const struct content_ref *ref = map_get(&r->seen, key);
    bool found = ref && (keep == KEEP_HASH || keep == ref->kept);

    if (found) {
        *out = *ref;
        out->kept = keep;
    }
    pthread_mutex_unlock(&r->seen_lock);
    return found;
}

static void remember(struct sink *s, struct span key, const struct content_ref *ref)
{
    struct redactor *r = (struct redactor *)s;

    pthread_mutex_lock(&r->seen_lock);
    free(map_put(&r->seen, key, mem_dup(ref, sizeof(*ref))));
    pthread_mutex_unlock(&r->seen_lock);
}

static const struct sink_ops redacting_ops = {
    .emit = emit,
    .content_begin = content_begin,
    .content_write = content_write,
    .content_end = content_end,
    .recall = recall,
    .remember = remember,
};

static void gather_io(void *context, const char *data, size_t len, bool replaced)
{
    struct io_stream *io = context;

    io->replaced |= replaced;
    buf_add(&io->ready, data, len);
}

struct redactor *redactor_new(const struct replacer *secrets, struct sink *next)
{
    struct redactor *r = mem_alloc(sizeof(*r));

    *r = (struct redactor){ .sink.ops = &redacting_ops, .next = next, .secrets = secrets };
    pthread_mutex_init(&r->seen_lock, NULL);
    for (struct io_stream *io = r->io; io < r->io + COUNT_OF(r->io); io++) {
        pthread_mutex_init(&io->lock, NULL);
        io->stream = (struct replace_stream){ .replacer = secrets,
                                              .joins_lines = true,
                                              .splits_show = true,
                                              .output = gather_io,
                                              .context = io };
    }
    return r;
}

void redactor_free(struct redactor *r)
{
    if (!r)
        return;
    for (struct io_stream *io = r->io; io < r->io + COUNT_OF(r->io); io++) {
        pthread_mutex_destroy(&io->lock);
        replace_abandon(&io->stream);
        buf_free(&io->ready);
    }
    pthread_mutex_destroy(&r->seen_lock);
    map_clear(&r->seen, free);
    free(r);
}

struct sink *redactor_sink(struct redactor *r)
{
    return r->secrets ? &r->sink : r->next;
}

void redactor_divert_io(struct redactor *r,
                        int (*take)(void *context, enum event_kind kind, struct span bytes),
                        void *context)
{
    r->take_io = take;
    r->take_context = context;
}

static int record_io(struct redactor *r, unsigned stream, struct span bytes, bool replaced)
{
    struct event e = { .kind = EV_IO_STDIN + (stream == KEYS_STREAM ? 0 : stream) };
    struct content_ref ref;

    if (r->take_io)
        return r->take_io(r->take_context, e.kind, bytes);
    int rc = sink_put(r->next, bytes, KEEP_TAPE, &ref);

    if (rc < 0)
        return rc;
    ref.redacted = replaced;
    event_set_text(&e, FIELD_PATH, stream == KEYS_STREAM ? "/dev/tty" : NULL);
    event_set_content(&e, &ref);
    return sink_emit(r->next, &e);
}

/* No bytes ends the stream. */
static int filter_io(struct redactor *r, unsigned stream, struct span bytes)
{
    struct io_stream *io = &r->io[stream];

    if (!r->secrets)
        return bytes.len ? record_io(r, stream, bytes, false) : 0;
    pthread_mutex_lock(&io->lock);
    if (bytes.len)
        replace_write(&io->stream, bytes.data, bytes.len);
    else
        replace_end(&io->stream);
    int rc = io->ready.len ? record_io(r, stream, buf_span(&io->ready), io->replaced) : 0;

    buf_clear(&io->ready);
    io->replaced = false;
    pthread_mutex_unlock(&io->lock);
    return rc;
}

int redactor_io(struct redactor *r, enum event_kind kind, struct span bytes)
{
    int rc = filter_io(r, kind - EV_IO_STDIN, bytes);

    if (rc == 0 && bytes.len == 0 && kind == EV_IO_STDIN)
        rc = record_io(r, 0, span_of(""), false);
    return rc;
}

int redactor_keys(struct redactor *r, struct span bytes)
{
    return bytes.len ? filter_io(r, KEYS_STREAM, bytes) : 0;
}

int redactor_finish(struct redactor *r)
{
    int rc = 0;

    for (unsigned stream = 0; stream < STREAM_COUNT && rc == 0; stream++)
        rc = filter_io(r, stream, span_of(""));
    return rc;
}

void redact_start(const struct replacer *secrets, struct run_start *start)
{
    if (secrets && mask_start_with(start, replace_text, secrets)) {
        if (!start->details)
            start->details = json_object();
        json_object_set_new(start->details, "redacted", json_true());
    }
}

void redact_end(const struct replacer *secrets, struct run_end *end)
{
    if (secrets)
        mask_json_with(end->details, replace_text, secrets);
}
