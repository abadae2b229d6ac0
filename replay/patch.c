/* Writes git's extended patch format. Names and content are untrusted, and are quoted as git does.
 */
#include "replay/patch.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "replay/patch_binary.h"
#include "replay/state.h"

/* One side of a file's patch. */
struct side {
    const struct tree_node *node; /* NULL when the file is not there */
    struct span path;
    struct buf name; /* with its prefix, quoted */
    struct buf text;
};

struct writer {
    struct tape *tape;
    const struct patch_options *options;
    struct patch_result *result;
    struct side old, new;
    struct buf line;
    int rc;
};

static void put(struct writer *w, enum patch_role role, struct span line)
{
    if (w->rc == 0 && w->options->write)
        w->rc = w->options->write(w->options->context, role, line);
}

PRINTF_LIKE(3, 4) static void putf(struct writer *w, enum patch_role role, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    AUTO(mem_drop) char *line = mem_vprintf(fmt, args);
    va_end(args);
    put(w, role, span_of(line));
}

static bool needs_escape(unsigned char c)
{
    return c < 0x20 || c >= 0x7f || c == '"' || c == '\\';
}

/* Printable UTF-8 stays as it is, as under git's core.quotePath=false. */
static void add_name(struct buf *out, const char *prefix, struct span path)
{
    AUTO(buf_free) struct buf shown = { 0 };

    buf_clear(out);
    escape_line(&shown, path);
    if (span_equal(buf_span(&shown), path) && !strpbrk(buf_text(&shown), "\"\\") &&
        !span_ends(path, " ") && !span_starts(path, " ")) {
        buf_printf(out, "%s%.*s", prefix, SPAN_ARG(path));
        return;
    }
    buf_printf(out, "\"%s", prefix);
    for (size_t i = 0; i < path.len; i++) {
        unsigned char c = (unsigned char)path.data[i];

        if (c == '"' || c == '\\')
            buf_printf(out, "\\%c", c);
        else if (c == '\n' || c == '\t')
            buf_add_text(out, c == '\n' ? "\\n" : "\\t");
        else
            buf_printf(out, needs_escape(c) ? "\\%03o" : "%c", c);
    }
    buf_add_char(out, '"');
}

static unsigned git_mode(const struct tree_node *node)
{
    if (S_ISLNK(node->mode))
        return 0120000;
    return node->mode & S_IXUSR ? 0100755 : 0100644;
}

static void put_header(struct writer *w)
{
    const struct tree_node *old = w->old.node, *new = w->new.node;

    putf(w, PATCH_HEADER, "diff --git %s %s", w->old.name.data, w->new.name.data);
    if (!old) {
        putf(w, PATCH_HEADER, "new file mode %o", git_mode(new));
    } else if (!new) {
        putf(w, PATCH_HEADER, "deleted file mode %o", git_mode(old));
    } else if (git_mode(old) != git_mode(new)) {
        putf(w, PATCH_HEADER, "old mode %o", git_mode(old));
        putf(w, PATCH_HEADER, "new mode %o", git_mode(new));
    }
}

static void put_rename(struct writer *w)
{
    put_header(w);
    put(w, PATCH_HEADER, span_of("similarity index 100%"));
    add_name(&w->line, "", w->old.path);
    putf(w, PATCH_HEADER, "rename from %s", w->line.data);
    add_name(&w->line, "", w->new.path);
    putf(w, PATCH_HEADER, "rename to %s", w->line.data);
}

static const char *name_of(const struct side *side)
{
    return side->node ? side->name.data : "/dev/null";
}

static int put_diff_line(void *writer, const struct diff_line *line)
{
    struct writer *w = writer;
    enum patch_role role = line->kind == DIFF_HUNK ? PATCH_HUNK : PATCH_SAME;

    if (line->kind == DIFF_ADDED) {
        role = PATCH_ADDED;
        w->result->added++;
    } else if (line->kind == DIFF_REMOVED) {
        role = PATCH_REMOVED;
        w->result->removed++;
    }
    buf_clear(&w->line);
    if (role != PATCH_HUNK)
        buf_add_char(&w->line, (char)line->kind);
    buf_add_span(&w->line, line->text);
    put(w, role, buf_span(&w->line));
    if (line->unterminated)
        put(w, PATCH_DATA, span_of("\\ No newline at end of file"));
    return w->rc;
}

static int put_text(struct writer *w, struct error *err)
{
    put_header(w);
    if (w->old.text.len == 0 && w->new.text.len == 0) {
        put(w, PATCH_HEADER,
            span_of(w->old.node ? "index e69de29..0000000" : "index 0000000..e69de29"));
        return w->rc;
    }
    /* A tab ends a name that holds a space. */
    putf(w, PATCH_HEADER, "--- %s%s", name_of(&w->old), strchr(name_of(&w->old), ' ') ? "\t" : "");
    putf(w, PATCH_HEADER, "+++ %s%s", name_of(&w->new), strchr(name_of(&w->new), ' ') ? "\t" : "");
    return diff_lines(buf_span(&w->old.text), buf_span(&w->new.text), DIFF_CONTEXT_LINES,
                      put_diff_line, w, err);
}

static const struct content_ref *content_of(const struct side *side)
{
    return side->node ? &side->node->content : NULL;
}

