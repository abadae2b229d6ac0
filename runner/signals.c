/* The state is global because a signal handler needs it. */
#include "runner/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/mem.h"

static const int caught[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGALRM,
                              SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH };

static struct sigaction earlier[COUNT_OF(caught)];
static int pipe_fds[2] = { -1, -1 };

static void note_signal(int signal, siginfo_t *info, void *context)
{
    int saved = errno;
    uint8_t byte = signal | (info->si_code == SI_KERNEL ? SIGNAL_FROM_TERMINAL : 0);

    (void)context;
    /* A full pipe already holds more signals than matter. */
    (void)!write(pipe_fds[1], &byte, 1);
    errno = saved;
}

int signals_catch(struct error *err)
{
    struct sigaction action = { .sa_sigaction = note_signal, .sa_flags = SA_SIGINFO | SA_RESTART };

    if (pipe2(pipe_fds, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, errno, "make a pipe for signals");
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        if (sigaction(caught[i], NULL, &earlier[i]) == 0 && earlier[i].sa_handler != SIG_IGN)
            sigaction(caught[i], &action, NULL);
    return pipe_fds[0];
}

void signals_release(void)
{
    for (size_t i = 0; pipe_fds[0] >= 0 && i < COUNT_OF(caught); i++)
        sigaction(caught[i], &earlier[i], NULL);
    fd_drop(&pipe_fds[0]);
    fd_drop(&pipe_fds[1]);
}

void signals_suspend(bool whole_group)
{
    struct sigaction catching;

    sigaction(SIGTSTP, &(struct sigaction){ .sa_handler = SIG_DFL }, &catching);
    kill(whole_group ? 0 : getpid(), SIGTSTP);
    sigaction(SIGTSTP, &catching, NULL);
}
