/* The main loop of a run. Whatever must not wait for the tape is the watchdog's. */
#include "runner/supervisor.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/mem.h"
#include "runner/signals.h"
#include "runner/watchdog.h"

enum {
    DEADLINE_SLACK_MS = 20, /* the loop's clock is coarse */
    /* Lets a stopping job's last output, which puts the screen right, come through first. */
    SUSPEND_DELAY_MS = 50,
    /* How long a reader may take over the output of a job that was ended from outside. */
    DELIVERY_GRACE_MS = 1000,
};

struct supervisor {
    struct supervisor_spec spec;
    struct transcript *transcript;
    struct watchdog *watchdog;
    struct watch *report_watch, *news_watch, *cancel_watch, *suspend_timer, *delivery_timer;
    int64_t started_ns, deadline_ns, ended_ns;

    struct sandbox_report report;
    bool reported; /* else init itself was killed */
    bool over;
    unsigned limits_hit;
    bool past_deadline, oom_killed, failed, cancelled, interrupted_by_key;
    int interrupts;
    bool suspend_group;
    bool gave_up_delivery;
};

static void note_limits(struct supervisor *s, unsigned hit)
{
    for (int kind = 0; kind < LIMIT_KINDS; kind++) {
        struct event e = { .kind = EV_LIMIT_HIT };

        if (!(hit & ~s->limits_hit & LIMIT_BIT(kind)))
            continue;
        transcript_flush(s->transcript);
        event_set_text(&e, FIELD_LIMIT, policy_limit_name(kind));
        event_set_int(&e, FIELD_VALUE, (int64_t)s->spec.job->policy->limits[kind].value);
        sink_emit(redactor_sink(s->spec.redactor), &e);
    }
    s->limits_hit |= hit;
}

/* Whether the first process ended of its own accord, whatever came just after. */
static bool ended_by_itself(const struct supervisor *s)
{
    return s->reported && WIFEXITED(s->report.wait_status) &&
           WEXITSTATUS(s->report.wait_status) != 128 + SIGKILL;
}

static void take_news(void *context)
{
    struct supervisor *s = context;
    struct watchdog_news news = watchdog_take_news(s->watchdog);

    /* Only the job's end tells whether the deadline came in time to matter. */
    news.verdict.hit |= s->past_deadline ? LIMIT_BIT(LIMIT_TIMEOUT) : 0;
    if (!s->over || ended_by_itself(s))
        news.verdict.hit &= ~LIMIT_BIT(LIMIT_TIMEOUT);
    if (!s->over && (news.verdict.hit & ~s->limits_hit))
        recorder_sync(s->spec.recorder);
    note_limits(s, news.verdict.hit);
    for (size_t i = 0; i < news.sample_count; i++)
        usage_emit(&news.samples[i], redactor_sink(s->spec.redactor));
    free(news.samples);
    s->oom_killed = news.verdict.oom_killed;
    s->failed = news.failed;
}

/* Nothing of the job may run while its recorder and its watchdog do not. */
static void suspend(void *context)
{
    struct supervisor *s = context;
    struct terminal *terminal = streams_terminal(s->spec.streams);
    int proc_fd = s->spec.meter->proc_fd;
    AUTO(census_free) struct census census = census_take(proc_fd);

    for (size_t i = 0; i < census.count; i++)
        if (!census.members[i].stopped)
            census_signal(proc_fd, &census.members[i], SIGSTOP);
    transcript_flush(s->transcript);
    if (terminal)
        terminal_release(terminal);
    if (s->spec.control.suspend)
        s->spec.control.suspend(s->spec.control.context);
    else
        signals_suspend(s->suspend_group);
    if (terminal)
        terminal_update(terminal);
    for (size_t i = 0; i < census.count; i++)
        if (!census.members[i].stopped)
            census_signal(proc_fd, &census.members[i], SIGCONT);
    sandbox_signal(s->spec.sandbox, SIGCONT);
    s->suspend_group = false;
}

/* A job may stop the caller's other processes only by a key that the user pressed. */
static void job_stopped(struct supervisor *s)
{
    struct terminal *terminal = streams_terminal(s->spec.streams);

    if (!terminal || s->spec.control.signal_fd < 0)
        return;
    s->suspend_group = terminal_key_signal(terminal) == SIGTSTP;
    if (s->suspend_group || getpgrp() == getpid())
        watch_within(s->suspend_timer, SUSPEND_DELAY_MS);
}

static void read_report(void *context)
{
    struct supervisor *s = context;
    int rc = sandbox_read_report(s->spec.sandbox, &s->report);

    if (rc == -EAGAIN || rc == -EINTR)
        return;
    if (rc == 0 && !s->report.exec_errno && WIFSTOPPED(s->report.wait_status)) {
        job_stopped(s);
        return;
    }
    s->reported = rc == 0;
    s->over = true;
}

