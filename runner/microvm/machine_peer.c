/* Why a machine ended is told from its console, which is untrusted. */
#include "runner/microvm/machine_peer.h"

#include <sys/socket.h>

enum {
    KVM_GRACE_MS = 3000,
    EMULATED_GRACE_MS = 8000,
    SILENCE_MS = 60000,
};

static struct machine *machine_of(struct peer *p)
{
    return ((struct machine_peer *)p)->machine;
}

static bool read_log(struct peer *p)
{
    return machine_read_log(machine_of(p));
}

static void set_deadline(struct peer *p, int64_t deadline_ns)
{
    machine_set_deadline(machine_of(p), deadline_ns);
}

static bool passed_deadline(struct peer *p)
{
    return machine_passed_deadline(machine_of(p));
}

static void set_paused(struct peer *p, bool paused)
{
    machine_pause(machine_of(p), paused);
}

static void stop(struct peer *p)
{
    machine_stop(machine_of(p));
}

static const char *explain(struct peer *p, bool silent)
{
    if (silent)
        return "the guest hung: it was silent for a minute";
    stop(p);
    struct span log = machine_log(machine_of(p));

    if (passed_deadline(p))
        return "the guest did not end the job in time, so the host killed it";
    if (memmem(log.data, log.len, "Kernel panic", strlen("Kernel panic")))
        return "the guest's kernel panicked";
    return "the guest stopped without a word";
}

static int tcp_socket(struct peer *p)
{
    return share_socket(((struct machine_peer *)p)->share, AF_INET, SOCK_STREAM, NULL);
}

struct machine_peer machine_peer(struct machine *machine, const struct machine_spec *spec)
{
    static const struct peer_ops ops = {
        .read_log = read_log,
        .explain = explain,
        .set_deadline = set_deadline,
        .passed_deadline = passed_deadline,
        .pause = set_paused,
        .stop = stop,
        .tcp_socket = tcp_socket,
    };
    const struct recorder_target *target = sandbox_target(spec->share->sandbox);
    const struct peer peer = {
        .ops = &ops,
        .port_fd = machine_port_fd(machine),
        .log_fd = machine_log_fd(machine),
        .root_fd = target->root_fd,
        .uid = target->uid,
        .grace_ms = spec->kvm ? KVM_GRACE_MS : EMULATED_GRACE_MS,
        .silence_ms = SILENCE_MS,
    };

    return (struct machine_peer){ peer, machine, spec->share };
}
