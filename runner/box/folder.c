/* Makes, finds and removes the folders of boxes and snapshots, with the store owner's rights. */
#include "runner/box/folder.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/namespace/walk.h"
#include "store/json.h"

enum {
    MAX_FACTS_BYTES = 16 << 20,
    BACKLOG = 256,
    ABANDONED_S = 24 * 3600,
};

static const char *const nouns[] = { "box", "snapshot" };

static int check_name(const char *noun, const char *name, struct error *err)
{
    bool sound = isalnum((unsigned char)name[0]) && strlen(name) <= BOX_NAME_MAX;

    for (const char *c = name; sound && *c; c++)
        sound = (isascii(*c) && isalnum(*c)) || strchr("._-", *c);
    if (sound)
        return 0;
    int rc = error_fail(err, EINVAL, "'%.80s' cannot be the name of a %s", name, noun);

    error_remedy(err,
                 "Use up to %d letters, digits, '.', '_' and '-', and start with a letter or "
                 "digit.",
                 BOX_NAME_MAX);
    return rc;
}

static int open_shelf(const struct box_caller *caller, enum folder_kind kind, bool create)
{
    AUTO(mem_drop)
    char *top = store_file(caller->store, kind == FOLDER_BOX ? "boxes" : "snapshots");
    AUTO(mem_drop) char *path = mem_printf("%s/%s", top, caller->scope ?: "_");

    if (create) {
        mkdir(top, 0700);
        mkdir(path, 0700);
    }
    int fd = open(path, OPEN_FOLDER);

    return fd < 0 ? -errno : fd;
}

static int start(const struct box_caller *caller, enum folder_kind kind, const char *name,
                 struct box_folder *out, struct error *err)
{
    int rc = check_name(nouns[kind], name, err);

    if (rc == 0 && caller->scope)
        rc = check_name("tenant", caller->scope, err);
    out->kind = kind;
    snprintf(out->name, sizeof(out->name), "%s", name);
    return rc;
}

static int not_found(const struct box_folder *f, const char *why, struct error *err)
{
    int rc = error_fail(err, ENOENT, "there is no %s named %s%s", nouns[f->kind], f->name, why);

    error_remedy(err, "`sandtape box ls` lists them.");
    return rc;
}

int folder_open(const struct box_caller *caller, enum folder_kind kind, const char *name,
                struct box_folder *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    int rc = start(caller, kind, name, out, err);

    if (rc < 0)
        return rc;
    out->shelf_fd = open_shelf(caller, kind, false);
    out->fd =
        out->shelf_fd < 0 ? out->shelf_fd : io_open_beneath(out->shelf_fd, name, OPEN_FOLDER, 0);
    if (out->fd == -ENOENT)
        return not_found(out, "", err);
    if (out->fd < 0)
        return error_set(err, out->fd, "open the %s %s", nouns[kind], name);
    if ((rc = folder_read_facts(out, err)) < 0 || clock_wall_ns() < folder_expiry_ns(out))
        return rc;
    AUTO(fd_drop) int lock_fd = folder_lock(out);

    if (lock_fd < 0)
        return 0;
    folder_remove(out, NULL);
    return not_found(out, ": it has expired", err);
}

static void hidden_name(char name[32])
{
    name[0] = '.';
    run_id_make(name + 1);
}

static int name_taken(const struct box_folder *f, struct error *err)
{
    int rc = error_fail(err, EEXIST, "there is already a %s named %s", nouns[f->kind], f->name);

    error_remedy(err, "Choose another name, or remove it with `sandtape box rm %s%s`.",
                 f->kind == FOLDER_BOX ? "" : "--snapshot ", f->name);
    return rc;
}

int folder_draft(const struct box_caller *caller, enum folder_kind kind, const char *name,
                 json_t *facts, struct box_folder *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(folder_close) struct box_folder earlier = BOX_FOLDER_INIT;
    int rc = start(caller, kind, name, out, err);

    out->facts = facts;
    if (rc < 0)
        return rc;
    if (folder_open(caller, kind, name, &earlier, NULL) == 0)
        return name_taken(out, err);
    out->shelf_fd = open_shelf(caller, kind, true);
    if (out->shelf_fd < 0)
        return store_error(caller->store, -out->shelf_fd, err);
    hidden_name(out->draft);
    if (mkdirat(out->shelf_fd, out->draft, 0700) < 0 ||
        (out->fd = openat(out->shelf_fd, out->draft, OPEN_FOLDER)) < 0 ||
        mkdirat(out->fd, "files", 0700) < 0 || mkdirat(out->fd, "empty", 0755) < 0 ||
        mknodat(out->fd, "lock", S_IFREG | 0600, 0) < 0)
        return store_error(caller->store, errno, err);
    return 0;
}

