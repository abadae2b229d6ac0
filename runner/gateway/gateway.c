/* The gateway's life: its sockets in the job's namespace, and its thread. */
#include "runner/gateway/gateway.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/thread.h"
#include "runner/gateway/connection.h"
#include "runner/gateway/dns.h"
#include "runner/gateway/routes.h"

enum {
    GRACE_MS = 2000,
    ACCEPT_RETRY_MS = 100,
    ACCEPTS_PER_TURN = 32,
    MAX_CONNECTIONS = 2048,
    FDS_PER_CONNECTION = 3,
    FDS_FOR_OTHERS = 256,
    RESOLVER_BUFFER_BYTES = 4 << 20,
};

DEFINE_DROP(gateway_drop, struct gateway *, gateway_free)

static int check_secret(const struct secret *secret, const struct network_rules *rules,
                        struct error *err)
{
    struct host_pattern p;

    for (size_t i = 0; i < secret->hosts->count; i++)
        if (host_pattern_parse(secret->hosts->items[i], &p, NULL) == 0 && p.kind == PATTERN_NAME &&
            network_treatment(rules, p.name, p.first_port ? p.first_port : 443).passthrough)
            return error_fail(err, EINVAL,
                              "secret %s cannot be put into requests to %s while tls = passthrough",
                              secret->name, p.name);
    return 0;
}

static int open_way_out(struct gateway *g, struct error *err)
{
    AUTO(buf_free) struct buf authorities = { 0 };
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < g->options.secrets->count; i++)
        rc = check_secret(&g->options.secrets->items[i], g->options.rules, err);
    g->authority = g->options.authority;
    if (rc < 0 || (!g->authority && (rc = authority_new(&g->authority, err)) < 0))
        return rc;
    authority_add_pem(g->authority, &authorities);
    rc = tls_new(&g->options.rules->ca_files, &authorities, &g->tls, err);
    if (rc < 0)
        return rc;
    if (!g->options.authority)
        supplies_add_trust(&g->supplies, buf_span(&authorities));
    g->origin = g->options.origin;
    return g->origin ? 0 : origin_network_new(g->options.rules, &g->origin, err);
}

int gateway_open(const struct gateway_options *options, struct gateway **out, struct error *err)
{
    static const struct secrets no_secrets;
    AUTO(gateway_drop) struct gateway *g = mem_alloc(sizeof(*g));

    g->options = *options;
    if (!options->secrets)
        g->options.secrets = &no_secrets;
    g->resolver.fd = g->listeners[0].fd = g->listeners[1].fd = g->stop.fd = -1;
    g->calls.fd = g->calls_write_fd = -1;
    g->names = names_new(options->rules);
    supplies_add_resolver(&g->supplies, options->hostname);
    int rc = options->forward || network_rules_offline(options->rules) ? 0 : open_way_out(g, err);

    if (rc < 0)
        return error_wrap(err, rc, "set up the network gateway");
    *out = TAKE(g);
    return 0;
}

const struct sandbox_file *gateway_files(const struct gateway *g, size_t *count)
{
    *count = g->supplies.file_count;
    return g->supplies.files;
}

const struct strlist *gateway_variables(const struct gateway *g)
{
    return &g->supplies.variables;
}

void gateway_route(void *gateway, const struct sockaddr *to, int protocol,
                   struct recorder_route *route)
{
    struct gateway *g = gateway;
    struct ip ip;
    uint16_t port;

    if (!ip_from_socket(to, &ip, &port))
        return;
    bool tcp = protocol == IPPROTO_TCP;
    struct destination found = names_destination(g->names, &ip, tcp ? port : 0);

    if (found.local) {
        route->verdict = "local";
        route->handled = protocol == IPPROTO_UDP && port == 53 && ip_is_v4(&ip) &&
                         ip_to_v4(&ip) == RESOLVER_ADDRESS;
        return;
    }
    route->verdict = found.decision.allowed ? "allowed" : "denied";
    route->handled = found.decision.allowed || ip_is_loopback(&ip);
    snprintf(route->host, sizeof(route->host), "%s", found.named ? found.host : "");
    snprintf(route->rule, sizeof(route->rule), "%s",
             tcp || network_rules_offline(g->options.rules) ? found.decision.rule
                                                            : "only TCP can leave");
}

struct event gateway_event(struct gateway *g, enum event_kind kind, int protocol, uint16_t port)
{
    struct event e = { .kind = kind };

