/*
 * Turns the records of either sensor into events, and keeps the content of files. One thread at
 * a time may use it.
 */
#pragma once

#include "base/map.h"
#include "recorder/record.h"
#include "recorder/recorder.h"

struct decoder;

/* `first_pid` is the waiting process as the job sees it. The arguments must outlive the decoder. */
struct decoder *decoder_new(const struct recorder_options *options,
                            const struct recorder_target *target, struct sink *sink,
                            uint32_t first_pid);
void decoder_free(struct decoder *d);

/* Closes the record's descriptor, unless it keeps it. */
void decoder_take(struct decoder *d, struct record *r);

/* The job is held before a call, and all earlier records are in: saves what the call may destroy.
 */
void decoder_before_call(struct decoder *d, struct record *r);
/* The same, before an open of the file with this identity. */
void decoder_before_open(struct decoder *d, dev_t device, ino_t inode);

struct identity {
    uint64_t device, inode;
};

/* Whether any file, or this file, may hold bytes that are in no version yet. */
bool decoder_has_unsaved(const struct decoder *d);
bool decoder_is_unsaved(const struct decoder *d, dev_t device, ino_t inode);
/* Adds the identities of all such files to `out`, as keys. */
void decoder_list_unsaved(const struct decoder *d, struct map *out);

/*
 * Readable when a file was closed that the sensor does not follow; then call decoder_take_closes.
 * `pid` is the process that the sensor has stopped, or 0.
 */
int decoder_close_fd(const struct decoder *d);
void decoder_take_closes(struct decoder *d, uint32_t pid);
/* Once all is decoded: the descriptor becomes the caller's, since its close may take 10 ms. */
int decoder_yield_close_fd(struct decoder *d);

/* For a sensor that sees no writes: credits the process with changes to the files that it holds. */
void decoder_infer_writes(struct decoder *d, uint32_t pid);

void decoder_denied(struct decoder *d, uint32_t pid, const struct seccomp_data *call, int errnum);
void decoder_lost(struct decoder *d, const char *reason, uint64_t count);

/* Emits what was waiting to see whether a close would follow. */
void decoder_flush(struct decoder *d);
/* Call often: puts gathered inputs on the tape when they are due. */
void decoder_tick(struct decoder *d);
bool decoder_attribute(struct decoder *d, int protocol, uint16_t port, struct event *e);

/* The job is gone: the last versions, the closing check and the packages. */
void decoder_finish(struct decoder *d);
/* Notes that the inputs for replay are not whole. `reason` is a constant. */
void decoder_cut_inputs(struct decoder *d, const char *reason);
/* Why the inputs for replay are not whole, or NULL. */
const char *decoder_inputs_cut(const struct decoder *d);
/* 0, or the negative errno with which the sink first failed. */
int decoder_failure(const struct decoder *d);

/* As their namesakes in recorder/series.h. */
void decoder_cut_begin(struct decoder *d);
void decoder_cut_end(struct decoder *d);
const struct tree *decoder_tree(const struct decoder *d);
