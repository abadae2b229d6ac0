/* Runs the subcommand, and turns errors into a message and an exit status. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/spell.h"
#include "cli/help.h"
#include "cli/registry.h"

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

static bool asks_for_help(const char *word)
{
    return word &&
           (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0);
}

static int unknown_command(char **words)
{
    struct spelling spelling = { .typed = words[0] };
    AUTO(mem_drop) const struct cli_command **commands = registry_visible();
    struct error err;

    for (size_t i = 0; commands[i]; i++) {
        if (registry_in_family(commands[i], words[0])) {
            FILE *out = asks_for_help(words[1]) ? stdout : stderr;

            help_family(out, words[0]);
            return out == stdout ? 0 : EXIT_USAGE;
        }
        spelling_offer(&spelling, commands[i]->name);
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
        help_command(command);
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
        help_overview(argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_USAGE : 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("sandtape " SANDTAPE_VERSION);
        return 0;
    }
    char **words = argv + (asks_for_help(argv[1]) ? 2 : 1);
    const struct cli_command *command = registry_find(words, &used);

    if (!command)
        return unknown_command(words);
    if (words != argv + 1) {
        help_command(command);
        return 0;
    }
    return run_command(command, argc - used, argv + used);
}