static void cancel(struct supervisor *s, int signal)
{
    /* A program may well live on after an interrupt, so that alone sets no deadline. */
    bool interrupt = signal == SIGINT || signal == SIGQUIT;

    if (s->over) {
        s->gave_up_delivery = true;
        return;
    }
    s->cancelled = true;
    sandbox_signal(s->spec.sandbox, signal);
    sandbox_signal(s->spec.sandbox, SIGCONT);
    if (!interrupt)
        watchdog_kill_after(s->watchdog, CANCEL_GRACE_MS);
    else if (++s->interrupts >= INTERRUPTS_TO_KILL)
        watchdog_kill_after(s->watchdog, 0);
}

static void cancel_asked(void *context)
{
    struct supervisor *s = context;

    watch_set(s->cancel_watch, false);
    cancel(s, SIGTERM);
}

static void pass_signal(struct supervisor *s, int signal)
{
    struct terminal *terminal = streams_terminal(s->spec.streams);

    if (signal == SIGWINCH || signal == SIGCONT) {
        /* A shell puts its own modes back when it finds us stopped. */
        if (terminal && signal == SIGCONT)
            terminal_release(terminal);
        if (terminal)
            terminal_update(terminal);
    } else if (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM) {
        cancel(s, signal);
    } else if (!s->over) {
        sandbox_signal(s->spec.sandbox, signal);
        if (signal == SIGTSTP)
            watch_within(s->suspend_timer, SUSPEND_DELAY_MS);
    } else if (signal == SIGTSTP) {
        signals_suspend(false);
    }
}

static void read_signal(void *context)
{
    struct supervisor *s = context;
    uint8_t byte;

    if (read(s->spec.control.signal_fd, &byte, 1) != 1)
        return;
    s->interrupted_by_key |= byte == (SIGINT | SIGNAL_FROM_TERMINAL);
    pass_signal(s, byte & ~SIGNAL_FROM_TERMINAL);
}

/* The watchdog's own job, but a reading of very many files can hold it up. */
static void deadline_passed(void *context)
{
    struct supervisor *s = context;

    if (s->over)
        return;
    s->past_deadline = true;
    sandbox_kill(s->spec.sandbox);
}

static void give_up_delivery(void *context)
{
    ((struct supervisor *)context)->gave_up_delivery = true;
}

static struct watch *watch_input(struct supervisor *s, int fd, watch_fn *fire)
{
    struct watch *w = fd < 0 ? NULL : watch_readable(s->spec.loop, fd, fire, s);

    watch_set(w, true);
    return w;
}

struct supervisor *supervisor_new(const struct supervisor_spec *spec)
{
    struct supervisor *s = mem_alloc(sizeof(*s));

    s->spec = *spec;
    s->transcript = transcript_new(spec->loop, spec->recorder, spec->redactor,
                                   spec->job->policy->limits[LIMIT_OUTPUT].value);
    s->report_watch = watch_input(s, sandbox_report_fd(spec->sandbox), read_report);
    s->cancel_watch = watch_input(s, spec->control.cancel_fd, cancel_asked);
    watch_input(s, spec->control.signal_fd, read_signal);
    s->suspend_timer = watch_timer(spec->loop, suspend, s);
    s->delivery_timer = watch_timer(spec->loop, give_up_delivery, s);
    return s;
}

void supervisor_free(struct supervisor *s)
{
    if (!s)
        return;
    watch_set(s->news_watch, false);
    watchdog_free(s->watchdog);
    transcript_free(s->transcript);
    free(s);
}

static int start_watchdog(struct supervisor *s, struct error *err)
{
    int64_t timeout_ms =
        MIN(s->spec.job->policy->limits[LIMIT_TIMEOUT].value, INT64_MAX / 2 / NS_PER_MS);

    meter_start(s->spec.meter);
    s->started_ns = clock_monotonic_ns();
    if (timeout_ms) {
        s->deadline_ns = s->started_ns + timeout_ms * NS_PER_MS;
        watch_after(watch_timer(s->spec.loop, deadline_passed, s), timeout_ms + DEADLINE_SLACK_MS);
    }
    int rc = watchdog_start(
        &(struct watchdog_spec){
            .sandbox = s->spec.sandbox,
            .limits = s->spec.limits,
            .meter = s->spec.meter,
            .deadline_ns = s->deadline_ns,
            .failure_fds = { s->spec.control.failure_fd, recorder_failure_fd(s->spec.recorder) },
        },
        &s->watchdog, err);

    if (rc == 0)
        s->news_watch = watch_input(s, watchdog_news_fd(s->watchdog), take_news);
    return rc;
}

