/* Splits and resolves addresses. */
#include "base/address.h"

#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "base/units.h"

int address_split(const char *address, char **host, uint16_t *port, struct error *err)
{
    const char *colon = strrchr(address, ':');
    int64_t number;

    if (!colon || colon == address || strchr(address, '/') ||
        parse_integer(colon + 1, 0, UINT16_MAX, &number, NULL) < 0)
        return error_fail(err, EINVAL, "write HOST:PORT, as in 127.0.0.1:7411");
    bool bracketed = address[0] == '[' && colon[-1] == ']';

    *host = mem_dup(address + bracketed, colon - address - 2 * bracketed);
    *port = (uint16_t)number;
    return 0;
}

int address_resolve(const char *address, struct addrinfo **out, struct error *err)
{
    AUTO(mem_drop) char *host = NULL;
    uint16_t port;
    int rc = address_split(address, &host, &port, err);

    if (rc < 0)
        return rc;
    const char *wanted = strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    AUTO(mem_drop) char *service = mem_printf("%d", port);
    int code = getaddrinfo(wanted, service, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, out);

    return code ? error_fail(err, EHOSTUNREACH, "%s", gai_strerror(code)) : 0;
}

void address_of_socket(int fd, struct buf *out)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    struct sockaddr_storage name = { 0 };
    socklen_t len = sizeof(name);

    getsockname(fd, (struct sockaddr *)&name, &len);
    getnameinfo((struct sockaddr *)&name, len, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    buf_printf(out, name.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}