static int put_binary(struct writer *w, struct error *err)
{
    char old_name[BLOB_NAME_SIZE], new_name[BLOB_NAME_SIZE];
    int rc = patch_blob_name(w->tape, content_of(&w->old), old_name, err);

    if (rc < 0 || (rc = patch_blob_name(w->tape, content_of(&w->new), new_name, err)) < 0)
        return rc;
    put_header(w);
    putf(w, PATCH_HEADER, "index %s..%s", old_name, new_name);
    put(w, PATCH_HEADER, span_of("GIT binary patch"));
    rc = w->rc ? w->rc : patch_literal(w->tape, content_of(&w->new), w->options, err);
    return rc ? rc : patch_literal(w->tape, content_of(&w->old), w->options, err);
}

static void put_left_out(struct writer *w)
{
    static const char *const kinds[] = { [CONTENTS_BINARY] = "Binary files",
                                         [CONTENTS_TOO_LARGE] = "Large files",
                                         [CONTENTS_ABSENT] = "Files" };
    const struct content_ref *old = content_of(&w->old), *new = content_of(&w->new);

    w->result->left_out = true;
    putf(w, PATCH_NOTE, "# %s %s and %s differ (%s%s%s%s)", kinds[w->result->form],
         name_of(&w->old), name_of(&w->new), old ? format_size(old->size).text : "",
         old && new ? " to " : "", new ? format_size(new->size).text : "",
         w->result->form == CONTENTS_ABSENT ? "; the content is not on the tape" : "");
}

static int load_side(struct writer *w, struct side *side, struct error *err)
{
    enum contents_form form = CONTENTS_TEXT;
    int rc = 0;

    buf_clear(&side->text);
    if (side->node && side->node->target)
        buf_add_text(&side->text, side->node->target);
    else if (side->node && !side->node->has_content)
        form = CONTENTS_ABSENT;
    else
        rc = contents_load_text(w->tape, content_of(side), &side->text, &form, err);
    w->result->form = MAX(w->result->form, form);
    w->result->redacted = w->result->redacted || (side->node && side->node->content.redacted);
    return rc;
}

/* Both sides are of one type, or one is not there. */
static int put_file(struct writer *w, const struct tree_node *old, const struct tree_node *new,
                    struct error *err)
{
    w->old.node = old;
    w->new.node = new;
    if (old && new &&change_same_content(old, new)) {
        if (git_mode(old) != git_mode(new))
            put_header(w);
        else
            putf(w, PATCH_NOTE, "# Mode of %s changed from %04o to %04o", w->new.name.data,
                 old->mode & 07777, new->mode & 07777);
        return w->rc;
    }
    w->result->form = CONTENTS_TEXT;
    int rc = load_side(w, &w->old, err);

    if (rc < 0 || (rc = load_side(w, &w->new, err)) < 0)
        return rc;
    if (diff_has_too_many_lines(buf_span(&w->old.text), buf_span(&w->new.text)))
        w->result->form = CONTENTS_TOO_LARGE;
    if (w->result->form == CONTENTS_TEXT)
        return put_text(w, err);
    if (w->result->form != CONTENTS_ABSENT && w->options->binary && w->options->write)
        return put_binary(w, err);
    put_left_out(w);
    return w->rc;
}

static const struct tree_node *if_file(const struct tree_node *node)
{
    return node && (S_ISREG(node->mode) || S_ISLNK(node->mode)) ? node : NULL;
}

/* Git knows a folder only by the files in it, and special files not at all. */
static void put_other(struct writer *w, const struct change *c)
{
    const struct tree_node *old = if_file(c->before) ? NULL : c->before;
    const struct tree_node *new = if_file(c->after) ? NULL : c->after;
    const struct tree_node *node = new ? new : old;

    if (old && new && (old->mode & S_IFMT) == (new->mode &S_IFMT))
        putf(w, PATCH_NOTE, "# Mode of %s changed from %04o to %04o", w->new.name.data,
             old->mode & 07777, new->mode & 07777);
    else if (node && !(S_ISDIR(node->mode) && c->holds_changes))
        putf(w, PATCH_NOTE, "# %s %s %s", S_ISDIR(node->mode) ? "Empty folder" : "Special file",
             (new ? &w->new : &w->old)->name.data, new ? "created" : "deleted");
}

static int put_change(struct writer *w, const struct change *c, struct error *err)
{
    const struct tree_node *old = if_file(c->before), *new = if_file(c->after);
    const struct change *twin = w->options->renames ? c->twin : NULL;
    int rc = 0;

    w->old.path = state_relative(w->tape, span_of(twin ? twin->path : c->path));
    w->new.path = state_relative(w->tape, span_of(c->path));
    add_name(&w->old.name, "a/", w->old.path);
    add_name(&w->new.name, "b/", w->new.path);
    if (twin) {
        w->old.node = twin->before;
        w->new.node = new;
        if (new)
            put_rename(w);
        return w->rc;
    }
    put_other(w, c);
    if (old && new &&git_mode(old) >> 12 != git_mode(new) >> 12)
        rc = put_file(w, TAKE(old), NULL, err);
    if (rc == 0 && (old || new))
        rc = put_file(w, old, new, err);
    return rc ? rc : w->rc;
}

int patch_write(struct tape *t, const struct change *c, const struct patch_options *options,
                struct patch_result *out, struct error *err)
{
    struct patch_result result = { 0 };
    struct writer w = { .tape = t, .options = options, .result = &result };
    int rc = put_change(&w, c, err);

    buf_free(&w.old.name);
    buf_free(&w.old.text);
    buf_free(&w.new.name);
    buf_free(&w.new.text);
    buf_free(&w.line);
    if (rc == 0)
        *out = result;
    return rc;
}
