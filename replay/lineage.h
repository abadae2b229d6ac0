/*
 * Where a file came from: a tree of steps, with the file at its root and inputs at its leaves.
 * A step says that data could have flowed: the tape has opens and redirections, not each read.
 */
#pragma once

#include "store/tape.h"

enum lineage_kind {
    LINEAGE_FILE,
    LINEAGE_PROCESS,
    LINEAGE_NETWORK, /* `path` is a URL, or a host and port */
    LINEAGE_STDIN,   /* the job's own standard input */
};

/* How a step bears on its parent. */
enum lineage_link {
    LINK_ROOT,
    LINK_WROTE,   /* a process wrote the file */
    LINK_AMENDED, /* a process added to the file, or changed part of it */
    LINK_EARLIER, /* the file as it was before others amended it */
    LINK_RENAMED, /* the same file under its name before; `argv` renamed it */
    LINK_LINKED,  /* likewise, for a hard link */
    LINK_READ,    /* the process opened it */
    LINK_STDIN,   /* it was the process's standard input */
    LINK_PROGRAM, /* the process executed it */
    LINK_PIPED,   /* a process whose output came through a pipe */
    /* Links to a parent process come last. */
    LINK_STARTED,   /* the process that started it */
    LINK_FORKED,    /* the process of which it is a copy */
    LINK_ARGUMENTS, /* the shell that started it, and computed its arguments */
};

struct lineage_step {
    enum lineage_kind kind;
    enum lineage_link link;
    size_t parent; /* an index; 0 for the root too */
    size_t depth;
    bool last;     /* of its parent's children */
    bool repeated; /* it stands in full at the earlier step `first` */
    size_t first;
    uint64_t seq;     /* the event to go to */
    struct span path; /* of a file, or of a process's program */
    struct span argv; /* each ended by a NUL */
    uint32_t process;
    uint32_t pid;
    bool shell;
    struct span starter; /* the arguments of what started a process, unless that is a shell */
    bool original;       /* a file as it was before the run */
    bool has_content;
    struct content_ref content;
    size_t folded; /* system and library files that a process read, and that have no step */
};

struct lineage_options {
    uint64_t seq; /* explain the file as of this event; 0 for its last version */
    bool all;     /* fold nothing, and follow every input of the processes that only started one */
};

/* A zeroed lineage is empty. It owns all that its steps point to. */
struct lineage {
    struct lineage_step *steps; /* each parent before its children, in drawing order */
    size_t count;
    uint64_t gaps; /* record.gap events on the tape: the chain may lack links */
    struct flow *flow;
};

/* `path` is absolute. -ENOENT when the tape has no such file. */
int lineage_trace(struct tape *t, struct span path, const struct lineage_options *options,
                  struct lineage *out, struct error *err);
void lineage_free(struct lineage *l); /* also serves AUTO */

/* Appends where the chain begins, each once and ended by a NUL: original files, and peers. */
void lineage_sources(const struct lineage *l, struct buf *out);

const char *lineage_kind_name(enum lineage_kind kind);
const char *lineage_link_name(enum lineage_link link);

/* One step as a line for people, in parts that are safe for a terminal. Start from a zeroed one. */
struct lineage_line {
    struct buf branches; /* "│  └─ " */
    struct buf verb;     /* "written by ", or empty */
    struct buf subject;  /* a path or a command */
    struct buf note;     /* "pid 7, event 41" */
};

void lineage_describe(const struct tape *t, const struct lineage *l, size_t index, bool ascii,
                      struct lineage_line *line);
void lineage_line_free(struct lineage_line *line); /* also serves AUTO */
