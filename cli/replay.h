/* What the parts of `sandtape replay` share. */
#pragma once

#include "cli/command.h"
#include "cli/open.h"
#include "cli/print.h"
#include "replay/rerun/verdict.h"

struct replay_session {
    const struct cli_args *args;
    struct opened_run run;
    struct replacements with;
    struct original_run original;
    struct trail trail;
    struct stage_options options;
};

/* The job's files just after event `seq`, with progress shown. */
int replay_stage(struct replay_session *s, uint64_t seq, struct stage **out, struct error *err);
/* --until and --shell. Returns the exit status. */
int replay_until(struct replay_session *s, struct error *err);

void replay_report(const struct replay_session *s, const struct verdict *v);
/* One line of a --repeat. */
void replay_report_line(const struct verdict *v, int64_t number, int64_t count);
/* Untrusted text, wrapped to the terminal, after a label unless that is NULL. */
void replay_say(FILE *out, const char *label, const char *text);
