/*
 * Holds each change against the host. A path must be as it was before the run, or already as the
 * run left it: that is what makes an apply safe to repeat.
 */
#include "replay/apply_private.h"

#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/escape.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "replay/contents.h"
#include "replay/place.h"
#include "replay/state.h"

struct inspection {
    struct apply *apply;
    char *store;          /* the store's real path, or NULL */
    struct map originals; /* hash -> the change of a path that held it before the run */
    struct apply_item *item;
    struct apply_work *work;
};

int apply_stat(const struct apply *a, const char *path, struct stat *st)
{
    AUTO(fd_drop) int fd = io_open_beneath(a->root_fd, path, O_PATH | O_NOFOLLOW, 0);

    *st = (struct stat){ 0 };
    if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
        return 0;
    if (fd < 0)
        return fd;
    return fstat(fd, st) < 0 ? error_code(errno) : 0;
}

void apply_staged_name(const struct apply_item *item, char name[HASH_HEX_SIZE])
{
    struct hash hash = hash_of(item->path, strlen(item->path));

    hex_encode(hash.bytes, HASH_BYTES, name);
}

static bool file_holds(const struct apply *a, const char *path, const struct tree_node *node)
{
    AUTO(fd_drop) int fd = place_open_file(a->root_fd, path);

    if (fd == -EACCES)
        fd = io_open_beneath(a->root_fd, path, O_PATH, 0);
    return fd >= 0 && place_holds(fd, node);
}

static bool link_holds(const struct apply *a, const char *path, const struct tree_node *node)
{
    AUTO(fd_drop) int fd = io_open_beneath(a->root_fd, path, O_PATH | O_NOFOLLOW, 0);
    char target[PATH_MAX];
    ssize_t len = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof(target));

    return len >= 0 && span_is(span_from(target, (size_t)len), node->target);
}

/* Whether the host has the node's type and content; for no node, whether it has nothing. */
static bool host_holds(const struct inspection *in, const struct tree_node *node)
{
    if ((node ? node->mode & S_IFMT : 0) != (in->work->host.st_mode & S_IFMT))
        return false;
    if (node && S_ISREG(node->mode))
        return file_holds(in->apply, in->item->path, node);
    return !node || !S_ISLNK(node->mode) || link_holds(in->apply, in->item->path, node);
}

static bool host_has_mode(const struct inspection *in, const struct tree_node *node)
{
    return !node || node->implied || S_ISLNK(node->mode) ||
           (in->work->host.st_mode & 01777) == place_mode(node);
}

static void decide(struct inspection *in, enum apply_state state, const char *reason)
{
    in->item->state = state;
    in->item->reason = reason;
}

static void decide_with(struct inspection *in, enum apply_state state, char *remark)
{
    free(in->work->remark);
    decide(in, state, in->work->remark = remark);
}

static bool is_folder(const struct tree_node *node)
{
    return node && S_ISDIR(node->mode);
}

static const char *reason_to_skip(const struct inspection *in)
{
    const struct apply *a = in->apply;
    AUTO(mem_drop)
    char *real = mem_printf("%s/%s", a->workspace[1] ? a->workspace : "", in->item->path);

    if (in->work->after && !place_can_make(in->work->after))
        return S_ISSOCK(in->item->mode) ? "it is a socket" : "it is a device";
    if (in->store && path_within(span_of(real), span_of(in->store), NULL))
        return "it lies in the tape store";
    return span_starts(span_of(in->item->path), APPLY_STAGE_PREFIX) ? "the name is reserved" : NULL;
}

/* A job must not plant a file among the credentials that it was not shown. */
static bool is_in_hidden(const struct inspection *in)
{
    const struct tape *t = in->apply->tape;
    const json_t *hidden =
        json_object_get(json_object_get(tape_start(t)->details, "sandbox"), "hidden");
    AUTO(mem_drop) char *path = json_array_size(hidden) ? state_absolute(t, in->item->path) : NULL;
    AUTO(buf_free) struct buf shown = { 0 };

    escape_line(&shown, span_of(path));
    for (size_t i = 0; i < json_array_size(hidden); i++) {
        struct span folder = span_of(json_string_value(json_array_get(hidden, i)));

        /* The workspace itself may lie in a hidden folder, such as a home. */
        if (folder.len > state_workspace(t).len && path_within(buf_span(&shown), folder, NULL))
            return true;
    }
    return false;
}

