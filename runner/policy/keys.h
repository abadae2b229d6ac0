/* Every setting of a policy, listed once. Each is a flag of `run` and a key of the policy file. */
#pragma once

#include "runner/policy/policy.h"

/* X(section, name, VALUE or NULL for a switch, help, type, member of struct policy) */
#define POLICY_KEYS(X) \
    X("limits", "timeout", "DURATION", "end the job after this long", LIMIT, \
      limits[LIMIT_TIMEOUT]) \
    X("limits", "memory", "SIZE", "memory for all its processes", LIMIT, limits[LIMIT_MEMORY]) \
    X("limits", "cpus", "N", "CPUs' worth of time, such as 2 or 0.5", LIMIT, limits[LIMIT_CPUS]) \
    X("limits", "pids", "N", "processes and threads at once", LIMIT, limits[LIMIT_PIDS]) \
    X("limits", "disk", "SIZE", "space for what it writes", LIMIT, limits[LIMIT_DISK]) \
    X("limits", "output", "SIZE", "standard output and error", LIMIT, limits[LIMIT_OUTPUT]) \
    X("limits", "content-budget", "SIZE", "content on the tape; past it, hashes and a gap", LIMIT, \
      limits[LIMIT_CONTENT]) \
    X("limits", "upload-budget", "SIZE", "bytes sent to allowed hosts", LIMIT, \
      limits[LIMIT_UPLOAD]) \
    X("sandbox", "isolation", "namespace|microvm", "how the job is confined", ISOLATION, \
      isolation) \
    X("sandbox", "allow-emulation", NULL, "accept a microVM without KVM", SWITCH, allow_emulation) \
    X("sandbox", "kernel", "PATH", "a microVM's kernel: a Debian package or a vmlinuz", FOLDER, \
      kernel) \
    X("sandbox", "image", "NAME", "use an image instead of the host's system", NAME, image) \
    X("sandbox", "user", "self|root", "be root inside an image", CHOICE, user_root) \
    X("paths", "workspace", "DIR", "the folder to work in; by default this one", FOLDER, \
      workspace) \
    X("paths", "read", "PATH", "let the job see this path too", PATHS, read) \
    X("paths", "hide", "PATH", "hide this path from the job", PATHS, hide) \
    X("environment", "env", "K[=V]", "set a variable, or pass yours on", VARIABLES, env) \
    X("secrets", "secret", "NAME[@HOST]", \
      "keep your variable NAME off the tape; with a host, " \
      "from the job too", \
      SECRETS, secrets) \
    X("programs", "no-exec", "PROGRAM", "forbid a program, by name or path", PROGRAMS, no_exec) \
    X("recording", "sensor", "auto|ebpf|ptrace", "how the job is observed", SENSOR, sensor) \
    X("recording", "record", "replay|audit", "keep enough to run it again, or only to review it", \
      CHOICE, audit) \
    X("recording", "no-content", "GLOB", "keep only hashes of matching files", GLOBS, no_content)

/* Expands POLICY_FLAG(name, VALUE, help), which the caller defines, for every flag. */
#define POLICY_KEY_AS_FLAG(section, name, value, help, type, member) POLICY_FLAG(name, value, help)
#define POLICY_FLAGS \
    POLICY_KEYS(POLICY_KEY_AS_FLAG) \
    POLICY_FLAG("allow", "HOST[:PORT]", "let it reach a name, *.suffix, address or range") \
    POLICY_FLAG("ca", "FILE", "also trust this authority for allowed hosts")

enum key_type {
    KEY_LIMIT,
    KEY_ISOLATION,
    KEY_SENSOR,
    KEY_CHOICE, /* a bool that is set by the second of its words */
    KEY_SWITCH,
    KEY_NAME,
    KEY_FOLDER,
    /* From here on, each value adds to a list. */
    KEY_PATHS,
    KEY_VARIABLES,
    KEY_SECRETS,
    KEY_PROGRAMS,
    KEY_GLOBS,
};

struct policy_key {
    const char *section;
    const char *name; /* NULL ends the table */
    const char *value;
    const char *help;
    enum key_type type;
    size_t offset;
};

extern const struct policy_key policy_keys[];

const struct policy_key *policy_key_find(const char *name);

static inline bool policy_key_is_list(const struct policy_key *key)
{
    return key->type >= KEY_PATHS;
}

/* Applies one value. `folder` holds the policy file that it comes from, and is NULL for a flag. */
int policy_key_set(struct policy *p, const struct policy_key *key, const char *value,
                   const char *folder, struct error *err);
/* Adds the key's values as text; none when it is unset. */
void policy_key_get(const struct policy *p, const struct policy_key *key, struct strlist *out);

/* Expands ~, anchors at `folder` (NULL: the current one) and tidies. The caller frees `out`. */
int policy_absolute_path(const char *path, const char *folder, char **out, struct error *err);
