/* Makes an image of a run's image and of the changes that its tape shows. */
#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/image/sources.h"
#include "runner/namespace/walk.h"
#include "store/json.h"
#include "store/tree.h"
#include "store/verify.h"

/* What the sandbox provides afresh for each run, or is of use to one run only. */
static const char *const transient[] = {
    "/dev",          "/proc",      "/run",
    "/sys",          "/tmp",       "/var/tmp",
    "/etc/hostname", "/etc/hosts", "/etc/resolv.conf",
};

/* Of a file that the run wrote, or gave attributes. */
struct touch {
    int64_t mtime_ns; /* 0 when the tree's holds */
    char *first_path; /* in the new image */
};

struct owner {
    unsigned long uid, gid;
};

struct commit {
    struct tape *tape;
    struct image base;
    struct draft draft;
    struct rootfs *rootfs;
    struct tree *tree;
    struct map touches; /* node ID -> struct touch */
    struct map owners;  /* path -> struct owner; root has the rest */
    int64_t redacted;
    struct error *err;
};

static void touch_free(void *touch)
{
    free(((struct touch *)touch)->first_path);
    free(touch);
}

static void commit_free(struct commit *c)
{
    map_clear(&c->touches, touch_free);
    map_clear(&c->owners, free);
    tree_free(c->tree);
    rootfs_free(c->rootfs);
    draft_discard(&c->draft);
    image_close(&c->base);
}

static int check_tape(struct tape *t, struct error *err)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };

    if (!tape_start(t)->image) {
        error_format(err, 0, "it ran on the host's system, not in an image");
        error_remedy(err, "Run it with --image NAME --user root.");
        return -EINVAL;
    }
    int rc = verify_tape(t, &(struct verify_options){ .skip_shared = true }, &report, err);

    if (rc < 0 || report.verdict == VERIFY_COMPLETE)
        return rc;
    error_format(err, 0, "its tape %s",
                 report.verdict == VERIFY_ALTERED     ? "was altered"
                 : report.verdict == VERIFY_UNTRUSTED ? "is signed by a key that is not trusted"
                 : report.sealed                      ? "has gaps"
                                                      : "is not sealed");
    error_remedy(err, "`sandtape verify %s` says more.", tape_start(t)->id);
    return -EBADMSG;
}

static struct touch *touch_of(struct commit *c, const struct tree_node *node)
{
    struct touch *touch = map_get(&c->touches, MAP_KEY(node->id));

    if (!touch)
        map_put(&c->touches, MAP_KEY(node->id), touch = mem_alloc(sizeof(*touch)));
    return touch;
}

static int read_events(struct commit *c, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;
    int rc = tape_events(c->tape, 1, &cursor, err);

    c->tree = tree_new();
    while (rc >= 0 && (rc = tape_next(cursor, &e, err)) > 0) {
        tree_apply(c->tree, &e);
        if (e.result || event_has(&e, FIELD_UNLINKED) ||
            (e.kind != EV_FILE_WRITE && e.kind != EV_FILE_ATTR))
            continue;
        const struct tree_node *node = tree_find(c->tree, event_bytes(&e, FIELD_PATH));
        struct touch *touch = node ? touch_of(c, node) : NULL;

        if (touch && event_has(&e, FIELD_MTIME_NS))
            touch->mtime_ns = event_int(&e, FIELD_MTIME_NS);
    }
    return rc;
}

static int read_owners(struct commit *c, struct error *err)
{
    const json_t *details = tape_end(c->tape)->details;
    AUTO(buf_free) struct buf list = { 0 };
    struct span item;

    if (json_is_true(json_object_get(details, "owners_cut")))
        return error_fail(err, EFBIG, "its tape does not list the owners of all that it changed");
    json_get_list(details, "owners", &list);
    for (struct span rest = buf_span(&list); span_split(&rest, '\0', &item);) {
        struct owner owner = { 0 };
        char *end;

        owner.uid = strtoul(item.data, &end, 10);
        if (*end == ':')
            owner.gid = strtoul(end + 1, &end, 10);
        if (*end == ' ')
            free(map_put(&c->owners, span_of(end + 1), mem_dup(&owner, sizeof(owner))));
    }
    return 0;
}

static bool is_kept(const struct commit *c, struct span path)
{
    for (size_t i = 0; i < COUNT_OF(transient); i++)
        if (path_within(path, span_of(transient[i]), NULL))
            return false;
    return !span_starts(path, "/memfd:") &&
           !path_within(path, span_of(tape_start(c->tape)->workspace), NULL);
}

