/* Opens a pipe or terminal a second time, to have O_NONBLOCK alone; failing that, polls first. */
#include "runner/endpoint.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"

static enum endpoint_kind kind_of(int fd)
{
    struct stat st;

    if (fstat(fd, &st) < 0)
        return ENDPOINT_OTHER;
    if (S_ISREG(st.st_mode) || S_ISBLK(st.st_mode))
        return ENDPOINT_FILE;
    if (S_ISFIFO(st.st_mode))
        return ENDPOINT_PIPE;
    if (S_ISSOCK(st.st_mode))
        return ENDPOINT_SOCKET;
    return isatty(fd) ? ENDPOINT_TERMINAL : ENDPOINT_OTHER;
}

static bool can_reopen(const struct endpoint *e, int access)
{
    int granted = fcntl(e->fd, F_GETFL) & O_ACCMODE;
    unsigned number;

    /* Opening a master again would make a new terminal. */
    if (e->kind == ENDPOINT_TERMINAL)
        return ioctl(e->fd, TIOCGPTN, &number) < 0;
    return e->kind == ENDPOINT_PIPE && (granted == access || granted == O_RDWR);
}

struct endpoint endpoint_open(int fd, int access)
{
    struct endpoint e = { .fd = fd, .kind = kind_of(fd) };
    int own = can_reopen(&e, access) ? io_reopen(fd, access | O_NONBLOCK | O_NOCTTY) : -1;

    if (own >= 0) {
        e.fd = own;
        e.reopened = true;
    }
    return e;
}

void endpoint_close(struct endpoint *e)
{
    if (e->reopened)
        fd_drop(&e->fd);
    e->reopened = false;
}

bool endpoint_ready(int fd, short events)
{
    struct pollfd p = { .fd = fd, .events = events };

    return poll(&p, 1, 0) > 0;
}

static ssize_t outcome(ssize_t count)
{
    return count >= 0 ? count : error_code(errno == EINTR ? EAGAIN : errno);
}

ssize_t endpoint_read(const struct endpoint *e, void *data, size_t len)
{
    if (e->kind == ENDPOINT_SOCKET)
        return outcome(recv(e->fd, data, len, MSG_DONTWAIT));
    if (!e->reopened && !endpoint_ready(e->fd, POLLIN))
        return -EAGAIN;
    return outcome(read(e->fd, data, len));
}

ssize_t endpoint_write(const struct endpoint *e, const void *data, size_t len)
{
    if (e->kind == ENDPOINT_SOCKET)
        return outcome(send(e->fd, data, len, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (!e->reopened && (e->kind == ENDPOINT_PIPE || e->kind == ENDPOINT_TERMINAL)) {
        if (!endpoint_ready(e->fd, POLLOUT))
            return -EAGAIN;
        len = MIN(len, PIPE_BUF);
    }
    return outcome(write(e->fd, data, len));
}

bool endpoint_in_background(const struct endpoint *e)
{
    pid_t group = e->kind == ENDPOINT_TERMINAL ? tcgetpgrp(e->fd) : -1;

    return group >= 0 && group != getpgrp();
}

bool endpoint_edits_lines(const struct endpoint *e)
{
    struct termios modes;

    return tcgetattr(e->fd, &modes) == 0 && (modes.c_lflag & ICANON);
}
