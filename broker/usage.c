/* A run is sampled at least once a second. */
#include "broker/usage.h"

#include "base/clock.h"
#include "base/mem.h"

#define RECENT_NS (3 * NS_PER_S)

int64_t usage_cpu_ms(struct tape *t)
{
    int64_t latest_ns = tape_start(t)->started_ns + tape_end(t)->duration_ns;
    int64_t cpu_us = tape_end(t)->cpu_us;
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    uint64_t seq = 0;
    struct event e;

    if (!tape_citation(t) && tape_seq_at(t, latest_ns - RECENT_NS, &seq, NULL) == 0 &&
        tape_events(t, seq, &cursor, NULL) == 0) {
        tape_cursor_only(cursor, EVENT_BIT(EV_USAGE));
        while (tape_next(cursor, &e, NULL) > 0)
            cpu_us = MAX(cpu_us, event_int(&e, FIELD_CPU_US));
    }
    return (cpu_us + 999) / 1000;
}
