/*
 * Runs QEMU or virtiofsd as the job's user on the host, in user, mount, PID, network, IPC and UTS
 * namespaces of its own. It sees the system's programs and libraries, read-only, and can write
 * nowhere but to the descriptors that it is given. It dies when the calling thread ends.
 */
#pragma once

#include "runner/microvm/share.h"

#define JAIL_SHARE "/share"

enum {
    JAIL_FIRST_FD = 3,
    JAIL_MAX_FDS = 8,
};

struct jail_spec {
    char *const *argv;
    char *variable; /* its whole environment, or NULL */
    const struct share *share;
    bool serves_share; /* it has the share at JAIL_SHARE, and may chroot to it */
    bool uses_kvm;
    int log_fd;            /* its standard output and error */
    int fds[JAIL_MAX_FDS]; /* which it gets from JAIL_FIRST_FD on */
    size_t fd_count;
};

/* Returns a pidfd for the process, a child of the caller, once the program has started. */
int jail_start(const struct jail_spec *spec, struct error *err);
