/* What the formats share: a pass over the events that knows who each process is. */
#pragma once

#include "base/map.h"
#include "store/export/export.h"

/* A process as of the present event. Text is masked. */
struct actor {
    uint32_t process, pid;
    int64_t since_ns; /* its start, or its latest exec */
    bool exited;
    struct buf path;    /* of its program; its parent's until it runs one */
    struct buf command; /* a shell line, escaped, and cut past 32 KiB */
};

enum {
    EXPORTER_REMEMBERED_EXITS =
        256 /* a version of a file may be recorded after its writer's exit */
};

/* Start from { .job = job }. */
struct exporter {
    const struct export_job *job;
    struct buf text; /* output that waits to be written */
    struct map actors;
    uint32_t exits[EXPORTER_REMEMBERED_EXITS];
    size_t exit_count;
};

/* The event is masked. `actor` is its process as it was before it, and NULL if it has none. */
typedef void exporter_fn(struct exporter *s, const struct event *e, const struct actor *actor,
                         void *context);

int exporter_events(struct exporter *s, exporter_fn *visit, void *context, struct error *err);
const struct actor *exporter_actor(const struct exporter *s,
                                   uint32_t process);     /* NULL if unknown */
void exporter_command(struct buf *out, struct span argv); /* appends it as `command` has it */

/* Writes `text` out, once there is enough of it or when `all` is set. */
int exporter_flush(struct exporter *s, bool all, struct error *err);
void exporter_free(struct exporter *s); /* also serves AUTO */

/* Appends "name":"text" to an open JSON object, with its comma; nothing for absent text. */
void exporter_member(struct buf *out, const char *name, struct span text);
