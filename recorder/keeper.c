/*
 * The keeper of spare sensors, and its clients. They meet at an abstract socket that is named
 * after the sensor's code and the version, so two versions never share one. Anybody can reach that
 * socket or take its name, so each side deals only with a peer that could load the sensor itself.
 */
#include "recorder/keeper.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/mem.h"
#include "base/parcel.h"

enum {
    MAX_SPARES = 8,
    DETACH_MS = 2000, /* while attached, the sensor slows every system call on the host a little */
    EXIT_MS = 60000,
    PEER_TIMEOUT_S = 1,
    MAX_FDS = EBPF_OBJECT_FDS + KEEPER_SLOW_FDS,
    UNLINKED_FDS = EBPF_OBJECT_FDS - EBPF_TRACEPOINTS,
};

_Static_assert(MAX_FDS <= (int)PARCEL_MAX_FDS, "a sensor fits in a parcel");

/* The descriptors are a struct ebpf_object, with or without links, and perhaps slow ones. */
static bool packet_send(int socket_fd, const struct parcel *p)
{
    return parcel_send(socket_fd, "", 1, p->fds, p->count) == 0;
}

static bool packet_receive(int socket_fd, struct parcel *p)
{
    char byte;

    return parcel_receive(socket_fd, &byte, 1, 0, p) == 0;
}

static bool is_privileged(pid_t pid)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, pid };
    struct __user_cap_data_struct sets[2];
    struct stat ours, theirs;
    char path[40];

    snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
    return pid > 0 && syscall(SYS_capget, &header, sets) == 0 &&
           (sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)) && stat(path, &theirs) == 0 &&
           stat("/proc/self/ns/user", &ours) == 0 && ours.st_ino == theirs.st_ino;
}

static bool trust_peer(int socket_fd)
{
    struct timeval patience = { PEER_TIMEOUT_S, 0 };
    struct ucred peer;
    socklen_t len = sizeof(peer);

    return getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.uid == 0 &&
           is_privileged(peer.pid) &&
           setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0;
}

static socklen_t keeper_address(struct sockaddr_un *address)
{
    struct span image = ebpf_object_image();
    struct hash digest = hash_of(image.data, image.len);
    char hex[HASH_HEX_SIZE];

    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    int len =
        snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "sandtape-sensor-%s-%.24s",
                 hex_encode(digest.bytes, HASH_BYTES, hex), SANDTAPE_VERSION);

    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);
}

static int connect_keeper(void)
{
    struct sockaddr_un address;
    socklen_t len = keeper_address(&address);
    /* A full backlog must not hold the run up. */
    AUTO(fd_drop) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, len) < 0 || fcntl(fd, F_SETFL, 0) < 0 ||
        !trust_peer(fd))
        return -1;
    return fd_take(&fd);
}

bool keeper_take(struct ebpf_object *out)
{
    AUTO(fd_drop) int fd = connect_keeper();
    struct parcel p = { 0 };

    if (fd < 0 || !packet_send(fd, &p) || !packet_receive(fd, &p))
        return false;
    if (p.count != UNLINKED_FDS && p.count != EBPF_OBJECT_FDS) {
        parcel_trim(&p, 0);
        return false;
    }
    memset(out, 0xff, sizeof(*out));
    memcpy(out, p.fds, p.count * sizeof(int));
    return true;
}

/* Returns once the keeper listens. It inherits nothing but its socket. */
static void start_keeper(void)
{
    char *const argv[] = { "sandtape", KEEPER_COMMAND, NULL }, *const envp[] = { NULL };
    AUTO(fd_drop) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    posix_spawn_file_actions_t actions;
    struct sockaddr_un address;
    socklen_t len = keeper_address(&address);
    pid_t pid;

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, len) < 0)
        return;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    if (posix_spawn(&pid, "/proc/self/exe", &actions, NULL, argv, envp) == 0)
        waitpid(pid, NULL, 0);
    posix_spawn_file_actions_destroy(&actions);
}

