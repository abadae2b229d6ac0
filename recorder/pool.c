/* A pool of threads that grows as it needs to. */
#include "recorder/pool.h"

#include <sched.h>
#include <sys/epoll.h>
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
    int ready_fd;         /* epoll wakes only the worker that came last, whose caches are warm */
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

static int await_request(const struct pool *p, int operation)
{
    struct epoll_event once = { .events = EPOLLIN | EPOLLONESHOT, .data.fd = p->work.fd };

    return epoll_ctl(p->ready_fd, operation, p->work.fd, &once);
}

static bool receive(struct pool *p, void *request)
{
    for (bool received = false; !received;) {
        struct epoll_event ready;

        if (epoll_wait(p->ready_fd, &ready, 1, -1) <= 0)
            continue;
        if (ready.data.fd == p->stop_fd || (ready.events & EPOLLHUP))
            return false;
        memset(request, 0, POOL_REQUEST_BYTES);
        pthread_mutex_lock(&p->turn);
        received =
            !p->over && (ready.events & EPOLLIN) && p->work.receive(p->work.context, request);
        if (received && __atomic_sub_fetch(&p->free_workers, 1, __ATOMIC_RELAXED) == 0 &&
            p->worker_count < MAX_WORKERS)
            add_worker(p, NULL);
        if (!p->over)
            await_request(p, EPOLL_CTL_MOD);
        pthread_mutex_unlock(&p->turn);
    }
    return true;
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
    p->ready_fd = epoll_create1(EPOLL_CLOEXEC);
    pthread_mutex_init(&p->turn, NULL);
    pthread_mutex_lock(&p->turn);

    struct epoll_event stop = { .events = EPOLLIN, .data.fd = p->stop_fd };
    bool watching = p->stop_fd >= 0 && p->ready_fd >= 0 &&
                    epoll_ctl(p->ready_fd, EPOLL_CTL_ADD, p->stop_fd, &stop) == 0 &&
                    await_request(p, EPOLL_CTL_ADD) == 0;
    int rc = watching ? add_worker(p, err) : error_set(err, errno, "wait for the job's requests");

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
    fd_drop(&p->ready_fd);
    pthread_mutex_destroy(&p->turn);
    free(p->workers);
    free(p);
}
