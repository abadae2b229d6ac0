/* Reads a trail off a tape in one pass. The tape is untrusted. */
#include "replay/rerun/trail.h"

#include <inttypes.h>
#include <sys/syscall.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "replay/contents.h"
#include "replay/exchanges.h"
#include "replay/rerun/original.h"
#include "replay/state.h"
#include "runner/gateway/supplies.h"
#include "store/describe.h"

enum {
    MAX_ANCESTORS = 16, /* whose IDs a name may hold */
    FIRST_CHOSEN_PORT = 32768,
};

struct loader {
    struct trail *trail;
    struct tree *tree;
    struct map seen;    /* inputs and contacts */
    struct map touches; /* path -> struct touch */
    struct hasher streams[3];
    uint64_t forks;
    struct error *err;
};

/* The latest change of a path. */
struct touch {
    uint64_t seq;
    uint32_t process;
    size_t version; /* its fact's index, plus one */
};

static bool is_own_id(const struct trail *t, uint32_t process, uint64_t number)
{
    for (int i = 0; process && i < MAX_ANCESTORS; i++, process = trail_process(t, process)->parent)
        if (trail_process(t, process)->pid == number)
            return process > 1;
    return false;
}

static void hash_without_ids(struct hasher *h, const struct trail *t, uint32_t process,
                             const char *text)
{
    while (*text) {
        size_t len = strcspn(text, "0123456789");

        hasher_add(h, text, len);
        text += len;
        len = strspn(text, "0123456789");
        if (len && len < 8 && is_own_id(t, process, strtoul(text, NULL, 10)))
            hasher_add(h, "", 1);
        else
            hasher_add(h, text, len);
        text += len;
    }
}

static struct hash key_of(const struct fact *f, struct span first, struct span second)
{
    struct hasher h;

    hasher_start(&h);
    hasher_add(&h, &f->kind, sizeof(f->kind));
    hasher_add(&h, &first.len, sizeof(first.len));
    hasher_add(&h, first.data ?: "", first.len);
    hasher_add(&h, second.data ?: "", second.len);
    return hasher_finish(&h);
}

struct fact *trail_add(struct trail *t, enum fact_kind kind, const struct event *e,
                       struct span subject, struct span value, struct span kin)
{
    struct fact *f = ARRAY_PUSH(t->facts, t->fact_count);
    struct hasher h;

    *f = (struct fact){ kind, e->process, e->seq, .subject = mem_printf("%.*s", SPAN_ARG(subject)),
                        .value = mem_printf("%.*s", SPAN_ARG(value)) };
    f->keys[KEY_SAME] = key_of(f, subject, value);
    f->keys[KEY_SUBJECT] = key_of(f, subject, span_of(""));
    f->keys[KEY_KIN] = kin.data ? key_of(f, kin, span_of("")) : f->keys[KEY_SUBJECT];
    f->keys[KEY_SAME_BUT_IDS] = f->keys[KEY_SAME];
    if (kind != FACT_COMMAND && kind != FACT_ENDING && kind != FACT_VERSION)
        return f;
    hasher_start(&h);
    hash_without_ids(&h, t, e->process, f->subject);
    struct hash loose = hasher_finish(&h);

    f->keys[KEY_SAME_BUT_IDS] = key_of(f, MAP_KEY(loose), value);
    return f;
}

/* The value shows the start of each hash; the keys hold all of it. */
static void attach(struct fact *f, const struct content_ref *contents, size_t count)
{
    f->contents = (struct content_ref *)mem_dup(contents, count * sizeof(*contents));
    for (size_t i = 0; i < count; i++)
        for (size_t key = KEY_SAME; key <= KEY_SAME_BUT_IDS; key++)
            f->keys[key] = key_of(f, MAP_KEY(f->keys[key]), MAP_KEY(contents[i].sha256));
}

static void describe_content(struct buf *out, const struct content_ref *content)
{
    char hex[HASH_HEX_SIZE];

    buf_printf(out, "%s, sha256 %s", format_size(content->size).text,
               hex_encode(content->sha256.bytes, 6, hex));
}

static void add_file(struct trail *t, enum fact_kind kind, const struct event *e, struct span path,
                     const struct content_ref *content)
{
    AUTO(buf_free) struct buf value = { 0 };

    describe_content(&value, content);
    attach(trail_add(t, kind, e, state_relative(t->tape, path), buf_span(&value), span_of(NULL)),
           content, 1);
}

