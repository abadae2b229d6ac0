/* sandtape export */
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/spell.h"
#include "cli/command.h"
#include "cli/open.h"
#include "cli/print.h"
#include "store/export/export.h"

static int choose_format(const char *name, const char *path, const struct export_format **out,
                         struct error *err)
{
    struct spelling spelling = { .typed = name ?: "" };
    AUTO(buf_free) struct buf names = { 0 };

    /* Of two suffixes that fit, the later in the list is the longer. */
    for (const struct export_format *f = export_formats; f->name; f++) {
        if (name ? strcasecmp(name, f->name) == 0 : span_ends(span_of(path), f->suffix))
            *out = f;
        spelling_offer(&spelling, f->name);
        buf_printf(&names, "%s%s", names.len ? ", " : "", f->name);
    }
    if (*out)
        return 0;
    if (!name)
        return cli_usage_error(err, "pass --format with one of %s", names.data);
    error_format(err, 0, "unknown format '%s': there are %s", name, names.data);
    if (spelling.best)
        error_remedy(err, "Did you mean `--format %s`?", spelling.best);
    return CLI_WRONG_USAGE;
}

static int check_tape(struct tape *tape, const struct export_format *format, bool force,
                      struct verify_report *report, struct error *err)
{
    AUTO(progress_end) struct progress progress = { .label = "Verifying" };
    struct verify_options options = { .skip_shared = true,
                                      .progress = progress_update,
                                      .context = &progress };
    int rc = verify_tape(tape, &options, report, err);

    progress_end(&progress);
    if (rc < 0 || report->verdict == VERIFY_COMPLETE)
        return rc;
    if (report->verdict == VERIFY_ALTERED && !force && !format->shows_damage) {
        rc = error_fail(err, EBADMSG, "the tape was altered: %s",
                        report->problems.count ? report->problems.items[0] : "");
        error_remedy(err, "--force exports what can be read of it.");
        return rc;
    }
    fprintf(stderr, "sandtape: warning: the tape %s\n",
            report->verdict == VERIFY_ALTERED     ? "was altered"
            : report->verdict == VERIFY_UNTRUSTED ? "is signed by a key that is not trusted"
            : report->sealed                      ? "has gaps"
                                                  : "is not sealed");
    return 0;
}

/* A file appears whole or not at all, is as private as its tape, and is the user's under sudo. */
static int write_file(const struct export_format *format, struct export_job *job, const char *path,
                      struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *draft = mem_printf("%s.XXXXXX", path);
    struct stat st, tape_st;
    bool in_place = lstat(path, &st) == 0 && !S_ISREG(st.st_mode);

    if (stat(path, &st) == 0 && stat(tape_path(job->tape), &tape_st) == 0 &&
        st.st_dev == tape_st.st_dev && st.st_ino == tape_st.st_ino)
        return error_fail(err, EINVAL, "%s is the tape itself", path);
    int fd = in_place ? open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY)
                      : mkostemp(draft, O_CLOEXEC);

    job->out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!job->out)
        return error_set(err, errno, "create %s", path);
    int rc = format->write(job, err);

    if ((fclose(job->out) != 0 || (rc == 0 && !in_place && rename(draft, path) < 0)) && rc == 0)
        rc = error_set(err, errno, "write %s", path);
    if (rc < 0 && !in_place)
        unlink(draft);
    return rc;
}

static int run_export(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(verify_report_free) struct verify_report report = { 0 };
    const struct export_format *format = NULL;
    const char *path = cli_value(args, "output");
    int rc = choose_format(cli_value(args, "format"), path, &format, err);

    if (rc < 0 || (rc = run_open(args->words[0], &run, err)) < 0 ||
        (rc = check_tape(run.tape, format, cli_has(args, "force"), &report, err)) < 0)
        return rc;
    AUTO(progress_end) struct progress progress = { .label = "Exporting" };
    struct export_job job = { run.tape, &report, stdout,
                              path || !print_is_terminal(stdout) ? progress_update : NULL,
                              &progress };

    return path && strcmp(path, "-") != 0 ? write_file(format, &job, path, err)
                                          : format->write(&job, err);
}

static const struct cli_command export = {
    .name = "export",
    .usage = "RUN --format FORMAT [-o FILE]",
    .summary = "Write a run as a web page, or for another tool",
    .details = "  html       one self-contained page, for someone with no terminal\n"
               "  jsonl      every event, one a line\n"
               "  csv        every event, for a spreadsheet\n"
               "  ocsf       OCSF 1.8.0 events, for a SIEM\n"
               "  in-toto    a runtime trace in a signed DSSE envelope\n"
               "  perfetto   a timeline for Perfetto\n"
               "  asciicast  the output with its timing, for asciinema\n\n"
               "The tape is verified first, and text that looks like a secret is masked.\n\n"
               "  sandtape export last -o run.html",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){
            { "format", "FORMAT", "one of those below (default: by the name of the file)", 'f' },
            { "output", "FILE", "write here rather than to standard output", 'o' },
            { "force", NULL, "export even a tape that was altered", 0 },
            { 0 } },
    .min_words = 1,
    .max_words = 1,
    .run = run_export,
};
CLI_COMMAND(export);
