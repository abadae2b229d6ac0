/* Reads one tape, which may come from anyone and may still be growing. */
#pragma once

#include "store/event.h"
#include "store/run_info.h"
#include "store/store.h"

struct tape;
struct tape_cursor;

/* `name` is an ID, a unique prefix, "last", a citation or a path. */
int tape_open(struct store *store, const char *name, struct tape **out, struct error *err);
void tape_free(struct tape *t);
DEFINE_DROP(tape_drop, struct tape *, tape_free)

const char *tape_path(const struct tape *t);
const struct run_start *tape_start(const struct tape *t);
const struct run_end *
tape_end(const struct tape *t);                  /* of an unsealed tape: running, interrupted */
const char *tape_citation(const struct tape *t); /* NULL when unsealed */
uint64_t tape_event_count(const struct tape *t);

/* A cursor at the first event whose `seq` is at least `from_seq`. Seeking costs one block. */
int tape_events(struct tape *t, uint64_t from_seq, struct tape_cursor **out, struct error *err);
/* 1 with an event that is valid until the next call, 0 at the end, or a negative errno. */
int tape_next(struct tape_cursor *c, struct event *out, struct error *err);
void tape_cursor_free(struct tape_cursor *c);
DEFINE_DROP(tape_cursor_drop, struct tape_cursor *, tape_cursor_free)

/* Gets each piece in order; NULL `data` is a run of `len` zeros. Nonzero ends the reading. */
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
