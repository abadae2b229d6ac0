/* What an ordinary user's recorder can do only with the rights of the job's user namespace. */
#include "base/io.h"
#include "base/path.h"
#include "runner/namespace/state.h"
#include "runner/namespace/walk.h"
#include "runner/namespace/workspace.h"

struct open_request {
    int dir_fd;
    const char *path;
    int flags;
};

static int open_requested(void *argument)
{
    const struct open_request *r = argument;

    return r->path ? io_open_beneath(r->dir_fd, r->path, r->flags, 0)
                   : io_reopen(r->dir_fd, r->flags);
}

int sandbox_open_any(void *context, int dir_fd, const char *path, int flags)
{
    const struct sandbox *s = context;

    return identity_call(s->user_namespace_fd, -1, open_requested,
                         &(struct open_request){ dir_fd, path, flags });
}

static int lift_requested(void *argument)
{
    const struct open_request *r = argument;

    return workspace_lift_folder(r->dir_fd, r->path);
}

void sandbox_before_folder_rename(void *context, const char *path)
{
    const struct sandbox *s = context;
    const struct recorder_place *inner = NULL;
    struct span rest;

    for (size_t i = 0; i < s->view.mount_count; i++)
        if (view_within(s->view.mounts[i].path, path))
            return;
    for (size_t i = 0; i < s->target.place_count; i++)
        if (view_within(path, s->places[i].path))
            inner = &s->places[i];
    const struct view_rule *rule = view_rule_for(&s->view, path);

    if (!inner || inner->pristine_fd < 0 ||
        (rule && rule->mount >= 0 && !view_is_place(&s->view.mounts[rule->mount])) ||
        !path_within(span_of(path), span_of(inner->path), &rest))
        return;
    AUTO(fd_drop) int original = sandbox_open_any(context, inner->pristine_fd, rest.data, O_PATH);

    if (original >= 0)
        identity_call(s->user_namespace_fd, -1, lift_requested,
                      &(struct open_request){ inner->live_fd, rest.data, 0 });
}
