/* Events of sockets: connections, datagrams and listens. */
#include <arpa/inet.h>
#include <sys/un.h>

#include "base/mem.h"
#include "recorder/decoding.h"

/* A connect, a datagram or a listen on an IP socket. */
struct attempt {
    enum event_kind kind;
    struct actor actor;
    int protocol;
    struct sockaddr_storage address;
};

static const char *protocol_name(int protocol)
{
    switch (protocol) {
    case IPPROTO_TCP:
    case IPPROTO_MPTCP:
        return "tcp";
    case IPPROTO_UDP:
        return "udp";
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
        return "icmp";
    default:
        return "ip";
    }
}

/* An IPv4 address reached through an IPv6 socket is still that IPv4 address. */
static void unmap_address(struct sockaddr_storage *address)
{
    struct sockaddr_in6 six;
    struct sockaddr_in four = { .sin_family = AF_INET };

    memcpy(&six, address, sizeof(six));
    if (six.sin6_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr))
        return;
    four.sin_port = six.sin6_port;
    memcpy(&four.sin_addr, &six.sin6_addr.s6_addr[12], sizeof(four.sin_addr));
    memcpy(address, &four, sizeof(four));
}

/* Gives the address as text and its port, and says whether it is the job's own. */
static bool describe(const struct sockaddr_storage *address, char text[INET6_ADDRSTRLEN],
                     uint16_t *port)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;

    memcpy(&four, address, sizeof(four));
    memcpy(&six, address, sizeof(six));
    *port = ntohs(four.sin_port);
    if (address->ss_family == AF_INET) {
        inet_ntop(AF_INET, &four.sin_addr, text, INET6_ADDRSTRLEN);
        return ntohl(four.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET || four.sin_addr.s_addr == 0;
    }
    inet_ntop(AF_INET6, &six.sin6_addr, text, INET6_ADDRSTRLEN);
    return IN6_IS_ADDR_LOOPBACK(&six.sin6_addr) || IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr);
}

static void emit_attempt(struct decoder *d, const struct attempt *a, int result)
{
    struct event e = decode_event(d, a->kind, (struct span){ 0 });
    char address[INET6_ADDRSTRLEN] = "";
    uint16_t port;
    bool local = describe(&a->address, address, &port) || a->kind == EV_NET_LISTEN;
    struct recorder_route route = { .verdict = local ? "local" : "denied" };

    /* getaddrinfo sorts its answers by connecting to each like this, and sends nothing. */
    if (a->kind == EV_NET_CONNECT && a->protocol == IPPROTO_UDP && (port == 0 || port == 65535))
        return;
    if (a->kind != EV_NET_LISTEN && d->options->route)
        d->options->route(d->options->route_context, (const struct sockaddr *)&a->address,
                          a->protocol, &route);
    if (route.handled && result >= 0)
        return;
    e.process = a->actor.process;
    e.pid = a->actor.pid;
    e.result = MAX(-result, 0);
    event_set_text(&e, FIELD_HOST, route.host[0] ? route.host : NULL);
    event_set_text(&e, FIELD_ADDRESS, address);
    event_set_int(&e, FIELD_PORT, port);
    event_set_text(&e, FIELD_PROTOCOL, protocol_name(a->protocol));
    event_set_text(&e, FIELD_VERDICT, route.verdict);
    event_set_text(&e, FIELD_RULE, route.rule[0] ? route.rule : NULL);
    if (a->kind == EV_NET_DATAGRAM && result >= 0)
        event_set_int(&e, FIELD_SIZE, result);
    decode_emit(d, &e);
}

static uint32_t port_key(int protocol, uint16_t port)
{
    return (uint32_t)(protocol == IPPROTO_UDP) << 16 | port;
}

static void note_port(struct decoder *d, const struct wire_file *socket)
{
    uint32_t key = port_key(socket->protocol, socket->port);

    if (socket->port)
        free(map_put(&d->ports, MAP_KEY(key), mem_dup(&d->actor, sizeof(d->actor))));
}

bool decoder_attribute(struct decoder *d, int protocol, uint16_t port, struct event *e)
{
    uint32_t key = port_key(protocol, port);
    const struct actor *actor = map_get(&d->ports, MAP_KEY(key));

    if (actor) {
        e->process = actor->process;
        e->pid = actor->pid;
    }
    return actor != NULL;
}

static void decode_unix(struct decoder *d, const struct record *r, enum event_kind kind,
                        struct span name)
{
    struct event e = decode_event(d, kind, (struct span){ 0 });
    bool abstract = name.len == 0 || name.data[0] == '\0';

    e.result = MAX(-r->head.result, 0);
    if (abstract) {
        buf_clear(&d->path);
        buf_add_span(&d->path, name.len ? name : span_of("@"));
        d->path.data[0] = '@';
    } else {
        name.len = strnlen(name.data, name.len);
        jobfs_resolve(&d->jobfs, name.data[0] == '/' ? span_of("/") : r->text[TEXT_BASE], name,
                      false, &d->path);
    }
    if (kind == EV_NET_LISTEN && !abstract) {
        struct event made = decode_event(d, EV_FILE_CREATE, buf_span(&d->path));

        made.result = e.result;
        event_set_int(&made, FIELD_MODE, S_IFSOCK | (0777 & ~r->head.umask));
        decode_emit(d, &made);
    }
    event_set_bytes(&e, FIELD_ADDRESS, buf_span(&d->path));
    event_set_text(&e, FIELD_PROTOCOL, "unix");
    event_set_text(&e, FIELD_VERDICT, "local");
    decode_emit(d, &e);
}

void decode_socket(struct decoder *d, const struct record *r)
{
    enum call_op op = record_call(r->head.nr)->op;
    struct attempt a = { .actor = d->actor, .protocol = r->head.file.protocol };
    struct span address = r->text[TEXT_DATA];
    int result = r->head.result;

    if (!span_read(&address, &a.address.ss_family, sizeof(a.address.ss_family)))
        return;
    bool stream = strcmp(protocol_name(a.protocol), "tcp") == 0;

    a.kind = op == OP_BIND || op == OP_LISTEN ? EV_NET_LISTEN
             : op == OP_CONNECT || stream     ? EV_NET_CONNECT
                                              : EV_NET_DATAGRAM;
    /* A Unix socket is named only when it is bound, so that stands for its listen. */
    if (a.address.ss_family == AF_UNIX && op != OP_LISTEN)
        return decode_unix(d, r, a.kind, address);
    if (a.address.ss_family != AF_INET && a.address.ss_family != AF_INET6)
        return;
    memcpy(&a.address, r->text[TEXT_DATA].data, MIN(r->text[TEXT_DATA].len, sizeof(a.address)));
    unmap_address(&a.address);
    note_port(d, &r->head.file);
    if ((op == OP_BIND && stream && result == 0) || result == -EALREADY || result == -EISCONN)
        return;
    if (r->head.flags & WIRE_PENDING)
        free(map_put(&d->connecting, MAP_KEY(r->head.file.token), mem_dup(&a, sizeof(a))));
    else
        emit_attempt(d, &a, result);
}

void decode_settled(struct decoder *d, const struct record *r)
{
    AUTO(mem_drop) struct attempt *a = map_remove(&d->connecting, MAP_KEY(r->head.file.token));

    if (a)
        emit_attempt(d, a, r->head.result);
}

void sockets_end_all(struct decoder *d)
{
    for (struct map_iter it = { 0 }; map_next(&d->connecting, &it);)
        emit_attempt(d, it.value, -ECONNABORTED);
}
