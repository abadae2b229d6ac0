/* What keeps a run from being replayed exactly, as its events tell. The events are untrusted. */
#pragma once

#include "base/map.h"
#include "store/sink.h"

enum obstacle_kind {
    OBSTACLE_NONE,
    OBSTACLE_GAP,
    OBSTACLE_REDACTED, /* the job took in a secret, of which the tape has a placeholder */
    OBSTACLE_NOT_KEPT, /* an input of which the tape has only the hash */
    OBSTACLE_RELAYED,  /* bytes from a server that were only counted */
};

/* A zeroed one has seen no event. */
struct obstacle_finder {
    struct map inspected; /* connections that carried HTTP */
};

/* Takes each event in order. */
enum obstacle_kind obstacle_in(struct obstacle_finder *f, const struct event *e);
void obstacle_finder_free(struct obstacle_finder *f); /* also serves AUTO */
const char *obstacle_text(enum obstacle_kind kind);

/* Whether the event's content is something that the job took in, and a replay must supply. */
bool event_is_input(const struct event *e);

/* A sink that passes all on to another, and notes the first obstacle. */
struct obstacle_sink;

struct obstacle_sink *obstacle_sink_new(struct sink *next);
struct sink *obstacle_sink(struct obstacle_sink *s);
enum obstacle_kind obstacle_sink_first(struct obstacle_sink *s);
void obstacle_sink_free(struct obstacle_sink *s); /* accepts NULL */
