/* Which of the files that a job left in its workspace its tenant may download. */
#pragma once

#include "store/tape.h"

enum {
    MAX_ARTIFACTS = 1000,
    MAX_REJECTED_ARTIFACTS = 100, /* that are named */
};

/*
 * Sets `artifacts`, `rejected_artifacts` and `artifacts_truncated` in `report`, by the rules in a
 * runtime's definition. An artifact has `path`, `size`, `sha256` and `content_type`.
 */
int artifacts_collect(struct tape *t, const json_t *runtime, json_t *report, struct error *err);
bool artifact_content(const json_t *artifact, struct content_ref *out);

/* -EINVAL, naming those there are, unless this is the extension of a type that can be checked. */
int artifact_check_type(const char *extension, struct error *err);

/* The media type that a file's name claims and its first bytes bear out; NULL if there is none. */
const char *artifact_media_type(struct span path, struct span start);
