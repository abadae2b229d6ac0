/* What the job must not see even inside a folder that it does: homes, credentials and sockets. */
#include <dirent.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/namespace/view.h"

#define FIRST_PERSON_UID 1000
#define MAX_SETTINGS_BYTES (1 << 20)
#define PRIVATE_KEY "PRIVATE KEY-----"

/* Relative to a home, the workspace or an exposed folder. */
static const char *const credentials[] = {
    ".Xauthority",
    ".aws",
    ".azure",
    ".bash_history",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".composer/auth.json",
    ".config/BraveSoftware",
    ".config/chromium",
    ".config/composer/auth.json",
    ".config/containers/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/hub",
    ".config/op",
    ".config/pypoetry/auth.toml",
    ".config/rclone",
    ".config/sops",
    ".docker/config.json",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".local/state/sandtape",
    ".mozilla",
    ".my.cnf",
    ".mysql_history",
    ".netrc",
    ".oci",
    ".password-store",
    ".pgpass",
    ".pki",
    ".psql_history",
    ".pypirc",
    ".python_history",
    ".s3cfg",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".thunderbird",
    ".vault-token",
    ".zsh_history",
};

/* Settings that a build needs: outside a home, hidden only if they hold a password or token. */
static const char *const settings[] = {
    ".condarc",
    ".config/pip/pip.conf",
    ".gradle/gradle.properties",
    ".m2/settings.xml",
    ".npmrc",
    ".pip/pip.conf",
    ".yarnrc.yml",
    "etc/npmrc",
    "pip.conf",
};

static const char *const system_credentials[] = {
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/kubernetes",
    "/etc/rancher",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssl/private",
    "/etc/wireguard",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
};

static const char *const system_settings[] = {
    "/etc/environment",
    "/etc/gitconfig",
    "/etc/npmrc",
    "/etc/pip.conf",
};

/* These are not looked for, but sandtape never suggests showing one. */
static const char *const key_files[] = { ".env", ".env.*", "*.jks", "*.key", "*.p12", "*.pfx" };

/* Variables of ours that name credentials, each perhaps a list. */
static const char *const credential_variables[] = {
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "DOCKER_CONFIG",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "NETRC",
    "PGPASSFILE",
    "SSH_AUTH_SOCK",
    "XAUTHORITY",
};

static void add_home(struct view *v, const char *path)
{
    AUTO(mem_drop) char *real = path && path[0] == '/' ? realpath(path, NULL) : NULL;

    if (real && !view_within("/usr/bin", real) && !view_within("/usr/sbin", real) &&
        !strlist_has(&v->homes, real))
        strlist_add(&v->homes, real);
}

void hidden_find_homes(struct view *v, const struct store_owner *owner)
{
    FILE *accounts = fopen("/etc/passwd", "re");
    struct passwd entry, *found;
    char line[4096];

    add_home(v, owner->home);
    add_home(v, getenv("HOME"));
    add_home(v, "/root");
    while (accounts && fgetpwent_r(accounts, &entry, line, sizeof(line), &found) == 0)
        if (entry.pw_uid >= FIRST_PERSON_UID)
            add_home(v, entry.pw_dir);
    if (accounts)
        fclose(accounts);
}

/* Whether a rule shows the host's `path`, or would if nothing hid it. */
static bool is_exposed(const struct view *v, const char *path)
{
    for (size_t i = 0; i < v->rule_count; i++) {
        enum rule_kind kind = v->rules[i].kind;

        if ((kind <= RULE_READ || kind >= RULE_SYSTEM) && view_within(path, v->rules[i].path))
            return true;
    }
    return false;
}

static void hide_exactly(struct view *v, const char *path)
{
    for (size_t i = 0; i < v->rule_count; i++)
        if (v->rules[i].kind == RULE_READ && strcmp(v->rules[i].path, path) == 0)
            return;
    if (is_exposed(v, path))
        view_add_rule(v, RULE_HIDE, path);
}

