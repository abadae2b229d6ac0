/* Other threads reach this one by a pipe of errands. */
#include "runner/microvm/relay.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/microvm/tunnel.h"

enum {
    TICK_MS = 50, /* so long may an event wait in the guest, and be lost with it */
    LAST_BYTES_TICKS = 2000 / TICK_MS,
};

struct relay {
    struct uplink *uplink;
    struct loop *loop;
    struct guest_streams *streams;
    struct tunnels *tunnels;
    struct watch *tick;
    int errand_fds[2], signal_fds[2];
    sem_t started, finished;
    uint32_t last_tunnel;
    unsigned ticks;
    int ticks_left; /* while finishing */
    bool finishing;
};

struct errand {
    int fd; /* of a connection; -1 to finish */
    struct gateway_call call;
};

static void take_frame(struct relay *r, const struct frame *f)
{
    uint8_t signal = (uint8_t)f->id;

    switch (f->type) {
    case FRAME_START:
        sem_post(&r->started);
        break;
    case FRAME_ANSWER:
        uplink_answer(r->uplink, f);
        break;
    case FRAME_SIGNAL:
        (void)!write(r->signal_fds[1], &signal, 1);
        break;
    case FRAME_DATA ... FRAME_RESET:
        tunnels_take(r->tunnels, f);
        break;
    default:
        guest_streams_take(r->streams, f);
    }
}

static void receive(void *relay)
{
    struct relay *r = relay;

    uplink_receive(r->uplink);
    for (struct frame f; uplink_next(r->uplink, &f);)
        take_frame(r, &f);
}

static void run_errand(void *relay)
{
    struct relay *r = relay;
    struct errand errand;

    if (io_read_full(r->errand_fds[0], &errand, sizeof(errand)) != sizeof(errand))
        return;
    if (errand.fd >= 0) {
        uplink_send(r->uplink, FRAME_CONNECT, ++r->last_tunnel, WIRE_BODY(errand.call));
        tunnels_add(r->tunnels, r->last_tunnel, errand.fd);
        return;
    }
    guest_streams_finish(r->streams);
    r->finishing = true;
    r->ticks_left = LAST_BYTES_TICKS;
}

static void tick(void *relay)
{
    struct relay *r = relay;

    watch_after(r->tick, TICK_MS);
    r->ticks_left -= r->finishing;
    guest_streams_follow(r->streams);
    if (++r->ticks % (WIRE_HEARTBEAT_MS / TICK_MS) == 0)
        uplink_send(r->uplink, FRAME_HEARTBEAT, 0, WIRE_EMPTY);
    uplink_flush(r->uplink);
}

static void *serve(void *relay)
{
    struct relay *r = relay;

    while (loop_step(r->loop) == 0) {
        if (r->finishing && (r->ticks_left <= 0 || tunnels_all_read(r->tunnels))) {
            r->finishing = false;
            sem_post(&r->finished);
        }
    }
    _exit(1);
}

int relay_start(struct uplink *uplink, int port_fd, const struct order_facts *facts, int stdio[3],
                struct relay **out, struct error *err)
{
    struct relay *r = *out = mem_alloc(sizeof(*r));
    pthread_t thread;

    r->uplink = uplink;
    if (!(r->loop = loop_new()) || pipe2(r->errand_fds, O_CLOEXEC) < 0 ||
        pipe2(r->signal_fds, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, errno, "start the relay");
    sem_init(&r->started, 0, 0);
    sem_init(&r->finished, 0, 0);
    r->tunnels = tunnels_new(r->loop, uplink_send, uplink);
    r->tick = watch_timer(r->loop, tick, r);
    watch_after(r->tick, TICK_MS);
    watch_set(watch_readable(r->loop, port_fd, receive, r), true);
    watch_set(watch_readable(r->loop, r->errand_fds[0], run_errand, r), true);
    int rc = guest_streams_open(facts, r->loop, uplink, stdio, &r->streams, err);

    if (rc == 0 && (rc = -pthread_create(&thread, NULL, serve, r)) < 0)
        error_format(err, -rc, "start the relay");
    return rc;
}

int relay_await_start(struct relay *r)
{
    TEMP_FAILURE_RETRY(sem_wait(&r->started));
    return r->signal_fds[0];
}

void relay_forward(void *relay, int fd, const struct gateway_call *call)
{
    const struct errand errand = { fd, *call };

    io_write_all(((struct relay *)relay)->errand_fds[1], &errand, sizeof(errand));
}

void relay_finish(struct relay *r)
{
    relay_forward(r, -1, &(struct gateway_call){ 0 });
    TEMP_FAILURE_RETRY(sem_wait(&r->finished));
}