int folder_publish(struct box_folder *f, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    int rc = folder_write_facts(f, err);

    if (rc < 0)
        return rc;
    if (renameat(f->shelf_fd, f->draft, f->shelf_fd, f->name) < 0)
        return errno == ENOTEMPTY || errno == EEXIST ? name_taken(f, err)
                                                     : error_set(err, errno, "make %s", f->name);
    f->draft[0] = '\0';
    return 0;
}

void folder_close(struct box_folder *f)
{
    AUTO(store_leave) int rights = store_enter();

    if (f->draft[0])
        walk_remove(f->shelf_fd, f->draft);
    fd_drop(&f->fd);
    fd_drop(&f->shelf_fd);
    json_decref(TAKE(f->facts));
}

void folder_list(const struct box_caller *caller, enum folder_kind kind, struct strlist *names)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(strlist_free) struct strlist all = { 0 };
    bool sound = !caller->scope || check_name("", caller->scope, NULL) == 0;
    AUTO(fd_drop) int fd = sound ? open_shelf(caller, kind, false) : -1;
    struct stat st;

    dir_list(fd, &all);
    for (size_t i = 0; i < all.count; i++) {
        if (all.items[i][0] != '.')
            strlist_add(names, all.items[i]);
        else if (fstatat(fd, all.items[i], &st, AT_SYMLINK_NOFOLLOW) == 0 &&
                 time(NULL) - st.st_ctime > ABANDONED_S)
            walk_remove(fd, all.items[i]);
    }
    dir_sort(names);
}

int folder_read_facts(struct box_folder *f, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(buf_free) struct buf text = { 0 };
    int rc = io_read_file(f->fd, "box.json", MAX_FACTS_BYTES, &text);

    json_decref(f->facts);
    f->facts = rc < 0 ? NULL : json_loadb(buf_text(&text), text.len, JSON_ALLOW_NUL, NULL);
    if (folder_text(f, "policy") && folder_text(f, "workspace"))
        return 0;
    rc = error_fail(err, EBADMSG, "the %s %s is damaged", nouns[f->kind], f->name);
    error_remedy(err, "Remove it with `sandtape box rm`.");
    return rc;
}

int folder_write_facts(const struct box_folder *f, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int fd = io_open_beneath(f->fd, "box.new", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    AUTO(buf_free) struct buf text = { 0 };

    json_write(&text, f->facts, true);
    int rc = fd < 0 ? fd : io_write_all(fd, text.data, text.len);

    if (rc == 0 && renameat(f->fd, "box.new", f->fd, "box.json") < 0)
        rc = -errno;
    return rc < 0 ? error_set(err, rc, "save the %s %s", nouns[f->kind], f->name) : 0;
}

const char *folder_text(const struct box_folder *f, const char *key)
{
    return json_string_value(json_object_get(f->facts, key));
}

int64_t folder_number(const struct box_folder *f, const char *key)
{
    return json_integer_value(json_object_get(f->facts, key));
}

int64_t folder_expiry_ns(const struct box_folder *f)
{
    int64_t span_ns = folder_number(f, "expire_ns"), at_ns;

    if (f->kind != FOLDER_BOX || span_ns <= 0 ||
        __builtin_add_overflow(folder_number(f, "used_ns"), span_ns, &at_ns))
        return INT64_MAX;
    return at_ns;
}

int folder_open_files(const struct box_folder *f)
{
    AUTO(store_leave) int rights = store_enter();

    return io_open_beneath(f->fd, "files", OPEN_FOLDER, 0);
}

int folder_lock(const struct box_folder *f)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int fd = io_open_beneath(f->fd, "lock", O_RDWR | O_CREAT, 0600);
    struct stat own, named;

    if (fd < 0)
        return fd;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -errno;
    if (fstat(f->fd, &own) < 0 || fstatat(f->shelf_fd, f->name, &named, AT_SYMLINK_NOFOLLOW) < 0 ||
        own.st_ino != named.st_ino)
        return -ENOENT;
    return fd_take(&fd);
}

int folder_socket(const struct box_folder *f, bool listening)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop)
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (listening ? SOCK_NONBLOCK : 0), 0);
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const struct sockaddr *name = (const struct sockaddr *)&address;

    /* The store's own path may be too long for an address. */
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/socket", f->fd);
    if (fd < 0)
        return -errno;
    if (!listening)
        return connect(fd, name, sizeof(address)) < 0 ? -errno : fd_take(&fd);
    unlinkat(f->fd, "socket", 0);
    return bind(fd, name, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0 ? -errno : fd_take(&fd);
}

int folder_remove(const struct box_folder *f, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    char hidden[32];

    hidden_name(hidden);
    int rc = renameat(f->shelf_fd, f->name, f->shelf_fd, hidden) < 0
                 ? -errno
                 : walk_remove(f->shelf_fd, hidden);

    return rc < 0 ? error_set(err, rc, "remove the %s %s", nouns[f->kind], f->name) : 0;
}
