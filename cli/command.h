/* Subcommands: each declares itself in its own file, and its option table also feeds --help. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum {
    EXIT_USAGE = 2
};

struct cli_option {
    const char *name;  /* without the dashes; NULL ends a table */
    const char *value; /* how help names its value; NULL for a switch */
    const char *help;
    char letter; /* a short form, or 0 */
};

/* One option as it was typed. */
struct cli_flag {
    const char *name; /* the table's spelling */
    const char *value;
};

struct cli_args {
    const struct cli_command *command;
    struct cli_flag *flags; /* in the order given */
    size_t flag_count;
    char **words; /* what is not an option; ends in NULL */
    size_t word_count;
};

/* The sections of `sandtape --help`. */
enum cli_group {
    GROUP_RECORD,
    GROUP_INSPECT,
    GROUP_FILES,
    GROUP_REPLAY,
    GROUP_REVIEW,
    GROUP_SERVE,
    GROUP_HIDDEN,
};

struct cli_command {
    const char *name;    /* one word, or two as in "policy check" */
    const char *usage;   /* what follows the name */
    const char *summary; /* one line */
    bool unverified;     /* it reads a tape without checking the seal, and its help says so */
    const char *details; /* paragraphs and examples for --help, or NULL */
    enum cli_group group;
    const struct cli_option *options; /* may be NULL */
    int min_words;
    int max_words;      /* -1 for any number */
    bool takes_command; /* options end at the first word */
    int failure_status; /* the exit status for an error; 0 means 1 */
    int usage_status;   /* the exit status for wrong usage; 0 means 2 */
    /* Returns the exit status, or a negative errno with `err` filled, which main prints. */
    int (*run)(const struct cli_args *args, struct error *err);
};

/* Makes a `static const struct cli_command` known to main. */
#define CLI_COMMAND(command) \
    static const struct cli_command *const command##_entry \
        __attribute__((used, section("cli_commands"))) = &(command)

/* What `run` returns for wrong usage that only it can see, such as a malformed value. */
#define CLI_WRONG_USAGE (-4096)
#define cli_usage_error(err, ...) (error_format(err, 0, __VA_ARGS__), CLI_WRONG_USAGE)

bool cli_has(const struct cli_args *args, const char *name);
const char *cli_value(const struct cli_args *args, const char *name); /* the last one, or NULL */

/* `argv[0]` is the command's last word. Returns 0, or CLI_WRONG_USAGE. */
int cli_parse(const struct cli_command *command, int argc, char **argv, struct cli_args *out,
              struct error *err);
void cli_args_free(struct cli_args *args);
