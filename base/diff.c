/* Line diffs. A side that is empty needs no search, and so no library. */
#include "base/diff.h"

#include <git2.h>
#include <pthread.h>
#include <stdio.h>

#include "base/library.h"
#include "base/mem.h"
#include "base/units.h"

#define TEXT_OF(value) #value
#define SONAME(major, minor) "libgit2.so." TEXT_OF(major) "." TEXT_OF(minor)

#define CALLS(X) X(git_libgit2_init) X(git_diff_buffers) X(git_error_last)
static struct {
    CALLS(LIBRARY_POINTER)
} git;

static int load(struct error *err)
{
#define AS_SYMBOL(name) { #name, &git.name },
    static const struct library_symbol symbols[] = { CALLS(AS_SYMBOL) };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool ready;
    int rc = 0;

    pthread_mutex_lock(&lock);
    if (!ready) {
        rc = library_load(SONAME(LIBGIT2_VER_MAJOR, LIBGIT2_VER_MINOR), "libgit2-dev", symbols,
                          COUNT_OF(symbols), err);
        if (rc == 0 && git.git_libgit2_init() < 0)
            rc = error_fail(err, EIO, "libgit2 did not start");
        ready = rc == 0;
    }
    pthread_mutex_unlock(&lock);
    return rc;
}

struct relay {
    diff_line_fn *visit;
    void *context;
    int result;
};

static int pass_on(struct relay *r, struct diff_line line)
{
    if (span_ends(line.text, "\n"))
        line.text.len--;
    else
        line.unterminated = line.kind != DIFF_HUNK;
    r->result = r->visit(r->context, &line);
    return r->result ? GIT_EUSER : 0; /* libgit2 goes on after a positive result */
}

static int on_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *relay)
{
    (void)delta;
    return pass_on(relay, (struct diff_line){ .kind = DIFF_HUNK,
                                              .text = span_from(hunk->header, hunk->header_len) });
}

static int on_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
                   const git_diff_line *line, void *relay)
{
    (void)delta, (void)hunk;
    if (line->origin != DIFF_SAME && line->origin != DIFF_ADDED && line->origin != DIFF_REMOVED)
        return 0;
    return pass_on(relay, (struct diff_line){ .kind = (enum diff_kind)line->origin,
                                              .text = span_from(line->content, line->content_len),
                                              .before_number = MAX(line->old_lineno, 0),
                                              .after_number = MAX(line->new_lineno, 0) });
}

static int whole_side(struct relay *r, enum diff_kind kind, struct span content)
{
    struct span rest = content, text;
    char range[32] = "1", header[64];
    uint32_t count = 0;

    while (span_split(&rest, '\n', &text))
        count++;
    if (count > 1)
        snprintf(range, sizeof(range), "1,%u", count);
    snprintf(header, sizeof(header), kind == DIFF_ADDED ? "@@ -0,0 +%s @@" : "@@ -%s +0,0 @@",
             range);
    pass_on(r, (struct diff_line){ .kind = DIFF_HUNK, .text = span_of(header) });
    for (uint32_t number = 1; r->result == 0 && span_split(&content, '\n', &text); number++)
        pass_on(r, (struct diff_line){ .kind = kind,
                                       .text = span_from(text.data, content.data - text.data),
                                       .before_number = kind == DIFF_REMOVED ? number : 0,
                                       .after_number = kind == DIFF_ADDED ? number : 0 });
    return r->result;
}

bool diff_is_binary(struct span content)
{
    return content.len && memchr(content.data, '\0', MIN(content.len, DIFF_SNIFF_BYTES));
}

static size_t count_lines(struct span text)
{
    size_t count = 0;

    for (struct span line; count <= DIFF_MAX_LINES && span_split(&text, '\n', &line);)
        count++;
    return count;
}

bool diff_has_too_many_lines(struct span before, struct span after)
{
    return before.len && after.len &&
           (count_lines(before) > DIFF_MAX_LINES || count_lines(after) > DIFF_MAX_LINES);
}

int diff_lines(struct span before, struct span after, unsigned context_lines, diff_line_fn *visit,
               void *context, struct error *err)
{
    git_diff_options options = { .version = GIT_DIFF_OPTIONS_VERSION };
    struct relay relay = { visit, context, 0 };

    if (before.len > DIFF_MAX_BYTES || after.len > DIFF_MAX_BYTES)
        return error_fail(err, EFBIG, "too large to compare by line: the limit is %d MiB",
                          DIFF_MAX_BYTES >> 20);
    if (span_equal(before, after))
        return 0;
    if (diff_has_too_many_lines(before, after))
        return error_fail(err, EFBIG, "too large to compare by line: the limit is %s lines",
                          format_count(DIFF_MAX_LINES).text);
    if (before.len == 0)
        return whole_side(&relay, DIFF_ADDED, after);
    if (after.len == 0)
        return whole_side(&relay, DIFF_REMOVED, before);
    int rc = load(err);

    if (rc < 0)
        return rc;
    options.flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
    options.context_lines = context_lines;
    rc = git.git_diff_buffers(before.data, before.len, NULL, after.data, after.len, NULL, &options,
                              NULL, NULL, on_hunk, on_line, &relay);
    if (rc == 0 || relay.result)
        return relay.result;
    const git_error *cause = git.git_error_last();

    return error_fail(err, EIO, "compare lines: %s", cause ? cause->message : "libgit2 failed");
}
