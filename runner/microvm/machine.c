/* Starts and stops a machine. All that it uses is a descriptor without a name, so none is left. */
#include "runner/microvm/machine.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/thread.h"
#include "runner/microvm/command_line.h"
#include "runner/microvm/helper.h"
#include "runner/microvm/initramfs.h"
#include "runner/microvm/jail.h"
#include "runner/microvm/wire.h"
#include "runner/namespace/scratch.h"

enum {
    LOG_BYTES = 32 << 10,
    MAX_LAST_READS = 64,
};

struct machine {
    int qemu_fd, daemon_fd; /* pidfds */
    int port_fd, log_fd, timer_fd;
    struct buf log;
    pthread_t timekeeper;
    bool keeping_time, stopped;
    _Atomic bool passed_deadline;
    struct machine_usage usage;
};

/* What QEMU is given. */
struct parts {
    int fds[QEMU_FDS];
    int log_fd;
};

static void parts_close(struct parts *p)
{
    for (size_t i = 0; i < COUNT_OF(p->fds); i++)
        fd_drop(&p->fds[i]);
    fd_drop(&p->log_fd);
}

/* Sparse, and without a journal: it lasts for one run. */
static int make_disk(const struct machine_spec *spec, struct error *err)
{
    AUTO(scratch_remove) struct scratch scratch = { 0 };
    int rc = scratch_create(spec->scratch_fallback, &scratch, err);

    if (rc < 0)
        return rc;
    AUTO(mem_drop) char *path = mem_printf("%s/disk", scratch.path);
    AUTO(fd_drop) int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    const char *argv[] = { "mke2fs",
                           "-qF",
                           "-text4",
                           "-b4096",
                           "-i8192",
                           "-m0",
                           "-O^has_journal,^resize_inode,^metadata_csum,uninit_bg,sparse_super2",
                           "-Elazy_itable_init,nodiscard,num_backup_sb=0",
                           path,
                           NULL };
    const struct identity *id = &spec->share->id;

    if (fd < 0 || ftruncate(fd, (off_t)spec->disk_bytes) < 0)
        return error_set(err, errno, "make the guest's disk in %s", scratch.base);
    rc = helper_run(&(struct helper_call){ .argv = argv, .package = "e2fsprogs" }, NULL, err);
    if (rc == 0 && id->privileged && fchown(fd, id->host_uid, id->host_gid) < 0)
        rc = error_set(err, errno, "give it to the job's user");
    return rc < 0 ? error_wrap(err, rc, "make the guest's disk") : fd_take(&fd);
}

static int make_pair(int *ours, int *theirs, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "make a socket pair");
    *ours = ends[0];
    *theirs = ends[1];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) < 0 ? error_set(err, errno, "set up a socket") : 0;
}

static int make_preload(struct error *err)
{
    static const unsigned char library[] = {
#include <runner/microvm/no_noatime.inc>
    };
    AUTO(fd_drop) int fd = memfd_create("no_noatime", MFD_CLOEXEC);
    int rc = fd < 0 ? -errno : io_write_all(fd, library, sizeof(library));

    return rc < 0 ? error_set(err, rc, "make a library for virtiofsd") : fd_take(&fd);
}

/* virtiofsd takes only a listening socket. Nobody else can reach this one's abstract name. */
static int start_daemon(struct machine *m, const struct machine_spec *spec, struct parts *parts,
                        struct error *err)
{
    const struct sockaddr_un address = { AF_UNIX, "\0virtiofsd" };
    AUTO(strlist_free) struct strlist argv = command_line_virtiofsd(spec);
    AUTO(fd_drop) int listener = share_socket(spec->share, AF_UNIX, SOCK_STREAM, err);
    int fd = listener < 0 ? listener : share_socket(spec->share, AF_UNIX, SOCK_STREAM, err);