    if (g->job.attribute)
        g->job.attribute(g->job.context, protocol, port, &e);
    return e;
}

bool gateway_job_holds_secret(const struct gateway *g)
{
    for (size_t i = 0; i < g->options.secrets->count; i++)
        if (g->options.secrets->items[i].hosts->count == 0)
            return true;
    return false;
}

static void on_query(void *listener)
{
    dns_serve(((struct listener *)listener)->gateway);
}

/* False once nothing more can be accepted for now. */
static bool accept_one(struct listener *l)
{
    struct sockaddr_storage from;
    socklen_t len = sizeof(from);
    int fd = accept4(l->fd, (struct sockaddr *)&from, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0)
        connection_accept(l->gateway, fd, (struct sockaddr *)&from);
    if (fd >= 0 || errno == ECONNABORTED)
        return true;
    if (errno != EAGAIN) {
        watch_set(l->watch, false);
        watch_after(l->gateway->resume, ACCEPT_RETRY_MS);
    }
    return false;
}

static void on_connection(void *listener)
{
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(listener); i++)
        continue;
}

struct adoption {
    int fd;
    struct gateway_call call;
};

void gateway_adopt(struct gateway *g, int fd, const struct gateway_call *call)
{
    const struct adoption adoption = { fd, *call };

    if (io_write_all(g->calls_write_fd, &adoption, sizeof(adoption)) < 0)
        fd_drop(&fd);
}

static bool adopt_one(struct gateway *g)
{
    struct adoption adoption;

    if (read(g->calls.fd, &adoption, sizeof(adoption)) != sizeof(adoption))
        return false;
    connection_adopt(g, adoption.fd, &adoption.call);
    return true;
}

static void on_call(void *listener)
{
    adopt_one(((struct listener *)listener)->gateway);
}

static void on_resume(void *gateway)
{
    struct gateway *g = gateway;

    for (size_t i = 0; i < COUNT_OF(g->listeners); i++)
        if (g->listeners[i].watch)
            watch_set(g->listeners[i].watch, true);
}

static void on_deadline(void *gateway)
{
    loop_stop(((struct gateway *)gateway)->loop);
}

static void on_stop(void *listener)
{
    struct gateway *g = ((struct listener *)listener)->gateway;

    watch_set(g->stop.watch, false);
    if (g->resolver.watch)
        dns_finish(g);
    while (g->calls.watch && adopt_one(g))
        continue;
    for (size_t i = 0; i < COUNT_OF(g->listeners); i++)
        while (g->listeners[i].watch && accept_one(&g->listeners[i]))
            continue;
    g->finishing = true;
    watch_after(g->deadline, GRACE_MS);
    connections_hurry(g);
    if (g->open_count == 0)
        loop_stop(g->loop);
}

static void *serve(void *gateway)
{
    struct gateway *g = gateway;

    pthread_setname_np(pthread_self(), "gateway");
    loop_run(g->loop);
    connections_abandon(g);
    return NULL;
}

static void watch_listener(struct gateway *g, struct listener *l, int fd, watch_fn *fn)
{
    *l = (struct listener){ g, fd, watch_readable(g->loop, fd, fn, l) };
    watch_set(l->watch, true);
}

/* Gives the socket. With SO_REUSEADDR, the job's own servers can share the port's number. */
static int bind_inside(struct gateway *g, int type, struct ip ip, uint16_t port, struct error *err)
{
    struct sockaddr_storage address;
    socklen_t len = ip_to_socket(&ip, port, &address);
    AUTO(fd_drop) int fd = g->job.make_socket(g->job.context, address.ss_family, type, 0, err);
    char text[IP_TEXT_SIZE];
    int on = 1;

    if (fd < 0)
        return fd;
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        (type == SOCK_STREAM && setsockopt(fd, SOL_IP, IP_TRANSPARENT, &on, sizeof(on)) < 0) ||
        bind(fd, (struct sockaddr *)&address, len) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        return error_set(err, errno, "listen on %s port %u in the job's network namespace",
                         ip_format(&ip, text), port);
    return fd_take(&fd);
}

static bool grants_v6(const struct network_rules *rules)
{
    const struct host_pattern *grant;

    for (size_t cursor = 0; (grant = network_rules_next_grant(rules, &cursor));)
        if (grant->kind == PATTERN_RANGE ? !ip_is_v4(&grant->network)
                                         : strcmp(grant->name, "localhost") == 0)
            return true;
    return false;
}

