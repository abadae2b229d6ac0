/* Records of connects, datagrams and listens. Part of sensor.bpf.c. */
#pragma once

#include "bpf/emit.h"

/* Laid out as a sockaddr_in or a sockaddr_in6. */
struct address {
    __u16 family, port;
    __u32 words[6];
};

/* By task: the destination as the kernel copied it, which the job can no longer change. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, __u64);
    __type(value, struct address);
} destinations SEC(".maps");

/* Sockets whose connect returned before the handshake ended. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, __u64);
    __type(value, __u32);
} connecting SEC(".maps");

static __always_inline int remember_destination(struct bpf_sock_addr *ctx, int family)
{
    struct address to = { .family = family, .port = ctx->user_port };
    __u64 task = bpf_get_current_task();

    if (family == AF_INET) {
        to.words[0] = ctx->user_ip4;
    } else {
        to.words[1] = ctx->user_ip6[0];
        to.words[2] = ctx->user_ip6[1];
        to.words[3] = ctx->user_ip6[2];
        to.words[4] = ctx->user_ip6[3];
    }
    bpf_map_update_elem(&destinations, &task, &to, BPF_ANY);
    return 1;
}

SEC("cgroup/connect4") int on_connect4(struct bpf_sock_addr *ctx)
{
    return remember_destination(ctx, AF_INET);
}

SEC("cgroup/connect6") int on_connect6(struct bpf_sock_addr *ctx)
{
    return remember_destination(ctx, AF_INET6);
}

SEC("cgroup/sendmsg4") int on_sendmsg4(struct bpf_sock_addr *ctx)
{
    return remember_destination(ctx, AF_INET);
}

SEC("cgroup/sendmsg6") int on_sendmsg6(struct bpf_sock_addr *ctx)
{
    return remember_destination(ctx, AF_INET6);
}

static __always_inline int connect_outcome(struct sock *sk, int tcp_state)
{
    int error = BPF_CORE_READ(sk, sk_err);

    /* A reset or a broken pipe means that the connection was made first. */
    if (tcp_state != TCP_CLOSE || error == ECONNRESET || error == EPIPE)
        return 0;
    return error ? -error : -ECONNABORTED;
}

SEC("raw_tp/inet_sock_set_state") int on_socket_state(struct bpf_raw_tracepoint_args *ctx)
{
    __u64 sk = ctx->args[0];

    if ((int)ctx->args[1] != TCP_SYN_SENT || bpf_map_delete_elem(&connecting, &sk) != 0)
        return 0;
    struct wire_record record = { .time_ns = bpf_ktime_get_ns(), .type = WIRE_SETTLED };

    record.file.token = sk;
    record.result = connect_outcome((struct sock *)sk, (int)ctx->args[2]);
    send(&record, sizeof(record), 0);
    return 0;
}

/* On loopback the handshake has nearly always ended by the time connect returns. */
static __always_inline void settle_connect(struct wire_record *record, struct sock *sk)
{
    __u64 key = (__u64)sk;
    __u32 unused = 0;

    if (BPF_CORE_READ(sk, __sk_common.skc_state) == TCP_SYN_SENT) {
        if (bpf_map_update_elem(&connecting, &key, &unused, BPF_ANY) != 0)
            return;
        if (BPF_CORE_READ(sk, __sk_common.skc_state) == TCP_SYN_SENT) {
            record->flags |= WIRE_PENDING;
            return;
        }
        bpf_map_delete_elem(&connecting, &key);
    }
    record->result = connect_outcome(sk, BPF_CORE_READ(sk, __sk_common.skc_state));
}

static __always_inline void add_address(struct draft *d, const struct address *address)
{
    char *at = text_end(d);

    if (at && !bpf_probe_read_kernel(at, sizeof(*address), address))
        text_grow(d, TEXT_DATA, sizeof(*address));
}

static __always_inline void add_own_address(struct draft *d, struct sock *sk)
{
    struct address own = { .family = BPF_CORE_READ(sk, __sk_common.skc_family) };

    own.port = bpf_htons(d->record.file.port);
    if (own.family == AF_INET)
        own.words[0] = BPF_CORE_READ(sk, __sk_common.skc_rcv_saddr);
    else if (bpf_core_field_exists(sk->__sk_common.skc_v6_rcv_saddr))
        bpf_core_read(&own.words[1], 16, &sk->__sk_common.skc_v6_rcv_saddr);
    add_address(d, &own);
}

/* The start of a struct mmsghdr, and so of a struct msghdr. */
struct message {
    __u64 name;
    __u32 name_len;
    __u32 rest[11];
    __u32 sent;
    __u32 padding;
};

static long send_message(__u32 index, struct draft **draft)
{
    struct wire_record *record = &(*draft)->record;
    struct message m = { 0 };

    if (bpf_probe_read_user(&m, sizeof(m), (void *)(record->args[1] + index * sizeof(m))))
        return 1;
    if (!m.name)
        return 0;
    record->size = record->lengths[TEXT_DATA] = 0;
    if (record->result >= 0)
        record->result = (int)m.sent;
    add_data(DRAFT_CALL, m.name, m.name_len < 128 ? m.name_len : 128);
    draft_send(DRAFT_CALL, 0);
    return 0;
}

/* `address` and `len` are where the job keeps the address that it gave, if it gave one. */
__noinline int record_socket_call(__u32 op, __u64 address, __u64 len)
{
    struct draft *d = draft_of(DRAFT_CALL);
    __u64 task = bpf_get_current_task();

    if (!d)
        return 0;
    struct wire_record *record = &d->record;
    struct file *file = file_at(record->args[0]);
    struct socket *socket = BPF_CORE_READ(file, private_data);
    struct sock *sk = BPF_CORE_READ(socket, sk);
    __u16 family = BPF_CORE_READ(sk, __sk_common.skc_family);

    if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK ||
        (family != AF_UNIX && family != AF_INET && family != AF_INET6))
        return 0;
    record->file.token = (__u64)sk;
    if (family != AF_UNIX) {
        record->file.protocol = BPF_CORE_READ(sk, sk_protocol);
        record->file.port = BPF_CORE_READ(sk, __sk_common.skc_num);
    }
    if (record->nr == __NR_sendmmsg) {
        bpf_map_delete_elem(&destinations, &task);
        bpf_loop(record->result > 0 ? record->result : 1, send_message, &d, 0);
        return 0;
    }
    if (record->nr == __NR_sendmsg) {
        bpf_probe_read_user(&address, sizeof(address), (void *)record->args[1]);
        bpf_probe_read_user(&len, sizeof(__u32), (void *)(record->args[1] + 8));
    }
    struct address *copied = bpf_map_lookup_elem(&destinations, &task);

    if (family == AF_UNIX && address)
        add_descriptor(DRAFT_CALL, TEXT_BASE, AT_FDCWD);
    if (op == OP_LISTEN || (op == OP_BIND && family != AF_UNIX && record->result == 0))
        add_own_address(d, sk);
    else if (copied)
        add_address(d, copied);
    else if (!address)
        return 0;
    else if (!add_data(DRAFT_CALL, address, len < 128 ? len : 128))
        record->flags |= WIRE_CUT;
    bpf_map_delete_elem(&destinations, &task);
    if (record->result == -EINPROGRESS)
        settle_connect(record, sk);
    return draft_send(DRAFT_CALL, 0);
}
