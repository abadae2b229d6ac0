/* Wakes a few times a second to take a reading, and at once for a deadline or a failure. */
#include "runner/watchdog.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"

enum {
    READING_MS = 50,
    /* Usage goes on the tape often at first, so that a run of any length has a curve. */
    SAMPLES_PER_CURVE = 40,
    MAX_SAMPLE_MS = 1000,
    /* Readings of thousands of processes are spread out to take a tenth of one CPU at most. */
    REST_PER_READING = 10,
};

struct watchdog {
    struct watchdog_spec spec;
    pthread_t thread;
    bool running;
    timer_t alarm;
    bool has_alarm;
    int wake_fd, news_fd;
    int64_t started_ns, reading_at_ns, sample_at_ns;

    pthread_mutex_t lock; /* over the rest */
    struct watchdog_news news;
    int64_t kill_at_ns;
    bool stopping;
};

static void publish(struct watchdog *w, struct limit_verdict v, const struct usage *sample)
{
    struct limit_verdict *known = &w->news.verdict;

    pthread_mutex_lock(&w->lock);
    if (sample || (v.hit & ~known->hit))
        eventfd_write(w->news_fd, 1);
    known->hit |= v.hit;
    known->end_job |= v.end_job;
    known->oom_killed |= v.oom_killed;
    if (sample)
        *ARRAY_PUSH(w->news.samples, w->news.sample_count) = *sample;
    pthread_mutex_unlock(&w->lock);
    if (v.end_job)
        sandbox_kill(w->spec.sandbox);
}

static void take_reading(struct watchdog *w, bool with_census, bool as_sample)
{
    AUTO(reading_free) struct reading r = meter_read(w->spec.meter, with_census);

    publish(w, limits_enforce(w->spec.limits, &r, w->spec.meter->proc_fd),
            as_sample ? &r.usage : NULL);
}

static void take_timed_reading(struct watchdog *w, int64_t now_ns)
{
    int64_t cpu_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool as_sample = now_ns >= w->sample_at_ns;

    take_reading(w, as_sample || limits_need_census(w->spec.limits), as_sample);
    int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;

    w->reading_at_ns = now_ns + MAX(READING_MS * NS_PER_MS, REST_PER_READING * cost_ns);
    if (as_sample)
        w->sample_at_ns =
            now_ns + MIN((now_ns - w->started_ns) / SAMPLES_PER_CURVE, MAX_SAMPLE_MS * NS_PER_MS);
}

/* Does what is due, and returns when to look again; 0 once told to stop. */
static int64_t do_rounds(struct watchdog *w, bool failed)
{
    int64_t now_ns = clock_monotonic_ns();

    pthread_mutex_lock(&w->lock);
    bool stopping = w->stopping;
    bool overdue = now_ns >= w->kill_at_ns;
    int64_t kill_at_ns = overdue ? INT64_MAX : w->kill_at_ns;

    w->kill_at_ns = kill_at_ns;
    w->news.failed |= failed;
    pthread_mutex_unlock(&w->lock);
    if (stopping)
        return 0;
    if (failed || overdue)
        sandbox_kill(w->spec.sandbox);
    if (now_ns >= w->spec.deadline_ns) {
        w->spec.deadline_ns = INT64_MAX;
        publish(w, (struct limit_verdict){ .hit = LIMIT_BIT(LIMIT_TIMEOUT), .end_job = true },
                NULL);
    }
    if (now_ns >= w->reading_at_ns)
        take_timed_reading(w, now_ns);
    return MIN(w->reading_at_ns, MIN(kill_at_ns, w->spec.deadline_ns));
}

