/* Builds and sends requests to the kernel over netlink. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* One or more messages. A zeroed one is empty. */
struct netlink_request {
    struct buf bytes;
    size_t last; /* where the message being built starts */
};

void netlink_begin(struct netlink_request *r, uint16_t type, uint16_t flags, const void *header,
                   size_t header_len);
void netlink_put(struct netlink_request *r, uint16_t type, const void *data, size_t len);
void netlink_put_u32(struct netlink_request *r, uint16_t type, uint32_t value);
void netlink_put_text(struct netlink_request *r, uint16_t type, const char *text);
size_t netlink_open_nest(struct netlink_request *r, uint16_t type);
void netlink_close_nest(struct netlink_request *r, size_t nest);

/* Frees the request. Gives 0, or the first error that the kernel answered. */
int netlink_send(struct netlink_request *r, int fd);
