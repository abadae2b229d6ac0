/*
 * What the views must know of every event without reading it again: a few numbers each. It is
 * built in slices while the interface runs. Text stays on the tape, and is fetched for what shows.
 */
#pragma once

#include "tui/index_files.h"

enum {
    INDEX_MAX_EVENTS = 50 * 1000 * 1000
};

enum moment_flag {
    IS_ROUTINE = 1,
    IS_FAILURE = 2,
    IS_DENIAL = 4,
    IS_MATCH = 8,     /* of the search, as far as that has got */
    IS_UNFOLDED = 16, /* routine, but asked for */
};

/* One event. Its kind is 0 if it could not be read. */
struct moment {
    int64_t time_ns; /* since the run's start */
    uint32_t process;
    uint32_t file;
    uint32_t exec_seq; /* of the program that the process was running, or 0 */
    uint8_t kind;
    uint8_t flags;
};

/* Processes have their numbers from the tape. Number 0 is the parent of the roots. */
struct process {
    uint32_t pid;
    uint32_t parent, first_child, last_child, next_sibling;
    uint32_t start_seq; /* 0 for a number that no event has used */
    uint32_t exec_seq, exit_seq, crash_seq;
    uint32_t script; /* a hash of the name of the file that it interprets, or 0 */
};

/* The end of a connection, or a piece of an exchange on it. */
struct net_part {
    uint32_t seq, connection, exchange;
};

enum counter {
    COUNTER_CPU_US,
    COUNTER_ANON_BYTES,
    COUNTER_CACHE_BYTES,
    COUNTER_READ_BYTES,
    COUNTER_WRITE_BYTES,
    COUNTER_DISK_BYTES,
    COUNTER_PROCESSES,
    COUNTER_COUNT,
};

struct sample {
    int64_t time_ns;
    int64_t values[COUNTER_COUNT];
};

/* Start from one that is zeroed but for its first two members. */
struct index {
    const char *workspace;
    int64_t started_ns;

    struct moment *moments; /* event `seq` is at `seq - 1` */
    size_t count;
    struct process *processes;
    size_t process_limit, process_count;
    struct file_index files;
    struct net_part *parts;
    size_t part_count;
    struct sample *samples;
    size_t sample_count;
    struct seqs failures, denials, writes, network;
    struct seqs crashes, limits, gaps, packages;
    struct seqs scripts; /* files that the run wrote and then ran */
};

/* Takes in a later event. False if its number is out of order or beyond the limit. */
bool index_add(struct index *x, const struct event *e);
void index_free(struct index *x);

/* An empty moment for 0, or for an event that is not taken in yet. */
const struct moment *index_moment(const struct index *x, uint32_t seq);
/* The last event at or before a time since the run's start; 0 if there is none. */
uint32_t index_seq_at(const struct index *x, int64_t time_ns);
