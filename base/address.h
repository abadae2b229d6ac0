/* Addresses written as HOST:PORT, with an IPv6 address in brackets. */
#pragma once

#include <netdb.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "base/error.h"

DEFINE_DROP(addresses_drop, struct addrinfo *, freeaddrinfo)

/* The caller frees the host, which has no brackets. -EINVAL if it is not of that form. */
int address_split(const char *address, char **host, uint16_t *port, struct error *err);
/* For TCP; it may wait for a name server. -EHOSTUNREACH if the name does not resolve. */
int address_resolve(const char *address, struct addrinfo **out, struct error *err);
/* Appends the address to which a socket is bound. */
void address_of_socket(int fd, struct buf *out);
