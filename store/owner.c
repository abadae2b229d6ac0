/* Finds whose the store is, and under sudo lends that user's rights to the threads that touch it.
 */
#include "store/owner.h"

#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/mem.h"
#include "base/units.h"

enum {
    MAX_GROUPS = 256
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

int owner_find(struct store_owner *owner, struct error *err)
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
