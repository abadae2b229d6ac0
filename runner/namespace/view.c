/* Gathers the rules of the job's file system from the host, the policy and the environment. */
#include "runner/namespace/view.h"

#include <limits.h>

#include "base/mem.h"
#include "base/path.h"

#define MAX_LINKS 40

static const char *const system_folders[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix/store",
    "/gnu/store",
    "/var/cache/fontconfig",
    "/var/lib/alternatives",
    "/var/lib/ca-certificates",
    "/var/lib/dpkg",
    "/var/lib/rpm",
    "/var/lib/texmf",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/kernel/mm",
};

static const struct {
    mode_t type;
    const char *path;
    const char *target;
} fixtures[] = {
    { S_IFDIR, "/proc", NULL },
    { S_IFDIR, "/dev/pts", NULL },
    { S_IFLNK, "/dev/fd", "/proc/self/fd" },
    { S_IFLNK, "/dev/stdin", "/proc/self/fd/0" },
    { S_IFLNK, "/dev/stdout", "/proc/self/fd/1" },
    { S_IFLNK, "/dev/stderr", "/proc/self/fd/2" },
    { S_IFLNK, "/dev/ptmx", "pts/ptmx" },
};

bool view_within(const char *path, const char *folder)
{
    return path_within(span_of(path), span_of(folder), NULL);
}

bool view_is_system(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        if (view_within(path, system_folders[i]))
            return true;
    return false;
}

const char *view_variable(char *const *envp, const char *name)
{
    size_t len = strlen(name);

    for (; *envp; envp++)
        if (strncmp(*envp, name, len) == 0 && (*envp)[len] == '=')
            return (*envp)[len + 1] ? *envp + len + 1 : NULL;
    return NULL;
}

void view_add_rule(struct view *v, enum rule_kind kind, const char *path)
{
    *ARRAY_PUSH(v->rules, v->rule_count) =
        (struct view_rule){ .path = mem_strdup(path), .kind = kind, .mount = -1 };
}

/* Whether it is for the root folder to say what lies at `path`. */
static bool is_roots(const struct view *v, const char *path)
{
    return v->root && !view_within(path, "/dev") && !(v->host_system && view_is_system(path));
}

void view_add(struct view *v, mode_t type, const char *path, struct span content)
{
    if (view_adds(v, path) || (type == S_IFLNK && is_roots(v, path) && root_type(v, path)))
        return;
    struct view_addition *a = ARRAY_PUSH(v->additions, v->addition_count);

    a->path = mem_strdup(path);
    a->type = type;
    buf_add_span(&a->content, content);
    if (type == S_IFREG)
        view_add_rule(v, RULE_HIDE, path);
}

/*
 * With `must_exist` false, the path is one of the job's own: names that are missing are taken as
 * they stand, and the links are those of the root folder, if there is one.
 */
static char *follow(struct view *v, const char *path, bool must_exist)
{
    AUTO(buf_free) struct buf real = { 0 };
    AUTO(mem_drop) char *pending = mem_strdup(path);
    struct span rest = span_of(pending), name;
    char target[PATH_MAX];
    int links = 0;

    while (span_split(&rest, '/', &name)) {
        size_t parent_len = real.len;

        if (span_is(name, "..") && real.len)
            buf_resize(&real, strrchr(real.data, '/') - real.data);
        if (name.len == 0 || span_is(name, ".") || span_is(name, ".."))
            continue;
        buf_printf(&real, "/%.*s", SPAN_ARG(name));
        bool in_root = v->root && !must_exist && !(v->host_system && view_is_system(real.data));
        ssize_t len = in_root ? root_readlink(v, real.data, target, sizeof(target))
                              : readlink(real.data, target, sizeof(target));

        if (len < 0 && errno != EINVAL && must_exist)
            return NULL;
        if (len <= 0)
            continue;
        if (++links > MAX_LINKS) {
            errno = ELOOP;
            return NULL;
        }
        v->workspace_links += view_within(real.data, v->workspace);
        if (!in_root)
            view_add(v, S_IFLNK, real.data, span_from(target, len));
        buf_resize(&real, target[0] == '/' ? 0 : parent_len);
        char *next = mem_printf("%.*s/%.*s", (int)len, target, SPAN_ARG(rest));

        free(pending);
        pending = next;
        rest = span_of(pending);
    }
    return real.len ? buf_take(&real) : mem_strdup("/");
}

