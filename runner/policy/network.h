/*
 * What a job may reach, and how its traffic is treated. Nothing here touches the network. As text:
 *
 *   [network]
 *   allow = index.example:443, *.example.com, 10.0.0.0/8:5432, [2001:db8::1]:8000-8010
 *   deny = admin.example.com
 *   private = 10.1.0.0/16         where allowed names may lead, though not on the internet
 *   ca = /etc/corp/root.pem
 *   proxy = env | none | http://HOST:PORT
 *
 *   [host index.example:443]
 *   allow = GET POST /simple*     methods, then an optional path
 *   deny = PUT
 *   bodies = keep | hash
 *   tls = inspect | passthrough
 *
 * A `deny` always wins. An `allow` under [host] allows that host, for such requests alone.
 */
#pragma once

#include "base/strlist.h"
#include "runner/policy/host.h"

struct request_rule {
    bool allow;
    struct strlist methods; /* upper case; empty for all. GET covers HEAD */
    char *path;             /* a glob as typed, in which `*` crosses slashes; NULL for all */
};

struct host_rules {
    struct host_pattern pattern;
    struct request_rule *requests;
    size_t request_count;
    bool hash_bodies;
    bool passthrough;
};

struct network_rules {
    struct host_pattern *allow;
    size_t allow_count;
    struct host_pattern *deny;
    size_t deny_count;
    struct host_pattern *private_ranges;
    size_t private_count;
    struct host_rules *hosts;
    size_t host_count;
    struct strlist ca_files; /* trusted upstream, beside the system's authorities */
    char *proxy;             /* NULL: the caller's HTTPS_PROXY; "none"; or a URL */
};

struct network_rules *network_rules_new(void);    /* denies everything */
void network_rules_free(struct network_rules *r); /* accepts NULL */

/* The keys of [network] and of [host PATTERN], each list ended by NULL. */
extern const char *const network_keys[];
extern const char *const network_host_keys[];

/*
 * Applies one key of [network], or of [host HOST] when `host` is not NULL. `--allow X` is
 * (NULL, "allow", X). An unknown key gives -ENOENT. Make the path of `ca` absolute first.
 */
int network_rules_set(struct network_rules *r, const char *host, const char *key, const char *value,
                      struct error *err);
/* Appends the sections, each after an empty line; nothing for the defaults. They load back. */
void network_rules_format(const struct network_rules *r, struct buf *out);
void request_rule_format(const struct request_rule *rule, struct buf *out); /* "GET /a" */

/* Each pattern that lets something out: those of `allow`, then those of [host]. NULL at the end. */
const struct host_pattern *network_rules_next_grant(const struct network_rules *r, size_t *cursor);
bool network_rules_offline(const struct network_rules *r);

/* Decisions. A `host` is a name in lower case without a final dot, or an address as text. */

#define NETWORK_RULE_DEFAULT "default deny"
#define NETWORK_RULE_PRIVATE "private address"

struct network_decision {
    bool allowed;
    char rule[256]; /* "allow index.example:443", "[host index.example] deny PUT", NETWORK_RULE_...
                     */
};

/* A TCP connection; with a `port` of 0, whether the name may be looked up. */
struct network_decision network_decide_host(const struct network_rules *r, const char *host,
                                            uint16_t port);
/* Whether an allowed name may lead to this address. */
struct network_decision network_decide_answer(const struct network_rules *r, const struct ip *ip,
                                              uint16_t port);
/* One request to an allowed host; `target` is the path and query as sent. */
struct network_decision network_decide_request(const struct network_rules *r, const char *host,
                                               uint16_t port, const char *method,
                                               struct span target);

struct host_treatment {
    bool http_only; /* it has request rules, so what cannot be read as HTTP is refused */
    bool hash_bodies;
    bool passthrough;
};

struct host_treatment network_treatment(const struct network_rules *r, const char *host,
                                        uint16_t port);

/*
 * Appends the flag, such as "--allow index.example:443", that would allow a denied net.* event.
 * False, with nothing appended, when no flag would. The flag holds only checked, printable text.
 */
struct event;
bool network_allow_flag(const struct event *denied, struct buf *out);
