/* sandtape cat: one file, at one moment. Exact when piped; masked and escaped on a terminal. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/open.h"
#include "replay/contents.h"
#include "replay/lookup.h"
#include "replay/state.h"
#include "store/json.h"
#include "store/mask.h"

enum {
    JSON_CONTENT_BYTES = 64 << 20
};

struct screen_text {
    struct mask_stream mask;
    bool in_line;
};

static void show_masked(struct screen_text *s, const struct buf *masked)
{
    AUTO(buf_free) struct buf shown = { 0 };

    escape_text(&shown, buf_span(masked));
    fputs(buf_text(&shown), stdout);
    if (shown.len)
        s->in_line = !span_ends(buf_span(&shown), "\n");
}

static int show_piece(void *context, const void *data, size_t len)
{
    struct screen_text *s = context;
    AUTO(buf_free) struct buf masked = { 0 };

    mask_stream_write(&s->mask, span_from(data, len), &masked);
    show_masked(s, &masked);
    return 0;
}

static int show(struct tape *t, const struct lookup *file, struct error *err)
{
    AUTO(buf_free) struct buf start = { 0 }, rest = { 0 };
    struct screen_text s = { 0 };
    int rc = file->content.size
                 ? tape_content_read(t, &file->content, DIFF_SNIFF_BYTES, &start, err)
                 : 0;

    /* A script with a payload behind it still starts as text. */
    if (rc == 0 && diff_is_binary(buf_span(&start)) && !span_starts(buf_span(&start), "#!")) {
        files_note("it is a binary file of %s: redirect it, or pipe it to `xxd`",
                   format_size(file->content.size).text);
        return 0;
    }
    pager_start();
    if (rc == 0)
        rc = contents_stream(t, &file->content, show_piece, &s, err);
    mask_stream_end(&s.mask, &rest);
    show_masked(&s, &rest);
    if (s.in_line)
        putchar('\n');
    return rc;
}

static int print_object(struct tape *t, const struct lookup *file, struct error *err)
{
    AUTO(json_drop) json_t *object = json_object();
    AUTO(buf_free) struct buf content = { 0 };
    int rc = file->content.size
                 ? tape_content_read(t, &file->content, JSON_CONTENT_BYTES, &content, err)
                 : 0;

    if (rc < 0)
        return rc;
    if (print_is_terminal(stdout))
        mask_bytes(content.data, content.len);
    json_set_masked(object, "path", span_of(file->path));
    files_json_mode(object, "mode", file->mode);
    files_json_content(object, "", true, &file->content);
    json_object_set_new(object, "redacted", json_boolean(file->content.redacted));
    json_set_masked(object, "remark", span_of(file->remark));
    json_set_bytes(object, "content", buf_span(&content));
    json_object_set_new(object, "content_truncated",
                        json_boolean(content.len < file->content.size));
    print_json(object, true);
    return 0;
}

/* Holes stay holes where the output is a new file. */
static bool takes_holes(int fd)
{
    struct stat st;

    return fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_size == 0 &&
           lseek(fd, 0, SEEK_CUR) == 0 && !(fcntl(fd, F_GETFL) & O_APPEND);
}

static int find(const struct cli_args *args, struct tape *t, struct lookup *out, struct error *err)
{
    AUTO(mem_drop) char *path = state_absolute(t, args->words[1]);
    const char *number = cli_value(args, "version");
    uint64_t seq = STATE_END;
    int64_t version = 0;
    int rc = files_seq(args, "at", t, &seq, err);

    if (rc < 0)
        return rc;
    if (number && cli_has(args, "at"))
        return cli_usage_error(err, "give either --at or --version");
    if (number && parse_integer(number, 1, UINT_MAX, &version, NULL) < 0)
        return cli_usage_error(err, "--version takes a number from 1, not '%s'", number);
    rc = number ? lookup_version(t, path, (unsigned)version, out, err)
                : lookup_at(t, path, seq, out, err);
    return rc == -ENOENT ? files_unknown_path(t, path, err) : rc;
}

static int run_cat(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(lookup_free) struct lookup file = { 0 };
    char hash[HASH_HEX_SIZE];
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0 || (rc = find(args, run.tape, &file, err)) < 0)
        return rc;
    const char *absence = contents_absence(run.tape, &file.content);

    if (absence)
        return error_fail(err, ENODATA, "%s: %s (%s, SHA-256 %s)", args->words[1], absence,
                          format_size(file.content.size).text,
                          hex_encode(file.content.sha256.bytes, HASH_BYTES, hash));
    if (cli_has(args, "json"))
        return print_object(run.tape, &file, err);
    bool sparse = takes_holes(STDOUT_FILENO);

    rc = print_is_terminal(stdout)
             ? show(run.tape, &file, err)
             : contents_write(run.tape, &file.content, STDOUT_FILENO, sparse, err);
    if (rc < 0)
        return error_wrap(err, rc, "%s", args->words[1]);
    if (file.remark)
        files_note("%s", file.remark);
    if (file.content.redacted)
        files_note("a placeholder stands where the file held a declared secret");
    files_note_incomplete(run.tape);
    return 0;
}

static const struct cli_option options[] = {
    { "at", "SEQ", "just after this event; 0 is before the run", 0 },
    { "version", "N", "the version that `sandtape history` numbers N", 0 },
    { "json", NULL, "one object, with the content in it", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "cat",
    .usage = "RUN PATH [OPTIONS]",
    .summary = "Print a file as the job left it, or as it was at any event",
    .details = "For a file that is gone by the end, it prints what the file last held.\n"
               "Piped or redirected, the bytes are exact.\n\n"
               "  sandtape cat last /tmp/payload.sh\n"
               "  sandtape cat last config.ini --at 0 > config.before\n",
    .group = GROUP_FILES,
    .unverified = true,
    .options = options,
    .min_words = 2,
    .max_words = 2,
    .run = run_cat,
};
CLI_COMMAND(command);
