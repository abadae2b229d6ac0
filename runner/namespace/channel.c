/* Fixed-size messages with descriptors, over a SOCK_SEQPACKET pair. */
#include "runner/namespace/channel.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(sizeof(int) * MESSAGE_MAX_FDS) + CMSG_SPACE(sizeof(struct ucred))];
};

int channel_send(int fd, const struct message *m)
{
    struct iovec data = { (void *)m, sizeof(*m) };
    struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };
    union control control = { .bytes = { 0 } };
    size_t size = m->fd_count * sizeof(int);

    if (size) {
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(size);
        control.aligned.cmsg_len = CMSG_LEN(size);
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), m->fds, size);
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &header, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int channel_receive(int fd, struct message *m, int flags)
{
    struct iovec data = { m, sizeof(*m) };
    union control control;
    struct msghdr header = { .msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control) };
    ssize_t got;

    /* A peer that left without reading all of ours gives one ECONNRESET before its last words. */
    do
        got = recvmsg(fd, &header, flags | MSG_CMSG_CLOEXEC);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    if (got != sizeof(*m))
        return got < 0 ? -errno : -EPIPE;
    m->text[sizeof(m->text) - 1] = '\0';
    memset(m->fds, -1, sizeof(m->fds));
    for (struct cmsghdr *c = CMSG_FIRSTHDR(&header); c; c = CMSG_NXTHDR(&header, c)) {
        size_t size = c->cmsg_len - CMSG_LEN(0);

        if (c->cmsg_type == SCM_RIGHTS && size <= sizeof(m->fds))
            memcpy(m->fds, CMSG_DATA(c), size);
        else if (c->cmsg_type == SCM_CREDENTIALS)
            memcpy(&m->sender, CMSG_DATA(c) + offsetof(struct ucred, pid), sizeof(m->sender));
    }
    return header.msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}

void channel_send_error(int fd, enum message_kind kind, int rc, int mount, const struct error *err)
{
    struct message m = { .kind = kind, .value = -rc, .mount = mount };

    memcpy(m.text, err->text, strnlen(err->text, sizeof(m.text) - 1));
    /* Not sendmsg: the job may be past the point where only write is left to it. */
    if (write(fd, &m, sizeof(m)) < 0)
        return;
}
