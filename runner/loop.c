/* A thin layer over an event base and the events on it. */
#include "runner/loop.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/mem.h"

struct watch {
    struct event event;
    LIST_ENTRY(watch) link;
    struct loop *loop;
    watch_fn *fn;
    void *context;
    bool on;
};

struct loop {
    struct event_base *base;
    LIST_HEAD(, watch) watches;
    int failure;
};

struct loop *loop_new(void)
{
    struct event_config *config = event_config_new();

    if (!config)
        return NULL;
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = event_base_new_with_config(config);

    event_config_free(config);
    if (!base)
        return NULL;
    struct loop *l = mem_alloc(sizeof(*l));

    l->base = base;
    return l;
}

void loop_free(struct loop *l)
{
    if (!l)
        return;
    while (!LIST_EMPTY(&l->watches))
        watch_free(LIST_FIRST(&l->watches));
    event_base_free(l->base);
    free(l);
}

void loop_run(struct loop *l)
{
    event_base_dispatch(l->base);
}

void loop_stop(struct loop *l)
{
    event_base_loopbreak(l->base);
}

int loop_step(struct loop *l)
{
    if (!l->failure && event_base_loop(l->base, EVLOOP_ONCE) != 0)
        l->failure = error_code(errno);
    return l->failure;
}

static void dispatch(evutil_socket_t fd, short what, void *watch)
{
    struct watch *w = watch;

    (void)fd;
    (void)what;
    w->fn(w->context);
}

static struct watch *watch_new(struct loop *l, int fd, short what, watch_fn *fn, void *context)
{
    struct watch *w = mem_alloc(sizeof(*w));

    w->loop = l;
    w->fn = fn;
    w->context = context;
    event_assign(&w->event, l->base, fd, what, dispatch, w);
    LIST_INSERT_HEAD(&l->watches, w, link);
    return w;
}

struct watch *watch_readable(struct loop *l, int fd, watch_fn *fn, void *context)
{
    return watch_new(l, fd, EV_READ | EV_PERSIST, fn, context);
}

struct watch *watch_writable(struct loop *l, int fd, watch_fn *fn, void *context)
{
    return watch_new(l, fd, EV_WRITE | EV_PERSIST, fn, context);
}

struct watch *watch_timer(struct loop *l, watch_fn *fn, void *context)
{
    return watch_new(l, -1, 0, fn, context);
}

void watch_free(struct watch *w)
{
    if (!w)
        return;
    event_del(&w->event);
    LIST_REMOVE(w, link);
    free(w);
}

static void arm(struct watch *w, const struct timeval *delay)
{
    if (event_add(&w->event, delay) < 0)
        w->loop->failure = error_code(errno);
    w->on = true;
}

void watch_set(struct watch *w, bool on)
{
    if (!w || w->on == on)
        return;
    if (on)
        arm(w, NULL);
    else
        event_del(&w->event);
    w->on = on;
}

void watch_after(struct watch *timer, int64_t delay_ms)
{
    arm(timer, &(struct timeval){ delay_ms / 1000, delay_ms % 1000 * 1000 });
}

void watch_within(struct watch *timer, int64_t delay_ms)
{
    if (!evtimer_pending(&timer->event, NULL))
        watch_after(timer, delay_ms);
}

void watch_trigger(struct watch *w)
{
    event_active(&w->event, EV_READ, 0);
}
