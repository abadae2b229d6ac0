/* Tells what a sandbox is made of, and what it keeps from the job. */
#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/namespace/state.h"

static void append_text(json_t *array, const char *text)
{
    AUTO(buf_free) struct buf shown = { 0 };

    escape_line(&shown, span_of(text));
    json_array_append_new(array, json_string(buf_text(&shown)));
}

static void describe_mounts(const struct view *v, json_t *details)
{
    json_t *read_only = json_array(), *toolchains = json_array(), *writable = json_array();
    json_t *hidden = json_array();
    bool copied = false;

    for (size_t i = v->root ? 0 : 1; i < v->mount_count; i++) {
        const struct view_mount *m = &v->mounts[i];

        if (m->reason == RULE_FRAME)
            continue;
        if (view_is_place(m))
            append_text(writable, m->path);
        else
            append_text(m->reason == RULE_TOOLCHAIN ? toolchains : read_only, m->path);
        copied |= m->is_copy && m->reason == RULE_WORKSPACE;
    }
    for (size_t i = 0; i < v->rule_count; i++) {
        const struct view_rule *rule = &v->rules[i];

        if (rule->holds && rule->masks_host && !view_adds(v, rule->path))
            append_text(hidden, rule->path);
    }
    json_object_set_new(details, "workspace", json_string(copied ? "copy" : "overlay"));
    json_object_set_new(details, "writable", writable);
    json_object_set_new(details, "read_only", read_only);
    json_object_set_new(details, "toolchains", toolchains);
    json_object_set_new(details, "hidden", hidden);
}

json_t *sandbox_describe(const struct sandbox *s)
{
    json_t *notes = json_array();
    json_t *details = json_pack(
        "{s:b, s:I, s:I, s:I, s:s, s:i, s:s, s:s, s:o}", "privileged", s->id.privileged, "uid",
        (json_int_t)s->id.uid, "gid", (json_int_t)s->id.gid, "host_uid", (json_int_t)s->id.host_uid,
        "seccomp", "allowlist", "landlock", s->landlock_version, "scratch",
        s->scratch.in_memory ? "memory" : "disk", "disk_limit",
        "sampled: blocks of the job's files, deleted open ones included", "notes", notes);

    describe_mounts(&s->view, details);
    for (size_t i = 0; i < s->notes.count; i++)
        append_text(notes, s->notes.items[i]);
    if (s->scratch.in_memory)
        append_text(notes, "The job's files count as its memory, since scratch space is not on a "
                           "disk; SANDTAPE_SCRATCH names a folder for it.");
    return details;
}

bool sandbox_hides(const struct sandbox *s, const char *path, struct buf *flag)
{
    AUTO(mem_drop) char *real = realpath(path, NULL);
    struct stat st;

    if (!real || access(real, R_OK) < 0 || stat(real, &st) < 0 ||
        !(S_ISREG(st.st_mode) || S_ISDIR(st.st_mode)) || view_within(real, "/proc") ||
        view_within(real, "/sys") ||
        (view_within(real, "/dev") && !view_within(real, "/dev/shm")) ||
        view_shows_host(&s->view, real) || view_adds(&s->view, real) ||
        view_is_covered_by(&s->view, real, RULE_FORBID))
        return false;
    /* What an image lacks of a system is no fault of the sandbox's. */
    if (s->view.root && (s->view.verbatim || root_type(&s->view, path) || view_is_system(real)))
        return false;
    /* The job has the folders that lead to its mounts. */
    for (size_t i = 0; i < s->view.mount_count; i++)
        if (view_within(s->view.mounts[i].path, real))
            return false;
    /* The job chooses what it fails on, and so what would be suggested. */
    if (strlist_has(&s->view.homes, real) || hidden_names_credential(path) ||
        hidden_is_credential(real))
        return false;
    buf_add_text(flag, "--read ");
    escape_word(flag, span_of(path));
    return true;
}
