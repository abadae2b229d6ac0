/* Sorts events into routine, denied and failed, and filters them. */
#include "store/describe.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/spell.h"
#include "base/trim.h"

static const char *const routine_folders[] = {
    "/usr", "/lib", "/lib32", "/lib64", "/bin", "/sbin", "/proc", "/sys", "/dev", "/nix/store",
};

/* Beginnings of paths. */
static const char *const routine_settings[] = {
    "/etc/ld.so",         "/etc/locale",      "/etc/localtime",     "/etc/timezone",
    "/etc/nsswitch.conf", "/etc/passwd",      "/etc/group",         "/etc/host",
    "/etc/gai.conf",      "/etc/resolv.conf", "/etc/ssl/",          "/etc/python",
    "/etc/terminfo",      "/etc/inputrc",     "/etc/alternatives/", "/etc/bash.bashrc",
    "/etc/profile",       "/etc/fonts/",      "/etc/gitconfig",     "/etc/gitattributes",
    "/etc/os-release",    "/etc/services",    "/etc/perl/",         "/var/run/nscd",
    "/run/nscd",          "/etc/gnutls/",     "/etc/mime.types",    "/etc/debian_version",
};

/* Parts of paths that hold libraries wherever they lie. */
static const char *const routine_parts[] = {
    "/site-packages/",   "/node_modules/", "/__pycache__/", "/lib/python", "/.rustup/",
    "/.cargo/registry/", "/go/pkg/",       "/.pyenv/",      "/.nvm/",      ".so.",
};

static const char *const interpreters[] = {
    "sh",   "bash", "dash", "zsh",  "ksh", "python", "pypy",
    "node", "deno", "perl", "ruby", "php", "lua",
};

struct span argv_script(struct span argv)
{
    struct span word;
    bool known = false;

    if (!span_split(&argv, '\0', &word))
        return (struct span){ 0 };
    word = path_name(word);
    while (word.len && strchr("0123456789.", word.data[word.len - 1]))
        word.len--;
    for (size_t i = 0; i < COUNT_OF(interpreters); i++)
        known |= span_is(word, interpreters[i]);
    while (known && span_split(&argv, '\0', &word))
        if (!span_starts(word, "-"))
            return path_name(word);
    return (struct span){ 0 };
}

bool path_is_routine(struct span path, const char *workspace)
{
    if (!path.len)
        return false;
    for (size_t i = 0; i < COUNT_OF(routine_parts); i++)
        if (memmem(path.data, path.len, routine_parts[i], strlen(routine_parts[i])))
            return true;
    if (workspace && strcmp(workspace, "/") != 0 && path_within(path, span_of(workspace), NULL))
        return false;
    for (size_t i = 0; i < COUNT_OF(routine_folders); i++)
        if (path_within(path, span_of(routine_folders[i]), NULL))
            return true;
    for (size_t i = 0; i < COUNT_OF(routine_settings); i++)
        if (span_starts(path, routine_settings[i]))
            return true;
    return span_ends(path, ".so");
}

/* A compiler tries each include folder for a header, and git each of its optional files. */
static bool is_routine_miss(const struct event *e, struct span path)
{
    return e->result == ENOENT &&
           (span_ends(path, ".h") || span_ends(path, ".gch") ||
            span_ends(path, "/.gitattributes") || span_ends(path, "/.gitignore") ||
            (path.len && memmem(path.data, path.len, "/.git/", 6)));
}

bool event_is_routine(const struct event *e, const char *workspace)
{
    struct span path = event_bytes(e, FIELD_PATH);

    switch (e->kind) {
    case EV_FILE_READ:
        return !event_is_denial(e) &&
               (path_is_routine(path, workspace) || is_routine_miss(e, path));
    case EV_FILE_WRITE: /* bash looks for a terminal whenever it starts */
        return e->result == ENXIO && span_is(path, "/dev/tty");
    case EV_PROCESS_EXEC:
        return e->result == ENOENT && path_is_routine(path, workspace);
    case EV_NET_CONNECT:
        return e->result == ENOENT && path_is_routine(event_bytes(e, FIELD_ADDRESS), workspace);
    case EV_PROGRAM_INFO:
        return !event_int(e, FIELD_WRITTEN);
    case EV_FILE_ORIGINAL:
    case EV_PROCESS_REDIRECT:
    case EV_PIPE_CREATE:
    case EV_NET_CONTENT:
    case EV_USAGE:
    case EV_REPLAY_INPUTS:
        return true;
    default:
        return false;
    }
}

