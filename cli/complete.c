/*
 * The hidden command behind shell completion. It reads the tables that the parser reads, so the
 * scripts in packaging/ know no command or option.
 */
#include <ctype.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/trim.h"
#include "cli/registry.h"
#include "runner/box/box.h"
#include "runner/image/image.h"
#include "store/json.h"

struct completion {
    const char *typed; /* the start of the word */
    const struct cli_command *command;
    struct buf offers;
    const char *otherwise; /* what the shell should complete if there are no offers */
};

/* A shell inserts an offer as it is, so one that would need quoting is left out. */
static void offer(struct completion *c, struct span word, const char *meaning)
{
    for (size_t i = 0; i < word.len; i++)
        if (!isalnum((unsigned char)word.data[i]) && !strchr("-_.:/+@", word.data[i]))
            return;
    if (word.len && span_starts(word, c->typed))
        buf_printf(&c->offers, "%.*s\t%s\n", SPAN_ARG(word), meaning);
}

static bool is_among(struct span word, const char *list)
{
    for (struct span rest = span_of(list), item; span_split(&rest, ' ', &item);)
        if (span_equal(item, word))
            return true;
    return false;
}

/* A store that cannot be read has nothing to offer, and the command itself will say why. */
static void offer_from_store(struct completion *c, struct span kind)
{
    AUTO(store_drop) struct store *store = NULL;
    AUTO(strlist_free) struct strlist ids = { 0 };
    AUTO(json_drop) json_t *things = NULL;
    struct error err;

    if (store_open(false, &store, &err) < 0)
        return;
    struct box_caller caller = { .store = store };

    if (span_is(kind, "RUN"))
        store_list(store, &ids, &err);
    else if (span_is(kind, "IMAGE"))
        image_list(store, &things, &err);
    else if (span_is(kind, "BOX"))
        box_list(&caller, &things, &err);
    else
        box_list_snapshots(&caller, &things, &err);
    for (size_t i = 0; i < ids.count; i++)
        offer(c, span_of(ids.items[i]), "");
    for (size_t i = 0; i < json_array_size(things); i++) {
        const json_t *thing = json_array_get(things, i), *names = json_object_get(thing, "names");

        offer(c, span_of(json_string_value(json_object_get(thing, "name"))), "");
        for (size_t k = 0; k < json_array_size(names); k++)
            offer(c, span_of(json_string_value(json_array_get(names, k))), "");
    }
}

/* Goes by how help names the value, as in RUN, FILE or auto|ebpf|ptrace. */
static void offer_value(struct completion *c, struct span names)
{
    for (struct span name; span_split(&names, '|', &name);) {
        if (span_is(name, "RUN"))
            offer(c, span_of("last"), "the run that was started last");
        if (is_among(name, "RUN IMAGE BOX SNAPSHOT"))
            offer_from_store(c, name);
        if (is_among(name, "RUN FILE PATH GLOB SOURCE KEY PUB PROGRAM"))
            c->otherwise = "files";
        else if (span_is(name, "DIR"))
            c->otherwise = "folders";
        else if (name.len && islower((unsigned char)name.data[0]))
            offer(c, name, "");
    }
}

/* `word` is as in --name or -n. */
static const struct cli_option *find_option(const struct cli_command *command, struct span word)
{
    for (const struct cli_option *o = command->options; o && o->name; o++) {
        if (span_starts(word, "--")
                ? span_is(span_from(word.data + 2, word.len - 2), o->name)
                : word.len == 2 && word.data[0] == '-' && word.data[1] == o->letter)
            return o;
    }
    return NULL;
}

static bool awaits_value(const struct cli_command *command, struct span word)
{
    const struct cli_option *option = find_option(command, word);

    return option && option->value;
}

static void offer_option_value(struct completion *c, struct span word)
{
    const struct cli_option *option = find_option(c->command, word);

    if (option && option->value)
        offer_value(c, span_of(strcmp(option->name, "image") == 0 ? "IMAGE" : option->value));
}

static void offer_options(struct completion *c)
{
    for (const struct cli_option *o = c->command->options; o && o->name; o++) {
        AUTO(mem_drop) char *word = mem_printf("--%s", o->name);

        offer(c, span_of(word), o->help);
    }
    offer(c, span_of("--help"), "say more about this command");
}

/* What the usage line calls argument `index`, or an empty span if there is none. */
static struct span argument_name(const struct cli_command *command, size_t index)
{
    struct span rest = span_of(command->usage), word;