static void *keep_watch(void *watchdog)
{
    struct watchdog *w = watchdog;
    struct pollfd fds[] = { { w->wake_fd, POLLIN, 0 },
                            { w->spec.failure_fds[0], POLLIN, 0 },
                            { w->spec.failure_fds[1], POLLIN, 0 } };
    bool failed = false;

    for (int64_t next_ns; (next_ns = do_rounds(w, failed));) {
        int64_t wait_ns = next_ns - clock_monotonic_ns();
        eventfd_t count;

        if (failed)
            fds[1].fd = fds[2].fd = -1;
        poll(fds, COUNT_OF(fds), wait_ns > 0 ? (int)(wait_ns / NS_PER_MS) + 1 : 0);
        failed = fds[1].revents || fds[2].revents;
        if (fds[0].revents)
            eventfd_read(w->wake_fd, &count);
    }
    return NULL;
}

/* The deadline must hold while this process is stopped too, and SIGCONT is what wakes it. */
static int set_alarm(struct watchdog *w)
{
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT };
    struct itimerspec when = { .it_value = { w->spec.deadline_ns / NS_PER_S,
                                             w->spec.deadline_ns % NS_PER_S } };

    if (timer_create(CLOCK_MONOTONIC, &event, &w->alarm) < 0)
        return errno;
    w->has_alarm = true;
    return timer_settime(w->alarm, TIMER_ABSTIME, &when, NULL) < 0 ? errno : 0;
}

static int start_thread(struct watchdog *w)
{
    int cause = thread_start(&w->thread, keep_watch, w);

    w->running = cause == 0;
    return cause;
}

int watchdog_start(const struct watchdog_spec *spec, struct watchdog **out, struct error *err)
{
    struct watchdog *w = mem_alloc(sizeof(*w));
    int64_t now_ns = clock_monotonic_ns();

    pthread_mutex_init(&w->lock, NULL);
    w->spec = *spec;
    w->spec.deadline_ns = spec->deadline_ns ? spec->deadline_ns : INT64_MAX;
    w->kill_at_ns = INT64_MAX;
    w->reading_at_ns = now_ns + READING_MS * NS_PER_MS;
    w->started_ns = now_ns;
    w->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    w->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int cause = w->wake_fd < 0 || w->news_fd < 0 ? errno : 0;

    if (!cause && spec->deadline_ns)
        cause = set_alarm(w);
    if (!cause)
        cause = start_thread(w);
    if (cause) {
        watchdog_free(w);
        return error_set(err, cause, "start the watchdog");
    }
    *out = w;
    return 0;
}

int watchdog_news_fd(const struct watchdog *w)
{
    return w->news_fd;
}

struct watchdog_news watchdog_take_news(struct watchdog *w)
{
    eventfd_t count;

    pthread_mutex_lock(&w->lock);
    struct watchdog_news news = w->news;

    eventfd_read(w->news_fd, &count);
    w->news.samples = NULL;
    w->news.sample_count = 0;
    pthread_mutex_unlock(&w->lock);
    return news;
}

void watchdog_kill_after(struct watchdog *w, int64_t ms)
{
    int64_t at_ns = clock_monotonic_ns() + ms * NS_PER_MS;

    pthread_mutex_lock(&w->lock);
    w->kill_at_ns = MIN(w->kill_at_ns, at_ns);
    pthread_mutex_unlock(&w->lock);
    eventfd_write(w->wake_fd, 1);
}

static void stop_thread(struct watchdog *w)
{
    if (!w->running)
        return;
    pthread_mutex_lock(&w->lock);
    w->stopping = true;
    pthread_mutex_unlock(&w->lock);
    eventfd_write(w->wake_fd, 1);
    pthread_join(w->thread, NULL);
    w->running = false;
}

void watchdog_finish(struct watchdog *w)
{
    stop_thread(w);
    take_reading(w, false, true);
}

void watchdog_free(struct watchdog *w)
{
    if (!w)
        return;
    stop_thread(w);
    if (w->has_alarm)
        timer_delete(w->alarm);
    fd_drop(&w->wake_fd);
    fd_drop(&w->news_fd);
    pthread_mutex_destroy(&w->lock);
    free(w->news.samples);
    free(w);
}
