/* Netlink framing. The kernel handles a request within the call that sends it. */
#include "runner/gateway/netlink.h"

#include <linux/netlink.h>
#include <sys/socket.h>

static void append(struct netlink_request *r, const void *data, size_t len)
{
    static const char padding[NLMSG_ALIGNTO];

    buf_add(&r->bytes, data, len);
    buf_add(&r->bytes, padding, NLMSG_ALIGN(len) - len);
    uint32_t message_len = (uint32_t)(r->bytes.len - r->last);

    memcpy(r->bytes.data + r->last, &message_len, sizeof(message_len));
}

void netlink_begin(struct netlink_request *r, uint16_t type, uint16_t flags, const void *header,
                   size_t header_len)
{
    struct nlmsghdr message = { .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags };

    r->last = r->bytes.len;
    append(r, &message, sizeof(message));
    append(r, header, header_len);
}

void netlink_put(struct netlink_request *r, uint16_t type, const void *data, size_t len)
{
    struct nlattr attribute = { .nla_len = (uint16_t)(NLA_HDRLEN + len), .nla_type = type };

    append(r, &attribute, sizeof(attribute));
    append(r, data, len);
}

void netlink_put_u32(struct netlink_request *r, uint16_t type, uint32_t value)
{
    netlink_put(r, type, &value, sizeof(value));
}

void netlink_put_text(struct netlink_request *r, uint16_t type, const char *text)
{
    netlink_put(r, type, text, strlen(text) + 1);
}

size_t netlink_open_nest(struct netlink_request *r, uint16_t type)
{
    size_t nest = r->bytes.len;

    netlink_put(r, type | NLA_F_NESTED, "", 0);
    return nest;
}

void netlink_close_nest(struct netlink_request *r, size_t nest)
{
    uint16_t len = (uint16_t)(r->bytes.len - nest);

    memcpy(r->bytes.data + nest, &len, sizeof(len));
}

int netlink_send(struct netlink_request *r, int fd)
{
    /* With an explicit address, the sender's capabilities count, not the socket maker's. */
    static const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
    struct {
        struct nlmsghdr message;
        struct nlmsgerr answer;
    } reply;
    int rc = 0;

    if (sendto(fd, r->bytes.data, r->bytes.len, 0, (const struct sockaddr *)&kernel,
               sizeof(kernel)) < 0)
        rc = -errno;
    buf_free(&r->bytes);
    while (recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply))
        if (rc == 0 && reply.message.nlmsg_type == NLMSG_ERROR)
            rc = reply.answer.error;
    return rc;
}
