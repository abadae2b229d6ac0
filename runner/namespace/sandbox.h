/* The namespace sandbox: mounts, identity, seccomp, Landlock and init around one job. */
#pragma once

#include <jansson.h>

#include "recorder/recorder.h"
#include "runner/policy/policy.h"
#include "store/store.h"

struct sandbox;

/* The cgroups that init, and so the job, starts in. */
struct sandbox_cgroups {
    int unified_fd;   /* a v2 folder, or -1 */
    int tasks_fds[4]; /* v1 `tasks` files, open for writing */
    size_t tasks_count;
};

/*
 * Root's jobs have the host's IDs from here on. A root folder that belongs to this ID has its
 * files' owners shifted likewise; in any other, what the folder's owner has is the job's own.
 */
#define SANDBOX_ID_BASE 1900000000U
#define SANDBOX_ID_COUNT 65536U

/*
 * A folder that is the job's "/", in place of the host's system, toolchains and Git settings. It is
 * never changed, and its links lead nowhere outside it. What it has at HOME, /tmp, /var/tmp and
 * /run is their first content; the rest is read-only, unless the policy makes the job root.
 */
struct sandbox_root {
    const char *folder; /* absolute; NULL for the host's system */
    /*
     * The folder is a copy of all that an earlier job saw. Its /sys, /dev/shm, accounts and host
     * names stand as they are, and the policy's `read` and `hide` are not applied.
     */
    bool verbatim;
    bool host_system; /* with `verbatim`: the host's system folders cover the folder's */
    const struct strlist *read_only; /* its paths that stay so within a writable one, or NULL */
    const char *user_name; /* NULL for the usual user; else the job has this name and these IDs */
    uid_t uid;             /* 0 only if the policy makes the job root */
    gid_t gid;
    /* What the job would otherwise inherit. They hold only if `stack_bytes` is not 0. */
    mode_t umask;
    uint64_t stack_bytes;
};

struct sandbox_spec {
    const struct policy *policy;
    const struct store_owner *owner; /* the job acts as this user, but never as the host's root */
    const char *store_path;          /* hidden from the job */
    const char *workspace;           /* absolute, links resolved */
    const char *workspace_source;    /* a folder to show there instead of the host's, or NULL */
    struct sandbox_root root;
    const char *cwd; /* where the job starts */
    char *const *argv;
    char *const *envp; /* complete; the toolchains that its PATH points into are exposed */
    /*
     * Standard input, output and error. Where one is -1, the job gets a terminal of the sandbox's
     * own devpts as that descriptor and as its controlling terminal.
     */
    int stdio[3];
    struct recorder_filters filters;
    /* Files that replace those of the system, such as /etc/resolv.conf. */
    const struct sandbox_file *files;
    size_t file_count;
    const struct sandbox_cgroups *cgroups; /* may be NULL */
    /* Work for the time in which init mounts, or NULL. A second attempt calls it again. */
    void (*meanwhile)(void *context);
    void *context;
};

struct sandbox_file {
    const char *path;
    struct span content;
};

#define SANDBOX_HOST_NAME "sandtape"

/* What the job's user is called, for USER and LOGNAME. */
const char *sandbox_user_name(const struct store_owner *owner);

/*
 * Sets all up, and leaves the job confined and waiting just before its exec. The job's HOME, an
 * empty folder, is where `envp` says. The job dies when the calling thread ends.
 */
int sandbox_create(const struct sandbox_spec *spec, struct sandbox **out, struct error *err);
const struct recorder_target *sandbox_target(const struct sandbox *s);
int sandbox_terminal_fd(const struct sandbox *s); /* the master side, or -1 */
/* A new object for the tape's details. Its "notes" are sentences that the user should see. */
json_t *sandbox_describe(const struct sandbox *s);

/* A socket made inside the job's network namespace, unbound. */
int sandbox_socket(struct sandbox *s, int domain, int type, int protocol, struct error *err);

int sandbox_release(struct sandbox *s, struct error *err);

/* What init reports of the job's first process. */
struct sandbox_report {
    int wait_status; /* as from waitpid: exited, killed or stopped */
    int exec_errno;  /* nonzero when the command could not be started */
};

/* Readable when a report is waiting, or init is gone. */
int sandbox_report_fd(const struct sandbox *s);
int sandbox_read_report(struct sandbox *s, struct sandbox_report *out); /* -EPIPE: init is gone */

/* Signals the process group of the job's first process. */
void sandbox_signal(struct sandbox *s, int signal);
/* Kills all that is left, without waiting. Any thread may call it. */
void sandbox_kill(struct sandbox *s);
/* Returns once every process of the sandbox is gone. */
void sandbox_wait(struct sandbox *s);

/* What the job's writes now take. Poll it from one thread: it measures only as often as is cheap.
 */
uint64_t sandbox_disk_bytes(const struct sandbox *s);
/* Once a root job is gone: lists in `details` what it left with another owner or group. */
void sandbox_list_owners(const struct sandbox *s, json_t *details);
/* Whether the host has `path`, no credential, and the job not; if so, appends the flag for it. */
bool sandbox_hides(const struct sandbox *s, const char *path, struct buf *flag);

void sandbox_free(struct sandbox *s); /* accepts NULL; kills, waits, and leaves nothing behind */
