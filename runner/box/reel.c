/* A sink that passes everything to the tape of the moment. */
#include "runner/box/reel.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/mem.h"
#include "runner/box/holdback.h"
#include "runner/box/notices.h"
#include "runner/box/roster.h"
#include "store/json.h"
#include "store/writer.h"

struct reel {
    struct sink sink;
    struct reel_spec spec;
    json_t *background;
    struct holdback *holdback;
    struct redactor *redactor, *gateway_redactor;

    pthread_mutex_t lock; /* over the rest */
    struct writer *writer;
    struct run_start start;
    int64_t began_ns;
    struct roster roster;
    char last[CITATION_SIZE];
    int failure;
    struct error cause;
};

struct run_start reel_start(const struct reel *r)
{
    AUTO(json_drop) json_t *copy = json_deep_copy(r->background);
    struct run_start start = { 0 };

    run_start_from_json(copy, &start);
    start.id[0] = '\0';
    return start;
}

static int open_tape(struct reel *r, struct run_start *start, struct error *err)
{
    struct writer_options options = { .content_budget_bytes = r->spec.content_budget_bytes };

    free(start->parent);
    start->parent = r->last[0] ? mem_strdup(r->last) : NULL;
    redact_start(r->spec.secrets, start);
    r->began_ns = clock_monotonic_ns();

    int rc = writer_create(r->spec.caller.store, start, &options, &r->writer, err);

    if (rc == 0 && (rc = notice_add(&r->spec.caller, start->id, err)) < 0)
        writer_free(TAKE(r->writer));
    return rc;
}

/* With the lock held. NULL after a failure. */
static struct sink *tape(struct reel *r)
{
    if (!r->writer && !r->failure) {
        run_start_free(&r->start);
        r->start = reel_start(r);
        r->failure = open_tape(r, &r->start, &r->cause);
    }
    return r->writer ? writer_sink(r->writer) : NULL;
}

static struct sink *lock_and_get_tape(struct reel *r)
{
    pthread_mutex_lock(&r->lock);

    struct sink *sink = tape(r);

    pthread_mutex_unlock(&r->lock);
    return sink;
}

static int put_content(struct sink *sink, struct event *e, int fd, struct span rest)
{
    struct sink_content *content = sink_content_begin(sink, event_int(e, FIELD_KEPT));
    struct content_ref ref;
    char chunk[64 * 1024];
    ssize_t len = 0;

    for (off_t at = 0; fd >= 0 && (len = pread(fd, chunk, sizeof(chunk), at)) > 0; at += len)
        sink_content_write(content, chunk, (size_t)len);
    sink_content_write(content, rest.data, rest.len);
    int rc = sink_content_end(content, len < 0 ? NULL : &ref);

    if (len < 0 || rc < 0)
        return len < 0 ? -EIO : rc;
    event_set_int(e, FIELD_KEPT, ref.kept);
    return 0;
}

static int emit_with_content(void *reel, struct event *e, int fd, struct span content)
{
    struct reel *r = reel;

    pthread_mutex_lock(&r->lock);

    struct sink *sink = tape(r);
    int rc = !sink ? r->failure : content.data ? put_content(sink, e, fd, content) : 0;

    if (sink && rc == 0)
        rc = roster_emit(&r->roster, sink, e);
    if (rc < 0 && !r->failure)
        r->failure = error_set(&r->cause, rc, "write the tape");
    pthread_mutex_unlock(&r->lock);
    return rc;
}

static int emit(struct sink *s, struct event *e)
{
    return emit_with_content(s, e, -1, (struct span){ 0 });
}

/* The content belongs to the sink that began it. Without a tape, the event will fail. */
static struct sink_content *content_begin(struct sink *s, enum content_keep keep)
{
    struct reel *r = (struct reel *)s;
    struct sink *sink = lock_and_get_tape(r);

    return sink ? sink_content_begin(sink, keep)
                : sink_content_begin(holdback_sink(r->holdback), KEEP_HASH);
}

