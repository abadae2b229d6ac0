/* The eBPF sensor's side in user space: reads the ring, and joins it with the gate's descriptors.
 */
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "base/mem.h"
#include "recorder/brake.h"
#include "recorder/ebpf_object.h"
#include "recorder/exec_hold.h"
#include "recorder/gate.h"
#include "recorder/keeper.h"
#include "recorder/sensor.h"

struct ebpf {
    struct sensor sensor;
    struct feed *feed;
    struct ebpf_object object;
    int hook_links[EBPF_HOOKS];
    struct wire_state *state;
    struct ring ring;
    struct gate gate;
    struct brake brake;
    struct exec_hold execs;
    bool attached, keeps_inputs;
    uint64_t lost, misses, exec_count;
    struct buf paths[WIRE_TEXTS];
};

/* Turns "c\0b\0a\0" into "/a/b/c". */
static struct span join_names(struct span names, struct buf *out)
{
    if (names.len == 0)
        return span_of("/");
    buf_clear(out);

    char *at = buf_reserve(out, names.len + 1) + names.len;
    size_t len = names.len;
    struct span name;

    while (span_split(&names, '\0', &name)) {
        at -= name.len;
        memcpy(at, name.data, name.len);
        *--at = '/';
    }
    buf_resize(out, len);
    return buf_span(out);
}

static bool is_path(const struct wire_record *head, enum wire_text text)
{
    return text == TEXT_BASE || text == TEXT_BASE2 ||
           (text == TEXT_NAME2 && head->type == WIRE_EXEC);
}

static void decode(struct ebpf *s, struct span bytes)
{
    struct record r;

    r.fd = -1;
    r.fd_is_readable = false;
    if (!span_read(&bytes, &r.head, sizeof(r.head)))
        return;
    for (enum wire_text text = 0; text < WIRE_TEXTS; text++) {
        if (!span_take(&bytes, r.head.lengths[text], &r.text[text]))
            return decoder_lost(s->feed->decoder, "the sensor sent a damaged record", 1);
        if (is_path(&r.head, text))
            r.text[text] = join_names(r.text[text], &s->paths[text]);
    }
    if (r.head.type == WIRE_CALL || r.head.type == WIRE_EXEC || r.head.type == WIRE_EXIT)
        loans_collect(&s->gate.loans, &r);
    s->exec_count += r.head.type == WIRE_EXEC;
    decoder_take(s->feed->decoder, &r);
}

static void drain_to(void *context, uint64_t end)
{
    struct ebpf *s = context;
    struct span bytes;

    while (ring_peek(&s->ring, end, &bytes)) {
        loans_reach(&s->gate.loans, *s->ring.consumer);
        decode(s, bytes);
        ring_advance(&s->ring, bytes);
    }
    loans_reach(&s->gate.loans, *s->ring.consumer);

    uint64_t lost = __atomic_load_n(&s->state->lost, __ATOMIC_RELAXED);

    if (lost != s->lost)
        decoder_lost(s->feed->decoder, "the job outran the recorder", lost - s->lost);
    s->lost = lost;
    s->sensor.behind = ring_waiting_bytes(&s->ring) >= WIRE_WAKE_BYTES / 2;
}

static void drain(struct sensor *sensor)
{
    struct ebpf *s = (struct ebpf *)sensor;
    struct epoll_event wakeups[2];

    epoll_wait(sensor->ready_fd, wakeups, COUNT_OF(wakeups), 0);
    drain_to(s, ring_end(&s->ring));
    loans_settle(&s->gate.loans, s->feed->decoder);
}

static void lend(struct sensor *sensor, pid_t tid, int fd, bool readable)
{
    loans_lend(&((struct ebpf *)sensor)->gate.loans, tid, fd, readable);
}

/* A ring polls as readable while it holds anything; only the sensor's own wake-ups should count. */
static int watch_ring(struct ebpf *s, struct error *err)
{
    struct epoll_event edge = { .events = EPOLLIN | EPOLLET };

    s->sensor.ready_fd = epoll_create1(EPOLL_CLOEXEC);
    if (s->sensor.ready_fd < 0 ||
        epoll_ctl(s->sensor.ready_fd, EPOLL_CTL_ADD, s->object.records, &edge) < 0 ||
        epoll_ctl(s->sensor.ready_fd, EPOLL_CTL_ADD, s->gate.backlog_fd, &edge) < 0)
        return error_set(err, errno, "watch the sensor's ring");
    return 0;
}

static int map_memory(struct ebpf *s, struct error *err)
{
    void *state =
        mmap(NULL, sizeof(*s->state), PROT_READ | PROT_WRITE, MAP_SHARED, s->object.state, 0);

    if (state == MAP_FAILED)
        return error_set(err, errno, "map the sensor's state");
    s->state = state;
    memset(s->state, 0, sizeof(*s->state));

    int rc = ring_map(&s->ring, s->object.records, WIRE_RING_BYTES, err);

    if (rc < 0)
        return rc;
    ring_discard_all(&s->ring);
    return watch_ring(s, err);
}

