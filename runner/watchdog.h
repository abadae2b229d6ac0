/*
 * A thread that ends the job at its deadline, at a limit, or when recording fails. It never calls
 * the sink or the recorder, which can block for seconds; it leaves its news for the main loop.
 */
#pragma once

#include "runner/limits.h"

struct watchdog;

/* The watchdog has the sole use of the limits and the meter until it is stopped. */
struct watchdog_spec {
    struct sandbox *sandbox;
    struct limits *limits;
    struct meter *meter;
    int64_t deadline_ns; /* monotonic; 0 for none */
    int failure_fds[2];  /* either may be -1 */
};

struct watchdog_news {
    struct limit_verdict verdict; /* all that it has found so far */
    bool failed;                  /* one of the failure descriptors became readable */
    struct usage *samples;        /* since the last news; the caller frees them */
    size_t sample_count;
};

int watchdog_start(const struct watchdog_spec *spec, struct watchdog **out, struct error *err);
int watchdog_news_fd(const struct watchdog *w); /* readable when there is news */
struct watchdog_news watchdog_take_news(struct watchdog *w);

/* Ends the job after `ms`, unless that is due sooner. */
void watchdog_kill_after(struct watchdog *w, int64_t ms);
/* Once the job is gone: stops the thread, and adds a last reading to the news. */
void watchdog_finish(struct watchdog *w);
void watchdog_free(struct watchdog *w); /* accepts NULL */
