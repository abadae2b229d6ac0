/* Finds the store, and names, lists and writes its files. */
#include "store/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/mem.h"
#include "store/ledger/lock.h"
#include "store/owner.h"
#include "store/run_info.h"

struct store {
    char *path;
    struct store_owner owner;
};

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
    int rc = owner_find(&s->owner, err);

    if (rc < 0 || (rc = find_path(s, err)) < 0)
        return rc;
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *tapes = store_file(s, "tapes");

    if (create && (rc = dir_make_all(tapes)) < 0)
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
    dir_sort(ids);
    return 0;
}

int store_put_file(const struct store *s, const char *name, struct span bytes, bool replace,
                   struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(s, name);
    /* One name, so that the next to write the file removes what a killed process left of a key. */
    AUTO(mem_drop) char *draft = mem_printf("%s-draft", path);
    AUTO(lock_drop) int lock = lock_take(s, "drafts.lock", LOCK_EX, NULL);

    if (lock < 0)
        return store_error(s, lock, err);
    unlink(draft);
    if (!replace && faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0)
        return error_fail(err, EEXIST, "%s exists already", path);
    AUTO(fd_drop) int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return store_error(s, errno, err);
    int rc = io_write_all(fd, bytes.data, bytes.len);

    if (rc == 0 && (fsync(fd) < 0 || (replace ? rename(draft, path) : link(draft, path)) < 0))
        rc = error_code(errno);
    if (rc < 0 || !replace)
        unlink(draft);
    return rc < 0 ? store_error(s, rc, err) : 0;
}