/* Hides what `path` leads to. */
static void hide(struct view *v, const char *path)
{
    AUTO(mem_drop) char *real = access(path, F_OK) == 0 ? realpath(path, NULL) : NULL;

    if (real)
        hide_exactly(v, real);
}

static bool line_holds_secret(const char *line)
{
    static const char *const keys[] = { "_auth",  "authtoken", "authident",   "password",
                                        "token=", "secret",    "extraheader", "_key=" };
    const char *url = strstr(line, "://");

    if (strstr(line, "${")) /* the value comes from the environment */
        return false;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcasestr(line, keys[i]))
            return true;
    return url && url[3 + strcspn(url + 3, "/@ ")] == '@' && !strstr(line, "://git@");
}

/* One that is too long to look through counts as if it did. */
static bool holds_secret(const char *path)
{
    AUTO(buf_free) struct buf text = { 0 };
    struct span line;
    struct stat st;

    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return false;
    if (io_read_file(AT_FDCWD, path, MAX_SETTINGS_BYTES, &text) == -EFBIG)
        return true;
    for (struct span rest = buf_span(&text); span_split(&rest, '\n', &line);) {
        AUTO(mem_drop) char *copy = mem_dup(line.data, line.len);

        if (line_holds_secret(copy))
            return true;
    }
    return false;
}

static void hide_if_secret(struct view *v, const char *path)
{
    if (holds_secret(path))
        hide(v, path);
}

static bool matches_any(const char *const *patterns, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++)
        if (path_matches(patterns[i], span_of(path)))
            return true;
    return false;
}

bool hidden_names_credential(const char *path)
{
    return matches_any(credentials, COUNT_OF(credentials), path) ||
           matches_any(system_credentials, COUNT_OF(system_credentials), path) ||
           matches_any(key_files, COUNT_OF(key_files), path);
}

static bool starts_with_private_key(const char *path)
{
    AUTO(fd_drop) int name_fd = open(path, O_PATH | O_CLOEXEC);
    char start[4096];
    struct stat st;

    if (name_fd < 0 || fstat(name_fd, &st) < 0 || !S_ISREG(st.st_mode))
        return false;
    AUTO(fd_drop) int fd = io_reopen(name_fd, O_RDONLY | O_NONBLOCK);
    ssize_t len = fd < 0 ? fd : io_read_full(fd, start, sizeof(start));

    return len > 0 && memmem(start, (size_t)len, PRIVATE_KEY, strlen(PRIVATE_KEY));
}

static bool is_named_by_variable(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(credential_variables); i++) {
        struct span list = span_of(getenv(credential_variables[i])), item;

        while (span_split(&list, ':', &item)) {
            AUTO(mem_drop) char *named = mem_dup(item.data, item.len);
            AUTO(mem_drop) char *real = realpath(named, NULL);

            if (real && view_within(path, real))
                return true;
        }
    }
    return false;
}

bool hidden_is_credential(const char *path)
{
    bool is_setting = matches_any(settings, COUNT_OF(settings), path) ||
                      matches_any(system_settings, COUNT_OF(system_settings), path);

    return hidden_names_credential(path) || is_named_by_variable(path) ||
           (is_setting ? holds_secret(path) : starts_with_private_key(path));
}

static void hide_credentials_in(struct view *v, const char *folder)
{
    AUTO(fd_drop) int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    for (size_t i = 0; fd >= 0 && i < COUNT_OF(credentials); i++) {
        if (faccessat(fd, credentials[i], F_OK, 0) < 0)
            continue;
        AUTO(mem_drop) char *path = mem_printf("%s/%s", folder, credentials[i]);

        hide(v, path);
    }
    for (size_t i = 0; fd >= 0 && i < COUNT_OF(settings); i++) {
        AUTO(mem_drop) char *path = mem_printf("%s/%s", folder, settings[i]);

        if (strlist_has(&v->homes, folder))
            hide(v, path);
        else
            hide_if_secret(v, path);
    }
}