static bool recall(struct sink *s, struct span key, enum content_keep keep, struct content_ref *out)
{
    struct sink *sink = lock_and_get_tape((struct reel *)s);

    return sink && sink->ops->recall(sink, key, keep, out);
}

static void remember(struct sink *s, struct span key, const struct content_ref *ref)
{
    struct sink *sink = lock_and_get_tape((struct reel *)s);

    if (sink)
        sink->ops->remember(sink, key, ref);
}

struct reel *reel_new(const struct reel_spec *spec)
{
    static const struct sink_ops ops = {
        .emit = emit, .content_begin = content_begin, .recall = recall, .remember = remember
    };
    struct reel *r = mem_alloc(sizeof(*r));

    r->sink.ops = &ops;
    r->spec = *spec;
    r->background = run_start_to_json(spec->background);
    /* To read it back, it must pass for the start of some run. */
    run_id_make(r->start.id);
    json_set_bytes(r->background, "id", span_of(r->start.id));
    snprintf(r->last, sizeof(r->last), "%s", spec->last ?: "");
    pthread_mutex_init(&r->lock, NULL);
    r->holdback = holdback_new(spec->folder_fd, emit_with_content, r);
    r->redactor = redactor_new(spec->secrets, &r->sink);
    r->gateway_redactor = redactor_new(spec->secrets, holdback_sink(r->holdback));
    return r;
}

void reel_free(struct reel *r)
{
    if (!r)
        return;
    redactor_free(r->gateway_redactor);
    redactor_free(r->redactor);
    holdback_free(r->holdback);
    writer_free(r->writer);
    run_start_free(&r->start);
    roster_free(&r->roster);
    json_decref(r->background);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

struct redactor *reel_redactor(struct reel *r)
{
    return r->redactor;
}

struct sink *reel_gateway_sink(struct reel *r)
{
    return redactor_sink(r->gateway_redactor);
}

static int seal(struct reel *r, struct run_end *end, struct error *err)
{
    char citation[CITATION_SIZE];

    if (!r->writer)
        return 0;
    if (!end->duration_ns)
        end->duration_ns = clock_monotonic_ns() - r->began_ns;
    end->peak_memory_bytes = MAX(end->peak_memory_bytes, r->roster.peak_memory_bytes);
    redact_end(r->spec.secrets, end);
    int rc = writer_seal(r->writer, end, citation, err);

    writer_free(TAKE(r->writer));
    roster_next_tape(&r->roster);
    if (rc == 0)
        memcpy(r->last, citation, sizeof(citation));
    else if (!r->failure)
        r->failure = error_fail(&r->cause, rc, "%s", err->text);
    return rc;
}

int reel_begin(struct reel *r, struct run_start *start, struct error *err)
{
    pthread_mutex_lock(&r->lock);

    /* The gateway may have had something to say since the cut. */
    int rc = seal(r, &(struct run_end){ .status = RUN_EXITED }, err);

    if (rc == 0)
        rc = open_tape(r, start, err);
    pthread_mutex_unlock(&r->lock);
    return rc;
}

bool reel_is_open(struct reel *r)
{
    pthread_mutex_lock(&r->lock);

    bool open = r->writer != NULL;

    pthread_mutex_unlock(&r->lock);
    return open;
}

int reel_seal(struct reel *r, struct run_end *end, struct error *err)
{
    redactor_finish(r->redactor);

    int rc = reel_check(r, err);

    pthread_mutex_lock(&r->lock);
    if (rc == 0)
        rc = seal(r, end, err);
    pthread_mutex_unlock(&r->lock);
    return rc;
}

const char *reel_last(const struct reel *r)
{
    return r->last;
}

int reel_check(struct reel *r, struct error *err)
{
    pthread_mutex_lock(&r->lock);

    int rc = r->writer ? writer_error(r->writer, err) : 0;

    if (rc == 0 && r->failure) {
        *err = r->cause;
        rc = r->failure;
    }
    pthread_mutex_unlock(&r->lock);
    return rc;
}
