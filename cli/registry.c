/* Finds and orders the subcommands. */
#include "cli/registry.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

/* The linker gathers every CLI_COMMAND between these two. */
extern const struct cli_command *const __start_cli_commands[] __attribute__((weak));
extern const struct cli_command *const __stop_cli_commands[] __attribute__((weak));

static size_t command_count(void)
{
    return (size_t)(__stop_cli_commands - __start_cli_commands);
}

bool registry_in_family(const struct cli_command *command, const char *word)
{
    size_t len = strlen(word);

    return strncmp(command->name, word, len) == 0 && command->name[len] == ' ';
}

const struct cli_command *registry_find(char *const *words, int *used)
{
    const struct cli_command *found = NULL;

    for (size_t i = 0; i < command_count(); i++) {
        const struct cli_command *command = __start_cli_commands[i];

        if (words[1] && registry_in_family(command, words[0]) &&
            strcmp(command->name + strlen(words[0]) + 1, words[1]) == 0) {
            *used = 2;
            return command;
        }
        if (strcmp(command->name, words[0]) == 0)
            found = command;
    }
    *used = 1;
    return found;
}

/* Within a group, plain commands come before families such as "policy check". */
static int compare_commands(const void *left, const void *right)
{
    const struct cli_command *a = *(const struct cli_command *const *)left;
    const struct cli_command *b = *(const struct cli_command *const *)right;

    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (!strchr(b->name, ' ') - !strchr(a->name, ' ')) ?: strcmp(a->name, b->name);
}

const struct cli_command **registry_visible(void)
{
    const struct cli_command **visible = mem_alloc((command_count() + 1) * sizeof(void *));
    size_t count = 0;

    for (size_t i = 0; i < command_count(); i++)
        if (__start_cli_commands[i]->group != GROUP_HIDDEN)
            visible[count++] = __start_cli_commands[i];
    qsort((void *)visible, count, sizeof(void *), compare_commands);
    return visible;
}

const char *registry_group_title(enum cli_group group)
{
    static const char *const titles[GROUP_HIDDEN + 1] = {
        [GROUP_RECORD] = "Record",         [GROUP_INSPECT] = "Inspect a run",
        [GROUP_FILES] = "Files of a run",  [GROUP_REPLAY] = "Replay",
        [GROUP_REVIEW] = "Review a store", [GROUP_SERVE] = "Serve",
    };

    return titles[group];
}