/* A peer is known by a process that must still exist, so the giver waits for the keeper's word. */
void keeper_give(const struct ebpf_object *object, int slow_fds[KEEPER_SLOW_FDS])
{
    AUTO(fd_drop) int fd = connect_keeper();
    struct parcel p = { .count = EBPF_OBJECT_FDS };

    if (fd < 0) {
        start_keeper();
        fd = connect_keeper();
    }
    memcpy(p.fds, object, sizeof(*object));
    for (size_t i = 0; i < KEEPER_SLOW_FDS; i++)
        if (slow_fds[i] >= 0)
            p.fds[p.count++] = slow_fds[i];
    bool given = fd >= 0 && packet_send(fd, &p);

    for (size_t i = 0; i < KEEPER_SLOW_FDS; i++)
        fd_drop(&slow_fds[i]);
    if (given)
        packet_receive(fd, &p);
}

struct spares {
    struct parcel spares[MAX_SPARES];
    size_t count;
};

/* The close comes when the giver hangs up, so that it is the last one. */
static void *close_slowly(void *argument)
{
    AUTO(mem_drop) struct parcel *p = argument;
    struct pollfd giver = { p->fds[p->count - 1], POLLIN, 0 };

    poll(&giver, 1, PEER_TIMEOUT_S * 1000);
    parcel_trim(p, 0);
    return NULL;
}

/* Returns whether the peer was a run. */
static bool serve_peer(struct spares *pool, int listener_fd)
{
    AUTO(fd_drop) int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);
    struct parcel p, none = { 0 };
    pthread_t closer;

    if (fd < 0 || !trust_peer(fd) || !packet_receive(fd, &p))
        return false;
    if (p.count < EBPF_OBJECT_FDS) {
        parcel_trim(&p, 0);
        if (pool->count)
            p = pool->spares[--pool->count];
        packet_send(fd, &p);
        parcel_trim(&p, 0);
        return true;
    }
    packet_send(fd, &none);
    if (p.count > EBPF_OBJECT_FDS) {
        struct parcel *copy = mem_alloc(sizeof(*copy));

        while (p.count > EBPF_OBJECT_FDS)
            copy->fds[copy->count++] = p.fds[--p.count];
        copy->fds[copy->count++] = fd_take(&fd);
        if (pthread_create(&closer, NULL, close_slowly, copy) == 0)
            pthread_detach(closer);
        else
            close_slowly(copy);
    }
    if (pool->count < MAX_SPARES)
        pool->spares[pool->count++] = p;
    else
        parcel_trim(&p, 0);
    return true;
}

static int serve_until_idle(void)
{
    struct pollfd listener = { STDIN_FILENO, POLLIN, 0 };
    struct spares pool = { 0 };

    for (int64_t used_ns = clock_monotonic_ns();;) {
        int64_t idle_ms = (clock_monotonic_ns() - used_ns) / NS_PER_MS;

        if (idle_ms >= EXIT_MS)
            return 0;
        for (size_t i = 0; idle_ms >= DETACH_MS && i < pool.count; i++)
            parcel_trim(&pool.spares[i], UNLINKED_FDS);
        if (poll(&listener, 1, (int)((idle_ms < DETACH_MS ? DETACH_MS : EXIT_MS) - idle_ms)) > 0 &&
            serve_peer(&pool, listener.fd))
            used_ns = clock_monotonic_ns();
    }
}

int keeper_main(struct error *err)
{
    int ready[2];
    sigset_t none;
    char byte;

    if (pipe2(ready, O_CLOEXEC) < 0)
        return error_set(err, errno, "start the keeper");
    /* The first process only waits for the second, which belongs to no run and no terminal. */
    if (fork() != 0) {
        close(ready[1]);
        return read(ready[0], &byte, 1) == 1 ? 0
                                             : error_fail(err, EINVAL, "only sandtape starts this");
    }
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* Clients take the process that listens for their peer. */
    if (setsid() < 0 || listen(STDIN_FILENO, SOMAXCONN) < 0 || write(ready[1], "", 1) != 1)
        _exit(1);
    _exit(serve_until_idle());
}
