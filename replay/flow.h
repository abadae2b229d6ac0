/*
 * The ways by which data could move in a run: versions of files, pipes, and the inputs of each
 * stage. A stage is a process from its fork or exec to its next exec or its exit.
 */
#pragma once

#include "base/map.h"
#include "store/tape.h"
#include "store/tree.h"

#define FLOW_NEVER UINT64_MAX

struct flow_version {
    uint64_t seq;
    const char *path; /* its name when it was written */
    struct content_ref content;
    bool has_content;
    bool original;
    bool awaited;              /* the file was only created so far, and nothing has opened it */
    uint32_t last_reader;      /* the process that last counted it as routine */
    struct flow_version *base; /* the version that this one amended, or NULL */
    struct flow_stage **writers;
    size_t writer_count;
    size_t index; /* among all versions */
};

/* A stage that held the writing end of a pipe. */
struct flow_producer {
    struct flow_stage *stage;
    uint64_t seq;
    bool shared; /* it passed the end on, and may have written nothing itself */
};

struct flow_pipe {
    uint64_t seq;
    struct flow_stage *creator; /* NULL for a named pipe */
    struct flow_producer *producers;
    size_t producer_count;
    bool read_end_taken, write_end_taken;
    size_t index;
};

enum flow_way {
    WAY_NONE, /* an open that only served a redirection */
    WAY_READ,
    WAY_PROGRAM,
    WAY_STDIN,
    WAY_PIPE,
    WAY_JOB_STDIN,
    WAY_NETWORK,
    WAY_ROUTINE, /* `count` routine files in a row */
};

struct flow_input {
    enum flow_way way;
    uint32_t count;
    uint64_t seq;
    uint64_t until_seq; /* it counts only for what the stage wrote before this */
    const char *name;
    struct flow_version *version; /* NULL for a file that the tape does not describe */
    struct flow_pipe *pipe;
};

/* What one of the descriptors 0, 1 and 2 is. */
struct flow_hold {
    struct flow_input target;
    bool inherited;
    unsigned heirs; /* stages that began with a copy */
};

struct flow_stage {
    uint32_t process, pid;
    struct flow_stage *parent; /* the stage that forked or executed this one */
    bool forked;               /* it began as a copy of its parent */
    bool executed;             /* it ended in an exec */
    bool shell;
    uint64_t start_seq, end_seq, first_child_seq;
    const char *program;
    struct span argv;
    struct flow_input *inputs; /* by `seq` */
    size_t input_count;
    struct flow_hold *holds;    /* three while it lives */
    struct flow_pipe *own_pipe; /* its first pipe of which no end was redirected */
    size_t index;
};

/* A rename or a hard link. */
struct flow_move {
    uint64_t seq;
    const char *from;
    struct flow_stage *stage;
    bool link;
};

struct flow_moves {
    struct flow_move *items; /* by `seq` */
    size_t count;
};

struct flow {
    struct flow_stage **stages;
    struct flow_version **versions;
    struct flow_pipe **pipes;
    size_t stage_count, version_count, pipe_count;
    char **names;
    size_t name_count;
    struct map moves;   /* new name -> struct flow_moves */
    uint64_t stdin_seq; /* when the job first got input, or FLOW_NEVER */
    uint64_t gaps;
    /* The file that was asked about: its last version, or NULL. */
    struct flow_input subject;
    bool subject_is_folder;
};

/* Reads the events up to `seq`. `path` is absolute. With `fold`, routine reads are only counted. */
int flow_load(struct tape *t, struct span path, uint64_t seq, bool fold, struct flow **out,
              struct error *err);
void flow_free(struct flow *f);
/* A copy that lasts as long as the flow. */
const char *flow_name(struct flow *f, struct span text);

/*
 * The last move between the two events that gave a file the name `*name`, which becomes its name
 * before that. NULL when there is none.
 */
const struct flow_move *flow_last_move(struct flow *f, const char **name, uint64_t after_seq,
                                       uint64_t until_seq);