char *view_follow(struct view *v, const char *path)
{
    return follow(v, path, true);
}

/* The root and the kernel's own folders are the sandbox's to fill. */
static bool is_reserved(const char *path)
{
    return strcmp(path, "/") == 0 || view_within(path, "/proc") ||
           (view_within(path, "/dev") && !view_within(path, "/dev/shm"));
}

static void add_system(struct view *v)
{
    for (size_t i = 0; i < COUNT_OF(fixtures); i++)
        view_add(v, fixtures[i].type, fixtures[i].path, span_of(fixtures[i].target));
    if (!v->root || root_type(v, "/var") != S_IFLNK) {
        view_add(v, S_IFLNK, "/var/run", span_of("/run"));
        view_add(v, S_IFLNK, "/var/lock", span_of("/run/lock"));
    }
    if (!v->root || (root_type(v, "/run") != S_IFLNK && !root_type(v, "/run/lock")))
        view_add(v, S_IFDIR, "/run/lock", span_of(NULL));
    if (v->root) {
        view_add_rule(v, RULE_FRAME, "/dev");
        view_add_rule(v, RULE_FRAME, "/sys");
    }
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        if (v->root && !v->host_system && (v->verbatim || !view_within(system_folders[i], "/sys")))
            continue;
        AUTO(mem_drop) char *real = view_follow(v, system_folders[i]);

        if (real && !is_reserved(real))
            view_add_rule(v, RULE_SYSTEM, real);
    }
}

/* Where the job's `folder` really is; NULL if it leads nowhere, or into the kernel's folders. */
static char *follow_folder(struct view *v, const char *folder)
{
    AUTO(mem_drop) char *real = follow(v, folder, false);

    return real && !is_reserved(real) && !view_within(real, "/sys") ? TAKE(real) : NULL;
}

static void add_places(struct view *v, char *const *envp)
{
    static const char *const scratch_folders[] = { "/tmp", "/var/tmp", "/run" };
    const char *home = view_variable(envp, "HOME");

    for (size_t i = 0; i < COUNT_OF(scratch_folders); i++) {
        AUTO(mem_drop) char *real = follow_folder(v, scratch_folders[i]);

        view_add_rule(v, RULE_SCRATCH, real ? real : scratch_folders[i]);
    }
    view_add_rule(v, RULE_MEMORY, "/dev/shm");

    AUTO(mem_drop) char *real = home && home[0] == '/' ? follow_folder(v, home) : NULL;

    if (!real || view_within("/usr/bin", real) || view_within("/usr/sbin", real))
        return;
    view_add_rule(v, RULE_SCRATCH, real);
    v->home = TAKE(real);
}

static int add_read(struct view *v, const char *path, const char *store, struct error *err)
{
    size_t links = v->workspace_links;
    AUTO(mem_drop) char *real = view_follow(v, path);
    struct stat st;

    if (!real || stat(real, &st) < 0)
        return error_set(err, errno, "--read %s", path);
    if (is_reserved(real))
        return error_fail(err, EINVAL, "--read %s: the job has its own /, /dev and /proc", path);
    if (store && view_within(real, store))
        return error_fail(err, EPERM, "--read %s: the tape store is never shown to a job", path);
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_fail(err, EINVAL, "--read %s: only files and folders can be exposed", path);
    if (v->workspace_links > links && !hidden_names_credential(path) &&
        hidden_is_credential(real)) {
        error_format(err, 0, "--read %s: a link in the workspace leads to credentials, at %s", path,
                     real);
        error_remedy(err, "if the job is to have them, name that path itself");
        return -EPERM;
    }
    view_add_rule(v, RULE_READ, real);
    return 0;
}

