/*
 * What a run did, as facts that do not depend on the order in which its processes ran or got their
 * IDs. All text is untrusted and unmasked.
 */
#pragma once

#include "base/map.h"
#include "store/tape.h"

enum fact_kind {
    FACT_INPUT,   /* a file from before the run that it read or changed */
    FACT_PROGRAM, /* the same for a program or library from outside the workspace */
    FACT_COMMAND,
    FACT_ENDING,  /* of a process other than the first */
    FACT_CONTACT, /* a name or server that it tried, however often */
    FACT_REQUEST,
    FACT_VERSION,
    FACT_RESULT, /* a path as the run left it */
    FACT_KINDS,
};

/* Ways for two facts to belong together, from the closest. */
enum fact_key {
    KEY_SAME,
    KEY_SAME_BUT_IDS, /* once the IDs of its process and that one's ancestors are left out */
    KEY_SUBJECT,
    KEY_KIN, /* one program, or one method and server */
    FACT_KEYS,
};

enum {
    FACT_CONTENTS = 3 /* of a request: its head, its body and the reply's body */
};

struct fact {
    enum fact_kind kind;
    uint32_t process;
    uint64_t seq;
    char *subject, *value;
    struct hash keys[FACT_KEYS];
    struct content_ref *contents; /* FACT_CONTENTS for a request, one for a file, or NULL */
    bool superseded;              /* a version that the next one was built on */
};

struct trail_process {
    uint32_t parent, pid;
    const char *command; /* a shell line: its last, or its parent's */
    uint64_t start_seq, exec_seq, exit_seq;
    int exit_code, signal;
    bool outlived;   /* the first process */
    bool holds[2];   /* the job's standard output, and error */
    bool background; /* its input is /dev/null by a redirection of its own */
};

struct trail_stream {
    uint64_t bytes;
    struct hash sha256;
    bool lost;   /* some of its content cannot be had */
    bool shared; /* by processes that ran side by side */
};

/* A zeroed one is empty. */
struct trail {
    struct tape *tape;  /* borrowed */
    struct fact *facts; /* by `seq` */
    size_t fact_count;
    struct trail_process *processes; /* by number; 0 is none */
    size_t process_count;
    struct trail_stream streams[3];
    struct map missing; /* path -> the `seq` of the first open that did not find it */

    uint64_t threads; /* besides the first of each process */
    bool parallel;    /* two children of one process ran side by side */
    bool chose_port, switched_protocols, signalled, runs_go;
    uint64_t gaps, clock_readings, random_bytes;
    struct hash clocks, chance; /* digests of those, whatever their order */
};

int trail_load(struct tape *t, struct trail *out, struct error *err); /* free `out` anyway */
void trail_free(struct trail *t);                                     /* also serves AUTO */

const struct trail_process *trail_process(const struct trail *t, uint32_t number); /* never NULL */
/* Whether a race decides how far the process got: a pipe's reader left, or it was told to end. */
bool trail_was_cut_short(const struct trail_process *p);

/* For the parts of the loader. */
struct fact *trail_add(struct trail *t, enum fact_kind kind, const struct event *e,
                       struct span subject, struct span value, struct span kin);
void trail_process_event(struct trail *t, const struct event *e);
void trail_finish_processes(struct trail *t);
