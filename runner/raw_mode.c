/* The state is global because a signal handler needs it. */
#include "runner/raw_mode.h"

#include <signal.h>
#include <termios.h>

#include "base/mem.h"

static const int crashes[] = { SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV };

static struct sigaction earlier[COUNT_OF(crashes)];
static struct termios cooked, raw;
static volatile sig_atomic_t terminal_fd = -1;

static void crashed(int signal)
{
    raw_mode_leave();
    raise(signal);
}

void raw_mode_enter(int fd, bool keep_output)
{
    if (raw_mode_active() || tcgetattr(fd, &cooked) < 0)
        return;
    raw = cooked;
    cfmakeraw(&raw);
    raw.c_cflag = cooked.c_cflag;
    if (keep_output)
        raw.c_oflag = cooked.c_oflag;
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){ .sa_handler = crashed }, &earlier[i]);
    terminal_fd = fd;
    tcsetattr(fd, TCSANOW, &raw);
}

void raw_mode_leave(void)
{
    struct termios now;

    if (!raw_mode_active())
        return;
    if (tcgetattr(terminal_fd, &now) == 0 && now.c_lflag == raw.c_lflag &&
        now.c_iflag == raw.c_iflag && now.c_oflag == raw.c_oflag)
        tcsetattr(terminal_fd, TCSANOW, &cooked);
    terminal_fd = -1;
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &earlier[i], NULL);
}

bool raw_mode_active(void)
{
    return terminal_fd >= 0;
}
