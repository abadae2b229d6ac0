/*
 * Boxes: sandboxes that outlive one command. A background process keeps each running box, and
 * these calls ask it, starting it first if need be. They block, and any thread may make them.
 * A box runs one command at a time; further ones, and `put` and `get`, wait their turn.
 *
 * Failures that a front end may want to tell apart:
 *     -EINVAL  a malformed name        -ENOENT  no such box or snapshot in this scope
 *     -EEXIST  the name is taken       -EBUSY   the box is paused, or too many commands wait
 */
#pragma once

#include "runner/run.h"

enum {
    BOX_NAME_MAX = 64 /* of letters, digits, '.', '_' and '-', starting with a letter or digit */
};

/* Whose boxes and snapshots are meant, and who acts. Scopes share nothing. All is borrowed. */
struct box_caller {
    struct store *store;
    const char *scope;     /* a tenant, named as a box is; NULL for the store owner's own */
    const char *principal; /* as authenticated, and sealed; by default the store's owner */
};

struct box_spec {
    const struct policy *policy; /* for the box's life; its timeout holds for each command */
    bool empty_workspace;        /* the job gets an empty /workspace, and no folder of the host */
    /* A snapshot, or NULL. It sets the workspace and the image, and the policy if that is NULL. */
    const char *from;
    char *const *environment; /* the caller's, of which the box keeps a few; may be NULL */
    json_t *labels;           /* sealed into each of its tapes; may be NULL */
    json_t *details;          /* further facts to seal into each; may be NULL */
    int64_t expire_ns;        /* it is removed when unused for this long; 0: a day; -1: never */
};

int box_create(const struct box_caller *caller, const char *name, const struct box_spec *spec,
               struct error *err);

/*
 * Runs a command, as run_job does. Of the request it heeds `argv`, `id`, `labels`, `details`,
 * `traceparent`, `stdio`, `allow_terminal`, `own_process` and `cancel_fd`; and of `policy`, if that
 * is set, only a timeout shorter than the box's. What the command leaves running lives on.
 */
int box_exec(const struct box_caller *caller, const char *name, const struct run_request *request,
             struct run_outcome *out, struct error *err);

/*
 * Each is a run too, made with the job's own rights. `path` is in the box, absolute or from the
 * workspace; folders on the way to it are made. `out` may be NULL. -EIO: the box refused,
 * and if the run exited, its status is the errno.
 */
int box_put_bytes(const struct box_caller *caller, const char *name, const char *path,
                  struct span bytes, mode_t mode, struct run_outcome *out, struct error *err);
/* The same from the start of a regular file; a new one gets the mode 0644. */
int box_put_file(const struct box_caller *caller, const char *name, const char *path, int fd,
                 struct run_outcome *out, struct error *err);
/* Has one regular file read, for its tape; -EFBIG past `max_bytes`, -EISDIR for a folder. */
int box_record_file(const struct box_caller *caller, const char *name, const char *path,
                    uint64_t max_bytes, struct run_outcome *out, struct error *err);
/* A file or a whole folder of the host, which becomes `path` or `host_path`. */
int box_put(const struct box_caller *caller, const char *name, const char *host_path,
            const char *path, struct run_outcome *out, struct error *err);
int box_get(const struct box_caller *caller, const char *name, const char *path,
            const char *host_path, struct run_outcome *out, struct error *err);

int box_pause(const struct box_caller *caller, const char *name, struct error *err);
int box_resume(const struct box_caller *caller, const char *name, struct error *err);
/* Freezes the box's files, not its processes, under a name. */
int box_snapshot(const struct box_caller *caller, const char *name, const char *snapshot,
                 struct error *err);
/* Ends its processes and seals its last tape. Its files stay, and its next use starts it again. */
int box_stop(const struct box_caller *caller, const char *name, struct error *err);
/* Stops it and removes its files. Its tapes stay. */
int box_remove(const struct box_caller *caller, const char *name, struct error *err);
int box_remove_snapshot(const struct box_caller *caller, const char *snapshot, struct error *err);

/*
 * A new object with "name", "state" (running, paused or stopped), "principal", "workspace", "from",
 * "labels", "details", "policy", "empty_workspace", "created", "used", "expires", "runs", "bytes"
 * and "last", a citation.
 */
int box_describe(const struct box_caller *caller, const char *name, json_t **out,
                 struct error *err);
/* New arrays of such objects, by name. A snapshot's "state" is "snapshot", and "from" its box. */
int box_list(const struct box_caller *caller, json_t **out, struct error *err);
int box_list_snapshots(const struct box_caller *caller, json_t **out, struct error *err);
