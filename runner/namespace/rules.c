/* Turns rules into mounts and masks. For any path, the rule with the longest path holds. */
#include <dirent.h>
#include <mntent.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/path.h"
#include "runner/namespace/view.h"

struct planner {
    struct view *view;
    const struct sandbox_spec *spec;
    struct strlist host_mounts;
};

const struct view_rule *view_rule_for(const struct view *v, const char *path)
{
    /* Rules are sorted, so the last that covers a path is the innermost. */
    for (size_t i = v->rule_count; i-- > 0;)
        if (v->rules[i].holds && view_within(path, v->rules[i].path))
            return &v->rules[i];
    return NULL;
}

/* The mount through which the job sees the host's `path`, or NULL. */
static struct view_mount *showing(const struct view *v, const char *path)
{
    const struct view_rule *rule = view_rule_for(v, path);
    struct view_mount *m = rule && rule->mount >= 0 ? &v->mounts[rule->mount] : NULL;

    return m && m->source && !m->from_root ? m : NULL;
}

bool view_shows_host(const struct view *v, const char *path)
{
    return showing(v, path);
}

static int innermost_mount(const struct view *v, const char *path)
{
    size_t i = v->mount_count - 1;

    while (i > 0 && !view_within(path, v->mounts[i].path))
        i--;
    return (int)i;
}

bool view_is_covered_by(const struct view *v, const char *path, enum rule_kind kind)
{
    for (size_t i = 0; i < v->rule_count; i++)
        if (v->rules[i].kind == kind && view_within(path, v->rules[i].path))
            return true;
    return false;
}

bool view_adds(const struct view *v, const char *path)
{
    for (size_t i = 0; i < v->addition_count; i++)
        if (strcmp(v->additions[i].path, path) == 0)
            return true;
    return false;
}

static int read_host_mounts(struct strlist *out, struct error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    struct mntent entry;
    char line[16384];

    if (!table)
        return error_set(err, errno, "read /proc/self/mounts");
    while (getmntent_r(table, &entry, line, sizeof(line)))
        strlist_add(out, entry.mnt_dir);
    endmntent(table);
    return 0;
}

static void split_folder(struct view *v, const char *path)
{
    DIR *folder = opendir(path);
    char target[4096];

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        AUTO(mem_drop) char *child = mem_printf("%s/%s", path, entry->d_name);
        ssize_t len = readlink(child, target, sizeof(target));

        if (len > 0)
            view_add(v, S_IFLNK, child, span_from(target, len));
        else
            view_add_rule(v, RULE_NESTED, child);
    }
    if (folder)
        closedir(folder);
}

/*
 * An overlay does not show the mounts below its source, so each gets an overlay of its own. An
 * ordinary user may not overlay such a folder at all: it is split, or if writable, copied.
 */
static void plan_submounts(struct planner *p, struct view_mount *m)
{
    for (size_t i = 0; i < p->host_mounts.count; i++) {
        const char *point = p->host_mounts.items[i];

        if (!view_within(point, m->source) || strcmp(point, m->source) == 0)
            continue;
        if (!p->view->id->privileged)
            m->has_submounts = true;
        else if (strcmp(m->source, m->path) == 0)
            view_add_rule(p->view, RULE_NESTED, point);
    }
    if (m->has_submounts && m->kind == MOUNT_READ) {
        m->kind = MOUNT_SPLIT;
        split_folder(p->view, m->path);
    }
}

