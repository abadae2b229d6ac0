/* See display.h. There is one terminal, and signal handlers reach it, so its state is global. */
#include "tui/display.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <wchar.h>

#include "base/io.h"
#include "base/mem.h"
#include "tui/keys.h"

enum {
    ESCAPE_DELAY_MS = 25
};

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
static const int fatal_signals[] = { SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL };

static SCREEN *session;
static struct termios original_modes;
static char farewell[256]; /* undoes what curses did, where curses cannot be called */
static struct sigaction before_fatal[NSIG];
static volatile sig_atomic_t ended_by, lent;

static void on_ending(int number)
{
    if (!lent || number == SIGTERM || number == SIGHUP)
        ended_by = number;
}

static void on_fatal(int number)
{
    if (!lent) {
        io_write_all(STDOUT_FILENO, farewell, strlen(farewell));
        tcsetattr(STDIN_FILENO, TCSANOW, &original_modes);
    }
    sigaction(number, &before_fatal[number], NULL);
    raise(number);
}

static const char *capability(const char *name)
{
    const char *value = tigetstr(name);

    return value && (intptr_t)value != -1 && !strchr(value, '$') ? value : "";
}

static void catch_signals(void)
{
    snprintf(farewell, sizeof(farewell), "%s%s%s%s%s",
             *capability("kmous") ? "\033[?1006;1000l" : "", capability("sgr0"),
             capability("cnorm"), capability("rmkx"), capability("rmcup"));
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaction(ending_signals[i], &(struct sigaction){ .sa_handler = on_ending }, NULL);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &(struct sigaction){ .sa_handler = on_fatal },
                  &before_fatal[fatal_signals[i]]);
}

bool display_is_present(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

int display_open(struct error *err)
{
    const char *type = getenv("TERM");

    if (tcgetattr(STDIN_FILENO, &original_modes) < 0)
        return error_set(err, errno, "read the terminal's modes");
    text_start();
    session = newterm(NULL, stdout, stdin);
    if (!session || !tigetstr("cup")) {
        display_close();
        return error_fail(err, ENOTTY, "cannot draw on a terminal of the type '%s'",
                          type ? type : "");
    }
    catch_signals();
    cbreak();
    noecho();
    nonl();
    keypad(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    mousemask(BUTTON1_PRESSED | BUTTON1_RELEASED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
    draw_start();
    return 0;
}

int display_close(void)
{
    if (session) {
        endwin();
        delscreen(TAKE(session));
    }
    lent = true;
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        signal(ending_signals[i], SIG_DFL);
    return ended_by;
}

void display_leave(void)
{
    endwin();
    lent = true;
}

void display_return(void)
{
    lent = false;
    flushinp();
    refresh();
}

static struct input read_mouse(void)
{
    struct input input = { INPUT_NONE };
    MEVENT event;

    /* Curses may have queued several, and gives the newest first. */
    while (input.kind == INPUT_NONE && getmouse(&event) == OK) {
        input.row = event.y;
        input.column = event.x;
        if (event.bstate & BUTTON1_PRESSED)
            input.kind = INPUT_CLICK;
        else if (event.bstate & BUTTON4_PRESSED)
            input.kind = INPUT_WHEEL_UP;
        else if (event.bstate & BUTTON5_PRESSED)
            input.kind = INPUT_WHEEL_DOWN;
    }
    return input;
}

static bool hung_up(void)
{
    struct pollfd terminal = { .fd = STDIN_FILENO };

    return poll(&terminal, 1, 0) > 0;
}

/* Not get_wch: after a byte that the locale lacks, that swallows the keys which follow. */
static struct input read_character(char byte)
{
    static mbstate_t state;
    wchar_t character = 0;
    size_t len = mbrtowc(&character, &byte, 1, &state);

    if (len == (size_t)-1)
        state = (mbstate_t){ 0 };
    return (struct input){ .kind = len == 1 && !text_is_ascii() ? INPUT_KEY : INPUT_NONE,
                           .key = character };
}

struct input display_read(int timeout_ms)
{
    timeout(timeout_ms);
    int code = ended_by ? ERR : getch();

    if (code == ERR)
        return (struct input){ .kind = ended_by || hung_up() ? INPUT_END : INPUT_NONE };
    if (code == KEY_MOUSE)
        return read_mouse();
    if (code == KEY_RESIZE)
        return (struct input){ .kind = INPUT_RESIZE };
    if (code >= 0x80 && code < KEY_MIN)
        return read_character((char)code);
    int key = code >= KEY_MIN ? SPECIAL_KEY(code) : code;

    if (key == '\n' || key == SPECIAL_KEY(KEY_ENTER))
        key = '\r';
    if (key == '\b' || key == SPECIAL_KEY(KEY_BACKSPACE))
        key = BACKSPACE_KEY;
    return (struct input){ .kind = INPUT_KEY, .key = key };
}

struct rect display_begin(void)
{
    attrset(A_NORMAL);
    erase();
    return (struct rect){ 0, 0, LINES, COLS };
}

void display_show(int row, int column)
{
    curs_set(row >= 0);
    move(MAX(row, 0), MIN(column, COLS - 1));
    refresh();
}

void display_repaint(void)
{
    clearok(curscr, TRUE);
}

bool display_was_ended(void)
{
    return ended_by;
}
