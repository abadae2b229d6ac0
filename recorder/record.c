/* The call table, and access to what a record carries. */
#include "recorder/record.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"

static const struct call calls[CALL_LIMIT] = { CALLS(AS_CALL) };

const struct call *record_call(unsigned nr)
{
    static const struct call none = { OP_NONE };

    return nr < CALL_LIMIT ? &calls[nr] : &none;
}

const struct input_call *record_input_call(unsigned nr)
{
    static const struct input_call inputs[CALL_LIMIT + 1] = { INPUT_CALLS(AS_INPUT_CALL) };

    return &inputs[nr < CALL_LIMIT ? nr : CALL_LIMIT];
}

int record_open_flags(const struct record *r)
{
    struct span how = r->text[TEXT_DATA];
    __u64 flags = record_arg(r, record_call(r->head.nr)->flags);

    if (r->head.nr == __NR_creat)
        return O_CREAT | O_WRONLY | O_TRUNC;
    if (r->head.nr == __NR_openat2)
        span_read(&how, &flags, sizeof(flags));
    return (int)flags;
}

int record_reopen(int path_fd)
{
    int fd = io_reopen(path_fd, O_RDONLY | O_NONBLOCK);
    char link[40];
    struct stat st;

    if (fd != -EACCES || fstat(path_fd, &st) < 0 || (st.st_mode & S_IRUSR))
        return fd;
    /* Without root, the recorder is only the file's owner. */
    snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
    if (chmod(link, (st.st_mode & 07777) | S_IRUSR) < 0)
        return fd;
    fd = io_reopen(path_fd, O_RDONLY | O_NONBLOCK);
    chmod(link, st.st_mode & 07777);
    return fd;
}

int record_file(struct record *r)
{
    if (r->fd >= 0 && !r->fd_is_readable) {
        int fd = record_reopen(r->fd);

        fd_drop(&r->fd);
        r->fd = fd < 0 ? -1 : fd;
        r->fd_is_readable = true;
    }
    return r->fd;
}