static int note_change(void *context, struct span path, const struct tree_node *before,
                       const struct tree_node *after)
{
    struct commit *c = context;

    (void)before;
    if (after)
        touch_of(c, after);
    return after || !is_kept(c, path) ? 0 : rootfs_hide(c->rootfs, path.data, false, c->err);
}

struct content {
    struct tape *tape;
    const struct tree_node *node;
    int fd;
    uint64_t offset;
    struct error *err;
};

static int write_piece(void *context, const void *data, size_t len)
{
    struct content *c = context;
    int rc = data ? rootfs_write(c->fd, data, len, c->offset, c->err) : 0;

    c->offset += len;
    return rc;
}

static int fill_file(void *context, int fd, struct error *err)
{
    struct content *c = context;

    if (!c->node->has_content)
        return error_fail(err, ENODATA, "the tape does not have its content");
    c->fd = fd;
    c->err = err;
    return c->node->content.size ? tape_content(c->tape, &c->node->content, write_piece, c, err)
                                 : 0;
}

static int add_node(void *context, struct span path, const struct tree_node *node)
{
    struct commit *c = context;
    bool changed = !node->original || map_get(&c->touches, MAP_KEY(node->id));

    if (!changed || node->implied || !is_kept(c, path))
        return 0;
    const struct owner *owner = map_get(&c->owners, path);
    struct touch *touch = touch_of(c, node);
    int64_t mtime_ns = touch->mtime_ns ? touch->mtime_ns : node->mtime_ns;
    struct rootfs_entry e = {
        .path = path.data,
        .mode = node->mode,
        .uid = owner ? owner->uid : 0,
        .gid = owner ? owner->gid : 0,
        .mtime_ns = mtime_ns ? mtime_ns : tape_start(c->tape)->started_ns,
        .size = node->content.size,
        .target = node->target,
        .same_as = S_ISREG(node->mode) ? touch->first_path : NULL,
        .fill = fill_file,
        .context = &(struct content){ .tape = c->tape, .node = node },
    };

    if (!touch->first_path)
        touch->first_path = mem_strdup(path.data);
    c->redacted += node->content.redacted;
    return rootfs_add(c->rootfs, &e, c->err);
}

static int build(struct commit *c, const struct image_options *options, struct error *err)
{
    struct store *store = tape_store(c->tape);
    struct hash unused;
    int rc;

    if ((rc = shelf_check_name(options->name, err)) < 0 || (rc = check_tape(c->tape, err)) < 0 ||
        (rc = image_open(store, tape_start(c->tape)->image, &c->base, err)) < 0 ||
        (rc = read_owners(c, err)) < 0 || (rc = read_events(c, err)) < 0 ||
        (rc = draft_open(store, &c->draft, err)) < 0 ||
        (rc = rootfs_new(&c->draft, "root", options, &c->rootfs, err)) < 0)
        return rc;
    AUTO(fd_drop) int base_fd = openat(c->base.lock_fd, "root", OPEN_FOLDER);

    if (base_fd < 0)
        return error_set(err, errno, "open %s", c->base.root);
    if ((rc = folder_copy(c->rootfs, base_fd, store_path(store), &unused, err)) < 0 ||
        (rc = tree_changes(c->tree, note_change, c)) < 0 ||
        (rc = tree_walk(c->tree, span_of("/"), add_node, c)) < 0)
        return rc;
    return rootfs_end_layer(c->rootfs, err);
}

int image_commit(struct tape *tape, const struct image_options *options, json_t **facts,
                 struct error *err)
{
    AUTO(commit_free) struct commit c = { .tape = tape, .err = err };
    int rc = build(&c, options, err);

    if (rc < 0)
        return error_wrap(err, rc, "commit %s", tape_start(tape)->id);
    AUTO(mem_drop) char *origin = mem_printf("%s %s\n", c.base.digest, tape_citation(tape));
    struct hash digest = hash_of(origin, strlen(origin));
    AUTO(json_drop)
    json_t *made =
        json_pack("{s:s, s:s, s:s, s:s, s:O*}", "format", "commit", "source", tape_start(tape)->id,
                  "run", tape_citation(tape), "base", c.base.digest, "environment",
                  json_object_get(c.base.facts, "environment"));

    shelf_set_digest(made, "digest", &digest);
    json_set_int(made, "redacted", c.redacted);
    if ((rc = rootfs_describe(c.rootfs, made, err)) < 0 ||
        (rc = draft_publish(&c.draft, options->name, made, err)) < 0)
        return error_wrap(err, rc, "commit %s", tape_start(tape)->id);
    *facts = TAKE(made);
    return 0;
}