    if ((parts->fds[QEMU_SHARE] = fd) < 0)
        return fd;
    if (bind(listener, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, 1) < 0 ||
        connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return error_set(err, errno, "join QEMU to virtiofsd");
    AUTO(fd_drop) int preload_fd = make_preload(err);
    AUTO(mem_drop) char *preload = mem_printf("LD_PRELOAD=/proc/self/fd/%d", JAIL_FIRST_FD + 1);
    const struct jail_spec jail = { .argv = argv.items,
                                    .variable =
                                        spec->hypervisor->virtiofsd_of_qemu ? preload : NULL,
                                    .share = spec->share,
                                    .serves_share = true,
                                    .log_fd = parts->log_fd,
                                    .fds = { listener, preload_fd },
                                    .fd_count = 2 };

    m->daemon_fd = preload_fd < 0 ? preload_fd : jail_start(&jail, err);
    return MIN(m->daemon_fd, 0);
}

static int start_qemu(struct machine *m, const struct machine_spec *spec, const struct parts *parts,
                      const struct cycle_count *earlier, struct error *err)
{
    AUTO(strlist_free) struct strlist argv = command_line_qemu(spec, earlier);
    struct jail_spec jail = { .argv = argv.items,
                              .share = spec->share,
                              .uses_kvm = spec->kvm,
                              .log_fd = parts->log_fd,
                              .fd_count = QEMU_FDS };

    memcpy(jail.fds, parts->fds, sizeof(parts->fds));
    m->qemu_fd = jail_start(&jail, err);
    return MIN(m->qemu_fd, 0);
}

static void send_signal(int pidfd, int signal)
{
    if (pidfd >= 0)
        syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

/* The run's own thread can be held up for seconds by the tape. */
static void *keep_time(void *machine)
{
    struct machine *m = machine;
    struct pollfd waits[] = { { m->timer_fd, POLLIN, 0 }, { m->qemu_fd, POLLIN, 0 } };

    while (poll(waits, COUNT_OF(waits), -1) < 0 && errno == EINTR)
        continue;
    if (!waits[1].revents) {
        m->passed_deadline = true;
        send_signal(m->qemu_fd, SIGKILL);
    }
    return NULL;
}

static int start_timekeeper(struct machine *m, struct error *err)
{
    if ((m->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
        return error_set(err, errno, "make a timer");
    int errnum = thread_start(&m->timekeeper, keep_time, m);

    m->keeping_time = errnum == 0;
    return errnum ? error_set(err, errnum, "start a thread") : 0;
}

static int assemble(struct machine *m, const struct machine_spec *spec, struct error *err)
{
    const struct cycle_count earlier = command_line_count_cycles();
    AUTO(parts_close) struct parts parts;
    int *fds = parts.fds, rc;

    memset(&parts, 0xff, sizeof(parts));
    if ((fds[QEMU_KERNEL] = fcntl(spec->kernel->image_fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_set(err, errno, "copy a descriptor");
    if ((rc = make_pair(&m->log_fd, &parts.log_fd, err)) < 0 ||
        (rc = make_pair(&m->port_fd, &fds[QEMU_PORT], err)) < 0 ||
        (rc = start_daemon(m, spec, &parts, err)) < 0 ||
        (rc = fds[QEMU_DISK] = make_disk(spec, err)) < 0 ||
        (rc = fds[QEMU_INITRAMFS] = initramfs_make(spec->kernel->modules_fd, spec->init, err)) <
            0 ||
        (rc = start_qemu(m, spec, &parts, &earlier, err)) < 0)
        return rc;
    return start_timekeeper(m, err);
}

int machine_start(const struct machine_spec *spec, struct machine **out, struct error *err)
{
    struct machine *m = mem_alloc(sizeof(*m));

    m->qemu_fd = m->daemon_fd = m->port_fd = m->log_fd = m->timer_fd = -1;
    int rc = assemble(m, spec, err);

    if (rc < 0)
        machine_free(m);
    else
        *out = m;
    return rc;
}

int machine_port_fd(const struct machine *m)
{
    return m->port_fd;
}

int machine_log_fd(const struct machine *m)
{
    return m->log_fd;
}

static ssize_t read_log(struct machine *m)
{
    ssize_t len = read(m->log_fd, buf_reserve(&m->log, LOG_BYTES), LOG_BYTES);

    buf_resize(&m->log, m->log.len + (size_t)MAX(len, 0));
    wire_consume(&m->log, m->log.len - MIN(m->log.len, LOG_BYTES));
    return len;
}

bool machine_read_log(struct machine *m)
{
    ssize_t len = read_log(m);

    return len > 0 || (len < 0 && (errno == EAGAIN || errno == EINTR));
}

struct span machine_log(const struct machine *m)
{
    return buf_span(&m->log);
}

void machine_set_deadline(struct machine *m, int64_t deadline_ns)
{
    const struct itimerspec when = { .it_value = { deadline_ns / NS_PER_S,
                                                   deadline_ns % NS_PER_S } };

    timerfd_settime(m->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

bool machine_passed_deadline(const struct machine *m)
{
    return m->passed_deadline;
}

void machine_pause(struct machine *m, bool paused)
{
    send_signal(m->qemu_fd, paused ? SIGSTOP : SIGCONT);
}

static void reap(int pidfd, struct machine_usage *total)
{
    struct rusage usage = { 0 };
    siginfo_t info;

    send_signal(pidfd, SIGKILL);
    if (pidfd >= 0)
        TEMP_FAILURE_RETRY(syscall(SYS_waitid, P_PIDFD, pidfd, &info, WEXITED, &usage));
    total->cpu_us += (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 +
                     usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
    /* Most of virtiofsd's is the guest's memory over again. */
    total->peak_memory_bytes = MAX(total->peak_memory_bytes, usage.ru_maxrss * 1024);
}

struct machine_usage machine_stop(struct machine *m)
{
    if (m->stopped)
        return m->usage;
    m->stopped = true;
    /* Or it would complain of the end of QEMU. */
    send_signal(m->daemon_fd, SIGSTOP);
    reap(m->qemu_fd, &m->usage);
    reap(m->daemon_fd, &m->usage);
    if (m->keeping_time)
        pthread_join(m->timekeeper, NULL);
    for (int i = 0; i < MAX_LAST_READS && read_log(m) > 0; i++)
        continue;
    return m->usage;
}

void machine_free(struct machine *m)
{
    if (!m)
        return;
    int *fds[] = { &m->qemu_fd, &m->daemon_fd, &m->port_fd, &m->log_fd, &m->timer_fd };

    machine_stop(m);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_drop(fds[i]);
    buf_free(&m->log);
    free(m);
}
