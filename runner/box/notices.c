/* A notice is not synced, and neither is the open tape that it names. */
#include "runner/box/notices.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/mem.h"

static int open_board(const struct box_caller *caller, bool create)
{
    AUTO(mem_drop) char *top = store_file(caller->store, "box-notices");
    AUTO(mem_drop) char *path = mem_printf("%s/%s", top, caller->scope);

    if (create) {
        mkdir(top, 0700);
        mkdir(path, 0700);
    }
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int notice_add(const struct box_caller *caller, const char *id, struct error *err)
{
    if (!caller->scope)
        return 0;
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int fd = open_board(caller, true);

    if (fd < 0 || (mknodat(fd, id, S_IFREG | 0600, 0) < 0 && errno != EEXIST))
        return store_error(caller->store, errno, err);
    return 0;
}

void notice_list(const struct box_caller *caller, struct strlist *ids)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(strlist_free) struct strlist names = { 0 };
    AUTO(fd_drop) int fd = open_board(caller, false);

    dir_list(fd, &names);
    for (size_t i = 0; i < names.count; i++)
        if (run_id_valid(span_of(names.items[i])))
            strlist_add(ids, names.items[i]);
}

void notice_remove(const struct box_caller *caller, const char *id)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int fd = open_board(caller, false);

    if (fd >= 0)
        unlinkat(fd, id, 0);
}
