/* Joins the state, the scheduler, a launcher and the routes on one event loop. */
#include "broker/serve.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/mem.h"
#include "broker/api/api.h"
#include "broker/box_meter.h"
#include "broker/kubernetes/door.h"
#include "broker/log.h"
#include "store/key.h"

enum {
    FDS_PER_CONNECTION = 8, /* with a feed that follows a tape */
    FDS_PER_POD = 4,
    SPARE_FDS = 64,
    FAREWELL_MS = 200, /* for the last replies to leave */
};

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP };

struct broker {
    struct api api;
    struct launcher *launcher;
    struct box_meter *meter;
    struct event *tick, *signals[COUNT_OF(handled_signals)];
    int64_t cancel_at_ns; /* once it is stopping */
    int lock_fd;
};

static void broker_free(struct broker *b)
{
    http_server_free(b->api.server);
    if (b->launcher)
        b->launcher->ops->free(b->launcher);
    box_meter_free(b->meter);
    scheduler_free(b->api.scheduler);
    broker_db_free(b->api.db);
    for (size_t i = 0; i < COUNT_OF(b->signals) && b->tick; i++)
        event_free(b->signals[i]);
    if (b->tick)
        event_free(b->tick);
    if (b->api.base)
        event_base_free(b->api.base);
    fd_drop(&b->lock_fd);
}

static void leave_if_done(struct broker *b)
{
    if (b->api.stopping && scheduler_running(b->api.scheduler) == 0)
        event_base_loopexit(b->api.base, &(struct timeval){ .tv_usec = FAREWELL_MS * 1000 });
}

static void on_tick(int fd, short what, void *context)
{
    struct broker *b = context;

    (void)fd, (void)what;
    scheduler_tick(b->api.scheduler);
    api_tick(&b->api);
    if (b->api.stopping && clock_monotonic_ns() >= b->cancel_at_ns)
        scheduler_stop_running(b->api.scheduler, "the broker was shut down");
    leave_if_done(b);
}

static int load_tls(struct broker *b, struct error *err)
{
    const struct broker_config *c = b->api.config;

    return c->tls_key ? http_server_use_tls(b->api.server, c->tls_certificate, c->tls_key, err) : 0;
}

static void on_signal(int signal, short what, void *context)
{
    struct broker *b = context;
    size_t running = scheduler_running(b->api.scheduler);
    struct error err = { 0 };

    (void)what;
    if (signal == SIGHUP) {
        if (load_tls(b, &err) < 0)
            log_error(&err);
        return;
    }
    if (!b->api.stopping && running)
        log_line("stopping once the running jobs (%zu) have ended; signal again to cancel them",
                 running);
    b->cancel_at_ns = b->api.stopping ? 0 : clock_monotonic_ns() + b->api.config->shutdown_ns;
    b->api.stopping = true;
    scheduler_drain(b->api.scheduler);
    on_tick(-1, 0, b);
}

static int lock_store(struct store *store, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, "broker/serve.lock");
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return store_error(store, errno, err);
    /* One that was killed a moment ago may not be quite gone. */
    for (int tries = 0; tries < 50; tries++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return fd_take(&fd);
        usleep(20 * 1000);
    }
    error_format(err, 0, "another broker serves the store %s", store_path(store));
    error_remedy(err, "Stop it, or set SANDTAPE_HOME to another store.");
    return -EBUSY;
}

/* Gives how many connections the process has descriptors for. */
static int64_t prepare_process(const struct broker_config *c)
{
    rlim_t reserved = SPARE_FDS + 2 * c->workers +
                      (c->in_cluster ? DOOR_SPARE_FDS + FDS_PER_POD * c->workers : 0);
    rlim_t wanted = reserved + FDS_PER_CONNECTION * c->connections;
    struct rlimit files = { 0 };

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    mallopt(M_ARENA_MAX, 2); /* or each feed's thread could keep a heap of its own */
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MAX(files.rlim_cur, MIN(wanted, files.rlim_max));
    setrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur >= wanted)
        return c->connections;
    int64_t possible = MAX(((int64_t)files.rlim_cur - (int64_t)reserved) / FDS_PER_CONNECTION, 1);

    log_line("the limit on open files allows only %jd connections", (intmax_t)possible);
    return possible;
}

static int open_server(struct broker *b, struct buf *greeting, struct error *err)
{
    const struct broker_config *c = b->api.config;
    struct http_handler handler = api_handler(&b->api);
    struct http_limits limits = { prepare_process(c), c->client_timeout_ns };

    b->api.server = http_server_new(b->api.base, &handler, &limits);
    int rc = load_tls(b, err);

    for (size_t i = 0; i < c->listen.count && rc == 0; i++) {
        buf_add_text(greeting, "listening on ");
        rc = http_server_listen(b->api.server, c->listen.items[i], greeting, err);
        buf_add_char(greeting, '\n');
    }
    return rc;
}

static int open_scheduler(struct broker *b, struct buf *greeting, struct error *err)
{
    struct api *api = &b->api;
    const struct launcher_site site = { api->base, api->store, api->db };
    int rc = api->config->in_cluster ? kubernetes_launcher_open(&site, &api->config->kubernetes,
                                                                greeting, &b->launcher, err)
                                     : local_launcher_open(&site, -1, &b->launcher, err);

    if (rc < 0)
        return rc;
    return scheduler_open(&(struct scheduler_options){ api->store, api->db, api->config,
                                                       b->launcher, api_job_ended, api },
                          &api->scheduler, err);
}

int broker_serve(struct store *store, const struct broker_config *config, struct error *err)
{
    AUTO(broker_free)
    struct broker b = { .api = { .store = store, .config = config }, .lock_fd = -1 };
    AUTO(buf_free) struct buf greeting = { 0 };
    AUTO(key_drop) struct key *key = NULL;
    int rc = broker_db_open(store, &b.api.db, err);

    if (rc < 0 || (rc = b.lock_fd = lock_store(store, err)) < 0 ||
        (rc = key_open(store, &key, err)) < 0)
        return rc;
    key_free(TAKE(key)); /* it only had to exist, for GET /key */
    if (!(b.api.base = event_base_new()))
        return error_set(err, errno, "make an event loop");
    if ((rc = open_server(&b, &greeting, err)) < 0 ||
        (rc = open_scheduler(&b, &greeting, err)) < 0 ||
        (rc = box_meter_start(store, &b.meter, err)) < 0)
        return rc;
    b.tick = event_new(b.api.base, -1, EV_PERSIST, on_tick, &b);
    event_add(b.tick, &(struct timeval){ .tv_sec = 1 });
    for (size_t i = 0; i < COUNT_OF(b.signals); i++) {
        b.signals[i] = evsignal_new(b.api.base, handled_signals[i], on_signal, &b);
        evsignal_add(b.signals[i], NULL);
    }
    fputs(buf_text(&greeting), stdout);
    fflush(stdout);
    on_tick(-1, 0, &b);
    return event_base_dispatch(b.api.base) < 0 ? error_set(err, errno, "wait for events") : 0;
}
