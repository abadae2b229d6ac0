/* Reads what the kernel writes; a job chooses only its own name in it, which comes escaped. */
#include "runner/procfile.h"

#include <fcntl.h>

#include "base/io.h"

bool procfile_read(struct procfile *f, int dir_fd, const char *name)
{
    AUTO(fd_drop) int fd = dir_fd < 0 ? -1 : openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? -1 : io_read_full(fd, f->text, sizeof(f->text) - 1);

    f->text[len < 0 ? 0 : len] = '\0';
    return len >= 0;
}

int64_t procfile_value(const struct procfile *f, const char *key)
{
    struct span rest = span_of(f->text), line;
    size_t len = strlen(key);

    while (span_split(&rest, '\n', &line))
        if (line.len > len && span_starts(line, key) && strchr(" \t", line.data[len]))
            return strtoll(line.data + len, NULL, 10);
    return -1;
}

bool procfile_lists(struct span list, char separator, const char *word)
{
    struct span item;

    if (span_ends(list, "\n"))
        list.len--;
    while (span_split(&list, separator, &item))
        if (span_is(item, word))
            return true;
    return false;
}

DIR *procfile_folder(int dir_fd, const char *name)
{
    AUTO(fd_drop) int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    if (dir)
        fd_take(&fd);
    return dir;
}
