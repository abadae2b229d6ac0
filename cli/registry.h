/* All the subcommands, as the linker gathered them from each CLI_COMMAND. */
#pragma once

#include "cli/command.h"

/* Returns the command that the words name, or NULL, and in `used` how many words that took. */
const struct cli_command *registry_find(char *const *words, int *used);

/* The commands that are not hidden, in the order of --help, ending in NULL. Free the array. */
const struct cli_command **registry_visible(void);

/* Whether the command has two words, of which `word` is the first. */
bool registry_in_family(const struct cli_command *command, const char *word);

const char *registry_group_title(enum cli_group group);
