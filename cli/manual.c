/* The hidden command that writes the man pages, from the tables that also feed --help. */
#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "cli/help.h"
#include "cli/registry.h"

static const struct {
    const char *name, *meaning;
} variables[] = {
    { "SANDTAPE_HOME", "The store, which holds the tapes and the signing key. By default it is "
                       "`$XDG_STATE_HOME/sandtape` or `~/.local/state/sandtape`. Under sudo it is "
                       "the invoking user's." },
    { "SANDTAPE_SCRATCH", "The folder that holds a job's files while it runs." },
    { "SANDTAPE_PAGER, PAGER", "The pager for long text on a terminal." },
    { "NO_COLOR", "Turns colour off." },
};

/* Escapes one line for roff. In prose, `code` becomes bold. */
static void add_text(struct buf *page, struct span text, bool prose)
{
    bool bold = false;

    if (span_starts(text, "."))
        buf_add_text(page, "\\&");
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];
        const char *escaped = c == '-'    ? "\\-"
                              : c == '\\' ? "\\e"
                              : c == '\'' ? "\\(aq"
                              : c == '"'  ? "\\(dq"
                              : c == '~'  ? "\\(ti"
                              : c == '^'  ? "\\(ha"
                              : c == '`'  ? "\\(ga"
                                          : NULL;

        if (c == '`' && prose)
            buf_add_text(page, (bold = !bold) ? "\\fB" : "\\fR");
        else if (escaped)
            buf_add_text(page, escaped);
        else
            buf_add_char(page, c);
    }
}

static void add_line(struct buf *page, const char *text)
{
    add_text(page, span_of(text), true);
    buf_add_char(page, '\n');
}

/* Help text: paragraphs, and indented lines, which keep their layout. */
static void add_paragraphs(struct buf *page, const char *text)
{
    struct span rest = span_of(text), line;
    AUTO(buf_free) struct buf prose = { 0 };
    bool in_example = false;

    for (bool more = true; more;) {
        more = span_split(&rest, '\n', &line);
        bool indented = more && span_starts(line, " "), blank = !more || line.len == 0;

        if (prose.len && (indented || blank)) {
            buf_add_text(page, ".PP\n");
            add_line(page, prose.data);
            buf_clear(&prose);
        }
        if (indented != in_example)
            buf_add_text(page, indented ? ".PP\n.EX\n" : ".EE\n");
        in_example = indented;
        if (indented) {
            add_text(page, line, false);
            buf_add_char(page, '\n');
        } else if (!blank) {
            buf_printf(&prose, "%s%.*s", prose.len ? " " : "", SPAN_ARG(line));
        }
    }
}

/* "box create" gives "sandtape-box-create". The caller frees it. */
static char *page_name(const struct cli_command *command)
{
    char *name = mem_printf("sandtape-%s", command->name);

    for (char *space; (space = strchr(name, ' '));)
        *space = '-';
    return name;
}

static void add_head(struct buf *page, const char *name, const char *date, const char *summary)
{
    buf_add_text(page, ".TH ");
    for (const char *c = name; *c; c++)
        buf_add_char(page, (char)toupper(*c));
    buf_printf(page, " 1 \"%s\" \"sandtape " SANDTAPE_VERSION "\"\n.nh\n.ad l\n.SH NAME\n", date);
    add_text(page, span_of(name), false);
    buf_printf(page, " \\- %c", tolower(summary[0]));
    add_line(page, summary + 1);
}

static void add_option(struct buf *page, const struct cli_option *option)
{
    buf_add_text(page, ".TP\n");
    if (option->letter)
        buf_printf(page, "\\fB\\-%c\\fR, ", option->letter);
    buf_add_text(page, "\\fB\\-\\-");
    add_text(page, span_of(option->name), false);
    if (option->value) {
        buf_add_text(page, "\\fR \\fI");
        add_text(page, span_of(option->value), false);
    }
    buf_add_text(page, "\\fR\n");
    add_line(page, option->help);
}

