/* Events as people read them, and the filters that every front end offers. */
#pragma once

#include "base/buf.h"
#include "base/strlist.h"
#include "base/units.h"
#include "store/tape.h"

/* The name of a kind; "kind.77" for one that this version does not know. */
struct unit_text event_kind_text(unsigned kind);

/* Appends untrusted bytes with token shapes masked and control characters escaped. */
void describe_text(struct buf *out, struct span text);
/* The same for a path, relative to `workspace` (which may be NULL) when it lies in it. */
void describe_path(struct buf *out, struct span path, const char *workspace);
/* Appends what the event says beyond its kind, process and result, as one safe line. */
void describe_event(struct buf *out, const struct event *e, const char *workspace);
/* Appends host:port, address:port or [address]:port, unescaped; a port of 0 is left out. */
void describe_peer(struct buf *out, struct span host, struct span address, int64_t port);

/* For `python3.11 -u dir/job.py`, "job.py". Empty unless the program is a known interpreter. */
struct span argv_script(struct span argv);
/* Whether a path is among what every program reads: libraries, headers, locales, /proc. */
bool path_is_routine(struct span path, const char *workspace);
/* A read of such a path, a search that found nothing there, or the recorder's bookkeeping. */
bool event_is_routine(const struct event *e, const char *workspace);
/* The sandbox refused it: a denied call or destination, or a file that is out of bounds. */
bool event_is_denial(const struct event *e);
/* A failed call, a denial, a crash, an exit that is not 0, a limit or a gap. */
bool event_is_failure(const struct event *e);

/* A zeroed filter lets all pass. Each member narrows; several values of one are alternatives. */
struct event_filter {
    uint64_t kinds;       /* of EVENT_BIT; 0 for all */
    struct strlist paths; /* globs for `path` and `to` */
    uint32_t pid;
    uint32_t process;
    bool failed;
};

/* Takes a kind's name or a prefix, or several with commas; fails on one that fits no kind. */
int event_filter_add_kinds(struct event_filter *f, const char *names, struct error *err);
/* A glob without a leading slash matches from any folder down; "./" stands for the workspace. */
void event_filter_add_path(struct event_filter *f, const char *glob, const char *workspace);
bool event_filter_passes(const struct event_filter *f, const struct event *e);
void event_filter_free(struct event_filter *f); /* also serves AUTO */
