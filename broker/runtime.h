/*
 * A runtime: all that the operator decides about a kind of job. Its definition is a JSON object,
 * and holds copies of its files, so that editing one changes nothing until it is added again.
 *     file                          the name that the job's code gets
 *     run, check                    steps; `check` may be absent
 *     approval                      true if another principal must agree first
 *     boxes                         true if a tenant may make boxes under its policy
 *     artifacts, artifact_types     lists of globs and of extensions; empty for all
 *     artifact_bytes                the most that one may have
 * A step has `argv`, `policy` (as a policy file) and `files` (each name with its bytes in base64).
 */
#pragma once

#include <jansson.h>

#include "base/strlist.h"
#include "broker/stage.h"

struct step_options {
    char *const *argv;
    const char *policy;   /* a path, or NULL for the defaults */
    struct strlist files; /* paths; each gets its last name in the workspace */
};

struct runtime_options {
    const char *file;
    struct step_options run, check; /* without `check.argv` there is none */
    bool approval, boxes;
    struct strlist artifacts, artifact_types;
    uint64_t artifact_bytes;
};

void runtime_options_free(struct runtime_options *o); /* also serves AUTO */
int runtime_define(const struct runtime_options *o, json_t **out, struct error *err);

/* What a tenant may know of it. */
json_t *runtime_describe(const char *name, const char *sha256, const json_t *definition);

/* Reads a step's policy into a fresh one, for a workspace that is yet to be set. */
int step_policy(const json_t *definition, struct policy *out, struct error *err);

/* A step, ready to run in a stage. A zeroed one is empty. */
struct step {
    struct policy policy;
    struct strlist argv;
};

/* Puts the step's files in the stage, and makes that its workspace. */
int step_prepare(const json_t *definition, struct stage *stage, struct step *out,
                 struct error *err);
void step_free(struct step *s); /* also serves AUTO */

/* The members of broker objects: "" or 0 for what is absent or of another type. */
static inline const char *member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline int64_t member_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
