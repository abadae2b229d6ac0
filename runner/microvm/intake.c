/* A failure of the sink sticks, and ends the run by another way, so none is looked at here. */
#include "runner/microvm/intake.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"

/* Twice what the recorder allows itself: each costs the host time, and the guest nothing. */
#define MAX_HOLE_BYTES (UINT64_C(128) << 30)

struct intake {
    struct intake_spec spec;
    struct sink_content *open[WIRE_MAX_CONTENTS];
    struct map issued; /* struct issue -> the intake */
    uint64_t hole_bytes, output_bytes;

    uint64_t system_budget_bytes; /* 0 unless the guest has a system of its own */
    uint64_t system_bytes;
    bool is_system[WIRE_MAX_CONTENTS];
    struct hash missed; /* the last that the guest asked for in vain */
};

/* Content that the host has told the guest of, and so an event may refer to. */
struct issue {
    struct hash sha256;
    uint64_t size, kept;
};

struct intake *intake_new(const struct intake_spec *spec)
{
    struct intake *in = mem_alloc(sizeof(*in));

    in->spec = *spec;
    return in;
}

void intake_take_system_files(struct intake *in, uint64_t budget_bytes)
{
    in->system_budget_bytes = MIN(budget_bytes ?: UINT64_MAX, UINT64_MAX / 4);
}

void intake_free(struct intake *in)
{
    if (!in)
        return;
    for (size_t i = 0; i < COUNT_OF(in->open); i++)
        if (in->open[i])
            sink_content_end(in->open[i], NULL);
    map_clear(&in->issued, NULL);
    free(in);
}

static bool is_for_the_host(const struct event *e)
{
    switch (e->kind) {
    case EV_NET_CLOSE:
    case EV_NET_HTTP:
    case EV_NET_CONTENT:
    case EV_SECRET_USE:
    case EV_IO_STDIN:
    case EV_IO_STDOUT:
    case EV_IO_STDERR:
    case EV_IO_RESIZE:
        return true;
    default:
        return event_has(e, FIELD_CONNECTION) || event_has(e, FIELD_EXCHANGE);
    }
}

static bool content_is_known(const struct intake *in, const struct event *e)
{
    struct content_ref ref;

    if (!event_content(e, &ref))
        return !event_has(e, FIELD_KEPT);
    struct issue issue = { ref.sha256, ref.size, (uint64_t)event_int(e, FIELD_KEPT) };

    return issue.kept == KEEP_HASH || map_get(&in->issued, MAP_KEY(issue));
}

static const char *take_event(struct intake *in, const struct frame *f)
{
    int64_t now_ns = clock_monotonic_ns();
    struct event e;

    if (!wire_read_event(f->body, &e))
        return "a malformed event";
    if (is_for_the_host(&e))
        return "an event that only the host can witness";
    if (!content_is_known(in, &e))
        return "an event about content that it never sent";
    if (__builtin_add_overflow(e.time_ns, in->spec.clock_offset_ns, &e.time_ns) || e.time_ns <= 0 ||
        e.time_ns > now_ns)
        e.time_ns = now_ns;
    sink_emit(in->spec.sink, &e);
    return NULL;
}

static void answer(struct intake *in, const struct content_ref *ref)
{
    struct issue issue = { ref->sha256, ref->size, ref->kept };
    struct wire_content body = { ref->sha256, ref->size, ref->kept, ref->redacted };

    if (ref->kept != KEEP_HASH)
        map_put(&in->issued, MAP_KEY(issue), in);
    in->spec.send(in->spec.context, FRAME_ANSWER, 0, WIRE_BODY(body));
}

static const char *begin_content(struct intake *in, const struct frame *f)
{
    uint32_t keep;

    if (f->id >= WIRE_MAX_CONTENTS)
        return "more than 64 contents at once";
    if (in->open[f->id] || !wire_read(f, &keep, sizeof(keep)) || keep > KEEP_SHARED)
        return "a malformed start of content";
    /* The store keeps system files outside the content budget, so they have one of their own. */
    if (keep == KEEP_SHARED && in->system_bytes >= in->system_budget_bytes)
        keep = KEEP_TAPE;
    in->is_system[f->id] = keep == KEEP_SHARED;
    in->open[f->id] = sink_content_begin(in->spec.sink, keep);
    return NULL;
}

/* The key is the hash that the host computed, so no guest can plant content for a later one. */
static void remember_by_hash(struct intake *in, const struct content_ref *ref)
{
    struct sink *sink = in->spec.sink;

    if (ref->kept != KEEP_TAPE && hash_equal(&ref->sha256, &in->missed) && sink->ops->remember)
        sink->ops->remember(sink, WIRE_BODY(ref->sha256), ref);
}

static const char *continue_content(struct intake *in, const struct frame *f)
{
    struct sink_content *content = f->id < WIRE_MAX_CONTENTS ? in->open[f->id] : NULL;
    struct content_ref ref = { 0 };
    uint64_t hole;

    if (!content)
        return "a part of content that it had not begun";
    if (f->type == FRAME_WRITE) {
        if (in->is_system[f->id] && (in->system_bytes += f->body.len) > 2 * in->system_budget_bytes)
            return "system files far past the limit on content";
        sink_content_write(content, f->body.data, f->body.len);
    } else if (f->type == FRAME_HOLE) {
        if (!wire_read(f, &hole, sizeof(hole)) || hole > WIRE_MAX_HOLE_BYTES ||
            (in->hole_bytes += hole) > MAX_HOLE_BYTES)
            return "a hole over 64 MiB, or over 128 GiB of holes";
        sink_content_write(content, NULL, hole);
    } else {
        sink_content_end(TAKE(in->open[f->id]), f->type == FRAME_KEEP ? &ref : NULL);
        if (f->type == FRAME_KEEP) {
            remember_by_hash(in, &ref);
            answer(in, &ref);
        }
    }
    return NULL;
}

