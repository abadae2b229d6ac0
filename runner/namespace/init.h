/*
 * The sandbox's own two processes. Both are raw forks of a program with threads, so their code
 * allocates nothing and takes no lock. It fails with error_fail, naming only the action: the
 * runner adds the errno's text.
 */
#pragma once

#include <linux/capability.h>

#include "runner/namespace/view.h"

/* All that a job holds even as root: enough to own files and to act as the image's users. */
#define ROOT_CAPABILITIES \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID | \
     1U << CAP_KILL | 1U << CAP_SETGID | 1U << CAP_SETUID)

struct launch {
    const struct sandbox_spec *spec;
    const struct view *view;
    const struct identity *id;
    const char *scratch_path;
    struct sock_fprog filter;
    char **shell_argv; /* "/bin/sh", a free slot, and the job's arguments */
    bool cores_leave;  /* the host hands core dumps to a program of its own */
    int user_fd;       /* the user namespace to enter, or -1 if init is born in it */
    int control_fd;    /* between the runner and init */
    int gate_fd;       /* between the runner and the job, until its exec */
};

_Noreturn void init_main(struct launch *l);
_Noreturn void job_main(const struct launch *l, int terminal_fd);

/* Mounts the empty stage, makes it the current folder, and returns a descriptor for it. */
int mounts_make_stage(struct error *err);
/* Builds the job's tree from the filled stage, and makes it the root. */
int mounts_build(const struct launch *l, int *failed_mount, struct error *err);
/* A shell that goes by the mode then tries the exec, which the mount refuses and the tape shows. */
#define COVER_MODE 0111

/* While building: lays a file that can be neither read nor run over another. */
int mounts_cover(int target_fd);

/* Covers the programs that the policy forbids; `root_fd` is the job's root. */
int programs_forbid(const struct launch *l, int root_fd, struct error *err);
/* Finds the command as a shell would; a negative errno when there is nothing to run. */
int programs_find(const char *command, char *const *envp, char *path, size_t size);

/* The kernel's Landlock version, or 0 if it has none that allows moves between folders. */
int landlock_version(void);
int landlock_confine(const struct view *v, int version, struct error *err);
