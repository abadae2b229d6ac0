/* A sink in front of another, which notes what the runner needs to know of the job's events. */
#pragma once

#include "base/strlist.h"
#include "store/sink.h"

struct observer;

struct observer *observer_new(struct sink *next);
void observer_free(struct observer *o); /* accepts NULL */
struct sink *observer_sink(struct observer *o);

struct observed {
    /* Over the processes that have ended: */
    int64_t cpu_us;
    int64_t read_bytes;
    int64_t write_bytes;
    int64_t peak_memory_bytes; /* of the largest */
    int64_t most_processes;    /* alive at once, whether ended or not */
};

struct observed observer_totals(struct observer *o);
/* The last few hundred paths that the job could not find or open, the latest first. */
struct strlist observer_missing_paths(struct observer *o);
