/*
 * The job's only way out: a stub resolver and a transparent proxy, on a thread of their own outside
 * the sandbox. Call, in order:
 *   gateway_open     before the sandbox is made; then gateway_files and gateway_variables
 *   gateway_start    once its network namespace exists, with loopback up, and before the job runs
 *   gateway_finish   once the job is dead, while `attribute` and the sink still work
 *   gateway_free     after the last call of gateway_route
 */
#pragma once

#include "recorder/recorder.h"
#include "runner/namespace/sandbox.h"
#include "runner/policy/network.h"
#include "runner/policy/secrets.h"

struct authority;
struct gateway;
struct origin;

/* A connection that a guest's gateway took from its job, for the host's gateway to make. */
struct gateway_call {
    uint32_t process, pid;
    struct ip address; /* as the job dialled it */
    uint16_t port;
    char name[HOST_SIZE]; /* that the guest's resolver gave this address to, or "" */
};

/* All that is pointed to must outlive the gateway. */
struct gateway_options {
    const struct network_rules *rules;
    const struct secrets *secrets; /* may be NULL */
    uint64_t upload_budget_bytes;  /* 0 for no limit */
    const char *hostname;          /* the job's own, for /etc/hosts; may be NULL */
    struct origin *origin;         /* where replies come from; NULL for the network */
    struct authority *authority; /* one that the job trusts already; NULL to make and supply one */
    /*
     * In a guest: the gateway only answers DNS and steers, and gives each connection to this, on
     * its own thread. It reads no file and makes no key.
     */
    void (*forward)(void *context, int fd, const struct gateway_call *call);
    void *forward_context;
};

/* With rules that allow nothing, this reads no file and makes no key. */
int gateway_open(const struct gateway_options *options, struct gateway **out, struct error *err);

/* Files for the sandbox, and NAME=VALUE for the job's environment. Both stay the gateway's. */
const struct sandbox_file *gateway_files(const struct gateway *g, size_t *count);
const struct strlist *gateway_variables(const struct gateway *g);

/* The `route` of recorder_options, with the gateway as its context. Any thread may call it. */
void gateway_route(void *gateway, const struct sockaddr *to, int protocol,
                   struct recorder_route *route);

struct gateway_job {
    /*
     * As sandbox_socket: a descriptor or a negative errno. Called only within gateway_start, for
     * IP and netlink sockets. This process must hold CAP_NET_ADMIN over that namespace, as root
     * and the owner of its user namespace do. NULL when the job is in a guest.
     */
    int (*make_socket)(void *context, int domain, int type, int protocol, struct error *err);
    /* As recorder_attribute; called on the gateway's thread. May be NULL. */
    bool (*attribute)(void *context, int protocol, uint16_t source_port, struct event *e);
    void *context;
    struct sink *sink;
};

int gateway_start(struct gateway *g, const struct gateway_job *job, struct error *err);

/*
 * Makes a guest's connection, if the rules allow it: `call` is untrusted. Takes `fd`, a TCP socket
 * that does not block, or -1 to record that there was none to be had. Any thread may call.
 */
void gateway_adopt(struct gateway *g, int fd, const struct gateway_call *call);

/* Delivers what the job sent last, for two seconds at most; then records the rest and stops. */
void gateway_finish(struct gateway *g);
bool gateway_upload_refused(const struct gateway *g); /* the budget was hit; ask after finishing */
void gateway_free(struct gateway *g);                 /* accepts NULL; finishes first */
