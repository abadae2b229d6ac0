/* A pool of threads that grows as it needs to. */
#include "recorder/pool.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "recorder/sensor.h"

enum {
    MAX_WORKERS = 16384, /* each waits for one thread of the job, whose own limit is lower */
    WORKER_NICE = -20,
};

struct pool {
    struct pool_work work;
    int stop_fd;
    pthread_mutex_t turn; /* held by the worker that is receiving */
    pthread_t *workers;
    size_t worker_count;
    unsigned free_workers;
    bool over;
};

static void *work(void *pool);

static int add_worker(struct pool *p, struct error *err)
{
    pthread_t thread;
    int rc = sensor_thread(&thread, work, p, err);

    if (rc < 0)
        return rc;
    __atomic_add_fetch(&p->free_workers, 1, __ATOMIC_RELAXED);
    *ARRAY_PUSH(p->workers, p->worker_count) = thread;
    return 0;
}

static bool receive(struct pool *p, void *request)
{
    struct pollfd sources[] = { { p->stop_fd, POLLIN, 0 }, { p->work.fd, POLLIN, 0 } };
    bool received = false;

    pthread_mutex_lock(&p->turn);
    while (!p->over && !received) {
        memset(request, 0, POOL_REQUEST_BYTES);
        if (poll(sources, COUNT_OF(sources), -1) <= 0)
            continue;
        p->over = sources[0].revents || (sources[1].revents & (POLLHUP | POLLNVAL));
        received =
            !p->over && (sources[1].revents & POLLIN) && p->work.receive(p->work.context, request);
    }
    if (received && __atomic_sub_fetch(&p->free_workers, 1, __ATOMIC_RELAXED) == 0 &&
        p->worker_count < MAX_WORKERS)
        add_worker(p, NULL);
    pthread_mutex_unlock(&p->turn);
    return received;
}

static void *work(void *pool)
{
    struct pool *p = pool;
    struct sched_param lowest = { .sched_priority = 1 };
    uint64_t request[POOL_REQUEST_BYTES / 8];

    if (!p->work.preempts || sched_setscheduler(0, SCHED_FIFO, &lowest) < 0)
        setpriority(PRIO_PROCESS, (id_t)gettid(), WORKER_NICE);
    while (receive(p, request)) {
        p->work.serve(p->work.context, request);
        __atomic_add_fetch(&p->free_workers, 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

int pool_start(const struct pool_work *w, struct pool **out, struct error *err)
{
    struct pool *p = mem_alloc(sizeof(*p));

    p->work = *w;
    p->stop_fd = eventfd(0, EFD_CLOEXEC);
    pthread_mutex_init(&p->turn, NULL);
    pthread_mutex_lock(&p->turn);

    int rc = p->stop_fd < 0 ? error_set(err, errno, "make an eventfd") : add_worker(p, err);

    pthread_mutex_unlock(&p->turn);
    if (rc < 0)
        pool_stop(p);
    else
        *out = p;
    return rc;
}

void pool_stop(struct pool *p)
{
    if (!p)
        return;
    eventfd_write(p->stop_fd, 1);
    pthread_mutex_lock(&p->turn);
    p->over = true;
    pthread_mutex_unlock(&p->turn);
    for (size_t i = 0; i < p->worker_count; i++)
        pthread_join(p->workers[i], NULL);
    fd_drop(&p->stop_fd);
    pthread_mutex_destroy(&p->turn);
    free(p->workers);
    free(p);
}