bool event_is_denial(const struct event *e)
{
    if (e->kind == EV_SYSCALL_DENIED)
        return true;
    if (e->kind >= EV_NET_DNS && e->kind <= EV_NET_HTTP)
        return span_is(event_bytes(e, FIELD_VERDICT), "denied");
    if (e->kind != EV_PROCESS_EXEC && (e->kind < EV_FILE_READ || e->kind > EV_DIR_DELETE))
        return false;
    return e->result == EACCES || e->result == EPERM || e->result == EROFS;
}

bool event_is_failure(const struct event *e)
{
    if (e->kind == EV_PROCESS_EXIT)
        return event_int(e, FIELD_EXIT_CODE) || event_int(e, FIELD_SIGNAL);
    return e->result || e->kind == EV_PROCESS_CRASH || e->kind == EV_LIMIT_HIT ||
           e->kind == EV_RECORD_GAP || event_is_denial(e);
}

static int unknown_kind(struct span typed, struct error *err)
{
    AUTO(mem_drop) char *word = mem_dup(typed.data, typed.len);
    struct spelling spelling = { .typed = word };

    for (unsigned kind = 0; kind < EVENT_KIND_LIMIT; kind++)
        if (event_kind_name(kind))
            spelling_offer(&spelling, event_kind_name(kind));
    if (spelling.best)
        return error_fail(err, EINVAL, "no kind of event is called '%s'; did you mean %s?", word,
                          spelling.best);
    return error_fail(err, EINVAL,
                      "no kind of event starts with '%s'; try process, file, dir, net or io", word);
}

int event_filter_add_kinds(struct event_filter *f, const char *names, struct error *err)
{
    struct span rest = span_of(*names ? names : " "), typed;

    while (span_split(&rest, ',', &typed)) {
        struct span prefix = span_trim(typed, " *");
        uint64_t kinds = 0;

        for (unsigned kind = 0; kind < EVENT_KIND_LIMIT && prefix.len; kind++)
            if (event_kind_name(kind) &&
                strncasecmp(event_kind_name(kind), prefix.data, prefix.len) == 0)
                kinds |= EVENT_BIT(kind);
        if (!kinds)
            return unknown_kind(typed, err);
        f->kinds |= kinds;
    }
    return 0;
}

void event_filter_add_path(struct event_filter *f, const char *glob, const char *workspace)
{
    AUTO(buf_free) struct buf pattern = { 0 };

    if (workspace && (strcmp(glob, ".") == 0 || strncmp(glob, "./", 2) == 0)) {
        for (const char *at = strcmp(workspace, "/") == 0 ? "" : workspace; *at; at++)
            buf_printf(&pattern, strchr("*?[", *at) ? "[%c]" : *at == '\\' ? "\\%c" : "%c", *at);
        glob++;
    }
    buf_add_text(&pattern, glob);
    while (pattern.len > 1 && pattern.data[pattern.len - 1] == '/')
        buf_resize(&pattern, pattern.len - 1);
    strlist_add(&f->paths, pattern.len ? pattern.data : "*");
}

static bool matches_any(const struct strlist *globs, struct span path)
{
    for (size_t i = 0; path.len && i < globs->count; i++)
        if (path_matches(globs->items[i], path))
            return true;
    return false;
}

bool event_filter_passes(const struct event_filter *f, const struct event *e)
{
    if ((f->kinds && !(f->kinds & EVENT_BIT(e->kind))) || (f->pid && f->pid != e->pid) ||
        (f->process && f->process != e->process) || (f->failed && !event_is_failure(e)))
        return false;
    return f->paths.count == 0 || matches_any(&f->paths, event_bytes(e, FIELD_PATH)) ||
           matches_any(&f->paths, event_bytes(e, FIELD_TO)) ||
           (e->kind == EV_FILE_READ && matches_any(&f->paths, event_bytes(e, FIELD_NAME)));
}

void event_filter_free(struct event_filter *f)
{
    strlist_free(&f->paths);
}
