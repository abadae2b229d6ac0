/* Finds what the programs on the job's PATH need, and exposes that and no more. */
#include <dirent.h>

#include "base/mem.h"
#include "base/path.h"
#include "runner/namespace/view.h"

#define MAX_DEPTH 3 /* a link in ~/.local/bin, to a virtual environment, to its interpreter */

/* Version managers: their shims reach all over the folder, which holds no credentials. */
static const char *const managers[] = {
    ".asdf", ".ghcup", ".goenv", ".jenv", ".linuxbrew", ".nodenv", ".nvm",
    ".opam", ".pyenv", ".rbenv", ".rvm",  ".sdkman",    ".volta",
};

/* Any of these marks a folder that is one installation as a whole. */
static const char *const whole_marks[] = {
    "pyvenv.cfg",    "conda-meta",           "pkg/tool", "lib/jvm.cfg",
    "libexec/pyenv", "lib/node_modules/npm", "installs",
};

/* Beside any other `bin`, only these. */
static const char *const prefix_parts[] = { "lib", "lib64", "libexec", "include", "share" };

static void expose_programs(struct view *v, const char *folder, int depth);

static bool exists_in(const char *folder, const char *name)
{
    AUTO(mem_drop) char *path = mem_printf("%s/%s", folder, name);

    return access(path, F_OK) == 0;
}

static char *parent_of(const char *path)
{
    struct span parent = path_parent(span_of(path));

    return mem_dup(parent.data, parent.len);
}

/* A home, ~/.local, /tmp and the folders above them hold far more than programs. */
static bool is_too_wide(const struct view *v, const char *path)
{
    for (size_t i = 0; i < v->homes.count; i++) {
        struct span rest;

        if (view_within(v->homes.items[i], path) ||
            (path_within(span_of(path), span_of(v->homes.items[i]), &rest) &&
             (span_is(rest, ".local") || span_is(rest, ".local/share") ||
              span_is(rest, ".config"))))
            return true;
    }
    for (size_t i = 0; i < v->rule_count; i++)
        if ((v->rules[i].kind == RULE_SCRATCH || v->rules[i].kind == RULE_MEMORY) &&
            view_within(v->rules[i].path, path))
            return true;
    return view_within(path, "/proc") || view_within(path, "/sys") ||
           (view_within(path, "/dev") && !view_within(path, "/dev/shm"));
}

static void expose(struct view *v, const char *folder, const char *name)
{
    AUTO(mem_drop) char *path = mem_printf("%s/%s", folder, name);
    AUTO(mem_drop) char *real = access(path, R_OK) == 0 ? view_follow(v, path) : NULL;

    if (real && !is_too_wide(v, real) && !view_is_covered_by(v, real, RULE_TOOLCHAIN))
        view_add_rule(v, RULE_TOOLCHAIN, real);
}

static bool expose_manager(struct view *v, const char *folder)
{
    for (const char *end = folder; *end;) {
        const char *name = end + 1;

        end = strchrnul(name, '/');
        for (size_t i = 0; i < COUNT_OF(managers); i++) {
            if (!span_is(span_from(name, end - name), managers[i]))
                continue;
            AUTO(mem_drop) char *root = mem_dup(folder, end - folder);

            expose(v, root, ".");
            return true;
        }
    }
    return false;
}

/* Whether a link in the project was followed since the count stood at `links`. */
static bool passed_project(const struct view *v, size_t links)
{
    return v->workspace_links > links && !strlist_has(&v->homes, v->workspace);
}