static int start(struct sensor *sensor, const struct recorder_target *target, struct feed *feed,
                 struct error *err)
{
    struct ebpf *s = (struct ebpf *)sensor;
    struct stat cgroup;

    s->feed = s->gate.feed = feed;
    s->gate.ring = &s->ring;
    s->gate.drain = drain_to;
    s->gate.context = s;
    if (target->cgroup_fd < 0 || fstat(target->cgroup_fd, &cgroup) < 0) {
        int rc = error_fail(err, ENOTSUP, "the eBPF sensor needs a cgroup v2 for the job");

        error_remedy(err, "Mount cgroup2 writable, or use --sensor ptrace.");
        return rc;
    }
    int rc = map_memory(s, err);

    if (rc == 0)
        rc = gate_start(&s->gate, target, err);
    if (rc == 0)
        rc = ebpf_object_hook(&s->object, target->cgroup_fd, s->hook_links, err);
    if (rc == 0 && s->keeps_inputs)
        rc = exec_hold_start(&s->execs, target, err);
    if (rc == 0)
        rc = brake_start(&s->brake, &s->ring, s->state, s->object.alarms, target->cgroup_fd, err);
    if (rc < 0)
        return rc;
    s->misses = ebpf_object_misses(&s->object);
    s->state->keeps_inputs = s->keeps_inputs;
    __atomic_store_n(&s->state->cgroup_id, cgroup.st_ino, __ATOMIC_RELEASE);
    return 0;
}

static void stop(struct sensor *sensor)
{
    struct ebpf *s = (struct ebpf *)sensor;
    uint64_t misses = ebpf_object_misses(&s->object) - s->misses;

    __atomic_store_n(&s->state->cgroup_id, 0, __ATOMIC_RELEASE);
    gate_stop(&s->gate);
    brake_stop(&s->brake);
    exec_hold_stop(&s->execs);
    feed_lock(s->feed);
    drain(sensor);
    if (s->execs.hidden < s->exec_count)
        decoder_cut_inputs(
            s->feed->decoder,
            "a program could read the clock unseen, as one does that is started under a debugger");
    if (misses)
        decoder_lost(s->feed->decoder, "the kernel skipped the sensor, perhaps for this job",
                     misses);
    loans_clear(&s->gate.loans);
    feed_unlock(s->feed);
}

static void release(struct sensor *sensor, int mounts_fd)
{
    struct ebpf *s = (struct ebpf *)sensor;

    for (size_t i = 0; i < EBPF_HOOKS; i++)
        fd_drop(&s->hook_links[i]);
    gate_close(&s->gate);
    exec_hold_stop(&s->execs);

    int slow[KEEPER_SLOW_FDS] = { mounts_fd, s->gate.fd, s->execs.fd,
                                  s->feed ? decoder_yield_close_fd(s->feed->decoder) : -1 };

    if (s->attached)
        keeper_give(&s->object, slow);
    for (size_t i = 0; i < KEEPER_SLOW_FDS; i++)
        fd_drop(&slow[i]);
    for (size_t i = 0; i < WIRE_TEXTS; i++)
        buf_free(&s->paths[i]);
    fd_drop(&sensor->ready_fd);
    ring_unmap(&s->ring);
    if (s->state)
        munmap(s->state, sizeof(*s->state));
    ebpf_object_close(&s->object);
    free(s);
}

int ebpf_open(const struct recorder_options *options, struct sensor **out, struct error *err)
{
    /* fanotify can hold none of these, and cannot see a memfd at all. */
    static const int held[] = { __NR_truncate, __NR_ftruncate, __NR_fallocate, __NR_memfd_create };
    static const struct sensor_ops ops = { SENSOR_EBPF, start, drain, lend, stop, release, NULL };
    struct ebpf *s = mem_alloc(sizeof(*s));
    int rc = gate_open(&s->gate, err);

    s->sensor =
        (struct sensor){ &ops, { .held_calls = held, .held_count = COUNT_OF(held) }, -1, false };
    s->execs.fd = -1;
    memset(s->hook_links, 0xff, sizeof(s->hook_links));
    memset(&s->object, 0xff, sizeof(s->object));
    if (rc < 0)
        error_remedy(err, "It needs root: run with sudo, or use --sensor ptrace.");
    else if (!keeper_take(&s->object))
        rc = ebpf_object_load(&s->object, err);
    if (rc == 0)
        rc = ebpf_object_attach(&s->object, err);
    s->attached = rc == 0;
    s->keeps_inputs = !options->audit;
    if (rc < 0)
        release(&s->sensor, -1);
    else
        *out = &s->sensor;
    return rc;
}