/* Hides a name and, if it is a link, what it leads to. */
static int add_hide(struct view *v, const char *path, struct error *err)
{
    struct span parent = path_parent(span_of(path));
    AUTO(mem_drop) char *folder = mem_dup(parent.data, parent.len);
    AUTO(mem_drop) char *real_folder = realpath(folder, NULL);
    AUTO(mem_drop) char *real = realpath(path, NULL);

    if (!real && errno != ENOENT && errno != ENOTDIR && errno != EACCES && errno != ELOOP)
        return error_set(err, errno, "--hide %s", path);
    if (real && (is_reserved(real) || strcmp(real, v->workspace) == 0))
        return error_fail(err, EINVAL, "--hide %s: the job cannot do without it", path);
    if (real)
        view_add_rule(v, RULE_FORBID, real);
    if (real_folder) {
        AUTO(mem_drop)
        char *name = mem_printf("%s/%.*s", real_folder[1] ? real_folder : "",
                                SPAN_ARG(path_name(span_of(path))));
        view_add_rule(v, RULE_FORBID, name);
    }
    return 0;
}

/* A tape can name any workspace. */
static bool is_plain_path(const char *path)
{
    struct span rest = span_of(path + (path[0] == '/')), name;

    while (span_split(&rest, '/', &name))
        if (name.len == 0 || span_is(name, ".") || span_is(name, ".."))
            return false;
    return path[0] == '/' && !span_ends(span_of(path), "/");
}

static int add_policy(struct view *v, const struct sandbox_spec *spec, struct error *err)
{
    AUTO(mem_drop) char *store = spec->store_path ? realpath(spec->store_path, NULL) : NULL;
    const struct policy *policy = spec->policy;
    bool in_store = store && !v->verbatim && view_within(v->workspace, store);
    int rc = 0;

    if (is_reserved(v->workspace) || view_within(v->workspace, "/sys") || in_store ||
        !is_plain_path(v->workspace)) {
        error_format(err, 0, "%s cannot be the workspace%s", v->workspace,
                     in_store ? ": it is part of the tape store" : "");
        error_remedy(err, "change to the job's own folder, or name one with --workspace");
        return -EINVAL;
    }
    view_add_rule(v, RULE_WORKSPACE, v->workspace);
    if (store)
        view_add_rule(v, RULE_FORBID, store);
    for (size_t i = 0; v->root && spec->root.read_only && i < spec->root.read_only->count; i++) {
        const char *path = spec->root.read_only->items[i];

        if (is_plain_path(path) && !is_reserved(path))
            view_add_rule(v, RULE_ROOT_READ, path);
    }
    if (v->verbatim)
        return 0;
    for (size_t i = 0; rc == 0 && i < policy->read.count; i++)
        rc = add_read(v, policy->read.items[i], store, err);
    for (size_t i = 0; rc == 0 && i < policy->hide.count; i++)
        rc = add_hide(v, policy->hide.items[i], err);
    return rc;
}

/* Where a file of the job's lies, once the links on the way to it are followed. */
static char *locate(struct view *v, struct span path)
{
    struct span parent = path_parent(path);
    AUTO(mem_drop) char *folder = mem_dup(parent.data, parent.len);
    AUTO(mem_drop) char *real = follow_folder(v, folder);

    return mem_printf("%s/%.*s", real ? real : "", SPAN_ARG(path_name(path)));
}

static void add_own_file(struct view *v, const char *name, const char *content)
{
    AUTO(mem_drop) char *path = locate(v, span_of(name));

    if (!v->verbatim || !is_roots(v, path) || !root_type(v, path))
        view_add(v, S_IFREG, path, span_of(content));
}

static void add_account(struct view *v, const char *name, const char *first, const char *account,
                        const char *last)
{
    AUTO(mem_drop) char *path = locate(v, span_of(name));
    AUTO(mem_drop) char *all = mem_printf("%s%s\n%s", v->id->is_root ? "" : first, account, last);

    if (v->root && !v->verbatim && root_type(v, path))
        root_add_account(v, path, span_of(account));
    else
        add_own_file(v, name, all);
}