static void add_input(struct loader *l, const struct event *e, struct span path)
{
    struct content_ref content;

    if (!event_content(e, &content) || supplies_is_bundle(path) || map_put(&l->seen, path, l))
        return;
    struct span name = path_name(path);
    bool is_program = !path_within(path, state_workspace(l->trail->tape), NULL) &&
                      ((event_int(e, FIELD_MODE) & 0111) || span_ends(name, ".so") ||
                       memmem(name.data, name.len, ".so.", 4));

    add_file(l->trail, is_program ? FACT_PROGRAM : FACT_INPUT, e, path, &content);
}

static struct touch *touch(struct loader *l, const struct event *e, struct span path)
{
    struct touch *t = map_get(&l->touches, path);

    if (!t)
        map_put(&l->touches, path, t = mem_alloc(sizeof(*t)));
    t->seq = e->seq;
    t->process = e->process;
    return t;
}

static void add_version(struct loader *l, const struct event *e, struct span path)
{
    struct touch *latest = touch(l, e, path);
    struct content_ref content;

    if (!event_content(e, &content))
        return;
    if (latest->version && event_int(e, FIELD_AMENDED))
        l->trail->facts[latest->version - 1].superseded = true;
    add_file(l->trail, FACT_VERSION, e, path, &content);
    latest->version = l->trail->fact_count;
}

static void take_file_event(struct loader *l, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH);

    /* The first thing that Go's runtime does. */
    l->trail->runs_go |= span_is(path, "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size");
    if (e->result == ENOENT && path.len && !map_get(&l->trail->missing, path))
        map_put(&l->trail->missing, path, (void *)(uintptr_t)e->seq);
    if (e->result || !path.len)
        return;
    if (e->kind == EV_FILE_ORIGINAL || event_int(e, FIELD_ORIGINAL))
        add_input(l, e, path);
    else if (e->kind == EV_FILE_WRITE)
        add_version(l, e, path);
    else if (e->kind == EV_FILE_RENAME || e->kind == EV_FILE_LINK)
        touch(l, e, event_bytes(e, FIELD_TO));
    if (e->kind >= EV_FILE_CREATE && e->kind <= EV_DIR_DELETE && e->kind != EV_FILE_ORIGINAL)
        touch(l, e, path);
}

static void add_contact(struct loader *l, const struct event *e)
{
    struct span verdict = event_bytes(e, FIELD_VERDICT);
    AUTO(buf_free) struct buf peer = { 0 };

    if (span_is(verdict, "local"))
        return;
    buf_add_text(&peer, e->kind == EV_NET_DNS        ? "look-up of "
                        : e->kind == EV_NET_DATAGRAM ? "datagram to "
                                                     : "connection to ");
    describe_peer(&peer, event_bytes(e, FIELD_HOST),
                  event_has(e, FIELD_HOST) ? span_of(NULL) : event_bytes(e, FIELD_ADDRESS),
                  event_int(e, FIELD_PORT));
    if (!map_put(&l->seen, buf_span(&peer), l))
        trail_add(l->trail, FACT_CONTACT, e, buf_span(&peer), verdict, span_of(NULL));
}

static int hash_piece(void *hasher, const void *data, size_t len)
{
    hasher_add(hasher, data, len);
    return 0;
}

static int add_to_stream(struct loader *l, const struct event *e)
{
    size_t number = e->kind - EV_IO_STDIN;
    struct trail_stream *stream = &l->trail->streams[number];
    struct content_ref content;

    if (!event_content(e, &content))
        return 0;
    int rc = contents_stream(l->trail->tape, &content, hash_piece, &l->streams[number], l->err);

    stream->bytes += content.size;
    stream->lost |= rc == -ENODATA;
    return rc == -ENODATA ? 0 : rc;
}

static void mix(struct hash *sum, struct span data)
{
    for (size_t i = 0; i < data.len; i++)
        sum->bytes[i % HASH_BYTES] += (uint8_t)data.data[i];
}

static void count_answer(void *loader, const struct log_entry *entry, struct span data)
{
    struct loader *l = loader;
    struct trail *t = l->trail;

    l->forks += entry->call == LOG_FORK;
    if (entry->call == SYS_clock_gettime || entry->call == SYS_gettimeofday ||
        entry->call == SYS_time) {
        t->clock_readings++;
        mix(&t->clocks, data.len ? data : MAP_KEY(entry->result));
    } else if (entry->call == SYS_getrandom || entry->call == LOG_EXEC) {
        t->random_bytes += data.len;
        mix(&t->chance, data);
    }
}