static int start_listeners(struct gateway *g, struct error *err)
{
    int fd = bind_inside(g, SOCK_STREAM, routes_listener_address(AF_INET), LISTENER_PORT, err);

    if (fd < 0)
        return fd;
    watch_listener(g, &g->listeners[0], fd, on_connection);
    if (grants_v6(g->options.rules)) {
        fd = bind_inside(g, SOCK_STREAM, routes_listener_address(AF_INET6), LISTENER_PORT, err);
        if (fd >= 0)
            watch_listener(g, &g->listeners[1], fd, on_connection);
        else if (fd != -EAFNOSUPPORT)
            return fd;
    }
    AUTO(fd_drop)
    int filter_fd =
        g->job.make_socket(g->job.context, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER, err);

    if (filter_fd < 0)
        return filter_fd;
    fd = g->job.make_socket(g->job.context, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, err);
    return fd < 0 ? fd : names_install(g->names, fd, filter_fd, g->listeners[1].watch != NULL, err);
}

static int start_resolver(struct gateway *g, struct error *err)
{
    int fd = bind_inside(g, SOCK_DGRAM, ip_from_v4(RESOLVER_ADDRESS), 53, err);
    int size = RESOLVER_BUFFER_BYTES;

    if (fd < 0)
        return fd;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) < 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
    watch_listener(g, &g->resolver, fd, on_query);
    return 0;
}

static int start_calls(struct gateway *g, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "make a pipe");
    g->calls_write_fd = ends[1];
    watch_listener(g, &g->calls, ends[0], on_call);
    return fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ? error_set(err, errno, "set up a pipe") : 0;
}

/* The job must not be able to take the descriptors that its recorder needs. */
static size_t connection_limit(void)
{
    struct rlimit files = { 0 };

    getrlimit(RLIMIT_NOFILE, &files);
    rlim_t spare = files.rlim_cur - MIN(FDS_FOR_OTHERS, files.rlim_cur / 2);

    return MIN(MAX_CONNECTIONS, spare / FDS_PER_CONNECTION);
}

static int start_thread(struct gateway *g, struct error *err)
{
    int fd = eventfd(0, EFD_CLOEXEC);

    if (fd < 0)
        return error_set(err, errno, "make an eventfd");
    watch_listener(g, &g->stop, fd, on_stop);
    int errnum = thread_start(&g->thread, serve, g);

    if (errnum)
        return error_set(err, errnum, "start a thread");
    g->running = true;
    return 0;
}

int gateway_start(struct gateway *g, const struct gateway_job *job, struct error *err)
{
    g->job = *job;
    g->max_open = connection_limit();
    g->loop = loop_new();
    if (!g->loop)
        return error_set(err, errno, "start the network gateway's event loop");
    g->deadline = watch_timer(g->loop, on_deadline, g);
    g->resume = watch_timer(g->loop, on_resume, g);
    int rc = job->make_socket ? start_resolver(g, err) : start_calls(g, err);

    if (rc == 0 && job->make_socket && !network_rules_offline(g->options.rules))
        rc = start_listeners(g, err);
    if (rc == 0)
        rc = start_thread(g, err);
    return rc < 0 ? error_wrap(err, rc, "start the network gateway") : 0;
}

void gateway_finish(struct gateway *g)
{
    if (!g->running)
        return;
    eventfd_write(g->stop.fd, 1);
    pthread_join(g->thread, NULL);
    g->running = false;
}

bool gateway_upload_refused(const struct gateway *g)
{
    return g->upload_refused;
}

static void listener_close(struct listener *l)
{
    watch_free(l->watch);
    fd_drop(&l->fd);
}

void gateway_free(struct gateway *g)
{
    if (!g)
        return;
    gateway_finish(g);
    listener_close(&g->resolver);
    listener_close(&g->listeners[0]);
    listener_close(&g->listeners[1]);
    listener_close(&g->stop);
    listener_close(&g->calls);
    fd_drop(&g->calls_write_fd);
    watch_free(g->deadline);
    watch_free(g->resume);
    loop_free(g->loop);
    if (!g->options.origin)
        origin_network_free(g->origin);
    tls_free(g->tls);
    if (!g->options.authority)
        authority_free(g->authority);
    names_free(g->names);
    supplies_free(&g->supplies);
    free(g);
}
