/* Sends standard output through a pager. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "cli/print.h"

static struct {
    pid_t pid;
    size_t width;
} pager;

static void await_pager(void)
{
    close(STDOUT_FILENO);
    waitpid(pager.pid, NULL, 0);
}

static void finish_pager(void)
{
    fflush(stdout);
    await_pager();
}

/* The pager owns the terminal: the shell must not get it back first. */
static void leave_after_pager(int signal)
{
    await_pager();
    _exit(signal == SIGPIPE ? 0 : 128 + signal);
}

static int spawn_pager(const char *chosen, int input_fd)
{
    char *shell[] = { "sh", "-c", (char *)chosen, NULL };
    char *less[] = { "less", "-FRX", NULL };
    char **argv = chosen ? shell : less;
    posix_spawn_file_actions_t actions;

    setenv("LESS", "FRX", 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO);
    int failure = posix_spawnp(&pager.pid, argv[0], &actions, NULL, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

void pager_start(void)
{
    const char *chosen = getenv("SANDTAPE_PAGER") ?: getenv("PAGER");
    int ends[2];

    if (pager.pid || !print_is_terminal(stdout) || print_is_dumb() ||
        (chosen && (!*chosen || strcmp(chosen, "cat") == 0)) || pipe2(ends, O_CLOEXEC) < 0)
        return;
    pager.width = print_width(stdout);
    fflush(stdout);
    if (spawn_pager(chosen, ends[0]) == 0) {
        dup2(ends[1], STDOUT_FILENO);
        signal(SIGPIPE, leave_after_pager);
        signal(SIGINT, leave_after_pager);
        atexit(finish_pager);
    } else {
        pager.pid = 0;
    }
    close(ends[0]);
    close(ends[1]);
}

size_t pager_width(void)
{
    return pager.pid ? pager.width : 0;
}
