/* The machine is a little larger than the job's limits, so that the guest can say which was hit. */
#include "runner/microvm/plan.h"

#include <sched.h>

#include "base/mem.h"

#define MIB (UINT64_C(1) << 20)
#define DEFAULT_MEMORY_BYTES (2048 * MIB) /* a guest pays for all of it as it boots */
#define SPARE_MEMORY_BYTES (256 * MIB)    /* for its kernel and its recorder */
#define SPARE_DISK_BYTES (512 * MIB)
#define LARGEST_DISK_BYTES (1024 * 1024 * MIB)

enum {
    MILLI = 1000,
    MAX_CPUS = 64,
};

static int choose_accelerator(const struct policy *policy, bool *kvm, struct error *err)
{
    struct error why = { 0 };

    *kvm = hypervisor_try_kvm(&why) == 0;
    if (*kvm || policy->allow_emulation)
        return 0;
    error_format(err, 0, "a microVM needs KVM, which does not work here: %s", why.text);
    error_remedy(err,
                 "%s%s--allow-emulation runs it all the same: slowly, and as no security boundary.",
                 why.remedy, why.remedy[0] ? ". Or " : "");
    return -ENOTSUP;
}

/* Emulated processors that wait for one another cost more than most jobs gain. */
static unsigned choose_cpus(const struct policy *policy, bool kvm)
{
    uint64_t milli = policy->limits[LIMIT_CPUS].value;
    cpu_set_t usable;
    uint64_t most = sched_getaffinity(0, sizeof(usable), &usable) < 0 ? 1 : CPU_COUNT(&usable);

    most = MIN(most, MAX_CPUS);
    return (unsigned)(milli ? MIN((milli - 1) / MILLI + 1, most) : kvm ? most : 1);
}

static void size_machine(struct plan *p)
{
    struct limit *memory = &p->policy.limits[LIMIT_MEMORY];
    uint64_t disk = p->policy.limits[LIMIT_DISK].value, most = policy_default_limit(LIMIT_MEMORY);

    if (!memory->asked)
        memory->value = MIN(memory->value, DEFAULT_MEMORY_BYTES);
    uint64_t bytes = memory->value ? MIN(memory->value, most / 3 * 4) : most;

    disk = disk ? MIN(disk, LARGEST_DISK_BYTES) : LARGEST_DISK_BYTES;
    p->machine.cpus = choose_cpus(&p->policy, p->machine.kvm);
    p->machine.memory_bytes = (bytes + bytes / 32 + SPARE_MEMORY_BYTES) / MIB * MIB;
    p->machine.disk_bytes = (disk + disk / 4 + SPARE_DISK_BYTES) / MIB * MIB;
}

/* This very program, even if its file has been replaced since it started. */
static char *choose_init(void)
{
    const char *other = getenv("SANDTAPE_GUEST_INIT");

    return other && other[0] == '/' ? mem_strdup(other) : mem_printf("/proc/%d/exe", getpid());
}

int plan_make(const struct backend_job *job, struct plan *out, struct error *err)
{
    AUTO(mem_drop) char *cache = kernel_cache(job->owner);
    int rc;

    *out = (struct plan){ .policy = *job->policy, .job = *job, .kernel = KERNEL_INIT };
    out->job.policy = &out->policy;
    out->init = choose_init();
    out->machine = (struct machine_spec){
        .hypervisor = &out->hypervisor,
        .kernel = &out->kernel,
        .share = &out->share,
        .init = out->init,
        .scratch_fallback = job->owner->through_sudo ? NULL : job->store_path,
    };
    if (job->root.host_system)
        return error_fail(err, ENOTSUP,
                          "a microVM cannot mix a tape's files with the host's system");
    if (!cache)
        return error_fail(err, ENOENT, "there is no home to cache a guest in: set XDG_CACHE_HOME");
    if ((rc = choose_accelerator(job->policy, &out->machine.kvm, err)) < 0 ||
        (rc = hypervisor_find(&out->hypervisor, err)) < 0 ||
        (rc = kernel_open(cache, job->policy->kernel, &out->kernel, err)) < 0)
        return rc;
    size_machine(out);
    rc = share_open(&out->job, cache, &out->share, err);
    /* To the guest, what --read exposes is one more part of the root folder. */
    if (rc == 0 && job->root.folder && !job->root.verbatim)
        out->job.root.read_only = sandbox_target(out->share.sandbox)->read_only;
    return rc;
}

void plan_free(struct plan *p)
{
    share_close(&p->share);
    kernel_close(&p->kernel);
    hypervisor_free(&p->hypervisor);
    free(TAKE(p->init));
}
