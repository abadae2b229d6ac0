/*
 * Records one job: processes, files and their versions, sockets and denied calls. It works on
 * threads of its own, which block every signal, and writes to a sink.
 */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/strlist.h"
#include "store/sink.h"

struct recorder;

enum sensor_kind {
    SENSOR_AUTO,
    SENSOR_EBPF,
    SENSOR_PTRACE,
};

/*
 * A place where the job can write. All else that holds regular files must be read-only to it.
 * Places may nest, and then the innermost counts.
 */
struct recorder_place {
    const char *path; /* as the job sees it */
    /*
     * The same folder, live, on a file system that only this job uses, through a mount that the
     * job does not use. It still works once the job is gone.
     */
    int live_fd;
    int pristine_fd; /* the folder as the job first saw it, masks applied; -1 if it was empty */
    int upper_fd;    /* holds a name for all that changed: the overlay's upper folder, or live */
};

/* The job, confined and waiting just before its first exec. Descriptors stay the caller's. */
struct recorder_target {
    pid_t pid;     /* of that process, as the recorder sees it */
    int root_fd;   /* the job's root folder, with its mounts */
    int notify_fd; /* the listener of its seccomp filter */
    int cgroup_fd; /* a cgroup v2 folder that holds it; -1 if there is none (ptrace only) */
    uid_t uid;     /* the job's user and group, as the recorder sees them */
    gid_t gid;
    const struct recorder_place *places;
    size_t place_count;
    const struct strlist *read_only; /* other mount points, which may lie in a place; or NULL */
    /* The errno that answers a call which the filter refused; 0 feigns success. */
    int (*denial_errno)(const struct seccomp_data *call);
    /*
     * Called by the ptrace sensor just before the job renames a folder from before the run, which
     * an ordinary user's overlay cannot do unaided. May be NULL.
     */
    void (*before_folder_rename)(void *context, const char *path);
    /*
     * Whether the job has the right (R_OK or X_OK) to the file behind an O_PATH descriptor. It is
     * slow, and NULL where the recorder can read no more than the job.
     */
    bool (*has_right)(void *context, int fd, int right);
    void *context;
};

/* What the network's owner says of a destination that is not plain loopback to the recorder. */
struct recorder_route {
    bool handled;        /* the gateway records this itself, if it reaches the gateway */
    const char *verdict; /* "allowed", "denied" or "local" */
    char host[256];      /* the name behind the address, or "" */
    char rule[256];
};

struct recorder_options {
    enum sensor_kind sensor;
    bool audit;                       /* keep only hashes of system files, and no inputs */
    const struct strlist *no_content; /* globs of files of which only hashes are kept, or NULL */
    /*
     * Called on a recorder thread for each IP destination, with `route` preset to local for
     * loopback and denied for the rest. It must not call the recorder. May be NULL.
     */
    void (*route)(void *context, const struct sockaddr *to, int protocol,
                  struct recorder_route *route);
    void *route_context;
    /* Inputs to serve in place of the real ones, or NULL. Only the ptrace sensor can. */
    struct answers *answers;
    const struct recorder_series *series; /* see recorder/series.h; needs `audit`; may be NULL */
};

/* Loads the sensor. SENSOR_AUTO takes eBPF when it loads. The options must outlive the recorder. */
int recorder_open(const struct recorder_options *options, struct recorder **out, struct error *err);
enum sensor_kind recorder_sensor(const struct recorder *r);

/* What the sensor needs of the job's seccomp set-up. */
struct recorder_filters {
    const int *held_calls; /* allowed calls that must go to the listener all the same */
    size_t held_count;
    /*
     * A further filter, or NULL. Load it last: from then on, until its exec, the process may only
     * read, write, close and exit.
     */
    const struct sock_fprog *extra;
    bool fixed_addresses; /* turn address randomisation off for the job */
};

struct recorder_filters recorder_filters(const struct recorder *r);

/*
 * Starts recording; release the job afterwards. The ptrace sensor waits for the job's processes
 * with __WNOTHREAD, so it never takes the exit of a child that another thread forked.
 */
int recorder_start(struct recorder *r, const struct recorder_target *target, struct sink *sink,
                   struct error *err);

/* Becomes readable when recording has failed: end the job, and recorder_finish gives the cause. */
int recorder_failure_fd(const struct recorder *r);

/* Passes on all that the job has done so far, so that an event emitted next is in order. */
void recorder_sync(struct recorder *r);

/*
 * Sets `process` and `pid` in `e` to the process that last connected or sent from this port of
 * the job (IPPROTO_TCP or IPPROTO_UDP); false when unknown. Syncs first.
 */
bool recorder_attribute(struct recorder *r, int protocol, uint16_t source_port, struct event *e);

/* Once every process of the job is dead: the last versions and the closing check. */
int recorder_finish(struct recorder *r, struct error *err);
/* Afterwards: why the inputs for replay are not whole, or NULL if they are. */
const char *recorder_inputs_cut(const struct recorder *r);
/* These accept NULL; kill the job first. Once stopped, the recorder has no use for its target. */
void recorder_stop(struct recorder *r);
void recorder_free(struct recorder *r);
