/* The helper is built in, and reaches the sandbox as a memfd, so that no file of the box is it. */
#include "runner/box/spawner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "runner/box/letter.h"
#include "runner/namespace/channel.h"

enum {
    ANSWER_MS = 60000,
    MEMFD_EXEC = 0x10, /* MFD_EXEC, which kernels before 6.3 neither know nor need */
};

_Static_assert(offsetof(struct message, value) == offsetof(struct order, value),
               "an order is the start of a message");

__asm__(".pushsection .rodata\n"
        "box_helper: .incbin \"runner/box/helper/helper\"\n"
        "box_helper_end:\n"
        ".popsection");
extern const char box_helper[] __attribute__((visibility("hidden")));
extern const char box_helper_end[] __attribute__((visibility("hidden")));

int spawner_open(struct spawner *s, struct error *err)
{
    struct span program = span_from(box_helper, (uintptr_t)box_helper_end - (uintptr_t)box_helper);
    int ends[2];

    s->stdio[0] = letter_memfd("sandtape-box", program, MEMFD_EXEC);
    if (s->stdio[0] == -EINVAL)
        s->stdio[0] = letter_memfd("sandtape-box", program, 0);
    if (s->stdio[0] < 0)
        return error_set(err, s->stdio[0], "make an executable memfd for the box's first process");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "make a socket pair");
    s->fd = ends[0];
    s->stdio[ORDERS_FD] = ends[1];
    s->stdio[2] = open("/dev/null", O_RDWR | O_CLOEXEC);
    return s->stdio[2] < 0 ? error_set(err, errno, "open /dev/null") : 0;
}

static int hear(const struct spawner *s, enum answer_kind kind, int wait_ms, int *value)
{
    struct pollfd ready = { s->fd, POLLIN, 0 };
    struct order_answer answer;

    if (TEMP_FAILURE_RETRY(poll(&ready, 1, wait_ms)) <= 0)
        return -EAGAIN;
    if (read(s->fd, &answer, sizeof(answer)) != sizeof(answer) || answer.kind != (int32_t)kind)
        return -EPIPE;
    *value = answer.value;
    return 0;
}

int spawner_await(struct spawner *s, struct error *err)
{
    for (int i = 0; i < 3; i++)
        fd_drop(&s->stdio[i]);
    if (hear(s, ANSWER_READY, ANSWER_MS, &s->pid) < 0)
        return error_fail(err, EIO, "its first process did not start; is a limit too low?");
    return 0;
}

void spawner_close(struct spawner *s)
{
    for (int i = 0; i < 3; i++)
        fd_drop(&s->stdio[i]);
    fd_drop(&s->fd);
}

int spawner_start(struct spawner *s, struct order order, struct span words, const int stdio[3],
                  struct error *err)
{
    AUTO(fd_drop) int words_fd = letter_memfd("words", words, 0);
    struct message m = { .kind = (enum message_kind)order.kind,
                         .value = order.value,
                         .fds = { words_fd, stdio[0], stdio[1], stdio[2] },
                         .fd_count = ORDER_FDS };
    int cause = 0, rc = words_fd < 0 ? words_fd : channel_send(s->fd, &m);

    if (rc < 0 || hear(s, ANSWER_STARTED, ANSWER_MS, &cause) < 0)
        return error_fail(err, EPIPE, "the box does not answer");
    if (!cause)
        return 0;
    rc = error_set(err, cause, "start a process in the box");
    error_remedy(err, "`sandtape box stop` ends all that runs in it.");
    return rc;
}

void spawner_signal(struct spawner *s, int signal)
{
    struct order order = { ORDER_SIGNAL, signal };

    send(s->fd, &order, sizeof(order), MSG_DONTWAIT | MSG_NOSIGNAL);
}

int spawner_take_end(struct spawner *s, int *wait_status)
{
    return hear(s, ANSWER_ENDED, 0, wait_status);
}
