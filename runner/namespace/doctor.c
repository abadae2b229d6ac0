/* Each probe does the real thing once, and undoes it. */
#include "runner/namespace/doctor.h"
#include "runner/microvm/helper.h"
#include "runner/microvm/hypervisor.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/escape.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "runner/cgroup.h"
#include "runner/namespace/init.h"
#include "runner/namespace/state.h"

#define USE_SUDO "run sandtape with sudo; the job still runs as you"
#define USE_PRIVILEGE "start the container with --privileged"

struct examination {
    struct sandbox *sandbox; /* a trial one, or NULL */
    struct error refusal;    /* why not */
    bool ebpf;
};

/* A probe says in `err` what it found, also when it succeeds. */
struct check {
    const char *name;
    const char *title;
    bool (*probe)(struct examination *x, struct error *err);
    const char *cost; /* NULL for what no job can do without */
    const char *remedy;
};

#define found(err, ...) (error_format(err, 0, __VA_ARGS__), true)
#define lacking(err, errnum, ...) (error_format(err, errnum, __VA_ARGS__), false)

static bool refused_namespaces(const struct examination *x)
{
    return !x->sandbox &&
           (strstr(x->refusal.text, "user namespaces") || strstr(x->refusal.text, "CAP_SYS_ADMIN"));
}

static bool probe_namespaces(struct examination *x, struct error *err)
{
    if (!refused_namespaces(x))
        return found(err, "made one %s", geteuid() == 0 ? "as root" : "as an ordinary user");
    *err = x->refusal;
    return false;
}

static bool probe_overlay(struct examination *x, struct error *err)
{
    if (refused_namespaces(x)) {
        error_format(err, 0, "cannot be tried without user namespaces");
        error_remedy(err, "see to those first");
        return false;
    }
    if (!x->sandbox) {
        *err = x->refusal;
        return false;
    }
    return found(err, "built a whole sandbox, with its seccomp filter");
}

static bool probe_scratch(struct examination *x, struct error *err)
{
    AUTO(scratch_remove) struct scratch scratch = { 0 };
    struct statvfs fs;

    (void)x;
    if (scratch_create(NULL, &scratch, err) < 0)
        return false;
    if (fstatvfs(scratch.fd, &fs) < 0)
        return lacking(err, errno, "measure %s", scratch.base);
    error_format(err, 0, "%s, %s free%s", scratch.base,
                 format_size((uint64_t)fs.f_bavail * fs.f_frsize).text,
                 scratch.in_memory ? ", in memory" : "");
    return !scratch.in_memory;
}

static bool probe_landlock(struct examination *x, struct error *err)
{
    int version = landlock_version();

    if (!version)
        return lacking(err, 0, "not in this kernel, switched off, or older than version 2");
    return found(err, "version %d%s", version, x->sandbox ? ", applied to a trial job" : "");
}

static bool probe_btf(struct examination *x, struct error *err)
{
    libbpf_print_fn_t printer = libbpf_set_print(NULL);
    struct btf *btf = btf__parse_raw("/sys/kernel/btf/vmlinux");
    int errnum = errno;

    (void)x;
    libbpf_set_print(printer);
    if (!btf)
        return lacking(err, errnum, "read /sys/kernel/btf/vmlinux");
    error_format(err, 0, "read %u kernel types", btf__type_cnt(btf));
    btf__free(btf);
    return true;
}

static void suggest_privilege(struct error *err)
{
    if (!identity_is_privileged())
        error_remedy(err, "%s", geteuid() == 0 ? USE_PRIVILEGE : USE_SUDO);
}

static bool probe_bpf(struct examination *x, struct error *err)
{
    const struct recorder_options options = { .sensor = SENSOR_EBPF };
    struct recorder *recorder = NULL;

    x->ebpf = recorder_open(&options, &recorder, err) == 0;
    recorder_free(recorder);
    if (x->ebpf)
        return found(err, "loaded the sensor");
    suggest_privilege(err);
    return false;
}

static bool probe_fanotify(struct examination *x, struct error *err)
{
    AUTO(fd_drop) int fd = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY);

    if (fd >= 0 && !x->sandbox)
        return found(err, "opened a group for permission events");
    if (fd >= 0 && fanotify_mark(fd, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, FAN_OPEN_PERM,
                                 x->sandbox->places[0].live_fd, NULL) == 0)
        return found(err, "marked a trial job's files for permission events");
    error_format(err, errno, "ask for permission events");
    suggest_privilege(err);
    return false;
}

static bool probe_cgroups(struct examination *x, struct error *err)
{
    const bool wanted[CGROUP_CONTROLLERS] = { true, true, true };
    struct cgroup_home home = cgroup_home_find();
    struct cgroup *cgroup = cgroup_new(&home, wanted);
    AUTO(buf_free) struct buf text = { 0 };
    int count = 0;

    (void)x;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        int version = cgroup_version(cgroup, i);

        buf_printf(&text, "%s%s%s", i ? ", " : "", version ? "" : "no ",
                   cgroup_controller_names[i]);
        if (version)
            buf_printf(&text, " (v%d)", version);
        count += version > 0;
    }
    cgroup_free(cgroup);
    cgroup_home_free(&home);
    if (count == 0)
        return lacking(err, 0, "this user may not make one with a controller");
    error_format(err, 0, "made one with %s", text.data);
    return count == CGROUP_CONTROLLERS;
}

