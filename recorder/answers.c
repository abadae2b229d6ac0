/* Sorts a log's entries into queues: by thread, by process, and for execs by what was run. */
#include "recorder/answers.h"

#include "base/buf.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/strlist.h"

enum {
    MAX_ID = 1 << 22, /* the kernel's own limit */
};

/* Entries are known by their offset in the log. */
struct queue {
    uint32_t *offsets;
    size_t count, next;
};

struct answers {
    struct buf log;
    struct buf used; /* a bit for each possible start of an entry */
    struct map queues;
    struct buf key;
    struct strlist exempt;
    char *cut;
    answers_exec_fn *watch;
    void *watch_context;
    uint32_t highest_id;
    struct answers_report report;
};

struct entry {
    struct log_entry head;
    struct span key, data;
};

static bool take_entry(struct span *rest, struct entry *out)
{
    return span_read(rest, &out->head, sizeof(out->head)) &&
           span_take(rest, out->head.key_len, &out->key) &&
           span_take(rest, out->head.data_len, &out->data);
}

struct answers *answers_new(void)
{
    return mem_alloc(sizeof(struct answers));
}

static void queue_free(void *queue)
{
    free(((struct queue *)queue)->offsets);
    free(queue);
}

void answers_free(struct answers *p)
{
    if (!p)
        return;
    buf_free(&p->log);
    buf_free(&p->used);
    buf_free(&p->key);
    map_clear(&p->queues, queue_free);
    strlist_free(&p->exempt);
    free(p->cut);
    free(p);
}

static struct span queue_key(struct answers *p, enum answers_scope scope,
                             struct answers_place place, unsigned call, struct span key)
{
    uint32_t owner = scope == SCOPE_THREAD    ? place.stream
                     : scope == SCOPE_PROCESS ? place.image
                                              : 0;
    uint32_t head[] = { scope, owner, call };

    buf_clear(&p->key);
    buf_add(&p->key, head, sizeof(head));
    buf_add_span(&p->key, key);
    return buf_span(&p->key);
}

static void enqueue(struct answers *p, enum answers_scope scope, const struct entry *e,
                    struct span key, size_t offset)
{
    struct answers_place place = { e->head.stream, e->head.image };
    struct span name = queue_key(p, scope, place, e->head.call, key);
    struct queue *queue = map_get(&p->queues, name);

    if (!queue) {
        queue = mem_alloc(sizeof(*queue));
        map_put(&p->queues, name, queue);
    }
    *ARRAY_PUSH(queue->offsets, queue->count) = (uint32_t)offset;
}

static void sort_entry(struct answers *p, const struct entry *e, size_t offset)
{
    if (e->head.call == LOG_CUT && !p->cut)
        p->cut = mem_dup(e->key.data, e->key.len);
    if (e->head.call == LOG_CUT || e->head.call == LOG_NAME)
        return;
    if (e->head.call == LOG_FORK && e->head.result < MAX_ID)
        p->highest_id = (uint32_t)MAX(p->highest_id, e->head.result);
    enqueue(p, SCOPE_THREAD, e, e->key, offset);
    enqueue(p, SCOPE_PROCESS, e, e->key, offset);
    if (e->head.call == LOG_EXEC) {
        enqueue(p, SCOPE_RUN, e, e->key, offset);
        /* For a program that is now run with other arguments. */
        enqueue(p, SCOPE_THREAD, e, span_of(""), offset);
    }
}

int answers_add(struct answers *p, struct span content, struct error *err)
{
    size_t start = p->log.len;
    struct entry e;

    if (content.len > 2 * LOG_MAX_BYTES - start)
        return error_fail(err, EFBIG, "the recorded inputs are larger than 1 GiB");
    buf_add_span(&p->log, content);

    size_t more = p->log.len / sizeof(e.head) / 8 + 1 - p->used.len;

    memset(buf_reserve(&p->used, more), 0, more);
    buf_resize(&p->used, p->used.len + more);
    for (struct span rest = content; rest.len;) {
        size_t offset = p->log.len - rest.len;

        if (!take_entry(&rest, &e)) {
            buf_resize(&p->log, offset);
            return error_fail(err, EBADMSG, "an entry of the recorded inputs is cut short");
        }
        sort_entry(p, &e, offset);
    }
    return 0;
}

