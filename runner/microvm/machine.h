/* One virtual machine: QEMU and virtiofsd in their jails, a scratch disk, a console and a port. */
#pragma once

#include "runner/microvm/hypervisor.h"
#include "runner/microvm/kernel.h"
#include "runner/microvm/share.h"

/* The hidden subcommand that a guest's first process is started with. */
#define GUEST_COMMAND "guest-init"
#define SHARE_TAG "share"

struct machine;

/* Only the share must outlive the machine. */
struct machine_spec {
    const struct hypervisor *hypervisor;
    const struct kernel *kernel;
    const struct share *share;
    const char *init; /* the program to be the guest's first process */
    bool kvm;
    unsigned cpus;
    uint64_t memory_bytes;
    uint64_t disk_bytes;
    const char *scratch_fallback; /* as for scratch_create */
};

/* The machine dies when the calling thread ends. */
int machine_start(const struct machine_spec *spec, struct machine **out, struct error *err);
void machine_free(struct machine *m); /* accepts NULL; kills, waits, and leaves nothing behind */

int machine_port_fd(const struct machine *m); /* does not block; ends when the machine does */
int machine_log_fd(const struct machine *m);
/* Takes in what the console, QEMU and virtiofsd have said. False at the end of that. */
bool machine_read_log(struct machine *m);
struct span machine_log(const struct machine *m); /* the last of it; untrusted */

/* A thread of its own kills the machine at this monotonic time, or with 0 never. */
void machine_set_deadline(struct machine *m, int64_t deadline_ns);
bool machine_passed_deadline(const struct machine *m);
void machine_pause(struct machine *m, bool paused);

/* As the host's kernel counted it. */
struct machine_usage {
    int64_t cpu_us;
    int64_t peak_memory_bytes;
};

/* Kills it, waits, and reads the rest of the log. May be called again. */
struct machine_usage machine_stop(struct machine *m);
