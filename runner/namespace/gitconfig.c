/*
 * Gives the job the part of the user's Git settings that shapes commits. Lines are chosen by
 * their key and copied as they are, so that Git itself reads the values.
 */
#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/trim.h"
#include "runner/namespace/view.h"

#define MAX_BYTES (1 << 20)
#define MAX_INCLUDE_DEPTH 4

static const char *const kept_keys[] = {
    "user.name",          "user.email",     "author.*",     "committer.*",
    "init.defaultbranch", "core.autocrlf",  "core.eol",     "core.quotepath",
    "pull.rebase",        "pull.ff",        "merge.ff",     "merge.conflictstyle",
    "rebase.*",           "diff.algorithm", "diff.renames", "commit.cleanup",
    "rerere.*",
};

struct reader {
    const char *home;
    const char *workspace;
    struct buf kept;
    char *ignore_file;
};

static int read_regular(const char *path, struct buf *out)
{
    struct stat st;

    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return -ENOENT;
    return io_read_file(AT_FDCWD, path, MAX_BYTES, out);
}

static char *expand_path(const struct reader *r, struct span value, const char *from_file)
{
    value = span_trim(value, " \t\r\"");
    if (span_starts(value, "~/"))
        return mem_printf("%s%.*s", r->home, (int)value.len - 1, value.data + 1);
    if (span_starts(value, "/"))
        return mem_dup(value.data, value.len);
    return mem_printf("%.*s/%.*s", SPAN_ARG(path_parent(span_of(from_file))), SPAN_ARG(value));
}

/* Whether a section is [include], or an [includeIf "gitdir:..."] that covers the workspace. */
static bool includes(const struct reader *r, const char *section)
{
    const char *colon = strchr(section, ':');

    if (strcasecmp(section, "include") == 0)
        return true;
    if (!colon || strncasecmp(section, "includeIf \"gitdir", 17) != 0)
        return false;
    AUTO(mem_drop) char *folder = expand_path(r, span_of(colon + 1), "/");
    AUTO(mem_drop)
    char *pattern = mem_printf("%s%s*", folder[1] == '/' ? "*" : "", folder + (folder[1] == '/'));
    AUTO(mem_drop) char *git_folder = mem_printf("%s/.git", r->workspace);

    return fnmatch(pattern, git_folder, colon[-1] == 'i' ? FNM_CASEFOLD : 0) == 0;
}

static void read_settings(struct reader *r, const char *path, int depth)
{
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(mem_drop) char *section = mem_strdup("");
    struct span line, part;

    if (depth > MAX_INCLUDE_DEPTH || read_regular(path, &text) < 0)
        return;
    for (struct span rest = buf_span(&text); span_split(&rest, '\n', &line);) {
        if (span_starts(line, "\xef\xbb\xbf"))
            span_take(&line, 3, &part);
        line = span_trim(line, " \t\r");
        if (span_starts(line, "[") && span_split(&line, ']', &part)) {
            free(section);
            section = mem_dup(part.data + 1, part.len - 1);
        }
        struct span value = line;

        if (!span_split(&value, '=', &part) || span_ends(line, "\\"))
            continue;
        part = span_trim(part, " \t");
        AUTO(mem_drop) char *key = mem_printf("%s.%.*s", section, SPAN_ARG(part));

        for (size_t i = 0; i < COUNT_OF(kept_keys); i++)
            if (fnmatch(kept_keys[i], key, FNM_CASEFOLD) == 0 && part.len &&
                isalpha((unsigned char)part.data[0]))
                buf_printf(&r->kept, "[%s]\n\t%.*s\n", section, SPAN_ARG(line));
        if (strcasecmp(key, "core.excludesfile") == 0) {
            free(r->ignore_file);
            r->ignore_file = expand_path(r, value, path);
        } else if (span_is(part, "path") && includes(r, section)) {
            AUTO(mem_drop) char *included = expand_path(r, value, path);

            read_settings(r, included, depth + 1);
        }
    }
}

void gitconfig_add(struct view *v, const char *host_home)
{
    const char *xdg = getenv("XDG_CONFIG_HOME"), *chosen = getenv("GIT_CONFIG_GLOBAL");
    AUTO(mem_drop)
    char *folder =
        xdg && *xdg ? mem_printf("%s/git", xdg) : mem_printf("%s/.config/git", host_home);
    AUTO(mem_drop) char *first = mem_printf("%s/config", folder);
    AUTO(mem_drop) char *second = mem_printf("%s/.gitconfig", host_home);
    AUTO(mem_drop) char *job_settings = mem_printf("%s/.gitconfig", v->home);
    AUTO(mem_drop) char *job_ignore = mem_printf("%s/.config/git/ignore", v->home);
    struct reader r = { host_home, v->workspace, { 0 }, mem_printf("%s/ignore", folder) };
    AUTO(buf_free) struct buf ignore = { 0 };

    if (!chosen)
        read_settings(&r, first, 0);
    read_settings(&r, chosen ? chosen : second, 0);
    if (r.kept.len)
        view_add(v, S_IFREG, job_settings, buf_span(&r.kept));
    if (strcmp(v->home, v->workspace) != 0 && read_regular(r.ignore_file, &ignore) >= 0)
        view_add(v, S_IFREG, job_ignore, buf_span(&ignore));
    buf_free(&r.kept);
    free(r.ignore_file);
}