static void hide_named_by_variables(struct view *v)
{
    const char *cargo = getenv("CARGO_HOME");

    for (size_t i = 0; i < COUNT_OF(credential_variables); i++) {
        struct span list = span_of(getenv(credential_variables[i])), item;

        while (span_split(&list, ':', &item)) {
            AUTO(mem_drop) char *path = mem_dup(item.data, item.len);

            hide(v, path);
        }
    }
    for (int toml = 0; cargo && toml < 2; toml++) {
        AUTO(mem_drop) char *path = mem_printf("%s/credentials%s", cargo, toml ? ".toml" : "");

        hide(v, path);
    }
}

/* No socket can be reached through an overlay; those that the kernel can name are masked too. */
static void hide_sockets(struct view *v)
{
    AUTO(buf_free) struct buf table = { 0 };
    struct span line;
    struct stat st;

    io_read_file(AT_FDCWD, "/proc/net/unix", 64 << 20, &table);
    for (struct span rest = buf_span(&table); span_split(&rest, '\n', &line);) {
        const char *slash = memchr(line.data, '/', line.len);

        if (!slash || slash == line.data || slash[-1] != ' ')
            continue;
        AUTO(mem_drop) char *path = mem_dup(slash, line.data + line.len - slash);

        if (is_exposed(v, path) && lstat(path, &st) == 0 && S_ISSOCK(st.st_mode))
            hide(v, path);
    }
}

/* Accounts from a directory service are not in /etc/passwd. */
static void hide_all_in_home_folder(struct view *v)
{
    AUTO(mem_drop) char *real = realpath("/home", NULL);
    DIR *folder = real && is_exposed(v, real) ? opendir(real) : NULL;

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO(mem_drop) char *path = mem_printf("%s/%s", real, entry->d_name);

        if (entry->d_name[0] != '.' && entry->d_type != DT_REG)
            hide(v, path);
    }
    if (folder)
        closedir(folder);
}

/* A private system folder on the way to `path` is hidden, which leaves an open one in its place. */
static void clear_the_way(struct view *v, const char *path)
{
    mode_t may_pass = v->id->for_root ? S_IXOTH : S_IXOTH | S_IXGRP;
    struct stat st;

    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        AUTO(mem_drop) char *folder = mem_dup(path, slash - path);

        if (!view_is_covered_by(v, folder, RULE_SYSTEM))
            continue;
        if (view_is_covered_by(v, folder, RULE_WORKSPACE) ||
            view_is_covered_by(v, folder, RULE_READ))
            return;
        if (stat(folder, &st) == 0 && st.st_uid != v->id->host_uid && !(st.st_mode & may_pass))
            view_add_rule(v, RULE_HIDE, folder);
    }
}

void hidden_add_rules(struct view *v, const struct store_owner *owner)
{
    size_t exposing = v->rule_count;

    for (size_t i = 0; i < exposing; i++) {
        enum rule_kind kind = v->rules[i].kind;

        if (kind == RULE_WORKSPACE || kind == RULE_READ || kind == RULE_TOOLCHAIN)
            hide_credentials_in(v, v->rules[i].path);
        if (v->id->privileged && (kind == RULE_WORKSPACE || kind == RULE_READ))
            clear_the_way(v, v->rules[i].path);
    }
    for (size_t i = 0; i < v->homes.count; i++)
        hide_exactly(v, v->homes.items[i]);
    hide_all_in_home_folder(v);
    /* A credential may be a link into the workspace, or lie in an exposed part of the home. */
    if (owner->home)
        hide_credentials_in(v, owner->home);
    for (size_t i = 0; i < COUNT_OF(system_credentials); i++)
        hide(v, system_credentials[i]);
    for (size_t i = 0; i < COUNT_OF(system_settings); i++)
        hide_if_secret(v, system_settings[i]);
    hide_named_by_variables(v);
    hide_sockets(v);
}
