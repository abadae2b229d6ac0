/* What the commands about a run's files share. */
#pragma once

#include "cli/command.h"
#include "cli/print.h"
#include "replay/apply.h"

/* Reads an event's number from `option`, if it was given. 0 is the start. */
int files_seq(const struct cli_args *args, const char *option, const struct tape *t, uint64_t *seq,
              struct error *err);
/* From the words after RUN, and each --exclude. */
void files_selection(const struct cli_args *args, const struct tape *t, struct selection *out);

/* One line on stderr, after what stdout has had. It is escaped here. */
PRINTF_LIKE(1, 2) void files_note(const char *fmt, ...);
/* Says so when the tape is unsealed or has gaps. */
void files_note_incomplete(struct tape *t);
/* For an apply that had no preview: what it skipped, and what deserves a second look. */
void files_note_remarks(const struct apply_plan *plan);
/* The error for a path that the tape does not mention, with the nearest one that it does. */
int files_unknown_path(struct tape *t, const char *path, struct error *err);

void files_json_content(json_t *object, const char *prefix, bool known,
                        const struct content_ref *content);
void files_json_mode(json_t *object, const char *key, uint32_t mode);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