static void inspect_touch(struct inspection *in)
{
    const struct stat *host = &in->work->host;

    in->work->in_place = true;
    if (timespec_ns(host->st_mtim) != in->work->before->mtime_ns ||
        !host_has_mode(in, in->work->after) || !host_holds(in, in->work->before))
        decide(in, APPLY_DONE, NULL);
    else if (host->st_nlink > 1 || (host->st_mode & (S_ISUID | S_ISGID)))
        decide(in, APPLY_SKIPPED, "only its time changed, and it has other names or set-ID bits");
}

static const char *describe_conflict(const struct inspection *in)
{
    if (!in->work->host.st_mode)
        return "deleted on the host since the run";
    if (!in->work->before)
        return "it exists on the host, though the job did not see it";
    return "changed on the host since the run";
}

static void compare(struct inspection *in)
{
    const struct tree_node *before = in->work->before, *after = in->work->after;
    const struct stat *host = &in->work->host;
    bool has_new = host_holds(in, after);

    /* A folder that the host has made as well is shared, and keeps the host's mode. */
    if (has_new && (host_has_mode(in, after) ||
                    (is_folder(after) && !is_folder(before) && !in->apply->resumed))) {
        decide(in, APPLY_DONE, NULL);
        return;
    }
    in->work->in_place = has_new && S_ISREG(host->st_mode) && host->st_nlink == 1 &&
                         (host->st_mode & S_IRUSR) && after->links == 1;
    if (has_new && is_folder(after) && in->apply->resumed)
        return;
    if (host_holds(in, before) && (host_has_mode(in, before) || (is_folder(before) && !has_new)))
        return;
    /* Between a folder and a file there is a moment with neither. */
    if (!host->st_mode && in->apply->resumed && is_folder(before) != is_folder(after))
        return;
    if (in->apply->force)
        decide(in, APPLY_PENDING, "overwrites a change on the host");
    else
        decide(in, APPLY_CONFLICT, describe_conflict(in));
}

static size_t index_of(const struct apply *a, struct span path)
{
    return (uintptr_t)map_get(&a->indexes, path) - 1;
}

static void check_parent(struct inspection *in)
{
    const struct apply *a = in->apply;
    struct span parent = path_parent(span_of(in->item->path));
    size_t index = index_of(a, parent);
    const char *name;

    if (index != SIZE_MAX && a->plan.items[index].state != APPLY_SKIPPED)
        return;
    AUTO(fd_drop) int fd = place_open_parent(a->root_fd, in->item->path, &name);

    if (fd == -ENOENT && !a->force)
        decide(in, APPLY_CONFLICT, "its folder is not on the host");
    else if (fd < 0 && fd != -ENOENT)
        decide(in, APPLY_CONFLICT, "a folder on its path is a link or a file on the host");
}

/* A file that was only renamed or copied is still on the host, or in the stage of an earlier try.
 */
static char *find_source(const struct inspection *in)
{
    const struct apply *a = in->apply;
    const struct tree_node *after = in->work->after;
    const struct change *original = map_get(&in->originals, MAP_KEY(after->content.sha256));
    char name[HASH_HEX_SIZE];

    if (after->written && (!after->has_content || after->content.redacted))
        return NULL;
    apply_staged_name(in->item, name);
    AUTO(mem_drop) char *staged = mem_printf("%s/%s", a->stage_name, name);
    const char *places[] = { staged, in->item->path,
                             original ? state_relative(a->tape, span_of(original->path)).data
                                      : "" };

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO(fd_drop) int fd = place_open_file(a->root_fd, places[i]);

        if (fd >= 0 && place_holds(fd, after))
            return mem_strdup(places[i]);
    }
    return NULL;
}

static void check_content(struct inspection *in)
{
    const struct tree_node *after = in->work->after;
    const char *lack = "its content was not recorded";

    if (!S_ISREG(after->mode) || in->work->in_place)
        return;
    if (after->has_content && after->content.redacted)
        lack = "the tape has a placeholder where it held a secret";
    else if (after->has_content)
        lack = contents_absence(in->apply->tape, &after->content);
    if (lack && !(in->work->source = find_source(in)))
        decide(in, APPLY_BLOCKED, lack);
}

/* A name on the way may be a link itself, so a ".." after one could lead anywhere. */
static bool leads_outside(const struct inspection *in, const char *target)
{
    struct span rest = span_of(target), name;
    bool descended = *target == '/';
    long depth = 0;

    if (descended && !path_within(rest, span_of(in->apply->workspace), NULL))
        return true;
    for (const char *at = in->item->path; (at = strchr(at, '/')); at++)
        depth++;
    while (span_split(&rest, '/', &name)) {
        if (!span_is(name, ".."))
            descended |= name.len && !span_is(name, ".");
        else if (descended || --depth < 0)
            return true;
    }
    return false;
}

