/* Prints help from the commands' own tables. */
#include "cli/help.h"

#include "base/buf.h"
#include "base/cleanup.h"
#include "cli/registry.h"

enum {
    OPTION_COLUMNS = 24
};

/* Lists every command, or those that start with the word `family`. */
static void list_commands(FILE *out, const char *family)
{
    AUTO(mem_drop) const struct cli_command **commands = registry_visible();

    for (size_t i = 0; commands[i]; i++) {
        const struct cli_command *command = commands[i];

        if (!family && (i == 0 || commands[i - 1]->group != command->group))
            fprintf(out, "\n%s:\n", registry_group_title(command->group));
        if (!family || registry_in_family(command, family))
            fprintf(out, "  %-15s %s\n", command->name, command->summary);
    }
}

void help_overview(FILE *out)
{
    fputs(HELP_PURPOSE "\n\nUsage: sandtape COMMAND [ARGUMENTS] | --version\n", out);
    list_commands(out, NULL);
    fputs("\n" HELP_RUN_NAMES "\n`sandtape COMMAND --help` says more.\n", out);
}

void help_family(FILE *out, const char *family)
{
    fprintf(out, "Usage: sandtape %s COMMAND\n\n", family);
    list_commands(out, family);
}

void help_command(const struct cli_command *command)
{
    printf("Usage: sandtape %s %s\n\n%s.\n", command->name, command->usage, command->summary);
    if (command->options)
        puts("\nOptions:");
    for (const struct cli_option *o = command->options; o && o->name; o++) {
        AUTO(buf_free) struct buf left = { 0 };

        if (o->letter)
            buf_printf(&left, "-%c, ", o->letter);
        buf_printf(&left, "--%s %s", o->name, o->value ? o->value : "");
        if (left.len > OPTION_COLUMNS) {
            printf("  %s\n", left.data);
            buf_clear(&left);
        }
        printf("  %-*s %s\n", OPTION_COLUMNS, buf_text(&left), o->help);
    }
    if (command->details)
        printf("\n%s%s", command->details, span_ends(span_of(command->details), "\n") ? "" : "\n");
    if (command->unverified)
        puts("\n" HELP_UNVERIFIED);
}
