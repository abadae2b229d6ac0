/* Limits hold for the box as a whole. A tape shows what all of it used while that tape ran. */
#include "base/clock.h"
#include "base/mem.h"
#include "runner/box/state.h"

enum {
    BACKGROUND_READING_MS = 250,
    SAMPLES_PER_CURVE = 40,
    MAX_SAMPLE_MS = 1000,
    REST_PER_READING = 10,
    NOTABLE_CPU_US = 100000, /* starts a background tape, though no call was worth recording */
};

void gauge_note_limit(struct keeper *k, enum limit_kind kind)
{
    struct event e = { .kind = EV_LIMIT_HIT };

    if (k->gauge.limits_hit & LIMIT_BIT(kind))
        return;
    k->gauge.limits_hit |= LIMIT_BIT(kind);
    event_set_text(&e, FIELD_LIMIT, policy_limit_name(kind));
    event_set_int(&e, FIELD_VALUE, (int64_t)k->policy.limits[kind].value);
    sink_emit(redactor_sink(reel_redactor(k->reel)), &e);
}

void gauge_read(struct keeper *k, bool with_census)
{
    struct gauge *g = &k->gauge;
    AUTO(reading_free) struct reading r = meter_read(k->parts.meter, with_census);

    g->latest = r.usage;
    g->counted = r.counters;
    g->peak_memory_bytes = MAX(g->peak_memory_bytes, r.usage.anon_bytes);
    g->peak_tasks = MAX(g->peak_tasks, r.census.tasks - 1);
    r.counters.oom_kills -= g->counted_before.oom_kills;
    r.counters.refused_forks -= g->counted_before.refused_forks;
    r.counters.throttled_periods -= g->counted_before.throttled_periods;
    r.observed.most_processes = 0;

    struct limit_verdict verdict = limits_enforce(k->parts.limits, &r, k->parts.meter->proc_fd);

    /* A background tape is not started merely to say that the box is held to its CPUs. */
    if (!verdict.end_job && !k->commanding)
        verdict.hit &= ~LIMIT_BIT(LIMIT_CPUS);
    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        if (verdict.hit & LIMIT_BIT(kind))
            gauge_note_limit(k, kind);
    g->oom_killed |= verdict.oom_killed;
    k->overgrown |= verdict.hit & LIMIT_BIT(LIMIT_DISK);
    if (verdict.end_job) {
        sandbox_kill(k->parts.sandbox);
        k->stopping = true;
    }
}

static struct usage emit_usage(struct keeper *k)
{
    const struct gauge *g = &k->gauge;
    struct usage u = g->latest;

    u.cpu_us -= g->before.cpu_us;
    u.read_bytes -= g->before.read_bytes;
    u.write_bytes -= g->before.write_bytes;
    u.processes = MAX(u.processes - 1, 0); /* the helper */
    u.peak_memory_bytes = g->peak_memory_bytes;
    if (reel_is_open(k->reel) || (!k->empty && u.cpu_us >= NOTABLE_CPU_US))
        usage_emit(&u, redactor_sink(reel_redactor(k->reel)));
    return u;
}

void gauge_attend(struct keeper *k)
{
    struct gauge *g = &k->gauge;
    int64_t now_ns = clock_monotonic_ns(), cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool as_sample = now_ns >= g->sample_at_ns;

    if (k->empty || k->dead || now_ns < g->read_at_ns)
        return;
    gauge_read(k, as_sample || limits_need_census(k->parts.limits));
    cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    g->read_at_ns = now_ns + MAX((k->commanding ? TICK_MS : BACKGROUND_READING_MS) * NS_PER_MS,
                                 REST_PER_READING * cpu_ns);
    if (!as_sample)
        return;
    emit_usage(k);
    g->sample_at_ns =
        now_ns + MIN((now_ns - g->began_ns) / SAMPLES_PER_CURVE, MAX_SAMPLE_MS * NS_PER_MS);
}

void gauge_finish(struct keeper *k, struct run_end *end)
{
    struct gauge *g = &k->gauge;
    json_t *names = json_array();

    struct usage used = emit_usage(k);

    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        if (g->limits_hit & LIMIT_BIT(kind))
            json_array_append_new(names, json_string(policy_limit_name(kind)));
    end->cpu_us = used.cpu_us;
    end->peak_memory_bytes = used.peak_memory_bytes;
    end->details =
        json_pack("{sIso}", "peak_pids", (json_int_t)MAX(g->peak_tasks, 1), "limits_hit", names);
    if (g->oom_killed && (end->status == RUN_SIGNALED || end->exit_code > 0) &&
        end->status <= RUN_SIGNALED)
        end->status = RUN_OUT_OF_MEMORY;
    if (end->status == RUN_EXITED && (g->limits_hit & FATAL_LIMITS))
        end->status = RUN_OVER_LIMIT;

    int64_t now_ns = clock_monotonic_ns();

    *g = (struct gauge){ .before = g->latest,
                         .counted_before = g->counted,
                         .began_ns = now_ns,
                         .read_at_ns = now_ns + TICK_MS * NS_PER_MS };
}
