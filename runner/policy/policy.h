/* All that a job may do and use: built from defaults, then a policy file, then flags. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/strlist.h"
#include "recorder/recorder.h"

enum limit_kind {
    LIMIT_TIMEOUT, /* milliseconds */
    LIMIT_MEMORY,  /* bytes */
    LIMIT_CPUS,    /* thousandths of a CPU */
    LIMIT_PIDS,
    LIMIT_DISK,    /* bytes that the job writes */
    LIMIT_OUTPUT,  /* bytes of standard output and error */
    LIMIT_CONTENT, /* bytes of content on the tape */
    LIMIT_UPLOAD,  /* bytes sent through the gateway */
    LIMIT_KINDS,
};

struct limit {
    uint64_t value; /* 0 for no limit */
    bool asked;     /* by the user, so that failing to enforce it stops the run */
};

enum isolation {
    ISOLATION_NAMESPACE,
    ISOLATION_MICROVM,
};

struct policy_secret {
    char *name;
    struct strlist hosts; /* empty: the job gets the value itself */
};

struct policy {
    struct limit limits[LIMIT_KINDS];
    enum isolation isolation;
    enum sensor_kind sensor;
    bool audit; /* --record audit */
    bool allow_emulation;
    bool user_root;
    char *image;
    char *kernel;              /* absolute; NULL for the distribution's */
    char *workspace;           /* absolute; NULL for the current folder */
    struct strlist read;       /* absolute paths to expose */
    struct strlist hide;       /* absolute paths to hide */
    struct strlist env;        /* NAME, or NAME=VALUE */
    struct strlist no_content; /* globs */
    struct strlist no_exec;    /* programs that may not be run: names or absolute paths */
    struct policy_secret *secrets;
    size_t secret_count;
    struct network_rules *network; /* never NULL; see runner/policy/network.h */
};

void policy_init(struct policy *p); /* the defaults */
void policy_free(struct policy *p); /* also serves AUTO */

/*
 * Applies one flag of `run`, named without its dashes; -ENOENT if it is no part of a policy.
 * `value` is NULL for a switch. The error names the flag.
 */
int policy_set_flag(struct policy *p, const char *flag, const char *value, struct error *err);
/* Applies a policy file. The error names the file and line; `p` may then be half changed. */
int policy_load(struct policy *p, const char *path, struct error *err);
/* The same for text, such as a tape's. `name` is for errors. It reads no other file. */
int policy_parse(struct policy *p, struct span text, const char *name, struct error *err);
/*
 * Call after the last file and flag. Anchors a file's relative `read` and `hide` paths at the
 * workspace, and refuses settings that contradict each other.
 */
int policy_validate(struct policy *p, struct error *err);

/* Appends the canonical policy file, which loads back to the same policy. */
void policy_format(const struct policy *p, struct buf *out);
const char *policy_limit_name(enum limit_kind kind); /* as its flag and limit.hit name it */
/* Appends an amount as its flag takes it, exactly: "90s", "512M", "1.5", or "none" for 0. */
void policy_format_limit(enum limit_kind kind, uint64_t value, struct buf *out);
uint64_t policy_default_limit(enum limit_kind kind);

/* Puts NAME=VALUE, or with a NULL `value` NAME, in the place of that variable's earlier entry. */
void policy_put_variable(struct strlist *variables, const char *name, const char *value);
