/* Finds the store, and lends its owner's rights to the threads that touch it. */
#include "store/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/run_info.h"

enum {
    MAX_GROUPS = 256
};

struct store {
    char *path;
    struct store_owner owner;
};

struct file_rights {
    uid_t uid;
    gid_t gid;
    gid_t groups[MAX_GROUPS];
    int group_count;
};

/* One process has one invoking user, and SQLite's system calls carry no context. */
static struct {
    pthread_once_t once;
    bool active;
    struct file_rights user, own;
} sudo = { .once = PTHREAD_ONCE_INIT };

static __thread int scope_depth;

static bool get_id(const char *variable, unsigned *out)
{
    const char *text = getenv(variable);
    int64_t id;

    if (!text || parse_integer(text, 0, UINT32_MAX - 1, &id, NULL) < 0)
        return false;
    *out = (unsigned)id;
    return true;
}

static const struct passwd *find_user(uid_t uid, struct passwd *entry, char text[static 4096])
{
    struct passwd *found = NULL;

    getpwuid_r(uid, entry, text, 4096, &found);
    return found;
}

static void detect_sudo(void)
{
    struct file_rights *user = &sudo.user;
    struct passwd entry;
    char text[4096];

    if (geteuid() != 0 || !get_id("SUDO_UID", &user->uid) || user->uid == 0)
        return;
    const struct passwd *found = find_user(user->uid, &entry, text);

    if (!get_id("SUDO_GID", &user->gid))
        user->gid = found ? found->pw_gid : user->uid;
    user->group_count = found ? MAX_GROUPS : 0;
    if (found && getgrouplist(found->pw_name, user->gid, user->groups, &user->group_count) < 0)
        user->group_count = MAX_GROUPS;
    sudo.own.gid = getegid();
    sudo.own.group_count = getgroups(MAX_GROUPS, sudo.own.groups);
    sudo.own.group_count = MAX(sudo.own.group_count, 0);
    sudo.active = true;
}

/* Raw setgroups changes this thread alone; the C library's would change them all. */
static bool assume(const struct file_rights *rights)
{
    long grouped = syscall(SYS_setgroups, rights->group_count, rights->groups);

    setfsgid(rights->gid);
    setfsuid(rights->uid);
    return grouped == 0 && (gid_t)setfsgid(-1) == rights->gid && (uid_t)setfsuid(-1) == rights->uid;
}

int store_enter(void)
{
    pthread_once(&sudo.once, detect_sudo);
    /* store_open has seen this work; to go on as root would be worse than to stop. */
    if (sudo.active && scope_depth++ == 0 && !assume(&sudo.user))
        abort();
    return 0;
}

void store_leave(const int *rights)
{
    int saved = errno;

    (void)rights;
    if (sudo.active && --scope_depth == 0)
        assume(&sudo.own);
    errno = saved;
}

static int find_owner(struct store_owner *owner, struct error *err)
{
    struct passwd entry;
    char text[4096];

    pthread_once(&sudo.once, detect_sudo);
    if (sudo.active && scope_depth == 0) {
        bool works = assume(&sudo.user);

        assume(&sudo.own);
        if (!works) {
            error_format(err, 0, "cannot take the rights of user %u, who ran sudo", sudo.user.uid);
            error_remedy(err, "Unset SUDO_UID to use root's own store.");
            return -EPERM;
        }
    }
    owner->through_sudo = sudo.active;
    owner->uid = sudo.active ? sudo.user.uid : geteuid();
    owner->gid = sudo.active ? sudo.user.gid : getegid();
    const struct passwd *found = find_user(owner->uid, &entry, text);
    const char *home = sudo.active ? NULL : getenv("HOME");

    if (!home || home[0] != '/')
        home = found ? found->pw_dir : NULL;
    owner->name = found ? mem_strdup(found->pw_name) : mem_printf("%u", owner->uid);
    owner->home = home ? mem_strdup(home) : NULL;
    return 0;
}

