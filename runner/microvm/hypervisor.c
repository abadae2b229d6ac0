/* Finds QEMU and virtiofsd, and tries KVM. */
#include "runner/microvm/hypervisor.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/microvm/helper.h"

#define QEMU "qemu-system-x86_64"

void hypervisor_free(struct hypervisor *h)
{
    free(TAKE(h->qemu));
    free(TAKE(h->virtiofsd));
}

#ifdef __x86_64__

#include <cpuid.h>

enum {
    PAGE_BYTES = 4096,
    HALT_INSTRUCTION = 0xf4,
    HAS_VMX = 1 << 5,
    HAS_SVM = 1 << 2,
    /* Older Intel processors need three pages there to run in real mode. */
    TASK_STATE_AT = -0x43000,
};

int hypervisor_find(struct hypervisor *out, struct error *err)
{
    static const char *const daemons[] = { "/usr/libexec/virtiofsd", "/usr/lib/virtiofsd",
                                           "virtiofsd", "/usr/lib/qemu/virtiofsd" };

    *out = (struct hypervisor){ .qemu = helper_find(QEMU) };
    for (size_t i = 0; !out->virtiofsd && i < COUNT_OF(daemons); i++) {
        out->virtiofsd = helper_find(daemons[i]);
        out->virtiofsd_of_qemu = i == COUNT_OF(daemons) - 1;
    }
    if (out->qemu && out->virtiofsd)
        return 0;
    error_format(err, 0, "%s is not installed", out->qemu ? "virtiofsd" : QEMU);
    error_remedy(err, "sudo apt-get install %s", out->qemu ? "virtiofsd" : "qemu-system-x86");
    hypervisor_free(out);
    return -ENOENT;
}

static bool processor_can_host(void)
{
    unsigned a, b, c, d;

    return (__get_cpuid(1, &a, &b, &c, &d) && (c & HAS_VMX)) ||
           (__get_cpuid(0x80000001, &a, &b, &c, &d) && (c & HAS_SVM));
}

/* A new processor starts 16 bytes below 4 GiB, where `memory` holds nothing but halts. */
static int run_to_halt(int machine, void *memory)
{
    const struct kvm_userspace_memory_region top = { .guest_phys_addr = (uint32_t)-PAGE_BYTES,
                                                     .memory_size = PAGE_BYTES,
                                                     .userspace_addr = (uintptr_t)memory };

    memset(memory, HALT_INSTRUCTION, PAGE_BYTES);
    if (ioctl(machine, KVM_SET_TSS_ADDR, (unsigned long)(uint32_t)TASK_STATE_AT) < 0 ||
        ioctl(machine, KVM_SET_USER_MEMORY_REGION, &top) < 0)
        return -errno;
    AUTO(fd_drop) int processor = ioctl(machine, KVM_CREATE_VCPU, 0);
    struct kvm_run *state = processor < 0
                                ? MAP_FAILED
                                : mmap(NULL, sizeof(*state), PROT_READ, MAP_SHARED, processor, 0);

    if (state == MAP_FAILED)
        return -errno;
    int rc = TEMP_FAILURE_RETRY(ioctl(processor, KVM_RUN, 0)) < 0 ? -errno : 0;

    if (rc == 0 && state->exit_reason != KVM_EXIT_HLT)
        rc = -EIO;
    munmap(state, sizeof(*state));
    return rc;
}

int hypervisor_try_kvm(struct error *err)
{
    /* Some hosts have the device but no hardware behind it. */
    if (!processor_can_host())
        return error_fail(err, ENOTSUP, "the processor shows neither vmx nor svm");
    AUTO(mem_drop) void *memory = aligned_alloc(PAGE_BYTES, PAGE_BYTES);
    AUTO(fd_drop) int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    AUTO(fd_drop) int machine = kvm < 0 ? -1 : TEMP_FAILURE_RETRY(ioctl(kvm, KVM_CREATE_VM, 0));
    int rc = machine < 0 ? -errno : memory ? run_to_halt(machine, memory) : -ENOMEM;

    if (rc == 0)
        return 0;
    error_format(err, -rc, "run a machine with /dev/kvm");
    if (rc == -EACCES)
        error_remedy(err, "sudo usermod -aG kvm \"$USER\", then log in again");
    return rc;
}

#else

int hypervisor_try_kvm(struct error *err)
{
    return error_fail(err, ENOTSUP, "sandtape has a guest only for x86-64");
}

int hypervisor_find(struct hypervisor *out, struct error *err)
{
    *out = (struct hypervisor){ 0 };
    return hypervisor_try_kvm(err);
}

#endif
