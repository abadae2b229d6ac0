/* Joins the kernel's list of our cgroups with its list of mounts. */
#include "runner/cgroup_home.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/path.h"
#include "runner/procfile.h"

enum {
    MAX_MOUNTINFO_BYTES = 64 << 20
};

const char *const cgroup_controller_names[CGROUP_CONTROLLERS] = { "memory", "pids", "cpu" };

/* Our path in the v1 hierarchy of `controller`, or in the v2 one when that is NULL. */
static bool own_path(struct span membership, const char *controller, struct span *path)
{
    struct span number, controllers;

    while (span_split(&membership, '\n', path)) {
        if (!span_split(path, ':', &number) || !span_split(path, ':', &controllers))
            continue;
        if (controller ? procfile_lists(controllers, ',', controller) : span_is(number, "0"))
            return !span_starts(*path, "/.."); /* outside our cgroup namespace */
    }
    return false;
}

/* mountinfo writes a space as \040. */
static void add_unescaped(struct buf *out, struct span s)
{
    for (size_t i = 0; i < s.len; i++) {
        const char *c = s.data + i;

        if (*c == '\\' && i + 3 < s.len) {
            buf_add_char(out, (char)((c[1] & 3) << 6 | (c[2] & 7) << 3 | (c[3] & 7)));
            i += 3;
        } else {
            buf_add_char(out, *c);
        }
    }
}

struct mount_line {
    struct span root, point, type, options;
};

static bool parse_mount(struct span line, struct mount_line *m)
{
    struct span word = { 0 };

    for (int i = 0; i < 4; i++)
        span_split(&line, ' ', &m->root);
    span_split(&line, ' ', &m->point);
    while (span_split(&line, ' ', &word) && !span_is(word, "-"))
        ;
    return span_split(&line, ' ', &m->type) && span_split(&line, ' ', &word) &&
           span_split(&line, ' ', &m->options);
}

static char *find_folder(struct span mountinfo, struct span membership, const char *controller)
{
    struct buf folder = { 0 };
    struct span path, line, rest;

    if (!own_path(membership, controller, &path))
        return NULL;
    /* The last match wins, as a later mount covers an earlier one. */
    while (span_split(&mountinfo, '\n', &line)) {
        AUTO(buf_free) struct buf root = { 0 };
        struct mount_line m = { 0 };

        if (!parse_mount(line, &m) || !span_is(m.type, controller ? "cgroup" : "cgroup2") ||
            (controller && !procfile_lists(m.options, ',', controller)))
            continue;
        add_unescaped(&root, m.root);
        if (!path_within(path, buf_span(&root), &rest))
            continue;
        buf_clear(&folder);
        add_unescaped(&folder, m.point);
        if (rest.len)
            buf_printf(&folder, "/%.*s", SPAN_ARG(rest));
    }
    return folder.data;
}

struct cgroup_home cgroup_home_parse(struct span mountinfo, struct span membership)
{
    struct cgroup_home home = { .unified = find_folder(mountinfo, membership, NULL) };

    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        home.legacy[i] = find_folder(mountinfo, membership, cgroup_controller_names[i]);
    return home;
}

struct cgroup_home cgroup_home_find(void)
{
    AUTO(buf_free) struct buf mountinfo = { 0 };
    AUTO(buf_free) struct buf membership = { 0 };

    if (io_read_file(AT_FDCWD, "/proc/self/mountinfo", MAX_MOUNTINFO_BYTES, &mountinfo) < 0 ||
        io_read_file(AT_FDCWD, "/proc/self/cgroup", MAX_MOUNTINFO_BYTES, &membership) < 0)
        return (struct cgroup_home){ 0 };
    return cgroup_home_parse(buf_span(&mountinfo), buf_span(&membership));
}

void cgroup_home_free(struct cgroup_home *home)
{
    free(home->unified);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        free(home->legacy[i]);
    *home = (struct cgroup_home){ 0 };
}