/* Follows the links among a folder's programs, as pipx and virtual environments make them. */
static void expose_link_targets(struct view *v, const char *folder, int depth)
{
    DIR *listing = opendir(folder);

    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_type != DT_LNK)
            continue;
        AUTO(mem_drop) char *link = mem_printf("%s/%s", folder, entry->d_name);
        AUTO(mem_drop) char *real = realpath(link, NULL);
        struct stat st;

        if (!real || stat(real, &st) < 0 || !S_ISREG(st.st_mode) || !(st.st_mode & 0111))
            continue;
        AUTO(mem_drop) char *parent = parent_of(real);

        if (strcmp(parent, folder) == 0)
            continue;
        size_t links = v->workspace_links;

        free(view_follow(v, link));
        if (passed_project(v, links))
            continue;
        if (span_is(path_name(span_of(parent)), "bin"))
            expose_programs(v, parent, depth + 1);
        else if (!view_is_covered_by(v, real, RULE_SYSTEM))
            expose(v, parent, strrchr(real, '/') + 1);
    }
    if (listing)
        closedir(listing);
}

static void expose_prefix(struct view *v, const char *prefix)
{
    for (size_t i = 0; i < COUNT_OF(whole_marks); i++)
        if (exists_in(prefix, whole_marks[i]))
            expose(v, prefix, ".");
    for (size_t i = 0; i < COUNT_OF(prefix_parts); i++)
        if (!strlist_has(&v->homes, prefix))
            expose(v, prefix, prefix_parts[i]);
}

/*
 * An earlier job may have written the workspace, so its links open nothing, except the way from a
 * virtual environment to an installation of Python.
 */
static bool is_in_project(const struct view *v, const char *path)
{
    return view_within(path, v->workspace) && !strlist_has(&v->homes, v->workspace);
}

static void expose_interpreter(struct view *v, const char *folder)
{
    AUTO(mem_drop) char *link = mem_printf("%s/python", folder);
    AUTO(mem_drop) char *real = realpath(link, NULL);

    if (!real || !span_starts(path_name(span_of(real)), "python") ||
        view_within(real, v->workspace) || view_is_covered_by(v, real, RULE_SYSTEM))
        return;
    AUTO(mem_drop) char *programs = parent_of(real);
    AUTO(mem_drop) char *prefix = parent_of(programs);
    AUTO(mem_drop) char *library = mem_printf("lib/%s/os.py", strrchr(real, '/') + 1);

    if (exists_in(prefix, library)) {
        free(view_follow(v, link));
        expose(v, prefix, ".");
    }
}

static void expose_programs(struct view *v, const char *folder, int depth)
{
    if (depth > MAX_DEPTH || view_is_covered_by(v, folder, RULE_SYSTEM) ||
        view_is_covered_by(v, folder, RULE_TOOLCHAIN))
        return;
    if (is_in_project(v, folder)) {
        expose_interpreter(v, folder);
        return;
    }
    if (expose_manager(v, folder))
        return;
    AUTO(mem_drop) char *prefix = parent_of(folder);
    struct span name = path_name(span_of(folder));

    if (span_is(name, "bin") || span_is(name, "sbin") || span_is(name, "condabin") ||
        span_is(name, "shims"))
        expose_prefix(v, prefix);
    expose(v, folder, ".");
    if (!is_too_wide(v, folder))
        expose_link_targets(v, folder, depth);
}

void toolchains_expose(struct view *v, char *const *envp)
{
    struct span path = span_of(view_variable(envp, "PATH")), item;
    const char *rustup_home = view_variable(envp, "RUSTUP_HOME");
    AUTO(mem_drop) char *venv = mem_printf("%s/.venv/bin", v->workspace);

    while (span_split(&path, ':', &item)) {
        AUTO(mem_drop) char *entry = mem_dup(item.data, item.len);
        size_t links = v->workspace_links;
        AUTO(mem_drop) char *real = entry[0] == '/' ? view_follow(v, entry) : NULL;

        if (!real)
            continue;
        if (passed_project(v, links) || is_in_project(v, real)) {
            expose_interpreter(v, real);
            continue;
        }
        expose_programs(v, real, 0);
        if (!exists_in(real, "rustup"))
            continue;
        if (rustup_home && rustup_home[0] == '/')
            expose(v, rustup_home, ".");
        else if (v->home)
            expose(v, v->home, ".rustup");
    }
    expose_interpreter(v, venv);
}