static int find_path(struct store *s, struct error *err)
{
    const char *chosen = getenv("SANDTAPE_HOME"), *state = getenv("XDG_STATE_HOME");

    if (chosen && chosen[0] == '/') {
        s->path = mem_strdup(chosen);
    } else if (chosen && chosen[0]) {
        AUTO(mem_drop) char *here = getcwd(NULL, 0);

        if (!here)
            return error_set(err, errno, "find the current folder, for SANDTAPE_HOME");
        s->path = mem_printf("%s/%s", here, chosen);
    } else if (state && state[0] == '/') {
        s->path = mem_printf("%s/sandtape", state);
    } else if (s->owner.home) {
        s->path = mem_printf("%s/.local/state/sandtape", s->owner.home);
    } else {
        error_format(err, 0, "user %s has no home folder to keep tapes in", s->owner.name);
        error_remedy(err, "Set SANDTAPE_HOME to a folder for them.");
        return -ENOENT;
    }
    for (size_t len = strlen(s->path); len > 1 && s->path[len - 1] == '/';)
        s->path[--len] = '\0';
    return 0;
}

static int make_folders(char *path)
{
    char *slash = strrchr(path, '/');

    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !slash || slash == path)
        return error_code(errno);
    *slash = '\0';
    int rc = make_folders(path);

    *slash = '/';
    if (rc == 0 && mkdir(path, 0700) < 0 && errno != EEXIST)
        return error_code(errno);
    return rc;
}

int store_error(const struct store *s, int errnum, struct error *err)
{
    int rc = error_set(err, errnum, "write to the store %s", s->path);

    error_remedy(err, rc == -ENOSPC || rc == -EDQUOT
                          ? "Free some space there, or set SANDTAPE_HOME to a folder elsewhere."
                          : "Set SANDTAPE_HOME to a folder that you can write to.");
    return rc;
}

int store_open(bool create, struct store **out, struct error *err)
{
    AUTO(store_drop) struct store *s = mem_alloc(sizeof(*s));
    int rc = find_owner(&s->owner, err);

    if (rc < 0 || (rc = find_path(s, err)) < 0)
        return rc;
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *tapes = store_file(s, "tapes");

    if (create && (rc = make_folders(tapes)) < 0)
        return store_error(s, rc, err);
    /* The sandbox hides the store by this name, so it must be the real one. */
    char *real = realpath(s->path, NULL);

    if (real) {
        free(s->path);
        s->path = real;
    }
    *out = TAKE(s);
    return 0;
}

void store_free(struct store *s)
{
    if (!s)
        return;
    free(s->path);
    free(s->owner.name);
    free(s->owner.home);
    free(s);
}

const char *store_path(const struct store *s)
{
    return s->path;
}

const struct store_owner *store_owner(const struct store *s)
{
    return &s->owner;
}

char *store_file(const struct store *s, const char *name)
{
    return mem_printf("%s/%s", s->path, name);
}

char *store_tape_path(const struct store *s, const char *id)
{
    return mem_printf("%s/tapes/%s.tape", s->path, id);
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int store_list(const struct store *s, struct strlist *ids, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(s, "tapes");
    DIR *folder = opendir(path);

    if (!folder)
        return errno == ENOENT ? 0 : error_set(err, errno, "read the store %s", s->path);
    for (struct dirent *entry; (entry = readdir(folder));) {
        char *name = entry->d_name;

        if (run_id_valid(span_from(name, strcspn(name, "."))) &&
            strcmp(name + RUN_ID_LEN, ".tape") == 0) {
            name[RUN_ID_LEN] = '\0';
            strlist_add(ids, name);
        }
    }
    closedir(folder);
    if (ids->count)
        qsort(ids->items, ids->count, sizeof(*ids->items), compare_ids);
    return 0;
}

int store_put_file(const struct store *s, const char *name, struct span bytes, bool replace,
                   struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(s, name);
    AUTO(mem_drop) char *draft = mem_printf("%s.XXXXXX", path);
    AUTO(fd_drop) int fd = mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return store_error(s, errno, err);
    int rc = io_write_all(fd, bytes.data, bytes.len);

    if (rc == 0 && (fsync(fd) < 0 || (replace ? rename(draft, path) : link(draft, path)) < 0))
        rc = error_code(errno);
    if (rc < 0 || !replace)
        unlink(draft);
    if (rc == -EEXIST)
        return error_fail(err, rc, "%s exists already", path);
    return rc < 0 ? store_error(s, rc, err) : 0;
}
