/* Policy routes and the nftables rules, as netlink requests. */
#include "runner/gateway/routes.h"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/ip.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "runner/gateway/netlink.h"

#define NFT_NAME "sandtape"

enum {
    LOOPBACK_INDEX = 1,
    GATEWAY_TABLE = 100,
    CREATE = NLM_F_CREATE | NLM_F_APPEND,
};

/* Neither has a route, so the job cannot dial a listener itself. */
struct ip routes_listener_address(int family)
{
    static const struct ip discard_only = { { 0x01, 0x00, [15] = 1 } };

    return family == AF_INET ? ip_from_v4(NAMES_NETWORK) : discard_only;
}

static struct span wire_bytes(const struct ip *ip, bool v4)
{
    return v4 ? span_from(ip->bytes + 12, 4) : span_from(ip->bytes, sizeof(ip->bytes));
}

int routes_prepare(int fd, int family)
{
    struct netlink_request r = { 0 };
    struct ifaddrmsg address = {
        .ifa_family = AF_INET,
        .ifa_prefixlen = 32,
        .ifa_scope = RT_SCOPE_HOST,
        .ifa_index = LOOPBACK_INDEX,
    };
    struct rtmsg route = {
        .rtm_family = (uint8_t)family,
        .rtm_table = GATEWAY_TABLE,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_HOST,
        .rtm_type = RTN_LOCAL,
    };

    netlink_begin(&r, RTM_NEWROUTE, CREATE, &route, sizeof(route));
    netlink_put_u32(&r, RTA_OIF, LOOPBACK_INDEX);
    if (family == AF_INET) {
        netlink_put_u32(&r, RTA_PREFSRC, htonl(INADDR_LOOPBACK));
        /* With no address but 127.0.0.1, getaddrinfo's AI_ADDRCONFIG finds IPv4 unusable. */
        netlink_begin(&r, RTM_NEWADDR, CREATE, &address, sizeof(address));
        netlink_put_u32(&r, IFA_LOCAL, htonl(RESOLVER_ADDRESS));
    }
    return netlink_send(&r, fd);
}

int routes_add(int fd, enum route_rank rank, const struct host_pattern *range)
{
    bool allowed = rank == ROUTE_NAME_ALLOWED || rank == ROUTE_RANGE_ALLOWED;
    bool v4 = ip_is_v4(&range->network);
    struct span network = wire_bytes(&range->network, v4);
    struct fib_rule_port_range ports = { range->first_port, range->last_port };
    struct fib_rule_hdr rule = {
        .family = v4 ? AF_INET : AF_INET6,
        .dst_len = (uint8_t)(range->prefix_bits - (v4 ? 96 : 0)),
        .table = allowed ? GATEWAY_TABLE : RT_TABLE_UNSPEC,
        .action = allowed ? FR_ACT_TO_TBL : FR_ACT_UNREACHABLE,
    };
    struct netlink_request r = { 0 };
    uint8_t protocol = IPPROTO_TCP;

    /* A rule cannot name the last port. Route too much, and leave the refusal to the gateway. */
    if (ports.end == UINT16_MAX && allowed)
        ports.start = 0;
    if (ports.start == UINT16_MAX)
        return 0;
    ports.end -= ports.end == UINT16_MAX;
    netlink_begin(&r, RTM_NEWRULE, CREATE, &rule, sizeof(rule));
    netlink_put_u32(&r, FRA_PRIORITY, rank);
    netlink_put(&r, FRA_IP_PROTO, &protocol, sizeof(protocol));
    if (rule.dst_len)
        netlink_put(&r, FRA_DST, network.data, network.len);
    if (ports.start)
        netlink_put(&r, FRA_DPORT_RANGE, &ports, sizeof(ports));
    return netlink_send(&r, fd);
}

static void nft_begin(struct netlink_request *r, uint16_t message)
{
    struct nfgenmsg header = { .nfgen_family = NFPROTO_INET };

    netlink_begin(r, NFNL_SUBSYS_NFTABLES << 8 | message, CREATE, &header, sizeof(header));
}

static void nft_batch_mark(struct netlink_request *r, uint16_t type)
{
    struct nfgenmsg header = { .res_id = htons(NFNL_SUBSYS_NFTABLES) };

    netlink_begin(r, type, 0, &header, sizeof(header));
}

/* An expression of a rule: up to four numbers, and perhaps a value. Type 0 stands for none. */
struct expression {
    const char *name;
    struct {
        uint16_t type;
        uint32_t value;
    } numbers[4];
    uint16_t value_type;
    struct span value;
};

static void nft_put(struct netlink_request *r, struct expression e)
{
    size_t element = netlink_open_nest(r, NFTA_LIST_ELEM);

    netlink_put_text(r, NFTA_EXPR_NAME, e.name);
    size_t data = netlink_open_nest(r, NFTA_EXPR_DATA);

    for (size_t i = 0; i < 4 && e.numbers[i].type; i++)
        netlink_put_u32(r, e.numbers[i].type, htonl(e.numbers[i].value));
    if (e.value_type) {
        size_t value = netlink_open_nest(r, e.value_type);

        netlink_put(r, NFTA_DATA_VALUE, e.value.data, e.value.len);
        netlink_close_nest(r, value);
    }
    netlink_close_nest(r, data);
    netlink_close_nest(r, element);
}

static void nft_compare(struct netlink_request *r, enum nft_cmp_ops op, struct span value)
{
    nft_put(r, (struct expression){ "cmp",
                                    { { NFTA_CMP_SREG, NFT_REG_1 }, { NFTA_CMP_OP, op } },
                                    NFTA_CMP_DATA,
                                    value });
}