static int take_event(void *loader, const struct event *e)
{
    struct loader *l = loader;
    struct trail *t = l->trail;

    tree_apply(l->tree, e);
    take_file_event(l, e);
    trail_process_event(t, e);
    t->gaps += e->kind == EV_RECORD_GAP;
    t->signalled |= e->kind == EV_PROCESS_SIGNAL;
    t->chose_port |= e->kind == EV_NET_LISTEN && event_int(e, FIELD_PORT) >= FIRST_CHOSEN_PORT;
    if (e->kind == EV_NET_DNS || e->kind == EV_NET_CONNECT || e->kind == EV_NET_DATAGRAM)
        add_contact(l, e);
    if (e->kind >= EV_IO_STDIN && e->kind <= EV_IO_STDERR)
        return add_to_stream(l, e);
    return e->kind == EV_REPLAY_INPUTS ? original_read_log(t->tape, e, count_answer, l, l->err) : 0;
}

static int add_result(void *loader, struct span path, const struct tree_node *before,
                      const struct tree_node *after)
{
    struct loader *l = loader;
    const struct touch *latest = map_get(&l->touches, path);
    struct event e = { .seq = latest ? latest->seq : tape_event_count(l->trail->tape),
                       .process = latest ? latest->process : 0 };
    AUTO(buf_free) struct buf value = { 0 };

    (void)before;
    if (!after)
        buf_add_text(&value, "deleted");
    else if (after->target)
        buf_printf(&value, "a link to %s", after->target);
    else if (after->has_content)
        describe_content(&value, &after->content);
    else
        buf_add_text(&value, S_ISDIR(after->mode) ? "a folder" : "no content");
    if (after && !after->target)
        buf_printf(&value, ", mode %o", after->mode & 07777);
    struct fact *f = trail_add(l->trail, FACT_RESULT, &e, state_relative(l->trail->tape, path),
                               buf_span(&value), span_of(NULL));

    if (after && after->has_content)
        attach(f, &after->content, 1);
    return 0;
}

static void add_request(struct trail *t, const struct recorded_exchange *x)
{
    static const enum exchange_part parts[FACT_CONTENTS] = { PART_REQUEST_HEAD, PART_REQUEST_BODY,
                                                             PART_RESPONSE_BODY };
    struct event e = { .seq = x->seq ?: tape_event_count(t->tape), .process = x->process };
    AUTO(mem_drop) char *subject = mem_printf("%s %s", buf_text(&x->method), buf_text(&x->url));
    AUTO(mem_drop)
    char *value = x->status ? mem_printf("status %" PRId64, x->status) : mem_strdup("no reply");
    const char *host = strstr(subject, "://");
    struct span kin = span_from(subject, host ? host + 3 + strcspn(host + 3, "/") - subject : 0);
    struct content_ref contents[FACT_CONTENTS];

    for (size_t i = 0; i < FACT_CONTENTS; i++)
        contents[i] = x->parts[parts[i]].present ? x->parts[parts[i]].content
                                                 : (struct content_ref){ .sha256 = hash_of("", 0) };
    attach(trail_add(t, FACT_REQUEST, &e, span_of(subject), span_of(value), kin), contents,
           FACT_CONTENTS);
    t->switched_protocols |= x->status == 101;
}

static int by_seq(const void *left, const void *right)
{
    const struct fact *a = left, *b = right;

    if (a->seq != b->seq)
        return a->seq < b->seq ? -1 : 1;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->subject, b->subject);
}

int trail_load(struct tape *t, struct trail *out, struct error *err)
{
    AUTO(tree_drop) struct tree *tree = tree_new();
    AUTO(exchanges_free) struct exchanges exchanges = { 0 };
    struct loader l = { .trail = out, .tree = tree, .err = err };

    out->tape = t;
    for (size_t i = 0; i < COUNT_OF(l.streams); i++)
        hasher_start(&l.streams[i]);
    int rc = state_scan(t, take_event, &l, err);

    if (rc == 0 && (rc = exchanges_load(t, 0, &exchanges, err)) == 0)
        tree_changes(tree, add_result, &l);
    for (size_t i = 0; i < exchanges.count; i++)
        add_request(out, exchanges.items[i]);
    for (size_t i = 0; i < COUNT_OF(l.streams); i++)
        out->streams[i].sha256 = hasher_finish(&l.streams[i]);
    trail_finish_processes(out);
    out->threads =
        l.forks + 2 > out->process_count ? MIN(l.forks, l.forks + 2 - out->process_count) : 0;
    if (out->fact_count)
        qsort(out->facts, out->fact_count, sizeof(*out->facts), by_seq);
    map_clear(&l.seen, NULL);
    map_clear(&l.touches, free);
    return rc;
}

void trail_free(struct trail *t)
{
    for (size_t i = 0; i < t->fact_count; i++) {
        free(t->facts[i].subject);
        free(t->facts[i].value);
        free(t->facts[i].contents);
    }
    free(t->facts);
    free(t->processes);
    map_clear(&t->missing, NULL);
    *t = (struct trail){ 0 };
}
