/* Each source of a total can miss some processes but counts none twice, so the highest is taken. */
#include "runner/usage.h"

#include "base/clock.h"
#include "base/mem.h"

void meter_start(struct meter *m)
{
    int64_t cpu_us = cgroup_read(m->cgroup).cpu_us;

    m->setup_cpu_us = MAX(cpu_us, 0);
}

static void raise_to(int64_t *total, int64_t one, int64_t other)
{
    *total = MAX(*total, MAX(one, other));
}

struct reading meter_read(struct meter *m, bool with_census)
{
    struct usage *u = &m->latest;
    struct reading r = { .counters = cgroup_read(m->cgroup),
                         .observed = observer_totals(m->observer) };

    if (with_census)
        r.census = census_take(m->proc_fd);
    u->time_ns = clock_monotonic_ns();
    if (r.counters.cpu_us >= 0)
        u->cpu_us = r.counters.cpu_us - m->setup_cpu_us;
    else
        raise_to(&u->cpu_us, r.census.cpu_us, r.observed.cpu_us);
    raise_to(&u->read_bytes, r.census.read_bytes, r.observed.read_bytes);
    raise_to(&u->write_bytes, r.census.write_bytes, r.observed.write_bytes);
    u->anon_bytes = r.counters.anon_bytes >= 0 ? r.counters.anon_bytes : r.census.memory_bytes;
    u->cache_bytes = r.counters.cache_bytes;
    u->disk_bytes = (int64_t)sandbox_disk_bytes(m->sandbox);
    u->processes = (int64_t)r.census.count;
    /* The exact peak of the largest process stands in for what falls between two readings. */
    raise_to(&u->peak_memory_bytes, u->anon_bytes, r.observed.peak_memory_bytes);
    raise_to(&m->sampled_peak_tasks, r.census.tasks, r.observed.most_processes);
    r.usage = *u;
    return r;
}

void reading_free(struct reading *r)
{
    census_free(&r->census);
}

int64_t meter_peak_tasks(const struct meter *m)
{
    int64_t counted = cgroup_peak_tasks(m->cgroup);

    return counted ? counted - INIT_TASKS : m->sampled_peak_tasks;
}

int usage_emit(const struct usage *u, struct sink *sink)
{
    struct event e = { .kind = EV_USAGE, .time_ns = u->time_ns };

    event_set_int(&e, FIELD_CPU_US, u->cpu_us);
    event_set_int(&e, FIELD_ANON_BYTES, u->anon_bytes);
    if (u->cache_bytes >= 0)
        event_set_int(&e, FIELD_CACHE_BYTES, u->cache_bytes);
    event_set_int(&e, FIELD_READ_BYTES, u->read_bytes);
    event_set_int(&e, FIELD_WRITE_BYTES, u->write_bytes);
    event_set_int(&e, FIELD_DISK_BYTES, u->disk_bytes);
    event_set_int(&e, FIELD_PROCESSES, u->processes);
    event_set_int(&e, FIELD_PEAK_MEMORY_BYTES, u->peak_memory_bytes);
    return sink_emit(sink, &e);
}