/* System folders are never mapped: that would hand root's private files to the job. */
static bool needs_mapping(const struct view *v, const struct view_mount *m)
{
    const struct identity *id = v->id;
    mode_t open_to_all = S_ISDIR(m->st.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;

    if (!id->privileged || m->st.st_uid == id->host_uid || (!id->for_root && m->st.st_uid != 0))
        return false;
    if (m->reason == RULE_TOOLCHAIN)
        return (m->st.st_mode & open_to_all) != open_to_all;
    for (size_t i = 0; m->reason == RULE_READ && i < v->rule_count; i++)
        if (v->rules[i].kind == RULE_SYSTEM && view_within(v->rules[i].path, m->path))
            return false;
    return m->reason != RULE_SYSTEM;
}

static int describe_source(struct planner *p, struct view_mount *m, bool writable)
{
    const char *other = p->spec->workspace_source;
    const char *source = other && strcmp(m->path, p->view->workspace) == 0 ? other : m->path;

    if (lstat(source, &m->st) < 0)
        return -errno;
    if (!S_ISDIR(m->st.st_mode) && (!S_ISREG(m->st.st_mode) || source == other))
        return -ENOTDIR;
    m->source = mem_strdup(source);
    if (S_ISREG(m->st.st_mode) || view_within(m->path, "/sys"))
        m->kind = MOUNT_BIND;
    else
        m->kind = writable ? MOUNT_WORK : MOUNT_READ;
    m->optional = m->kind != MOUNT_WORK && m->reason != RULE_READ &&
                  (m->reason != RULE_SYSTEM || strchr(m->path + 1, '/'));
    if (m->kind != MOUNT_BIND)
        plan_submounts(p, m);
    m->wants_mapping = needs_mapping(p->view, m);
    if (m->wants_mapping)
        m->mapped_fd = identity_mapped_mount(p->view->id, source, &m->st);
    return 0;
}

static int add_mask(struct view_mount *outer, const char *path, struct error *err)
{
    struct span rest;
    struct stat st;

    if (outer->kind == MOUNT_BIND)
        return error_fail(err, EINVAL, "%s cannot be hidden apart from %s", path, outer->path);
    if (outer->kind == MOUNT_SPLIT || !path_within(span_of(path), span_of(outer->path), &rest))
        return 0;
    AUTO(mem_drop) char *source = mem_printf("%s/%.*s", outer->source, SPAN_ARG(rest));

    if (lstat(source, &st) == 0)
        strlist_add(&outer->masks, rest.data);
    return 0;
}

/* Whether the root folder provides what is mounted at `path`. */
static bool comes_from_root(const struct planner *p, const char *path, enum rule_kind kind)
{
    const struct view *v = p->view;

    if (!v->root)
        return false;
    if (kind == RULE_ROOT_READ)
        return true;
    if (kind == RULE_SCRATCH || (kind == RULE_MEMORY && v->verbatim))
        return root_has_entries(v, path);
    return v->verbatim && root_type(v, path) == S_IFDIR &&
           (kind == RULE_WORKSPACE
                ? !p->spec->workspace_source
                : kind == RULE_FRAME && !v->host_system && strcmp(path, "/sys") == 0);
}

/* Returns the new mount's index, or a negative errno. */
static int add_mount(struct planner *p, const char *path, enum rule_kind kind)
{
    struct view *v = p->view;
    struct view_mount *outer = showing(v, path);
    struct view_mount m = { .reason = kind, .path = (char *)path, .mapped_fd = -1 };
    struct stat st;
    int rc = 0;

    if (kind == RULE_NESTED && outer)
        m.reason = outer->reason;
    if (comes_from_root(p, path, kind)) {
        rc = root_describe_mount(v, &m, kind != RULE_FRAME && kind != RULE_ROOT_READ);
    } else if (kind == RULE_FRAME || kind == RULE_SCRATCH || kind == RULE_MEMORY ||
               (kind == RULE_WORKSPACE && v->verbatim && !p->spec->workspace_source)) {
        m.kind = kind == RULE_FRAME    ? MOUNT_FRAME
                 : kind == RULE_MEMORY ? MOUNT_MEMORY
                                       : MOUNT_SCRATCH;
        m.st.st_mode = S_IFDIR;
    } else {
        rc = describe_source(p, &m, m.reason == RULE_WORKSPACE);
    }
    if (rc < 0)
        return rc;
    bool is_hosts = m.source && !m.from_root;

    /* What it covers is also masked, to keep it out of a copy and off the tape. */
    if (outer && !is_hosts)
        add_mask(outer, path, NULL);
    if (!outer || !is_hosts || outer->kind == MOUNT_SPLIT ||
        strcmp(outer->source, outer->path) != 0 || lstat(path, &st) < 0) {
        *ARRAY_PUSH(v->additions, v->addition_count) = (struct view_addition){
            .path = mem_strdup(path),
            .type = m.st.st_mode & S_IFMT,
            .mount = innermost_mount(v, path),
            .is_mount_point = true,
        };
    }
    m.path = mem_strdup(path);
    *ARRAY_PUSH(v->mounts, v->mount_count) = m;
    return (int)v->mount_count - 1;
}

static bool is_needless(const struct view *v, const struct view_rule *rule)
{
    const struct view_rule *cover = view_rule_for(v, rule->path);
    const struct view_mount *outer = showing(v, rule->path);

    if (cover && strcmp(cover->path, rule->path) == 0)
        return true;
    switch (rule->kind) {
    case RULE_SYSTEM:
    case RULE_TOOLCHAIN:
        return outer || view_is_covered_by(v, rule->path, RULE_FORBID);
    case RULE_READ:
        for (const struct view_rule *r = rule; r < v->rules + v->rule_count; r++)
            if (r->kind == RULE_FORBID && strcmp(r->path, rule->path) == 0)
                return true;
        return outer && (outer->kind == MOUNT_WORK || !v->id->privileged);
    case RULE_ROOT_READ:
        return outer || !view_is_place(&v->mounts[innermost_mount(v, rule->path)]);
    case RULE_NESTED:
        return !outer;
    default:
        return false;
    }
}

static int apply_rule(struct planner *p, size_t index, struct error *err)
{
    struct view *v = p->view;
    const char *path = v->rules[index].path;
    enum rule_kind kind = v->rules[index].kind;
    struct view_mount *outer = showing(v, path);
    int rc;

    if (is_needless(v, &v->rules[index]))
        return 0;
    if (kind != RULE_HIDE && kind != RULE_FORBID) {
        bool inside_host = outer;

        rc = add_mount(p, path, kind);
        if (rc >= 0) {
            v->rules[index].mount = rc;
            v->rules[index].holds = true;
            return 0;
        }
        if (kind <= RULE_MEMORY)
            return error_set(err, rc, "open %s", path);
        if (!inside_host)
            return 0;
    }
    /* Also for a mounted socket or device, lest the job see what that mount covers. */
    v->rules[index].holds = true;
    v->rules[index].masks_host = outer;
    return outer ? add_mask(outer, path, err) : 0;
}

static void place_additions(struct view *v)
{
    for (size_t i = 0; i < v->addition_count; i++) {
        struct view_addition *a = &v->additions[i];

        if (!a->is_mount_point) {
            const struct view_rule *rule = view_rule_for(v, a->path);
            const struct view_mount *outer = showing(v, a->path);
            bool here = rule && strcmp(rule->path, a->path) == 0;
            bool hidden = here && rule->mount < 0 && a->type == S_IFLNK;
            bool provided = outer && outer->kind != MOUNT_SPLIT;

            a->mount = innermost_mount(v, a->path);
            if (hidden || provided || (here && rule->mount >= 0) ||
                (a->type == S_IFLNK && view_within(a->path, "/proc")))
                a->mount = -1;
        }
        if (a->mount >= 0)
            v->mounts[a->mount].has_additions = true;
    }
}

static int compare_rules(const void *left, const void *right)
{
    const struct view_rule *a = left, *b = right;
    int order = strcmp(a->path, b->path);

    return order ? order : (int)a->kind - (int)b->kind;
}

int view_resolve_rules(struct view *v, const struct sandbox_spec *spec, struct error *err)
{
    struct planner p = { v, spec, { 0 } };
    int rc = read_host_mounts(&p.host_mounts, err);
    size_t sorted = 0;

    *ARRAY_PUSH(v->mounts, v->mount_count) = (struct view_mount){
        .kind = MOUNT_FRAME, .reason = RULE_SYSTEM, .path = mem_strdup("/"), .mapped_fd = -1
    };
    if (rc == 0 && v->root && (rc = root_describe_mount(v, v->mounts, v->id->is_root)) < 0)
        error_format(err, -rc, "open the root folder %s", v->root);
    /* A rule may bring further ones, which lie below it and so sort after it. */
    for (size_t i = 0; rc == 0 && i < v->rule_count; i++) {
        if (sorted != v->rule_count)
            qsort(v->rules + i, v->rule_count - i, sizeof(*v->rules), compare_rules);
        sorted = v->rule_count;
        rc = apply_rule(&p, i, err);
    }
    place_additions(v);
    strlist_free(&p.host_mounts);
    return rc;
}