/* Submodules and worktrees have these too, and some file systems ignore letter case. */
static const char *remark_on_git(const char *rooted)
{
    const char *git = strcasestr(rooted, "/.git/"), *name = strrchr(rooted, '/') + 1;

    if (git && strcasestr(git, "/hooks/") && !span_ends(span_of(name), ".sample"))
        return "git will run this on the host";
    static const char *const settings[] = { "config", "config.worktree", "commondir", "hooks" };
    bool steers = strcasecmp(name, ".git") == 0;

    for (size_t i = 0; git && i < COUNT_OF(settings); i++)
        steers |= strcasecmp(name, settings[i]) == 0;
    return steers ? "can make git run commands on the host" : NULL;
}

/* What deserves a second look in the preview. */
static const char *remark_on(const struct inspection *in)
{
    const struct tree_node *after = in->work->after;
    AUTO(mem_drop) char *rooted = mem_printf("/%s", in->item->path);
    const char *git = is_folder(after) ? NULL : remark_on_git(rooted);

    if (git)
        return git;
    if (!is_folder(after) && (after->mode & (S_ISUID | S_ISGID)))
        return "without its set-ID bits";
    return after->target && leads_outside(in, after->target) ? "points outside the workspace"
                                                             : NULL;
}

static void inspect_item(struct inspection *in)
{
    struct apply *a = in->apply;
    const struct tree_node *after = in->work->after;
    const char *skip = reason_to_skip(in);
    int rc = skip ? 0 : apply_stat(a, in->item->path, &in->work->host);

    if (skip)
        decide(in, APPLY_SKIPPED, skip);
    else if (is_in_hidden(in))
        decide(in, APPLY_BLOCKED, "that path was hidden from the job");
    else if (rc < 0)
        decide_with(in, APPLY_CONFLICT, mem_printf("on the host: %s", strerror(-rc)));
    else if (in->item->action == APPLY_TOUCH)
        inspect_touch(in);
    else
        compare(in);
    if (!after || in->item->action == APPLY_TOUCH)
        return;
    if (in->item->state == APPLY_DONE && S_ISREG(after->mode) && after->links > 1)
        free(map_put(&a->anchors, MAP_KEY(after->id), mem_strdup(in->item->path)));
    if (in->item->state == APPLY_PENDING)
        check_parent(in);
    if (in->item->state == APPLY_PENDING)
        check_content(in);
    if (in->item->state == APPLY_PENDING && !in->item->reason)
        in->item->reason = remark_on(in);
}

/* The name of something in the host's folder that the apply will not delete, or NULL. */
static char *find_survivor(const struct apply *a, const char *path)
{
    int fd = io_open_beneath(a->root_fd, path, O_RDONLY | O_DIRECTORY, 0);
    AUTO(dir_drop) DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO(mem_drop) char *below = mem_printf("%s/%s", path, entry->d_name);
        size_t index = index_of(a, span_of(below));

        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (index == SIZE_MAX || a->work[index].after ||
            a->plan.items[index].state == APPLY_SKIPPED)
            return mem_strdup(entry->d_name);
    }
    return NULL;
}

/* Not even by force is anything deleted that the job did not delete. */
static void check_emptied(struct inspection *in)
{
    if (in->item->state != APPLY_PENDING || !S_ISDIR(in->work->host.st_mode) ||
        is_folder(in->work->after))
        return;
    AUTO(mem_drop) char *survivor = find_survivor(in->apply, in->item->path);

    if (survivor)
        decide_with(in, in->apply->force && !in->work->after ? APPLY_SKIPPED : APPLY_CONFLICT,
                    mem_printf("on the host it holds %s, which would be lost", survivor));
}

void apply_inspect(struct apply *a)
{
    struct inspection in = { .apply = a, .store = realpath(store_path(a->store), NULL) };

    for (size_t i = 0; i < a->changes.count; i++) {
        struct change *c = &a->changes.items[i];

        if (c->before && c->before->has_content && c->place != PLACE_OUTSIDE)
            map_put(&in.originals, MAP_KEY(c->before->content.sha256), c);
    }
    for (size_t i = 0; i < a->plan.count; i++) {
        in.item = &a->plan.items[i];
        in.work = &a->work[i];
        inspect_item(&in);
        if (a->progress)
            a->progress(a->context, i, a->plan.count);
    }
    for (size_t i = a->plan.count; i-- > 0;) {
        in.item = &a->plan.items[i];
        in.work = &a->work[i];
        check_emptied(&in);
    }
    map_clear(&in.originals, NULL);
    free(in.store);
}