    while (span_split(&rest, ' ', &word) && !span_is(word, "|")) {
        struct span name = span_trim(word, "[].");

        if (awaits_value(command, name))
            span_split(&rest, ' ', &word);
        else if (span_starts(name, "-") || is_among(name, "FLAGS OPTIONS LIMITS"))
            continue;
        else if (index-- == 0 || span_ends(span_trim(word, "]"), "..."))
            return name;
    }
    return span_of(NULL);
}

static void offer_argument(struct completion *c, size_t index)
{
    struct span name = argument_name(c->command, index), command = span_of(c->command->name);

    if (span_is(name, "NAME") && span_starts(command, "box ") && !span_is(command, "box create"))
        name = span_of("BOX");
    if (span_is(name, "NAME") && span_is(command, "image rm"))
        name = span_of("IMAGE");
    offer_value(c, name);
    if (name.len == 0 && !c->typed[0])
        offer_options(c);
}

/* Returns the index of the word at which the job's own command starts, or 0. */
static size_t offer_after_command(struct completion *c, char **words, size_t at, size_t last)
{
    size_t arguments = 0;
    bool options_ended = false;

    for (; at < last; at++) {
        struct span word = span_of(words[at]);

        if (!options_ended && span_is(word, "--")) {
            if (strstr(c->command->usage, "-- COMMAND"))
                return at + 1;
            options_ended = true;
        } else if (options_ended || word.len < 2 || word.data[0] != '-') {
            if (span_is(argument_name(c->command, arguments++), "COMMAND"))
                return at;
        } else if (awaits_value(c->command, word) && ++at == last) {
            offer_option_value(c, word);
            return 0;
        }
    }
    if (options_ended || c->typed[0] != '-') {
        if (span_is(argument_name(c->command, arguments), "COMMAND"))
            return last;
        offer_argument(c, arguments);
    } else if (strchr(c->typed, '=')) {
        c->typed = strchr(c->typed, '=') + 1;
        offer_option_value(c, span_from(words[last], strcspn(words[last], "=")));
    } else {
        offer_options(c);
    }
    return 0;
}

/* The second words of a family, or with NULL, each first word once. */
static void offer_commands(struct completion *c, const char *family)
{
    AUTO(mem_drop) const struct cli_command **commands = registry_visible();
    AUTO(strlist_free) struct strlist seen = { 0 };

    for (size_t i = 0; commands[i]; i++) {
        const char *name = commands[i]->name, *space = strchr(name, ' ');
        AUTO(mem_drop) char *first = mem_dup(name, strcspn(name, " "));

        if (family && space && strcmp(first, family) == 0)
            offer(c, span_of(space + 1), commands[i]->summary);
        if (family || strlist_has(&seen, first))
            continue;
        strlist_add(&seen, first);
        offer(c, span_of(first), space ? "A family of commands" : commands[i]->summary);
    }
}

static int complete(const struct cli_args *args, struct error *err)
{
    size_t last = args->word_count - 1, job = 0;
    char **words = args->words;
    struct completion c = { .typed = words[last], .otherwise = "nothing" };
    size_t first = last > 0 && strcmp(words[0], "help") == 0;
    int used = 0;

    (void)err;
    if (last == 0 && c.typed[0] == '-') {
        offer(&c, span_of("--help"), "list the commands");
        offer(&c, span_of("--version"), "print the version");
    }
    if (last - first < 2)
        offer_commands(&c, last == first ? NULL : words[first]);
    if (last > 0 && !first && c.offers.len == 0 && (c.command = registry_find(words, &used)))
        job = offer_after_command(&c, words, (size_t)used, last);
    if (job)
        printf("command %zu\n", job + 1);
    else
        printf("%s\n%s", c.offers.len ? "words" : c.otherwise, buf_text(&c.offers));
    buf_free(&c.offers);
    return 0;
}

static const struct cli_command command = {
    .name = "complete",
    .usage = "-- WORD...",
    .summary = "Say how the last of the words after `sandtape` may go on; shells call this",
    .details = "The first line is `files`, `folders`, `nothing`, `command N` if a job's command\n"
               "starts at word N, or `words`. Then each word follows, with a tab and its meaning.",
    .group = GROUP_HIDDEN,
    .min_words = 1,
    .max_words = -1,
    .run = complete,
};
CLI_COMMAND(command);