static void nft_match_meta(struct netlink_request *r, enum nft_meta_keys key, uint8_t value)
{
    nft_put(r, (struct expression){
                   .name = "meta",
                   .numbers = { { NFTA_META_DREG, NFT_REG_1 }, { NFTA_META_KEY, key } } });
    nft_compare(r, NFT_CMP_EQ, span_from(&value, 1));
}

static void nft_match_between(struct netlink_request *r, enum nft_payload_bases header,
                              uint32_t offset, struct span first, struct span last)
{
    nft_put(r, (struct expression){ .name = "payload",
                                    .numbers = { { NFTA_PAYLOAD_DREG, NFT_REG_1 },
                                                 { NFTA_PAYLOAD_BASE, header },
                                                 { NFTA_PAYLOAD_OFFSET, offset },
                                                 { NFTA_PAYLOAD_LEN, (uint32_t)first.len } } });
    nft_compare(r, NFT_CMP_GTE, first);
    nft_compare(r, NFT_CMP_LTE, last);
}

static void nft_load(struct netlink_request *r, enum nft_registers reg, struct span value)
{
    nft_put(r, (struct expression){
                   "immediate", { { NFTA_IMMEDIATE_DREG, reg } }, NFTA_IMMEDIATE_DATA, value });
}

/* ip daddr FIRST-LAST tcp dport FIRST_PORT-LAST_PORT tproxy to LISTENER */
static void nft_divert(struct netlink_request *r, struct ip first, struct ip last,
                       uint16_t first_port, uint16_t last_port)
{
    bool v4 = ip_is_v4(&first);
    uint8_t family = v4 ? NFPROTO_IPV4 : NFPROTO_IPV6;
    struct ip listener = routes_listener_address(v4 ? AF_INET : AF_INET6);
    uint16_t ports[] = { htons(first_port), htons(last_port), htons(LISTENER_PORT) };

    nft_begin(r, NFT_MSG_NEWRULE);
    netlink_put_text(r, NFTA_RULE_TABLE, NFT_NAME);
    netlink_put_text(r, NFTA_RULE_CHAIN, NFT_NAME);
    size_t expressions = netlink_open_nest(r, NFTA_RULE_EXPRESSIONS);

    nft_match_meta(r, NFT_META_NFPROTO, family);
    nft_match_meta(r, NFT_META_L4PROTO, IPPROTO_TCP);
    nft_match_between(r, NFT_PAYLOAD_NETWORK_HEADER,
                      v4 ? offsetof(struct iphdr, daddr) : offsetof(struct ip6_hdr, ip6_dst),
                      wire_bytes(&first, v4), wire_bytes(&last, v4));
    nft_match_between(r, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest),
                      span_from(&ports[0], 2), span_from(&ports[1], 2));
    nft_load(r, NFT_REG_1, wire_bytes(&listener, v4));
    nft_load(r, NFT_REG_2, span_from(&ports[2], 2));
    nft_put(r, (struct expression){ .name = "tproxy",
                                    .numbers = { { NFTA_TPROXY_FAMILY, family },
                                                 { NFTA_TPROXY_REG_ADDR, NFT_REG_1 },
                                                 { NFTA_TPROXY_REG_PORT, NFT_REG_2 } } });
    netlink_close_nest(r, expressions);
}

static struct ip last_address(struct ip network, unsigned prefix_bits)
{
    for (unsigned bit = prefix_bits; bit < 128; bit++)
        network.bytes[bit / 8] |= 0x80 >> bit % 8;
    return network;
}

int routes_divert(int fd, bool with_v6, const struct host_pattern *loopback, size_t count)
{
    static const struct ip after_v6_loopback = { { [15] = 2 } };
    struct netlink_request r = { 0 };

    nft_batch_mark(&r, NFNL_MSG_BATCH_BEGIN);
    nft_begin(&r, NFT_MSG_NEWTABLE);
    netlink_put_text(&r, NFTA_TABLE_NAME, NFT_NAME);
    nft_begin(&r, NFT_MSG_NEWCHAIN);
    netlink_put_text(&r, NFTA_CHAIN_TABLE, NFT_NAME);
    netlink_put_text(&r, NFTA_CHAIN_NAME, NFT_NAME);
    netlink_put_text(&r, NFTA_CHAIN_TYPE, "filter");
    size_t hook = netlink_open_nest(&r, NFTA_CHAIN_HOOK);

    netlink_put_u32(&r, NFTA_HOOK_HOOKNUM, htonl(NF_INET_PRE_ROUTING));
    netlink_put_u32(&r, NFTA_HOOK_PRIORITY, 0);
    netlink_close_nest(&r, hook);

    nft_divert(&r, ip_from_v4(0), ip_from_v4(0x7effffff), 0, UINT16_MAX);
    nft_divert(&r, ip_from_v4(0x80000000), ip_from_v4(UINT32_MAX), 0, UINT16_MAX);
    if (with_v6)
        nft_divert(&r, after_v6_loopback, last_address(after_v6_loopback, 0), 0, UINT16_MAX);
    for (size_t i = 0; i < count; i++) {
        const struct host_pattern *p = &loopback[i];

        if (with_v6 || ip_is_v4(&p->network))
            nft_divert(&r, p->network, last_address(p->network, p->prefix_bits), p->first_port,
                       p->last_port);
    }
    nft_batch_mark(&r, NFNL_MSG_BATCH_END);
    return netlink_send(&r, fd);
}