static void add_command_page(struct buf *page, const struct cli_command *command)
{
    AUTO(mem_drop) char *summary = mem_printf("%s.", command->summary);

    buf_printf(page, ".SH SYNOPSIS\n.B sandtape %s\n", command->name);
    if (command->usage[0])
        add_line(page, command->usage);
    buf_add_text(page, ".SH DESCRIPTION\n");
    add_line(page, summary);
    add_paragraphs(page, command->details);
    if (command->unverified)
        add_paragraphs(page, HELP_UNVERIFIED);
    if (command->options)
        buf_add_text(page, ".SH OPTIONS\n");
    for (const struct cli_option *option = command->options; option && option->name; option++)
        add_option(page, option);
    buf_add_text(page, ".SH SEE ALSO\n.BR sandtape (1)\n");
}

static void add_overview(struct buf *page, const struct cli_command **commands, const char *docs)
{
    buf_add_text(page, ".SH SYNOPSIS\n.B sandtape\nCOMMAND [ARGUMENTS]\n.br\n.B sandtape\n"
                       "\\-\\-help | \\-\\-version\n.SH DESCRIPTION\n" HELP_PURPOSE "\n");
    add_paragraphs(page, "The tape is one SQLite file that says what the job did, and is enough to "
                         "do it again.\n\n"
                         "  sandtape run -- make test\n"
                         "  sandtape show last\n"
                         "  sandtape replay last\n\n" HELP_RUN_NAMES);
    buf_add_text(page, ".SH COMMANDS\n");
    for (size_t i = 0; commands[i]; i++) {
        AUTO(mem_drop) char *name = page_name(commands[i]);

        if (i == 0 || commands[i - 1]->group != commands[i]->group)
            buf_printf(page, ".SS %s\n", registry_group_title(commands[i]->group));
        buf_add_text(page, ".TP\n.BR ");
        add_text(page, span_of(name), false);
        buf_add_text(page, " (1)\n");
        add_line(page, commands[i]->summary);
    }
    buf_add_text(page, ".SH ENVIRONMENT\n");
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        buf_printf(page, ".TP\n.B %s\n", variables[i].name);
        add_line(page, variables[i].meaning);
    }
    buf_add_text(page, ".SH EXIT STATUS\n0 for success, 1 for failure and 2 for wrong usage, "
                       "unless a command's page says otherwise.\n");
    if (docs) {
        buf_add_text(page, ".SH SEE ALSO\nThe full manual, in ");
        add_line(page, docs);
    }
}

static int write_page(const char *folder, const char *name, const struct buf *page,
                      struct error *err)
{
    AUTO(mem_drop) char *path = mem_printf("%s/%s.1", folder, name);
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    int rc = fd < 0 || fchmod(fd, 0644) < 0 ? -errno : io_write_all(fd, page->data, page->len);

    if (rc == 0 && close(fd_take(&fd)) < 0)
        rc = -errno;
    return rc < 0 ? error_set(err, rc, "write %s", path) : 0;
}

static int write_manual(const struct cli_args *args, struct error *err)
{
    AUTO(mem_drop) const struct cli_command **commands = registry_visible();
    AUTO(buf_free) struct buf page = { 0 };
    const char *date = cli_value(args, "date") ?: "";

    add_head(&page, "sandtape", date, "Run a job in a sandbox and record it on a signed tape");
    add_overview(&page, commands, cli_value(args, "docs"));
    int rc = write_page(args->words[0], "sandtape", &page, err);

    for (size_t i = 0; rc == 0 && commands[i]; i++) {
        AUTO(mem_drop) char *name = page_name(commands[i]);

        buf_clear(&page);
        add_head(&page, name, date, commands[i]->summary);
        add_command_page(&page, commands[i]);
        rc = write_page(args->words[0], name, &page, err);
    }
    return rc;
}

static const struct cli_option options[] = {
    { "date", "YYYY-MM-DD", "the date at the foot of each page", 0 },
    { "docs", "DIR", "where the full manual is installed", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "manual",
    .usage = "DIR",
    .summary = "Write the man pages into a folder; `make install` does this",
    .group = GROUP_HIDDEN,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = write_manual,
};
CLI_COMMAND(command);
