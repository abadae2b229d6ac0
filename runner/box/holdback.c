/* Content is found again by its hash. */
#include "runner/box/holdback.h"

#include <fcntl.h>
#include <pthread.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"

enum {
    MEMORY_BYTES = 256 << 10
};

struct holdback {
    struct sink sink;
    int folder_fd;
    holdback_emit_fn *emit;
    void *context;
    pthread_mutex_t lock;
    struct map waiting; /* hash -> struct parked */
};

/* What is in the file comes before what is in memory. */
struct parked {
    struct sink_content content;
    struct content_ref ref;
    struct hasher hasher;
    struct buf bytes;
    int fd;
    int failure;
};

static void parked_free(void *parked)
{
    struct parked *p = parked;

    if (!p)
        return;
    buf_free(&p->bytes);
    fd_drop(&p->fd);
    free(p);
}

static struct sink_content *begin(struct sink *s, enum content_keep keep)
{
    struct parked *p = mem_alloc(sizeof(*p));

    p->content.sink = s;
    p->ref.kept = keep;
    p->fd = -1;
    hasher_start(&p->hasher);
    return &p->content;
}

static void add(struct parked *p, const void *data, size_t len)
{
    const struct holdback *s = (struct holdback *)p->content.sink;

    hasher_add(&p->hasher, data, len);
    p->ref.size += len;
    if (p->ref.kept == KEEP_HASH || p->failure)
        return;
    buf_add(&p->bytes, data, len);
    if (p->bytes.len < MEMORY_BYTES)
        return;
    if (p->fd < 0)
        p->fd = openat(s->folder_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    p->failure = p->fd < 0 ? -errno : io_write_all(p->fd, p->bytes.data, p->bytes.len);
    buf_clear(&p->bytes);
}

static void write_content(struct sink_content *c, const void *data, size_t len)
{
    static const char zeros[4096];

    if (data)
        return add((struct parked *)c, data, len);
    for (size_t part; len; len -= part)
        add((struct parked *)c, zeros, part = MIN(len, sizeof(zeros)));
}

static int end(struct sink_content *c, struct content_ref *out)
{
    struct holdback *s = (struct holdback *)c->sink;
    struct parked *p = (struct parked *)c;
    int rc = p->failure;

    p->ref.sha256 = hasher_finish(&p->hasher);
    if (out)
        *out = p->ref;
    if (out && rc == 0 && p->ref.kept != KEEP_HASH) {
        pthread_mutex_lock(&s->lock);
        p = map_put(&s->waiting, MAP_KEY(p->ref.sha256), p);
        pthread_mutex_unlock(&s->lock);
    } else if (out && rc < 0) {
        struct event gap = { .kind = EV_RECORD_GAP };

        out->kept = KEEP_HASH;
        event_set_text(&gap, FIELD_REASON, "there was no room to keep what crossed the network");
        event_set_int(&gap, FIELD_COUNT, 1);
        rc = s->emit(s->context, &gap, -1, (struct span){ 0 });
    }
    parked_free(p);
    return rc;
}

static int emit(struct sink *sink, struct event *e)
{
    struct holdback *s = (struct holdback *)sink;
    struct parked *p = NULL;
    struct content_ref ref;

    if (event_content(e, &ref)) {
        pthread_mutex_lock(&s->lock);
        p = map_remove(&s->waiting, MAP_KEY(ref.sha256));
        pthread_mutex_unlock(&s->lock);
    }
    int rc = s->emit(s->context, e, p ? p->fd : -1, p ? buf_span(&p->bytes) : (struct span){ 0 });

    parked_free(p);
    return rc;
}

struct holdback *holdback_new(int folder_fd, holdback_emit_fn *pass_on, void *context)
{
    static const struct sink_ops ops = {
        .emit = emit, .content_begin = begin, .content_write = write_content, .content_end = end
    };
    struct holdback *s = mem_alloc(sizeof(*s));

    *s = (struct holdback){
        .sink = { &ops }, .folder_fd = folder_fd, .emit = pass_on, .context = context
    };
    pthread_mutex_init(&s->lock, NULL);
    return s;
}

struct sink *holdback_sink(struct holdback *s)
{
    return &s->sink;
}

void holdback_free(struct holdback *s)
{
    if (!s)
        return;
    map_clear(&s->waiting, parked_free);
    pthread_mutex_destroy(&s->lock);
    free(s);
}
