/* Fixed-size messages with descriptors, over a SOCK_SEQPACKET pair. */
#include "runner/namespace/channel.h"

#include <string.h>
#include <unistd.h>

#include "base/parcel.h"

int channel_send(int fd, const struct message *m)
{
    return parcel_send(fd, m, sizeof(*m), m->fds, m->fd_count);
}

int channel_receive(int fd, struct message *m, int flags)
{
    struct parcel parcel;
    int rc = parcel_receive(fd, m, sizeof(*m), flags, &parcel);

    if (rc < 0)
        return rc;
    parcel_trim(&parcel, MESSAGE_MAX_FDS);
    m->text[sizeof(m->text) - 1] = '\0';
    m->sender = parcel.sender;
    memset(m->fds, -1, sizeof(m->fds));
    memcpy(m->fds, parcel.fds, parcel.count * sizeof(int));
    return 0;
}

void channel_send_error(int fd, enum message_kind kind, int rc, int mount, const struct error *err)
{
    struct message m = { .kind = kind, .value = -rc, .mount = mount };

    memcpy(m.text, err->text, strnlen(err->text, sizeof(m.text) - 1));
    /* Not sendmsg: the job may be past the point where only write is left to it. */
    if (write(fd, &m, sizeof(m)) < 0)
        return;
}
