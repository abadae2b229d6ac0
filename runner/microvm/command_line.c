/* The machine has a console, a disk, one port and the share: no network card, and no monitor. */
#include "runner/microvm/command_line.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "runner/microvm/jail.h"

/*
 * x86-64-v2: the later extensions are slower to emulate than to do without. Lacking rdrand, the
 * guest would spend a second on gathering its first random numbers.
 */
#define EMULATED_CPU "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+aes,+pclmulqdq,+rdrand"
#define KERNEL_ARGUMENTS \
    "console=ttyS0 panic=-1 oops=panic reboot=t pci=off edd=off loglevel=3 cryptomgr.notests " \
    "rcupdate.rcu_expedited=1 LD_LIBRARY_PATH=/libraries"

enum {
    CYCLE_READINGS = 8
};

static uint64_t read_cycles(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* Of a few readings, the one that was least interrupted. */
struct cycle_count command_line_count_cycles(void)
{
    struct cycle_count best = { 0 };
    uint64_t least = UINT64_MAX;

    for (int i = 0; i < CYCLE_READINGS; i++) {
        uint64_t before = read_cycles();
        int64_t time_ns = clock_monotonic_ns();
        uint64_t taken = read_cycles() - before;

        if (taken < least) {
            least = taken;
            best = (struct cycle_count){ before + taken / 2, time_ns };
        }
    }
    return best;
}

/*
 * An emulated guest reads the host's own counter. Left to measure its rate on a busy host, it gets
 * a wrong one or never boots. Emulation is no boundary, so there is no side channel to close.
 */
static char *kernel_arguments(const struct machine_spec *spec, const struct cycle_count *earlier)
{
    struct cycle_count now = command_line_count_cycles();
    double khz = (double)(now.cycles - earlier->cycles) * NS_PER_MS /
                 (double)MAX(now.time_ns - earlier->time_ns, 1);

    if (spec->kvm)
        return mem_strdup(KERNEL_ARGUMENTS " -- " GUEST_COMMAND);
    return mem_printf(KERNEL_ARGUMENTS " tsc_early_khz=%.0f tsc=reliable no_timer_check "
                                       "mitigations=off -- " GUEST_COMMAND,
                      khz);
}

/* Each line of `text` is an option, and after its first space, that option's value. */
static void add_options(struct strlist *argv, const char *text)
{
    struct span rest = span_of(text), line, option;

    while (span_split(&rest, '\n', &line) && span_split(&line, ' ', &option)) {
        AUTO(mem_drop) char *name = mem_dup(option.data, option.len);
        AUTO(mem_drop) char *value = mem_dup(line.data, line.len);

        strlist_add(argv, name);
        if (line.len)
            strlist_add(argv, value);
    }
}

struct strlist command_line_qemu(const struct machine_spec *spec, const struct cycle_count *earlier)
{
    AUTO(mem_drop) char *arguments = kernel_arguments(spec, earlier);
    AUTO(buf_free) struct buf text = { 0 };
    struct strlist argv = { 0 };
    uint64_t mib = spec->memory_bytes >> 20;

    buf_add_text(&text, "-nodefaults\n-no-user-config\n-no-reboot\n-display none\n-serial stdio\n"
                        "-machine microvm,memory-backend=memory,rtc=on\n"
                        "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,"
                        "resourcecontrol=deny\n"
                        "-global virtio-mmio.force-legacy=false\n"
                        "-device virtio-serial-device,max_ports=2\n");
    buf_add_text(&text, spec->kvm ? "-accel kvm\n-cpu host,-vmx,-svm\n"
                                  : "-accel tcg,tb-size=256\n-cpu " EMULATED_CPU "\n");
    buf_printf(&text, "-smp %u\n-m %" PRIu64 "M\n", spec->cpus, mib);
    buf_printf(&text, "-object memory-backend-memfd,id=memory,size=%" PRIu64 "M,share=on\n", mib);
    buf_printf(&text, "-kernel /proc/self/fd/%d\n-initrd /proc/self/fd/%d\n-append %s\n",
               JAIL_FIRST_FD + QEMU_KERNEL, JAIL_FIRST_FD + QEMU_INITRAMFS, arguments);
    buf_printf(&text,
               "-drive if=none,id=disk,format=raw,cache=unsafe,werror=report,file.locking=off,"
               "file=/proc/self/fd/%d\n-device virtio-blk-device,drive=disk\n",
               JAIL_FIRST_FD + QEMU_DISK);
    buf_printf(&text, "-chardev socket,id=port,fd=%d\n-device virtserialport,chardev=port,nr=1\n",
               JAIL_FIRST_FD + QEMU_PORT);
    buf_printf(&text,
               "-chardev socket,id=share,fd=%d\n"
               "-device vhost-user-fs-device,chardev=share,queue-size=1024,tag=" SHARE_TAG "\n",
               JAIL_FIRST_FD + QEMU_SHARE);
    strlist_add(&argv, spec->hypervisor->qemu);
    add_options(&argv, text.data);
    return argv;
}

struct strlist command_line_virtiofsd(const struct machine_spec *spec)
{
    AUTO(buf_free) struct buf text = { 0 };
    struct strlist argv = { 0 };

    buf_printf(&text, "--fd=%d\n--rlimit-nofile=0\n", JAIL_FIRST_FD);
    if (spec->hypervisor->virtiofsd_of_qemu)
        buf_printf(&text,
                   "-o source=" JAIL_SHARE ",sandbox=chroot,cache=always,log_level=warn\n"
                   "-o modcaps=-chown:-fowner:-fsetid:-setgid:-setuid:-mknod:-setfcap%s\n",
                   share_reads_all(spec->share) ? "" : ":-dac_override");
    else
        buf_add_text(&text, "--shared-dir " JAIL_SHARE "\n--sandbox none\n--cache always\n"
                            "--log-level warn\n--inode-file-handles=never\n");
    strlist_add(&argv, spec->hypervisor->virtiofsd);
    add_options(&argv, text.data);
    return argv;
}
