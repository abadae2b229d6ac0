/* What the runner's side knows of a sandbox. Private to this folder. */
#pragma once

#include "runner/namespace/disk.h"
#include "runner/namespace/scratch.h"
#include "runner/namespace/view.h"

struct sandbox {
    struct identity id;
    struct view view;
    struct scratch scratch;
    struct recorder_target target;
    struct recorder_place *places;
    struct disk_meter *meter;
    struct strlist read_only; /* the mount points that are no places */
    struct strlist notes;
    int landlock_version;
    int failed_mount;  /* the index of the one that stopped the start, or 0 */
    _Atomic bool over; /* every process is gone */
    pid_t init_pid;
    int init_fd; /* a pidfd */
    int control_fd;
    int gate_fd;
    int terminal_fd;
    int mount_namespace_fd; /* keeps the job's tree whole after init is gone */
    int net_namespace_fd;
    int user_namespace_fd; /* -1 for root, whom modes do not bind anyway */
};

/* Starts init and takes it as far as the job's exec. `copy` forces a private workspace. */
int sandbox_start(struct sandbox *s, const struct sandbox_spec *spec, bool copy, struct error *err);

/*
 * For struct recorder_target; the context is the sandbox.
 * If this fails, or the folder holds a mount, the job's own rename says EXDEV.
 */
void sandbox_before_folder_rename(void *context, const char *path);
