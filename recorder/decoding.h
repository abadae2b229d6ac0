/* What the parts of the decoder share. */
#pragma once

#include "recorder/decoder.h"
#include "recorder/inspect.h"
#include "recorder/jobfs.h"
#include "recorder/modules.h"

/* Who an event is put down to; zero for nobody. */
struct actor {
    uint32_t process;
    uint32_t pid;
};

struct process {
    struct actor actor;
    uint32_t threads;
    uint32_t image;      /* shared with the parent until an exec */
    uint64_t outputs[2]; /* the inodes of redirected standard output and error */
    uint64_t usage[4];   /* by enum wire_usage, of the threads that have ended */
    int wait_status;
    bool crashed;
    struct module *modules;
    uint32_t first_stream; /* in the log of inputs */
    struct map streams;    /* thread -> its stream, but for the first thread */
    struct map pieces;     /* thread -> struct pieces */
};

struct decoder {
    const struct recorder_options *options;
    const struct recorder_target *target;
    struct sink *sink;
    struct tree *tree;
    struct jobfs jobfs;
    struct versions *versions;
    struct programs *programs;
    int failure;
    uint32_t spawner_pid; /* in a series: the first process, which only starts the others */

    /* The record being decoded. */
    int64_t time_ns;
    struct actor actor;
    struct buf path, path2;
    struct hash used; /* of the file that was last read or run */

    struct map processes; /* pid -> struct process */
    uint32_t process_count, image_count;
    struct process *exited; /* its exit is not yet emitted */
    int64_t exited_ns;

    struct map pipes; /* inode -> number */
    uint32_t pipe_count;
    struct map ports;      /* protocol and port -> struct actor */
    struct map connecting; /* token -> struct attempt */

    struct buf inputs; /* the part of the log that is not yet on the tape */
    int64_t inputs_ns; /* when that part began */
    uint64_t input_bytes;
    const char *inputs_cut;
    uint32_t stream_count;
    struct map probed; /* absolute names whose way is in the log */

    char *copy_buffer;
    uint64_t hole_bytes;
    uint32_t unnamed_count;
};

/* decoder.c */
struct event decode_event(const struct decoder *d, enum event_kind kind, struct span path);
void decode_emit(struct decoder *d, struct event *e);
void decode_gap(struct decoder *d, const char *reason, struct span path);
/* Resolves the record's first (TEXT_BASE) or second (TEXT_BASE2) object into `out`. */
struct span decode_path(struct decoder *d, const struct record *r, enum wire_text base, bool follow,
                        struct buf *out);

/* decode_process.c */
struct process *process_add(struct decoder *d, uint32_t pid, const struct process *parent);
void process_free(void *process);
void process_flush_exit(struct decoder *d);
void process_end_all(struct decoder *d);
void decode_fork(struct decoder *d, const struct record *r, struct process *p);
void decode_piece(const struct record *r, struct process *p);
void decode_answer(struct decoder *d, const struct record *r, struct process *p);
void decode_exec(struct decoder *d, struct record *r, struct process *p);
void decode_exit(struct decoder *d, const struct record *r, struct process *p);
void decode_crash(struct decoder *d, const struct record *r, struct process *p);
void decode_kill(struct decoder *d, const struct record *r);
void decode_pipe(struct decoder *d, const struct record *r);
void decode_redirect(struct decoder *d, struct record *r, struct process *p, int fd);

/* decode_open.c */
void decode_open(struct decoder *d, struct record *r, struct process *p);
void decode_memfd(struct decoder *d, struct record *r, struct process *p);
/*
 * Completes and emits a file.read or process.exec of the regular file at the event's path. `r`
 * describes that file, or is NULL.
 */
void decode_use(struct decoder *d, struct event *e, struct record *r);

/* decode_change.c */
void decode_change(struct decoder *d, struct record *r, struct process *p);
void decode_before_rename(struct decoder *d, const struct record *r);
/* Sets `d->path` to what a call such as chmod acts on; false when that has no name. */
bool decode_object(struct decoder *d, struct record *r);

/* decode_net.c */
void decode_socket(struct decoder *d, const struct record *r);
void decode_settled(struct decoder *d, const struct record *r);
void sockets_end_all(struct decoder *d);

/* decode_input.c */
void decode_input(struct decoder *d, const struct record *r, struct process *p, struct span answer);
void inputs_fork(struct decoder *d, const struct record *r, struct process *p,
                 struct process *child);
void inputs_exec(struct decoder *d, const struct record *r, struct process *p, struct span argv);
/* Logs the folders and links on the way to one of the record's objects, and the object itself. */
void inputs_probe(struct decoder *d, const struct record *r, enum wire_text base);
void inputs_name(void *decoder, struct span path, const struct stat *st, struct span target);
/* Without `always`, only when enough of the log, or of time, has gathered. */
void inputs_flush(struct decoder *d, bool always);

/* closing.c */
void closing_check(struct decoder *d);

/* series.c */
void series_take_spawn(struct decoder *d, const struct record *r);
/* The tree has just learnt what `path` held at the last cut. */
void series_note_original(struct decoder *d, struct span path);
