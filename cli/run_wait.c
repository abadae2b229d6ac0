/* The run blocks the main thread, so the wait is timed on another. */
#include "cli/run_wait.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "cli/print.h"

enum {
    PATIENCE_MS = 1000
};

static void *tell_when_slow(void *run_wait)
{
    struct run_wait *w = run_wait;
    struct pollfd stop = { w->stop_fd, POLLIN, 0 };

    if (TEMP_FAILURE_RETRY(poll(&stop, 1, PATIENCE_MS)) != 0 ||
        tcgetpgrp(STDERR_FILENO) != getpgrp())
        return NULL;
    fprintf(stderr, "%s%s%s", w->mid_line ? "\n" : "", w->words, print_symbol("…", "..."));
    w->mid_line = false;
    TEMP_FAILURE_RETRY(poll(&stop, 1, -1));
    progress_end(&(struct progress){ .shown = true });
    return NULL;
}

void run_wait_start(struct run_wait *w, const char *words)
{
    if (!isatty(STDERR_FILENO))
        return;
    w->words = words;
    w->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (w->stop_fd < 0 || pthread_create(&w->thread, NULL, tell_when_slow, w) != 0) {
        fd_drop(&w->stop_fd);
        w->words = NULL;
    }
}

void run_wait_stop(struct run_wait *w)
{
    if (!w->words)
        return;
    eventfd_write(w->stop_fd, 1);
    pthread_join(w->thread, NULL);
    close(w->stop_fd);
    w->words = NULL;
}

void run_wait_stage(void *run_wait, enum run_stage stage, const struct job_ending *ending)
{
    struct run_wait *w = run_wait;

    run_wait_stop(w);
    if (stage == STAGE_SEALING)
        w->mid_line = ending->mid_line;
    if (stage == STAGE_PREPARING || stage == STAGE_SEALING)
        run_wait_start(w, stage == STAGE_PREPARING ? "Preparing the sandbox" : "Sealing the tape");
}

int run_tidy_process(struct error *err)
{
    sigset_t none;

    /* Otherwise the next file opened would be taken for a standard stream. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return error_set(err, errno, "open /dev/null");
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}
