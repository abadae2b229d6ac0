/*
 * Reads one tape, which may come from anyone and may still be growing. A tape and its cursors
 * belong to one thread at a time, and its store must outlive it. Damage is -EBADMSG.
 */
#pragma once

#include "store/event.h"
#include "store/key.h"
#include "store/run_info.h"
#include "store/store.h"

struct tape;
struct tape_cursor;

/* A kind within a set of kinds. All from 63 up share one bit. */
#define EVENT_BIT(kind) (UINT64_C(1) << ((unsigned)(kind) < 63 ? (unsigned)(kind) : 63))

/* `name` is an ID, a unique prefix, "last", a citation or a path. */
int tape_open(struct store *store, const char *name, struct tape **out, struct error *err);
void tape_free(struct tape *t);
DEFINE_DROP(tape_drop, struct tape *, tape_free)

const char *tape_path(const struct tape *t);
const struct run_start *tape_start(const struct tape *t);
/* An unsealed tape is running or interrupted, and lasts until its latest event. */
const struct run_end *tape_end(const struct tape *t);
/* From its start to its end or last event. Longer than the job's duration, by the set-up. */
int64_t tape_span_ns(const struct tape *t);
const char *tape_citation(const struct tape *t); /* NULL when unsealed */
uint64_t tape_event_count(const struct tape *t);
struct store *tape_store(const struct tape *t);

/* The hash of the start record, where the chain begins. */
const struct hash *tape_start_digest(const struct tape *t);
/* What the seal claims, unchecked: see verify.h. NULL when unsealed. */
const struct hash *tape_digest(const struct tape *t);
const struct public_key *tape_signer(const struct tape *t);

/*
 * Catches up with a running tape: its end, citation and count change, and a cursor that had reached
 * the end goes on. Returns 1 if anything is new, otherwise 0 or a negative errno.
 */
int tape_refresh(struct tape *t, struct error *err);
/* From any thread: reading fails with -ECANCELED from now on. */
void tape_interrupt(struct tape *t);
/* The `seq` of the last event at or before a time since the epoch; 0 if none. Costs one block. */
int tape_seq_at(struct tape *t, int64_t time_ns, uint64_t *seq, struct error *err);

/* A cursor at the first event whose `seq` is at least `from_seq`. Seeking costs one block. */
int tape_events(struct tape *t, uint64_t from_seq, struct tape_cursor **out, struct error *err);
/* 1 with an event that is valid until the next call, 0 at the end, or a negative errno. */
int tape_next(struct tape_cursor *c, struct event *out, struct error *err);
/* From now on gives only these kinds, a sum of EVENT_BIT, and skips blocks that hold none. */
void tape_cursor_only(struct tape_cursor *c, uint64_t kinds);
/* Moves the cursor in either direction; within the block it is in, that costs nothing. */
void tape_cursor_seek(struct tape_cursor *c, uint64_t seq);
void tape_cursor_free(struct tape_cursor *c);
DEFINE_DROP(tape_cursor_drop, struct tape_cursor *, tape_cursor_free)

/*
 * Gets each piece in order; NULL `data` is a run of `len` zeros. Nonzero ends the reading and is
 * its result.
 */
typedef int tape_piece_fn(void *context, const void *data, size_t len);

/*
 * Streams content, and checks it against its hash: -EBADMSG if it is altered, -ENODATA if it was
 * never kept, was erased or is missing from the store.
 */
int tape_content(struct tape *t, const struct content_ref *ref, tape_piece_fn *piece, void *context,
                 struct error *err);
/* Appends at most the first `max_bytes`. */
int tape_content_read(struct tape *t, const struct content_ref *ref, size_t max_bytes,
                      struct buf *out, struct error *err);

/* Streams what the job wrote to, or read from, the streams in `kinds`, such as
 * EVENT_BIT(EV_IO_STDOUT). */
int tape_output(struct tape *t, uint64_t kinds, tape_piece_fn *piece, void *context,
                struct error *err);
/* Appends at most the first `max_bytes` of it. */
int tape_output_read(struct tape *t, uint64_t kinds, size_t max_bytes, struct buf *out,
                     struct error *err);