static bool probe_kvm(struct examination *x, struct error *err)
{
    (void)x;
    return hypervisor_try_kvm(err) == 0 && found(err, "a machine made with it ran an instruction");
}

static bool probe_qemu(struct examination *x, struct error *err)
{
    AUTO(hypervisor_free) struct hypervisor h = { 0 };
    AUTO(buf_free) struct buf machines = { 0 };

    (void)x;
    if (hypervisor_find(&h, err) < 0 ||
        helper_run(&(struct helper_call){ .argv = (const char *[]){ h.qemu, "-M", "help", NULL } },
                   &machines, err) < 0)
        return false;
    if (!strstr(buf_text(&machines), "\nmicrovm "))
        return lacking(err, 0, "%s does not offer the microvm machine", h.qemu);
    return found(err, "it offers the microvm machine; %s", h.virtiofsd);
}

#define PTRACE_INSTEAD "the ptrace sensor records instead: slower, and no debugger works in the job"

static const struct check checks[] = {
    { "user_namespaces", "User namespaces", probe_namespaces, NULL, USE_SUDO },
    { "overlay", "Overlay", probe_overlay, NULL, "use Linux 5.19 or later, with overlayfs" },
    { "scratch", "Scratch disk", probe_scratch, "the files that a job writes count as its memory",
      "set SANDTAPE_SCRATCH to a folder on ext4, XFS or Btrfs; in a container, a volume" },
    { "landlock", "Landlock", probe_landlock, "mounts alone limit what a job can write",
      "use Linux 5.19 or later, with landlock in its lsm= boot parameter" },
    { "btf", "BTF", probe_btf, PTRACE_INSTEAD, "use a kernel built with CONFIG_DEBUG_INFO_BTF" },
    { "bpf", "BPF", probe_bpf, PTRACE_INSTEAD,
      "use a kernel with BPF tracepoints and cgroup v2, not in lockdown" },
    { "fanotify", "fanotify", probe_fanotify, PTRACE_INSTEAD,
      "use a kernel built with CONFIG_FANOTIFY_ACCESS_PERMISSIONS" },
    { "cgroups", "cgroups", probe_cgroups,
      "limits rest on rlimits and sampling, so a job can pass one for a moment",
      "systemd-run --user --scope -p Delegate=yes sandtape run ..., or run it with sudo" },
    { "kvm", "KVM", probe_kvm,
      "--isolation microvm needs --allow-emulation, which is slow and no security boundary",
      "turn on virtualisation in the firmware, or nested virtualisation in the hypervisor" },
    { "qemu", "QEMU", probe_qemu, "--isolation microvm cannot run",
      "sudo apt-get install qemu-system-x86 (and virtiofsd, where that is a package of its own)" },
};

static void make_trial_sandbox(struct examination *x)
{
    AUTO(scratch_remove) struct scratch workspace = { 0 };
    AUTO(fd_drop) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    char *const argv[] = { "true", NULL }, *const envp[] = { NULL };
    const struct store_owner owner = { .uid = geteuid(), .gid = getegid() };
    const struct policy policy = { 0 };

    if (scratch_create(NULL, &workspace, &x->refusal) < 0)
        return;
    const struct sandbox_spec spec = {
        .policy = &policy,
        .owner = &owner,
        .workspace = "/workspace",
        .workspace_source = workspace.path,
        .cwd = "/",
        .argv = argv,
        .envp = envp,
        .stdio = { null, null, null },
    };

    sandbox_create(&spec, &x->sandbox, &x->refusal);
}

static json_t *safe_string(const char *text)
{
    AUTO(buf_free) struct buf shown = { 0 };

    escape_line(&shown, span_of(text));
    return json_string(buf_text(&shown));
}

static json_t *run_check(const struct check *c, struct examination *x)
{
    struct error finding = { .text = "" };
    bool available = c->probe(x, &finding);
    json_t *result =
        json_pack("{s:s, s:s, s:b, s:b, s:o}", "name", c->name, "title", c->title, "available",
                  available, "required", !c->cost, "detail", safe_string(finding.text));

    if (!available) {
        json_object_set_new(result, "cost", json_string(c->cost ? c->cost : "no job can run"));
        json_object_set_new(result, "remedy",
                            safe_string(finding.remedy[0] ? finding.remedy : c->remedy));
    }
    return result;
}

json_t *doctor_examine(void)
{
    struct examination x = { 0 };
    json_t *results = json_array();
    struct utsname host = { 0 };

    make_trial_sandbox(&x);
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        json_array_append_new(results, run_check(&checks[i], &x));
    uname(&host);
    json_t *report =
        json_pack("{s:b, s:s?, s:b, s:b, s:o, s:o}", "ready", x.sandbox != NULL, "sensor",
                  x.sandbox ? (x.ebpf ? "ebpf" : "ptrace") : NULL, "privileged",
                  identity_is_privileged(), "container", identity_in_container(), "kernel",
                  safe_string(host.release), "checks", results);

    sandbox_free(x.sandbox);
    return report;
}
