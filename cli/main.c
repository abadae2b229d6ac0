/* Finds the subcommand, prints help, and turns errors into a message and an exit status. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/spell.h"
#include "cli/command.h"

/* The linker gathers every CLI_COMMAND between these two. */
extern const struct cli_command *const __start_cli_commands[] __attribute__((weak));
extern const struct cli_command *const __stop_cli_commands[] __attribute__((weak));

enum {
    OPTION_COLUMNS = 24
};

static const char *const group_titles[] = {
    [GROUP_RECORD] = "Record", [GROUP_INSPECT] = "Inspect a run", [GROUP_FILES] = "Files of a run",
    [GROUP_REPLAY] = "Replay", [GROUP_REVIEW] = "Review a store", [GROUP_SERVE] = "Serve",
};

static size_t command_count(void)
{
    return (size_t)(__stop_cli_commands - __start_cli_commands);
}

static bool in_family(const struct cli_command *command, const char *word)
{
    size_t len = strlen(word);

    return strncmp(command->name, word, len) == 0 && command->name[len] == ' ';
}

/* Plain commands come before families such as "policy check", and each kind by name. */
static int compare_commands(const void *left, const void *right)
{
    const char *a = (*(const struct cli_command *const *)left)->name;
    const char *b = (*(const struct cli_command *const *)right)->name;

    return (!strchr(b, ' ') - !strchr(a, ' ')) ?: strcmp(a, b);
}

/* Lists every command, or those that start with the word `family`. Returns how many. */
static size_t list_commands(FILE *out, const char *family)
{
    AUTO(mem_drop)
    const struct cli_command **sorted =
        (void *)mem_dup((const void *)__start_cli_commands, command_count() * sizeof(void *));
    size_t listed = 0;

    qsort((void *)sorted, command_count(), sizeof(void *), compare_commands);
    for (size_t group = 0; group < COUNT_OF(group_titles); group++) {
        size_t before = listed;

        for (size_t i = 0; i < command_count(); i++) {
            const struct cli_command *command = sorted[i];

            if (command->group != group || (family && !in_family(command, family)))
                continue;
            if (listed++ == before && !family)
                fprintf(out, "\n%s:\n", group_titles[group]);
            fprintf(out, "  %-15s %s\n", command->name, command->summary);
        }
    }
    return listed;
}

static void print_overview(FILE *out)
{
    fputs("sandtape runs a job in a sandbox and records it on a signed tape.\n\n"
          "Usage: sandtape COMMAND [ARGUMENTS]\n",
          out);
    list_commands(out, NULL);
    fputs("\nRUN is a run's ID, a unique prefix of it, `last`, a citation or a .tape file.\n"
          "Reading a run does not check its seal: `sandtape verify RUN` does.\n"
          "`sandtape COMMAND --help` says more.\n",
          out);
}

static void print_help(const struct cli_command *command)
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
        puts(
            "\nThis takes the tape at its word. `sandtape verify RUN` checks it against its seal.");
}

static void print_error(const struct error *err)
{
    AUTO(buf_free) struct buf line = { 0 };

    buf_add_text(&line, "sandtape: ");
    escape_line(&line, span_of(err->text));
    if (err->remedy[0]) {
        buf_add_text(&line, "\n  ");
        escape_line(&line, span_of(err->remedy));
    }
    fflush(stdout);
    fprintf(stderr, "%s\n", line.data);
}

/* Returns the command that the words name, and in `used` how many words that took. */
static const struct cli_command *find_command(char **words, int *used)
{
    const struct cli_command *found = NULL;

    for (size_t i = 0; i < command_count(); i++) {
        const struct cli_command *command = __start_cli_commands[i];

        if (words[1] && in_family(command, words[0]) &&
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

static bool asks_for_help(const char *word)
{
    return word &&
           (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0);
}

static int unknown_command(char **words)
{
    struct spelling spelling = { .typed = words[0] };
    struct error err;

    for (size_t i = 0; i < command_count(); i++) {
        const struct cli_command *command = __start_cli_commands[i];

        if (in_family(command, words[0])) {
            FILE *out = asks_for_help(words[1]) ? stdout : stderr;

            fprintf(out, "Usage: sandtape %s COMMAND\n\n", words[0]);
            list_commands(out, words[0]);
            return out == stdout ? 0 : EXIT_USAGE;
        }
        if (command->group != GROUP_HIDDEN)
            spelling_offer(&spelling, command->name);
    }
    error_format(&err, 0, "unknown command '%s'", words[0]);
    if (spelling.best)
        error_remedy(&err, "Did you mean `sandtape %s`?", spelling.best);
    else
        error_remedy(&err, "`sandtape --help` lists the commands.");
    print_error(&err);
    return EXIT_USAGE;
}

static int run_command(const struct cli_command *command, int argc, char **argv)
{
    AUTO(cli_args_free) struct cli_args args = { 0 };
    struct error err = { 0 };
    int rc = cli_parse(command, argc, argv, &args, &err);

    if (rc == 0 && cli_has(&args, "help"))
        print_help(command);
    else if (rc == 0)
        rc = command->run(&args, &err);
    if (rc >= 0 && fflush(stdout) != 0 && errno != EPIPE)
        rc = error_set(&err, errno, "write to standard output");
    if (rc >= 0)
        return rc;
    if (rc == CLI_WRONG_USAGE && !err.remedy[0])
        error_remedy(&err, "See `sandtape %s --help`.", command->name);
    print_error(&err);
    if (rc == CLI_WRONG_USAGE)
        return command->usage_status ? command->usage_status : EXIT_USAGE;
    return command->failure_status ? command->failure_status : 1;
}

int main(int argc, char **argv)
{
    int used = 0;

    setlocale(LC_CTYPE, "");
    if (argc < 2 || (asks_for_help(argv[1]) && argc == 2)) {
        print_overview(argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_USAGE : 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("sandtape " SANDTAPE_VERSION);
        return 0;
    }
    char **words = argv + (asks_for_help(argv[1]) ? 2 : 1);
    const struct cli_command *command = find_command(words, &used);

    if (!command)
        return unknown_command(words);
    if (words != argv + 1) {
        print_help(command);
        return 0;
    }
    return run_command(command, argc - used, argv + used);
}
