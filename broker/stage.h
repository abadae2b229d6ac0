/* A scratch workspace, filled with a client's files before a job starts in it. */
#pragma once

#include "runner/namespace/scratch.h"
#include "runner/policy/policy.h"

enum {
    STAGE_MAX_PATH = 1024, /* bytes */
    STAGE_MAX_DEPTH = 32,
};

/* A zeroed one is closed. What a killed process leaves is removed by the next run. */
struct stage {
    struct scratch scratch;
    char *path; /* the workspace, absolute */
    int fd;
};

/* Why a client may not name a file so, as "has a control character"; NULL if it may. */
const char *stage_path_fault(struct span path);

int stage_open(struct stage *out, struct error *err);
void stage_close(struct stage *s); /* removes it; also serves AUTO */

/*
 * Makes a new file, and the folders on its way, and returns its descriptor. -EINVAL for a faulty
 * path, -EEXIST if an earlier file is in the way.
 */
int stage_create(struct stage *s, const char *path, struct error *err);
int stage_put(struct stage *s, const char *path, struct span bytes, struct error *err);

/* Makes it the policy's workspace. Call policy_validate afterwards. */
void stage_assign(const struct stage *s, struct policy *policy);