const char *answers_cut(const struct answers *p)
{
    return p->cut;
}

int answers_names(const struct answers *p, answers_name_fn *visit, void *context)
{
    struct log_name name;
    struct entry e;
    int rc = 0;

    for (struct span rest = buf_span(&p->log); rc == 0 && take_entry(&rest, &e);)
        if (e.head.call == LOG_NAME && span_read(&e.data, &name, sizeof(name)))
            rc = visit(context, e.key, &name, e.data);
    return rc;
}

void answers_exempt(struct answers *p, struct span name)
{
    AUTO(mem_drop) char *text = mem_dup(name.data, name.len);

    strlist_add(&p->exempt, text);
}

bool answers_is_exempt(const struct answers *p, struct span name)
{
    for (size_t i = 0; i < p->exempt.count; i++)
        if (span_is(name, p->exempt.items[i]))
            return true;
    return false;
}

void answers_watch_execs(struct answers *p, answers_exec_fn *watch, void *context)
{
    p->watch = watch;
    p->watch_context = context;
}

void answers_note_exec(const struct answers *p, uint32_t stream, pid_t tid)
{
    if (p->watch)
        p->watch(p->watch_context, stream, tid);
}

struct span answers_log(const struct answers *p)
{
    return buf_span(&p->log);
}

const struct strlist *answers_exempted(const struct answers *p)
{
    return &p->exempt;
}

void answers_rewind(struct answers *p)
{
    for (struct map_iter it = { 0 }; map_next(&p->queues, &it);)
        ((struct queue *)it.value)->next = 0;
    if (p->used.len)
        memset(p->used.data, 0, p->used.len);
    p->report = (struct answers_report){ 0 };
}

const struct answers_report *answers_report(const struct answers *p)
{
    return &p->report;
}

struct answers_report *answers_tally(struct answers *p)
{
    return &p->report;
}

uint32_t answers_highest_id(const struct answers *p)
{
    return p->highest_id;
}

static bool answer_at(const struct answers *p, uint32_t offset, struct answer *out)
{
    struct span rest = span_from(p->log.data + offset, p->log.len - offset);
    struct entry e;

    if (!take_entry(&rest, &e))
        return false;
    *out = (struct answer){ e.head.result, e.data };
    return true;
}

/* An entry is in several queues, and is used up in all of them at once. */
static bool next_of(struct answers *p, struct queue *queue, bool use, struct answer *out)
{
    for (; queue && queue->next < queue->count; queue->next++) {
        uint32_t offset = queue->offsets[queue->next];
        size_t bit = offset / sizeof(struct log_entry);
        char *byte = &p->used.data[bit / 8], mask = (char)(1U << bit % 8);

        if (*byte & mask)
            continue;
        if (use)
            *byte |= mask;
        return answer_at(p, offset, out);
    }
    return false;
}

bool answers_next(struct answers *p, struct answers_place place, enum answers_scope scope,
                  unsigned call, struct span key, bool use, struct answer *out)
{
    for (enum answers_scope at = SCOPE_THREAD; at <= scope; at++)
        if (next_of(p, map_get(&p->queues, queue_key(p, at, place, call, key)), use, out))
            return true;
    return false;
}

bool answers_last(struct answers *p, struct answers_place place, unsigned call, struct span key,
                  struct answer *out)
{
    const struct queue *queue = map_get(&p->queues, queue_key(p, SCOPE_PROCESS, place, call, key));

    return queue && answer_at(p, queue->offsets[queue->count - 1], out);
}
