/* Makes and lists folders. */
#include "base/dir.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/span.h"

int dir_make_all(const char *path)
{
    const char *slash = strrchr(path, '/');

    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !slash || slash == path)
        return error_code(errno);
    AUTO(mem_drop) char *parent = mem_dup(path, (size_t)(slash - path));
    int rc = dir_make_all(parent);

    return rc == 0 && mkdir(path, 0700) < 0 && errno != EEXIST ? error_code(errno) : rc;
}

int dir_compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int dir_list(int fd, struct strlist *names)
{
    if (fd < 0)
        return fd;
    AUTO(fd_drop) int own_fd = io_reopen(fd, O_RDONLY | O_DIRECTORY);
    AUTO(dir_drop) DIR *dir = own_fd < 0 ? NULL : fdopendir(own_fd);

    if (!dir)
        return own_fd < 0 ? own_fd : error_code(errno);
    fd_take(&own_fd);
    for (const struct dirent *entry; (errno = 0, entry = readdir(dir));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            strlist_add(names, entry->d_name);
    return -errno;
}

void dir_sort(struct strlist *names)
{
    if (names->count)
        qsort(names->items, names->count, sizeof(char *), dir_compare_names);
}
