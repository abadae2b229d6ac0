/*
 * Brings a run's changes into a real folder. The tape is untrusted: it is verified first, and
 * nothing outside the folder is touched, whatever names and links it holds.
 */
#pragma once

#include "replay/changes.h"

struct apply;

struct apply_options {
    /*
     * The folder to change. NULL means the workspace that the tape names, which is accepted only
     * from a tape that this store signed.
     */
    const char *workspace;
    struct selection selection;
    bool force;      /* overwrite files that changed on the host */
    bool incomplete; /* accept a tape that was interrupted, or has gaps in the workspace */
    void (*progress)(void *context, uint64_t done, uint64_t total); /* may be NULL */
    void *context;
};

enum apply_action {
    APPLY_CREATE,
    APPLY_MODIFY,
    APPLY_DELETE,
    APPLY_TOUCH, /* only its modification time is new */
};

enum apply_state {
    APPLY_PENDING,
    APPLY_DONE,     /* the host already is as the run left it */
    APPLY_SKIPPED,  /* never brought home, such as a device */
    APPLY_CONFLICT, /* the host changed meanwhile */
    APPLY_BLOCKED,  /* the tape lacks the true content, or the path was hidden from the job */
    APPLY_STATES,
};

struct apply_item {
    const char *path; /* relative to the folder */
    enum apply_action action;
    enum apply_state state;
    uint32_t mode;      /* st_mode of what it becomes, or of what is deleted */
    const char *reason; /* why it is in this state, or a remark; may be NULL */
};

struct apply_plan {
    const char *workspace;
    struct apply_item *items; /* sorted by path */
    size_t count;
    size_t totals[APPLY_STATES];
    size_t outside; /* changes outside the workspace, which stay on the tape */
};

/* Verifies the tape and compares it with the folder. Changes nothing. `t` must outlive `out`. */
int apply_prepare(struct store *store, struct tape *t, const struct apply_options *options,
                  struct apply **out, struct error *err);
const struct apply_plan *apply_plan(const struct apply *a);

/*
 * Carries out the pending items; the plan goes on listing them as pending. With any conflict or
 * blocked item it changes nothing and returns -EBUSY, naming the first few. Each file changes
 * atomically, and after an interruption a new apply does the rest.
 */
int apply_commit(struct apply *a, struct error *err);
void apply_free(struct apply *a);
DEFINE_DROP(apply_drop, struct apply *, apply_free)

const char *apply_action_name(enum apply_action action);
const char *apply_state_name(enum apply_state state);
