/*
 * What a run came to, read from the plain tables and not from the events, so that its cost does
 * not grow with the run. (The changes of an unsealed tape do take one pass over its events.)
 * All text is untrusted and unmasked; text that is absent is NULL. Times count from the run's
 * start.
 */
#pragma once

#include "store/tape.h"

enum {
    SUMMARY_MAX_ITEMS = 1000, /* in each list; the counts are always whole */
    SUMMARY_HIGHLIGHTS = 6,
    RESULT_MAX_OUTPUT = 64 * 1024, /* of each stream in the result object */
};

struct summary_counts {
    uint64_t events;
    uint64_t processes;
    uint64_t created, modified, deleted; /* paths, folders too */
    uint64_t connections;                /* rows of the table: look-ups and requests too */
    uint64_t denials;
    uint64_t gaps;
    uint64_t packages;
    uint64_t stdout_bytes, stderr_bytes;
};

struct summary_change {
    char *path;
    char *change; /* created, modified, deleted */
    char *type;   /* file, folder, link, other */
    int64_t size; /* -1 when there is none */
    char *sha256; /* in hex; of the new content */
};

/* Refusals of one thing, folded together, in order of first appearance. */
struct summary_denial {
    uint64_t seq, count;
    uint32_t process;
    char *kind;   /* the event's */
    char *target; /* the system call, host:port or path */
    char *detail; /* the arguments or the rule */
    char *result;
};

/* Traffic of one kind with one peer, folded likewise. */
struct summary_connection {
    uint64_t seq, count;
    char *kind; /* net.dns, net.connect, net.datagram, net.listen, net.http */
    char *host, *address;
    int64_t port;
    char *protocol, *verdict;
    char *result, *reason; /* "ok" or an errno name; why it failed, if the gateway knows */
    uint64_t bytes_sent, bytes_received;
};

/* A gap, a limit that was hit, or a crash. */
struct summary_notice {
    uint64_t seq;
    uint32_t process, pid;
    char *name;    /* the reason; the limit; the signal's name */
    int64_t value; /* how many were lost; the limit's value; the signal */
    char *detail;  /* the path; NULL; the backtrace, one frame a line */
    char *command; /* of the process */
};

struct summary_package {
    char *manager, *name, *version;
    bool inferred;
};

/* The highest of the usage samples. */
struct summary_usage {
    int64_t anon_bytes, cache_bytes, read_bytes, write_bytes, disk_bytes, processes;
};

struct summary {
    struct tape *tape; /* borrowed: the run's fields are tape_start and tape_end */
    bool sealed;
    bool complete; /* sealed, with no gap */
    struct summary_counts counts;
    struct summary_usage peak;
    struct summary_change *changes; /* those in the workspace first, then by path */
    size_t change_count;
    /* For a short list: the workspace's changes from the top down, then others, then .git. */
    struct summary_change *highlights;
    size_t highlight_count;
    uint64_t changes_outside; /* of the workspace */
    struct summary_denial *denials;
    size_t denial_count;
    struct summary_connection *connections;
    size_t connection_count;
    struct summary_notice *gaps, *limits, *crashes;
    size_t gap_count, limit_count, crash_count;
    struct summary_package *packages;
    size_t package_count;
    /* Filled by summary_load_inputs. */
    struct strlist inputs; /* files read as they were before the run, routine ones apart */
    uint64_t input_count;
    uint64_t routine_reads; /* files */
    /* Filled by summary_load_scripts: what the run wrote, ran and deleted, or ran from memory. */
    struct strlist deleted_scripts;
    uint64_t deleted_script_count;
};

int summary_load(struct tape *t, struct summary *out, struct error *err);
/* Apart from the rest, since it reads a row for every path. */
int summary_load_inputs(struct summary *s, struct error *err);
/* Apart as well, since it may read every event. Once for a summary. */
int summary_load_scripts(struct summary *s, struct error *err);
void summary_free(struct summary *s); /* accepts a zeroed one; also serves AUTO */
/* The counts alone, from one row: for lists of runs. An unsealed tape counts no changes here. */
int summary_counts(struct tape *t, struct summary_counts *out, struct error *err);

/* The result object that `run --json` prints, masked. */
int summary_result(const struct summary *s, json_t **out, struct error *err);
/* The result object with all else that `show --json` prints. */
int summary_details(const struct summary *s, json_t **out, struct error *err);
/* A run's line in `ls --json`. */
json_t *summary_listing(struct tape *t, const struct summary_counts *counts);

struct summary_process {
    uint32_t process, parent, pid;
    unsigned depth;                         /* 0 for a root */
    size_t descendants;                     /* they follow it in the list */
    char *path;                             /* of its last program; its parent's if it ran none */
    char *command;                          /* a shell line, escaped already; cut past 32 KiB */
    uint64_t start_seq, exec_seq, exit_seq; /* 0 for what did not happen */
    int64_t start_ns, end_ns;               /* `end_ns` is -1 without an exit */
    int exit_code;                          /* -1 when there is none */
    int signal;
    int64_t cpu_us, peak_memory_bytes;
};

/* Every process, depth first, children in order of their start. */
struct process_list {
    struct summary_process *items;
    size_t count;
};

int summary_processes(struct tape *t, struct process_list *out, struct error *err);
void process_list_free(struct process_list *list); /* also serves AUTO */
