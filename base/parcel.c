#include "base/parcel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(sizeof(int) * PARCEL_MAX_FDS) + CMSG_SPACE(sizeof(struct ucred))];
};

int parcel_send(int socket_fd, const void *body, size_t len, const int *fds, size_t count)
{
    struct iovec data = { (void *)body, len };
    struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };
    union control control = { .bytes = { 0 } };
    size_t size = count * sizeof(int);

    if (count > PARCEL_MAX_FDS)
        return -EMFILE;
    if (size) {
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(size);
        control.aligned.cmsg_len = CMSG_LEN(size);
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, size);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &header, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

static void unpack(struct msghdr *header, struct parcel *out)
{
    for (struct cmsghdr *c = CMSG_FIRSTHDR(header); c; c = CMSG_NXTHDR(header, c)) {
        size_t size = c->cmsg_len - CMSG_LEN(0);

        if (c->cmsg_type == SCM_CREDENTIALS)
            memcpy(&out->sender, CMSG_DATA(c) + offsetof(struct ucred, pid), sizeof(out->sender));
        for (size_t at = 0; c->cmsg_type == SCM_RIGHTS && at < size; at += sizeof(int)) {
            int fd;

            memcpy(&fd, CMSG_DATA(c) + at, sizeof(fd));
            if (out->count < PARCEL_MAX_FDS)
                out->fds[out->count++] = fd;
            else
                close(fd);
        }
    }
}

int parcel_receive(int socket_fd, void *body, size_t len, int flags, struct parcel *out)
{
    struct iovec data = { body, len };
    union control control;
    struct msghdr header = { .msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control) };
    ssize_t got;

    *out = (struct parcel){ 0 };
    /* A peer that left without reading all of ours gives one ECONNRESET before its last words. */
    do
        got = recvmsg(socket_fd, &header, flags | MSG_CMSG_CLOEXEC);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    if (got < 0)
        return -errno;
    unpack(&header, out);
    if ((size_t)got == len && !(header.msg_flags & MSG_CTRUNC))
        return 0;
    parcel_trim(out, 0);
    return (size_t)got == len ? -EMFILE : -EPIPE;
}

void parcel_trim(struct parcel *p, size_t count)
{
    while (p->count > count)
        close(p->fds[--p->count]);
}