static void add_accounts(struct view *v, const struct sandbox_spec *spec)
{
    const char *name = v->id->is_root                    ? "root"
                       : v->root && spec->root.user_name ? spec->root.user_name
                                                         : sandbox_user_name(spec->owner);
    AUTO(mem_drop)
    char *user = mem_printf("%s:x:%u:%u:%s:%s:/bin/sh", name, v->id->uid, v->id->gid, name,
                            v->home && !strpbrk(v->home, ":\n") ? v->home : "/");
    AUTO(mem_drop) char *group = mem_printf("%s:x:%u:", name, v->id->gid);

    add_account(v, "/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n", user,
                "nobody:x:65534:65534::/nonexistent:/bin/false\n");
    add_account(v, "/etc/group", "root:x:0:\n", group, "nogroup:x:65534:\n");
}

static void add_files(struct view *v, const struct sandbox_spec *spec)
{
    struct span hosts = span_of("127.0.0.1 localhost\n::1 localhost ip6-localhost\n");

    for (size_t i = 0; i < spec->file_count; i++) {
        AUTO(mem_drop) char *path = locate(v, span_of(spec->files[i].path));

        if (strcmp(spec->files[i].path, "/etc/hosts") == 0)
            hosts = spec->files[i].content;
        else
            view_add(v, S_IFREG, path, spec->files[i].content);
    }
    AUTO(mem_drop) char *all = mem_printf("%.*s127.0.1.1 " SANDBOX_HOST_NAME "\n", SPAN_ARG(hosts));

    add_own_file(v, "/etc/hosts", all);
    add_own_file(v, "/etc/hostname", SANDBOX_HOST_NAME "\n");
    add_accounts(v, spec);
    /* With one ID, apt has no other user to download as. */
    if (v->id->is_root && !v->id->has_range && root_type(v, "/etc/apt/apt.conf.d") == S_IFDIR)
        add_own_file(v, "/etc/apt/apt.conf.d/00sandtape", "APT::Sandbox::User \"root\";\n");
}

int view_plan(struct view *v, const struct sandbox_spec *spec, const struct identity *id,
              const char *scratch_base, struct error *err)
{
    *v = (struct view){ .id = id, .workspace = mem_strdup(spec->workspace) };
    int rc = spec->root.folder ? root_open(v, &spec->root, err) : 0;

    if (rc < 0)
        return rc;
    add_system(v);
    add_places(v, spec->envp);
    add_files(v, spec);
    if ((rc = add_policy(v, spec, err)) < 0)
        return rc;
    if (v->verbatim && !v->host_system)
        return view_resolve_rules(v, spec, err);
    view_add_rule(v, RULE_FORBID, scratch_base);
    hidden_find_homes(v, spec->owner);
    if (!v->root)
        toolchains_expose(v, spec->envp);
    hidden_add_rules(v, spec->owner);
    if (!v->root && v->home && spec->owner->home)
        gitconfig_add(v, spec->owner->home);
    return view_resolve_rules(v, spec, err);
}

void view_free(struct view *v)
{
    for (size_t i = 0; i < v->rule_count; i++)
        free(v->rules[i].path);
    for (size_t i = 0; i < v->mount_count; i++) {
        free(v->mounts[i].path);
        free(v->mounts[i].source);
        fd_drop(&v->mounts[i].mapped_fd);
        strlist_free(&v->mounts[i].masks);
    }
    for (size_t i = 0; i < v->addition_count; i++) {
        free(v->additions[i].path);
        buf_free(&v->additions[i].content);
    }
    strlist_free(&v->homes);
    if (v->root)
        close(v->root_fd);
    free(v->root);
    free(v->rules);
    free(v->mounts);
    free(v->additions);
    free(v->workspace);
    free(v->home);
    *v = (struct view){ 0 };
}
