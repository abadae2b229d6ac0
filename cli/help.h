/* What --help prints. The man pages share its sentences. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

#define HELP_PURPOSE "sandtape runs a job in a sandbox and records it on a signed tape."
#define HELP_RUN_NAMES \
    "RUN is a run's ID, a unique prefix of it, `last`, a citation or a .tape file.\n" \
    "Reading a run does not check its seal: `sandtape verify RUN` does."
#define HELP_UNVERIFIED \
    "This takes the tape at its word. `sandtape verify RUN` checks it against its seal."

void help_overview(FILE *out);
void help_family(FILE *out, const char *family);
void help_command(const struct cli_command *command);
