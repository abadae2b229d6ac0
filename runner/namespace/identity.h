/* Who the job is, inside and on the host, and the user namespaces that make it so. */
#pragma once

#include <sys/stat.h>

#include "runner/namespace/sandbox.h"

struct identity {
    bool privileged; /* we are the host's root, and mount from outside the job's user namespace */
    bool for_root;   /* and the job has IDs of its own, because root asked for it */
    bool is_root;    /* inside, with the few capabilities that package managers need */
    bool has_range;  /* the IDs below SANDBOX_ID_COUNT all exist inside */
    uid_t uid;       /* as the job sees them */
    gid_t gid;
    uid_t host_uid; /* as we see them */
    gid_t host_gid;
    gid_t groups[64]; /* under sudo, the invoking user's further groups */
    int group_count;
};

bool identity_is_privileged(void);
int identity_choose(const struct sandbox_spec *spec, struct identity *out, struct error *err);

/* These need privilege, and return a descriptor. The job's user namespace: */
int identity_namespace(const struct identity *id, struct error *err);
/* A detached read-only mount of `path`, in which what its owner has is the job's. */
int identity_mapped_mount(const struct identity *id, const char *path, const struct stat *st);

/*
 * Calls `work` from within a user and a network namespace (-1 for our own), sharing our memory and
 * descriptors, and returns its result. In the job's user namespace, modes do not bind its owner.
 */
int identity_call(int user_fd, int net_fd, int (*work)(void *argument), void *argument);

/* As root: whether the job would be granted `right`, as for access(2), to the file behind `fd`. */
bool identity_has_right(const struct identity *id, int fd, int right);

/* Fills `err` with why this host refused a namespace with `errnum`, and what to do about it. */
int identity_explain_refusal(int errnum, struct error *err);
bool identity_in_container(void);
bool identity_apparmor_restricts(void);
