/*
 * What each path held at any event, without going through the tape again. Unlike store/tree.h it
 * keeps the past, and so holds only numbers: the events have the rest. Files count from 1.
 */
#pragma once

#include "base/buf.h"
#include "store/event.h"
#include "tui/seqs.h"

/* A path from one event on. */
struct file_state {
    uint32_t seq;
    uint32_t previous;    /* the state before, or 0 */
    uint32_t content_seq; /* the event that gave the content it has, or had last; may be 0 */
    uint32_t versions : 29;
    uint32_t present : 1;
    uint32_t changed : 1; /* by the run, by now */
    uint32_t moved : 1;   /* it is gone because it was renamed */
};

struct file {
    uint32_t parent, first_child, next_sibling;
    uint32_t name; /* an offset into `names` */
    uint32_t hash, next_in_bucket;
    uint32_t latest;
    uint32_t ran_seq; /* where a process first executed what the run wrote there */
    bool original, folder;
};

/* A zeroed one is empty. */
struct file_index {
    struct file *files;
    size_t count;
    struct file_state *states;
    size_t state_count;
    struct buf names;
    uint32_t *buckets; /* by parent and name */
    size_t bucket_count;
    uint64_t seed;
    struct buf last_folder; /* events come in runs within one folder */
    uint32_t last_folder_file;
    struct seqs changed, read; /* files, in order of their first change, and of their first read */
};

/* Gives the file that the next event is about, or 0. A `routine` one is not listed as read. */
uint32_t file_index_add(struct file_index *x, const struct event *e, bool routine);
void file_index_free(struct file_index *x);

/* NULL when no event up to `seq` has touched it. */
const struct file_state *file_state_at(const struct file_index *x, uint32_t file, uint32_t seq);
void file_path(const struct file_index *x, uint32_t file, struct buf *out);
