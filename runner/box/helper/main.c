/*
 * The first process of a box. It is as confined as the job, and starts each command on the keeper's
 * order. What it does itself is not recorded, so it lets nothing in the box trace or even see it.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "runner/box/orders.h"
#include "runner/box/parcel.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    STREAMS = 3,
};

struct helper {
    int orders_fd, children_fd, null_fd;
    pid_t command; /* 0 when there is none */
};

static void answer(const struct helper *h, enum answer_kind kind, int value)
{
    if (write(h->orders_fd, &(struct order_answer){ kind, value }, sizeof(struct order_answer)) < 0)
        _exit(1);
}

/* As a shell searches, but without the failed execs that would then be on the tape. */
static const char *find_program(const char *name, char path[PATH_MAX])
{
    const char *folders = getenv("PATH") ?: "/usr/bin:/bin";
    struct stat st;

    if (strchr(name, '/'))
        return name;
    for (size_t len;; folders += len + 1) {
        len = strcspn(folders, ":");
        if (snprintf(path, PATH_MAX, "%.*s/%s", len ? (int)len : 1, len ? folders : ".", name) <
                PATH_MAX &&
            stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0)
            return path;
        if (!folders[len])
            return NULL;
    }
}

/* `words` has a spare slot before it. */
static int execute(char **words)
{
    char found[PATH_MAX], *name = words[0];
    const char *path = find_program(name, found);

    if (path && execv(path, words) < 0 && errno == ENOEXEC) {
        words[-1] = "/bin/sh";
        words[0] = (char *)path;
        execv(words[-1], words - 1);
    }
    int cause = path ? errno : ENOENT;

    dprintf(STDERR_FILENO, "sandtape: %s: %s\n", name,
            path ? strerror(cause) : "command not found");
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* The exit status is the errno. */
static int carry(enum order_kind kind, char **words)
{
    char failed[PATH_MAX];
    int rc = kind == ORDER_PACK ? parcel_pack(words[0], STDOUT_FILENO, failed)
                                : parcel_unpack(STDIN_FILENO, words[0], words[1] ?: "", failed);

    if (rc < 0)
        dprintf(STDERR_FILENO, "%s: %s\n", failed, parcel_cause(rc));
    return -rc;
}

/* Leaves the environment set, and returns the arguments. */
static char **read_words(int fd, int argument_count)
{
    struct stat st;

    if (fstat(fd, &st) < 0)
        return NULL;
    char *text = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    char **words = text == MAP_FAILED ? NULL : calloc((size_t)st.st_size + 3, sizeof(*words));

    if (!words)
        return NULL;
    size_t count = 1;

    for (char *at = text; at < text + st.st_size; at += strlen(at) + 1) {
        words[count++] = at;
        count += count == (size_t)argument_count + 1;
    }
    environ = words + argument_count + 2;
    return words + 1;
}

static _Noreturn void become_command(const struct order *order, int words_fd)
{
    char **words = read_words(words_fd, order->value);
    sigset_t none;

    close_range(STREAMS, ~0U, 0);
    setsid();
    for (int fd = 0; fd < STREAMS; fd++)
        if (isatty(fd) && ioctl(fd, TIOCSCTTY, 0) == 0)
            break;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* The recorder of an ordinary user must be able to look at its descriptors. */
    prctl(PR_SET_DUMPABLE, 1);
    if (!words || !words[0])
        _exit(EXIT_CANNOT_RUN);
    _exit(order->kind == ORDER_EXEC ? execute(words) : carry(order->kind, words));
}

/* The streams are put in place before the fork, so that the command's tape starts with its exec. */
static void start(struct helper *h, const struct order *order, const int fds[ORDER_FDS])
{
    for (int fd = 0; fd < STREAMS; fd++)
        dup2(fds[fd + 1], fd);
    pid_t pid = fork();
    int cause = pid < 0 ? errno : 0;

    if (pid == 0)
        become_command(order, fds[0]);
    h->command = pid < 0 ? 0 : pid;
    for (int fd = 0; fd < STREAMS; fd++)
        dup2(h->null_fd, fd);
    for (int i = 0; i < ORDER_FDS; i++)
        close(fds[i]);
    answer(h, ANSWER_STARTED, cause);
}

static void take_order(struct helper *h)
{
    int fds[ORDER_FDS];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))];
    struct order order;
    struct iovec data = { &order, sizeof(order) };
    struct msghdr m = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof(control)
    };

    if (TEMP_FAILURE_RETRY(recvmsg(h->orders_fd, &m, 0)) != sizeof(order))
        _exit(1);
    const struct cmsghdr *passed = CMSG_FIRSTHDR(&m);

    if (order.kind == ORDER_SIGNAL) {
        /* It may not have made its group yet. */
        if (h->command && kill(-h->command, order.value) < 0)
            kill(h->command, order.value);
    } else if (passed && passed->cmsg_len == CMSG_LEN(sizeof(fds))) {
        memcpy(fds, CMSG_DATA(passed), sizeof(fds));
        start(h, &order, fds);
    } else {
        _exit(1);
    }
}

static void reap(struct helper *h)
{
    struct signalfd_siginfo info;
    int status;

    (void)!read(h->children_fd, &info, sizeof(info));
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (pid == h->command) {
            h->command = 0;
            answer(h, ANSWER_ENDED, status);
        }
    }
}

int main(void)
{
    sigset_t signals;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);

    struct helper h = { dup(ORDERS_FD), signalfd(-1, &signals, SFD_NONBLOCK), dup(STDERR_FILENO),
                        0 };
    struct pollfd sources[] = { { h.orders_fd, POLLIN, 0 }, { h.children_fd, POLLIN, 0 } };

    if (h.orders_fd < 0 || h.children_fd < 0 || h.null_fd < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return 1;
    prctl(PR_SET_NAME, "sandtape-box");
    answer(&h, ANSWER_READY, getpid());
    while (poll(sources, 2, -1) >= 0 || errno == EINTR) {
        if (sources[1].revents)
            reap(&h);
        if (sources[0].revents)
            take_order(&h);
    }
    return 1;
}
