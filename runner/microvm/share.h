/*
 * What a guest is shown of the host: the very tree that the namespace sandbox would give the job,
 * with its masks, made read-only. No process is left in it.
 */
#pragma once

#include "runner/backend.h"
#include "runner/namespace/identity.h"

struct share {
    struct policy policy; /* borrows all but `hide` */
    struct sandbox *sandbox;
    struct identity id; /* of the job, were it run on the host */
    int tree_fd;        /* a detached copy of the sandbox's mounts */
    uid_t uid;          /* what the guest calls the job's user and group */
    gid_t gid;
};

/* `hidden` is one more path to leave out. `out` is to be closed even on failure. */
int share_open(const struct backend_job *job, const char *hidden, struct share *out,
               struct error *err);
void share_close(struct share *s); /* accepts a zeroed one */

/* A socket of a network that has only loopback, and on it nothing but our own sockets. */
int share_socket(const struct share *s, int domain, int type, struct error *err);

/* Whether the job is root over the files of several users. */
static inline bool share_reads_all(const struct share *s)
{
    return s->id.has_range && s->id.is_root;
}