static void say_why_exec_failed(struct supervisor *s)
{
    AUTO(buf_free) struct buf line = { 0 };
    const char *command = s->spec.job->argv[0];
    bool searched = s->report.exec_errno == ENOENT && !strchr(command, '/');

    buf_add_text(&line, "sandtape: ");
    escape_word(&line, span_of(command));
    buf_printf(&line, ": %s", searched ? "command not found" : strerror(s->report.exec_errno));
    streams_say(s->spec.streams, line.data);
}

static void wind_up(struct supervisor *s)
{
    struct terminal *terminal = streams_terminal(s->spec.streams);

    s->over = true;
    s->ended_ns = clock_monotonic_ns();
    watch_set(s->report_watch, false);
    watch_set(s->news_watch, false);
    watch_set(s->suspend_timer, false);
    sandbox_kill(s->spec.sandbox);
    sandbox_wait(s->spec.sandbox);
    if (s->reported && s->report.exec_errno)
        say_why_exec_failed(s);
    s->interrupted_by_key |= terminal && terminal_key_signal(terminal) == SIGINT;
    streams_finish(s->spec.streams);
}

int supervisor_run(struct supervisor *s, struct error *err)
{
    streams_start(s->spec.streams, s->spec.loop, s->transcript,
                  sandbox_terminal_fd(s->spec.sandbox));
    int rc = start_watchdog(s, err);

    if (rc == 0)
        rc = sandbox_release(s->spec.sandbox, err);
    while (rc == 0 && !s->over) {
        rc = loop_step(s->spec.loop);
        if (rc < 0)
            rc = error_set(err, rc, "wait for the job");
        if (transcript_overflowed(s->transcript))
            sandbox_kill(s->spec.sandbox);
    }
    wind_up(s);
    return rc;
}

static void describe_exit(const struct supervisor *s, struct run_end *end)
{
    int status = s->reported ? s->report.wait_status : W_EXITCODE(0, SIGKILL);
    bool timed_out = s->limits_hit & LIMIT_BIT(LIMIT_TIMEOUT);

    if (s->reported && s->report.exec_errno)
        status = W_EXITCODE(s->report.exec_errno == ENOENT ? 127 : 126, 0);
    end->exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    end->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    end->status = s->cancelled                   ? RUN_CANCELLED
                  : timed_out                    ? RUN_TIMEOUT
                  : s->oom_killed && status != 0 ? RUN_OUT_OF_MEMORY
                  : end->signal                  ? RUN_SIGNALED
                  : s->limits_hit & FATAL_LIMITS ? RUN_OVER_LIMIT
                                                 : RUN_EXITED;
}

static json_t *name_limits(unsigned limits)
{
    json_t *names = json_array();

    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        if (limits & LIMIT_BIT(kind))
            json_array_append_new(names, json_string(policy_limit_name(kind)));
    return names;
}

int supervisor_finish(struct supervisor *s, struct run_end *end, struct job_ending *ending,
                      struct error *err)
{
    watchdog_finish(s->watchdog);
    note_limits(s, transcript_overflowed(s->transcript) ? LIMIT_BIT(LIMIT_OUTPUT) : 0);
    take_news(s);
    if (s->failed)
        return error_fail(err, EIO, "recording failed, so the job was ended");
    describe_exit(s, end);
    end->duration_ns = s->ended_ns - s->started_ns;
    end->details = json_pack("{sIso}", "peak_pids", (json_int_t)meter_peak_tasks(s->spec.meter),
                             "limits_hit", name_limits(s->limits_hit));
    end->cpu_us = s->spec.meter->latest.cpu_us;
    end->peak_memory_bytes = s->spec.meter->latest.peak_memory_bytes;
    ending->broke_limit = s->limits_hit & FATAL_LIMITS;
    ending->interrupted_by_key = s->interrupted_by_key && end->signal == SIGINT;
    return 0;
}

int supervisor_deliver(struct supervisor *s, struct error *err)
{
    int64_t left_ms = (s->deadline_ns - clock_monotonic_ns()) / NS_PER_MS;
    bool cut_short = s->cancelled || (s->limits_hit & LIMIT_BIT(LIMIT_TIMEOUT));
    int rc = 0;

    if (cut_short || s->deadline_ns)
        watch_within(s->delivery_timer, DELIVERY_GRACE_MS + (cut_short ? 0 : MAX(left_ms, 0)));
    while (rc == 0 && !s->gave_up_delivery && streams_pending_bytes(s->spec.streams) > 0)
        rc = loop_step(s->spec.loop);
    if (!cut_short && streams_pending_bytes(s->spec.streams) > 0)
        return error_fail(err, EPIPE, "the reader never took the last %zu bytes of output",
                          streams_pending_bytes(s->spec.streams));
    return streams_check(s->spec.streams, err);
}

struct span supervisor_last_output(const struct supervisor *s)
{
    return transcript_tail(s->transcript);
}
