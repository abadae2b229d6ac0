/* Passes on only what describes the user's locale, terminal and toolchains. */
#include "runner/environment.h"

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/policy/policy.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *const of_terminal[] = { "TERM", "COLORTERM", "NO_COLOR" };

static const char *const inherited[] = {
    "PATH",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "TZ",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "NVM_DIR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "JAVA_HOME",
    "GOROOT",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
};

const char *environment_get(char *const *variables, const char *name)
{
    size_t len = strlen(name);

    for (; variables && *variables; variables++)
        if (strncmp(*variables, name, len) == 0 && (*variables)[len] == '=')
            return *variables + len + 1;
    return NULL;
}

static void set(struct strlist *list, const char *name, const char *value)
{
    if (value)
        policy_put_variable(list, name, value);
}

static void assign(struct strlist *list, const char *variable)
{
    AUTO(mem_drop) char *name = mem_dup(variable, strcspn(variable, "="));

    set(list, name, variable + strlen(name) + 1);
}

static void set_trace(struct strlist *list, const struct environment_spec *spec)
{
    const char *parent =
        spec->traceparent ? spec->traceparent : environment_get(spec->caller, "TRACEPARENT");

    if (!traceparent_valid(parent))
        return;
    set(list, "TRACEPARENT", parent);
    if (!spec->traceparent)
        set(list, "TRACESTATE", environment_get(spec->caller, "TRACESTATE"));
}

struct strlist environment_build(const struct environment_spec *spec)
{
    struct strlist list = { 0 };

    set(&list, "PATH", DEFAULT_PATH);
    set(&list, "HOME", spec->home);
    set(&list, "USER", spec->user);
    set(&list, "LOGNAME", spec->user);
    for (size_t i = 0; spec->image && i < spec->image->count; i++)
        assign(&list, spec->image->items[i]);
    set(&list, "PWD", spec->cwd);
    for (size_t i = 0; i < COUNT_OF(of_terminal); i++)
        set(&list, of_terminal[i], environment_get(spec->caller, of_terminal[i]));
    for (size_t i = 0; !spec->image && i < COUNT_OF(inherited); i++)
        set(&list, inherited[i], environment_get(spec->caller, inherited[i]));
    set_trace(&list, spec);
    for (size_t i = 0; spec->gateway && i < spec->gateway->count; i++)
        assign(&list, spec->gateway->items[i]);
    for (size_t i = 0; i < spec->asked->count; i++) {
        const char *asked = spec->asked->items[i];

        if (strchr(asked, '='))
            assign(&list, asked);
        else
            set(&list, asked, environment_get(spec->caller, asked));
    }
    return list;
}

bool traceparent_valid(const char *text)
{
    static const struct {
        size_t digits;
        bool may_be_zero;
    } fields[] = { { 2, true }, { 32, false }, { 16, false }, { 2, true } };

    if (!text || strncmp(text, "ff", 2) == 0)
        return false;
    const char *at = text;

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if ((i > 0 && *at++ != '-') || strspn(at, "0123456789abcdef") != fields[i].digits ||
            (!fields[i].may_be_zero && strspn(at, "0") == fields[i].digits))
            return false;
        at += fields[i].digits;
    }
    /* Later versions may add fields. */
    return *at == '\0' || (*at == '-' && strncmp(text, "00", 2) != 0);
}
