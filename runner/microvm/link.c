/* Silence is counted in ticks of the loop, so that time for which we were held up does not count.
 */
#include "runner/microvm/link.h"

#include "base/cleanup.h"
#include "base/mem.h"

enum {
    READ_BYTES = 256 << 10,
    /* Above the windows of all tunnels together. */
    MAX_UNSENT_BYTES = MAX_TUNNELS * TUNNEL_WINDOW_BYTES + (32 << 20),
    SILENT_TICKS = 60,
};

struct link {
    struct machine *machine;
    frame_taker *take;
    void *context;
    struct watch *readable, *writable, *log, *tick;
    struct buf received, unsent;
    size_t sent; /* of `unsent` */
    unsigned silent_ticks;
    bool closed;
    char *fault;
};

void link_close(struct link *l, const char *fault)
{
    if (l->closed)
        return;
    l->closed = true;
    l->fault = fault ? mem_strdup(fault) : NULL;
    watch_set(l->readable, false);
    watch_set(l->writable, false);
    watch_set(l->log, false);
    watch_set(l->tick, false);
}

static void refuse(struct link *l, const char *what)
{
    AUTO(mem_drop) char *fault = mem_printf("the guest sent %s", what);

    link_close(l, fault);
}

static void explain_end(struct link *l)
{
    machine_stop(l->machine);
    struct span log = machine_log(l->machine);

    if (machine_passed_deadline(l->machine))
        link_close(l, "the guest did not end the job in time, so the host killed it");
    else if (memmem(log.data, log.len, "Kernel panic", strlen("Kernel panic")))
        link_close(l, "the guest's kernel panicked");
    else
        link_close(l, "the guest stopped without a word");
}

static void receive(void *link)
{
    struct link *l = link;
    ssize_t len =
        read(machine_port_fd(l->machine), buf_reserve(&l->received, READ_BYTES), READ_BYTES);
    struct frame f;

    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (len <= 0)
        return explain_end(l);
    buf_resize(&l->received, l->received.len + (size_t)len);
    struct span rest = buf_span(&l->received);

    for (int rc; !l->closed && (rc = wire_take(&rest, &f)) != 0;) {
        const char *wrong = rc < 0 ? "bytes that are no frame" : l->take(l->context, &f);

        l->silent_ticks = 0;
        if (wrong)
            refuse(l, wrong);
    }
    wire_consume(&l->received, l->received.len - rest.len);
}

static void transmit(void *link)
{
    struct link *l = link;
    ssize_t len = send(machine_port_fd(l->machine), l->unsent.data + l->sent,
                       l->unsent.len - l->sent, MSG_NOSIGNAL);

    /* If the machine is gone, reading tells why. */
    if (len >= 0 || (errno != EAGAIN && errno != EINTR))
        l->sent = len < 0 ? l->unsent.len : l->sent + (size_t)len;
    if (l->sent >= l->unsent.len / 2) {
        wire_consume(&l->unsent, l->sent);
        l->sent = 0;
    }
    watch_set(l->writable, l->unsent.len > 0);
}

void link_send(void *link, enum frame_type type, uint32_t id, struct span body)
{
    struct link *l = link;

    if (l->closed)
        return;
    wire_add(&l->unsent, type, id, body);
    transmit(l);
    if (type != FRAME_ORDER && l->unsent.len - l->sent > MAX_UNSENT_BYTES)
        link_close(l, "the guest asks, and does not read the answers");
}

static void read_log(void *link)
{
    struct link *l = link;

    watch_set(l->log, machine_read_log(l->machine));
}

static void tick(void *link)
{
    struct link *l = link;

    watch_after(l->tick, WIRE_HEARTBEAT_MS);
    if (++l->silent_ticks > SILENT_TICKS)
        link_close(l, "the guest hung: it was silent for a minute");
}

struct link *link_new(struct machine *machine, struct loop *loop, frame_taker *take, void *context)
{
    struct link *l = mem_alloc(sizeof(*l));

    *l = (struct link){
        .machine = machine,
        .take = take,
        .context = context,
        .readable = watch_readable(loop, machine_port_fd(machine), receive, l),
        .writable = watch_writable(loop, machine_port_fd(machine), transmit, l),
        .log = watch_readable(loop, machine_log_fd(machine), read_log, l),
        .tick = watch_timer(loop, tick, l),
    };
    watch_set(l->readable, true);
    watch_set(l->log, true);
    tick(l);
    return l;
}

void link_free(struct link *l)
{
    if (!l)
        return;
    watch_free(l->readable);
    watch_free(l->writable);
    watch_free(l->log);
    watch_free(l->tick);
    buf_free(&l->received);
    buf_free(&l->unsent);
    free(l->fault);
    free(l);
}

bool link_is_open(const struct link *l)
{
    return !l->closed;
}

const char *link_fault(const struct link *l)
{
    return l->fault;
}