/*
 * We may be root. The file must be one that the job may read, and the guest must know its times to
 * the nanosecond, which shows that the job could reach it as well.
 */
static int open_system_file(const struct intake *in, struct span path, const struct wire_file *seen,
                            struct stat *st)
{
    AUTO(mem_drop) char *name = mem_dup(path.data, path.len);

    if (in->spec.root_fd < 0 || strlen(name) != path.len || name[0] != '/' ||
        path_within(path, span_of("/sys"), NULL) || path_within(path, span_of("/proc"), NULL))
        return -1;
    AUTO(fd_drop) int name_fd = io_open_beneath(in->spec.root_fd, name, O_PATH, 0);

    if (name_fd < 0 || fstat(name_fd, st) < 0 || !S_ISREG(st->st_mode) ||
        !(st->st_mode & (st->st_uid == in->spec.uid ? S_IRUSR : S_IROTH)) ||
        st->st_size != seen->size || timespec_ns(st->st_mtim) != seen->mtime_ns ||
        timespec_ns(st->st_ctim) != seen->ctime_ns)
        return -1;
    return io_reopen(name_fd, O_RDONLY | O_NONBLOCK);
}

static bool read_system_file(struct sink *sink, int fd, off_t size, enum content_keep keep,
                             struct content_ref *out)
{
    AUTO(mem_drop) char *piece = mem_resize(NULL, WIRE_PIECE_BYTES, 1);
    struct sink_content *content = sink_content_begin(sink, keep);
    ssize_t len = 1;

    for (; size > 0 && (len = io_read_full(fd, piece, MIN(size, WIRE_PIECE_BYTES))) > 0;
         size -= len)
        sink_content_write(content, piece, (size_t)len);
    return sink_content_end(content, size == 0 ? out : NULL) == 0 && size == 0;
}

/* The store's cache learns only what the host itself has read, under a key that the host made. */
static bool recall_system_file(struct intake *in, struct span path, const struct wire_file *seen,
                               enum content_keep keep, struct content_ref *out)
{
    struct sink *sink = in->spec.sink;
    AUTO(buf_free) struct buf key = { 0 };
    struct stat st;
    AUTO(fd_drop) int fd = open_system_file(in, path, seen, &st);

    if (fd < 0)
        return false;
    struct wire_file state = { (int64_t)st.st_ino, seen->size, seen->mtime_ns, seen->ctime_ns };

    buf_add(&key, &state, sizeof(state));
    buf_add_span(&key, path);
    if (sink->ops->recall && sink->ops->recall(sink, buf_span(&key), keep, out))
        return true;
    bool settled = clock_wall_ns() - state.ctime_ns > 2 * NS_PER_S;

    if (!read_system_file(sink, fd, st.st_size, keep, out))
        return false;
    if (settled && sink->ops->remember)
        sink->ops->remember(sink, buf_span(&key), out);
    return true;
}

static const char *take_recall(struct intake *in, const struct frame *f)
{
    struct span path = f->body;
    struct wire_file seen;
    struct content_ref ref;

    if (f->id > KEEP_SHARED || !span_read(&path, &seen, sizeof(seen)))
        return "a malformed question about a system file";
    if (path.len < PATH_MAX && recall_system_file(in, path, &seen, f->id, &ref))
        answer(in, &ref);
    else
        in->spec.send(in->spec.context, FRAME_ANSWER, 0, WIRE_EMPTY);
    return NULL;
}

static const char *take_recall_by_hash(struct intake *in, const struct frame *f)
{
    struct sink *sink = in->spec.sink;
    struct content_ref ref;

    if (f->id > KEEP_SHARED || !wire_read(f, &in->missed, sizeof(in->missed)))
        return "a malformed question about a system file";
    if (sink->ops->recall && sink->ops->recall(sink, f->body, f->id, &ref))
        answer(in, &ref);
    else
        in->spec.send(in->spec.context, FRAME_ANSWER, 0, WIRE_EMPTY);
    return NULL;
}

static const char *take_output(struct intake *in, const struct frame *f)
{
    in->output_bytes += f->body.len;
    if ((f->id != STDOUT_FILENO && f->id != STDERR_FILENO) || f->body.len == 0)
        return "malformed output";
    if (in->spec.output_limit_bytes && in->output_bytes > in->spec.output_limit_bytes)
        return "output past the limit";
    redactor_io(in->spec.redactor, f->id == STDOUT_FILENO ? EV_IO_STDOUT : EV_IO_STDERR, f->body);
    return NULL;
}

const char *intake_take(struct intake *in, const struct frame *f)
{
    switch (f->type) {
    case FRAME_EVENT:
        return take_event(in, f);
    case FRAME_BEGIN:
        return begin_content(in, f);
    case FRAME_RECALL:
        return in->system_budget_bytes ? take_recall_by_hash(in, f) : take_recall(in, f);
    case FRAME_OUTPUT:
        return take_output(in, f);
    default:
        return continue_content(in, f);
    }
}
