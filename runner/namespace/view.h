/* The plan of the job's file system: what is mounted where, what is masked and what is added. */
#pragma once

#include "runner/namespace/identity.h"
#include "runner/namespace/sandbox.h"

enum mount_kind {
    MOUNT_FRAME,   /* a read-only folder that holds only what the plan puts there */
    MOUNT_SPLIT,   /* the same, filled with a mount for each entry of a host's folder */
    MOUNT_READ,    /* a read-only overlay of a host's folder */
    MOUNT_BIND,    /* a host's file, or a part of /sys, read-only */
    MOUNT_WORK,    /* a writable overlay of a host's folder */
    MOUNT_SCRATCH, /* an empty writable folder on disk */
    MOUNT_MEMORY,  /* the same in memory */
};

/* Why a path is in the plan. Of two rules for one path, the earlier in this list holds. */
enum rule_kind {
    RULE_FRAME, /* in a root folder: one of the kernel's own folders */
    RULE_WORKSPACE,
    RULE_READ,
    RULE_SCRATCH,
    RULE_MEMORY,
    RULE_FORBID, /* hidden, with any toolchain below it */
    RULE_HIDE,
    RULE_SYSTEM,
    RULE_ROOT_READ, /* a read-only part of the root folder */
    RULE_TOOLCHAIN,
    RULE_NESTED, /* a mount of the host, or an entry of a split folder */
};

struct view_rule {
    char *path;
    enum rule_kind kind;
    bool holds; /* set once planned */
    bool masks_host;
    int mount; /* what it became, or -1 if it hides */
};

struct view_mount {
    enum mount_kind kind;
    enum rule_kind reason;
    char *path;
    char *source;   /* on the host, or NULL */
    struct stat st; /* of the source */
    int mapped_fd;  /* a detached ID-mapped mount of the source, or negative */
    bool from_root; /* the source is a part of the root folder, not of the host's tree */
    bool optional;  /* the job can do without it */
    bool wants_mapping;
    bool has_submounts; /* that an overlay cannot be laid over */
    bool has_additions;
    bool is_copy;         /* the source is a private copy */
    struct strlist masks; /* relative to `path` */
};

/* A folder, file or link that the plan adds. */
struct view_addition {
    char *path;
    mode_t type;
    bool is_mount_point;
    struct buf content; /* a link's target */
    int mount;          /* that holds it, or -1 if the host provides it; set once planned */
};

struct view {
    const struct identity *id;
    char *root; /* the root folder, or NULL; the next four are set only with it */
    int root_fd;
    bool root_is_shifted;
    bool verbatim;
    bool host_system;
    char *workspace;
    char *home; /* the job's */
    struct strlist homes;
    size_t workspace_links; /* followed so far; an earlier job may have made them */
    struct view_rule *rules;
    size_t rule_count;
    struct view_mount *mounts; /* each after the one that holds it; the first is the root */
    size_t mount_count;
    struct view_addition *additions;
    size_t addition_count;
};

int view_plan(struct view *v, const struct sandbox_spec *spec, const struct identity *id,
              const char *scratch_base, struct error *err);
void view_free(struct view *v);

/* The innermost rule that holds for `path`, or NULL. */
const struct view_rule *view_rule_for(const struct view *v, const char *path);
bool view_shows_host(const struct view *v, const char *path);
/* Whether any rule of this kind, holding or not, lies at or above `path`. */
bool view_is_covered_by(const struct view *v, const char *path, enum rule_kind kind);
bool view_is_system(const char *path);
bool view_adds(const struct view *v, const char *path);

static inline bool view_is_place(const struct view_mount *m)
{
    return m->kind >= MOUNT_WORK;
}

/* For the parts of the planner. */
bool view_within(const char *path, const char *folder);
const char *view_variable(char *const *envp, const char *name); /* NULL when unset or empty */
void view_add_rule(struct view *v, enum rule_kind kind, const char *path);
void view_add(struct view *v, mode_t type, const char *path, struct span content);
/* Resolves `path`, and gives the job each link on the way. NULL, with errno, if it leads nowhere.
 */
char *view_follow(struct view *v, const char *path);
int view_resolve_rules(struct view *v, const struct sandbox_spec *spec, struct error *err);

int root_open(struct view *v, const struct sandbox_root *root, struct error *err);
mode_t root_type(const struct view *v, const char *path); /* 0 if absent, or behind a link */
ssize_t root_readlink(const struct view *v, const char *path, char *target, size_t size);
bool root_has_entries(const struct view *v, const char *path);
/* Gives the job the root folder's list of users or groups, with one more line. */
void root_add_account(struct view *v, const char *path, struct span account);
/* Makes `m` an overlay of what the root folder has at its path. */
int root_describe_mount(const struct view *v, struct view_mount *m, bool writable);

void toolchains_expose(struct view *v, char *const *envp);
void hidden_find_homes(struct view *v, const struct store_owner *owner);
void hidden_add_rules(struct view *v, const struct store_owner *owner);
/* Whether the name is one that credentials usually have; the second also looks at what is there. */
bool hidden_names_credential(const char *path);
bool hidden_is_credential(const char *path);
void gitconfig_add(struct view *v, const char *host_home);
