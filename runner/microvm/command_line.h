/* The arguments of QEMU, of the guest's kernel and of virtiofsd. */
#pragma once

#include "runner/microvm/machine.h"

/* QEMU's descriptors, from JAIL_FIRST_FD on. */
enum qemu_fd {
    QEMU_KERNEL,
    QEMU_INITRAMFS,
    QEMU_DISK,
    QEMU_PORT,
    QEMU_SHARE,
    QEMU_FDS,
};

/* The processor's time-stamp counter at one moment. */
struct cycle_count {
    uint64_t cycles;
    int64_t time_ns;
};

struct cycle_count command_line_count_cycles(void);

/* `earlier` was taken some milliseconds ago. */
struct strlist command_line_qemu(const struct machine_spec *spec,
                                 const struct cycle_count *earlier);
struct strlist command_line_virtiofsd(const struct machine_spec *spec);
