/* Parses a subcommand's arguments against its option table. */
#include "cli/command.h"

#include <getopt.h>
#include <string.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "base/mem.h"
#include "base/spell.h"

/* getopt_long reports option N of the table as this plus N. */
enum {
    FIRST_LONG = 256
};

static const struct cli_option help_option = { "help", NULL, NULL, 'h' };

static size_t option_count(const struct cli_command *command)
{
    size_t count = 0;

    while (command->options && command->options[count].name)
        count++;
    return count;
}

/* --help follows the command's own options. */
static const struct cli_option *option_at(const struct cli_command *command, size_t index)
{
    return index < option_count(command) ? &command->options[index] : &help_option;
}

static const struct cli_option *option_for(const struct cli_command *command, int code)
{
    for (size_t i = 0; code && i <= option_count(command); i++)
        if (code == FIRST_LONG + (int)i || code == option_at(command, i)->letter)
            return option_at(command, i);
    return NULL;
}

static int unknown_option(const struct cli_command *command, const char *typed, struct error *err)
{
    AUTO(mem_drop) char *name = mem_dup(typed, strcspn(typed, "="));
    struct spelling spelling = { .typed = name + strspn(name, "-") };

    for (size_t i = 0; i <= option_count(command); i++)
        spelling_offer(&spelling, option_at(command, i)->name);
    if (spelling.best)
        return cli_usage_error(err, "unknown option %s; did you mean --%s?", name, spelling.best);
    return cli_usage_error(err, "unknown option %s", name);
}

static int refuse(const struct cli_command *command, int code, const char *typed, struct error *err)
{
    const struct cli_option *option = option_for(command, optopt);
    char letter[] = { '-', (char)optopt, '\0' };

    if (option && code == ':')
        return cli_usage_error(err, "--%s needs a value: %s", option->name, option->value);
    if (option)
        return cli_usage_error(err, "--%s takes no value", option->name);
    return unknown_option(command, optopt ? letter : typed, err);
}

/* An abbreviation would stop working the day a similar option is added. */
static bool is_abbreviated(const struct cli_option *option, const char *typed)
{
    return strncmp(typed, "--", 2) == 0 && strcspn(typed + 2, "=") != strlen(option->name);
}

static int check_words(const struct cli_args *args, struct error *err)
{
    const struct cli_command *command = args->command;

    if (cli_has(args, "help"))
        return 0;
    if (args->word_count < (size_t)command->min_words)
        return cli_usage_error(err, "missing %s: the usage is `sandtape %s %s`",
                               command->takes_command ? "command" : "argument", command->name,
                               command->usage);
    if (command->max_words >= 0 && args->word_count > (size_t)command->max_words)
        return cli_usage_error(err, "unexpected argument '%s'", args->words[command->max_words]);
    return 0;
}

int cli_parse(const struct cli_command *command, int argc, char **argv, struct cli_args *out,
              struct error *err)
{
    size_t count = option_count(command) + 1;
    AUTO(mem_drop) struct option *table = mem_alloc((count + 1) * sizeof(*table));
    AUTO(buf_free) struct buf letters = { 0 };

    /* Both modes keep argv in order, so that argv[optind] is what getopt reads next. */
    buf_add_text(&letters, command->takes_command ? "+:" : "-:");
    for (size_t i = 0; i < count; i++) {
        const struct cli_option *option = option_at(command, i);

        table[i] = (struct option){ option->name, option->value != NULL, NULL, FIRST_LONG + i };
        if (option->letter)
            buf_printf(&letters, "%c%s", option->letter, option->value ? ":" : "");
    }
    *out = (struct cli_args){ .command = command };
    out->words = mem_alloc(((size_t)argc + 1) * sizeof(*out->words));
    for (optind = 0;;) {
        const char *typed = argv[MAX(optind, 1)];
        int code = getopt_long(argc, argv, letters.data, table, NULL);
        const struct cli_option *option = option_for(command, code);

        if (code == -1)
            break;
        if (code == 1)
            out->words[out->word_count++] = optarg;
        else if (!option)
            return refuse(command, code, typed, err);
        else if (is_abbreviated(option, typed))
            return unknown_option(command, typed, err);
        else
            *ARRAY_PUSH(out->flags, out->flag_count) = (struct cli_flag){ option->name, optarg };
    }
    while (optind < argc)
        out->words[out->word_count++] = argv[optind++];
    return check_words(out, err);
}

void cli_args_free(struct cli_args *args)
{
    free(args->flags);
    free(args->words);
}

static const struct cli_flag *last_flag(const struct cli_args *args, const char *name)
{
    for (size_t i = args->flag_count; i-- > 0;)
        if (strcmp(args->flags[i].name, name) == 0)
            return &args->flags[i];
    return NULL;
}

bool cli_has(const struct cli_args *args, const char *name)
{
    return last_flag(args, name) != NULL;
}

const char *cli_value(const struct cli_args *args, const char *name)
{
    const struct cli_flag *flag = last_flag(args, name);

    return flag ? flag->value : NULL;
}
