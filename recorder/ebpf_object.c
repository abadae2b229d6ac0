/* Loads the embedded eBPF object with libbpf. */
#include "recorder/ebpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"

static const unsigned char image[] __attribute__((aligned(8))) = {
#include <bpf/sensor.inc>
};

/* The last of them also runs in interrupts, for sockets of the whole host. */
static const struct {
    const char *name;
    const char *raw_tracepoint; /* NULL where the program itself says what it attaches to */
} tracepoints[EBPF_TRACEPOINTS] = {
    { "on_return", NULL },
    { "on_fork", "sched_process_fork" },
    { "on_exec", "sched_process_exec" },
    { "on_exit", "sched_process_exit" },
    { "on_signal", "signal_deliver" },
    { "on_socket_state", "inet_sock_set_state" },
};

static const struct {
    const char *name;
    enum bpf_attach_type type;
} hooks[EBPF_HOOKS] = {
    { "on_connect4", BPF_CGROUP_INET4_CONNECT },
    { "on_connect6", BPF_CGROUP_INET6_CONNECT },
    { "on_sendmsg4", BPF_CGROUP_UDP4_SENDMSG },
    { "on_sendmsg6", BPF_CGROUP_UDP6_SENDMSG },
};

DEFINE_DROP(object_drop, struct bpf_object *, bpf_object__close)

static int keep(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int keep_program(struct bpf_object *object, const char *name)
{
    return keep(bpf_program__fd(bpf_object__find_program_by_name(object, name)));
}

static void keep_all(struct bpf_object *object, struct ebpf_object *out)
{
    out->records = keep(bpf_object__find_map_fd_by_name(object, "records"));
    out->alarms = keep(bpf_object__find_map_fd_by_name(object, "alarms"));
    out->state = keep(bpf_object__find_map_fd_by_name(object, ".bss"));
    for (size_t i = 0; i < EBPF_HOOKS; i++)
        out->hooks[i] = keep_program(object, hooks[i].name);
    for (size_t i = 0; i < EBPF_TRACEPOINTS; i++)
        out->tracepoints[i] = keep_program(object, tracepoints[i].name);
}

struct span ebpf_object_image(void)
{
    return span_from(image, sizeof(image));
}

int ebpf_object_attach(struct ebpf_object *o, struct error *err)
{
    for (size_t i = 0; i < EBPF_TRACEPOINTS; i++) {
        if (o->links[i] < 0)
            o->links[i] = bpf_raw_tracepoint_open(tracepoints[i].raw_tracepoint, o->tracepoints[i]);
        if (o->links[i] < 0)
            return error_set(err, errno, "attach %s to its tracepoint", tracepoints[i].name);
    }
    return 0;
}

int ebpf_object_load(struct ebpf_object *out, struct error *err)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "sandtape");

    memset(out, 0xff, sizeof(*out));
    if (!getenv("SANDTAPE_BPF_LOG"))
        libbpf_set_print(NULL);
    AUTO(object_drop)
    struct bpf_object *object = bpf_object__open_mem(image, sizeof(image), &options);
    int rc = object ? bpf_object__load(object) : -errno;

    if (rc == 0) {
        keep_all(object, out);
    } else {
        rc = error_set(err, rc, "load its programs");
        error_remedy(err, "It needs Linux 5.17 or later with BTF, and leave to load BPF programs; "
                          "SANDTAPE_BPF_LOG=1 shows more. Or use --sensor ptrace.");
    }
    return rc;
}

void ebpf_object_close(struct ebpf_object *o)
{
    int fds[EBPF_OBJECT_FDS];

    memcpy(fds, o, sizeof(fds));
    for (size_t i = 0; i < EBPF_OBJECT_FDS; i++)
        fd_drop(&fds[i]);
    memcpy(o, fds, sizeof(fds));
}

int ebpf_object_hook(const struct ebpf_object *o, int cgroup_fd, int links[EBPF_HOOKS],
                     struct error *err)
{
    for (size_t i = 0; i < EBPF_HOOKS; i++) {
        links[i] = bpf_link_create(o->hooks[i], cgroup_fd, hooks[i].type, NULL);
        if (links[i] < 0)
            return error_set(err, errno, "attach %s to the job's cgroup", hooks[i].name);
    }
    return 0;
}

uint64_t ebpf_object_misses(const struct ebpf_object *o)
{
    uint64_t misses = 0;

    for (size_t i = 0; i < EBPF_TRACEPOINTS - 1; i++) {
        struct bpf_prog_info info = { 0 };
        __u32 len = sizeof(info);

        if (bpf_obj_get_info_by_fd(o->tracepoints[i], &info, &len) == 0)
            misses += info.recursion_misses;
    }
    return misses;
}
