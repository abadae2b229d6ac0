/* See commands.h. The work is done by this same program, run with other arguments. */
#include "tui/commands.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/io.h"
#include "tui/display.h"
#include "tui/views.h"

enum {
    MAX_COMPARISON_BYTES = 4 << 20,
    STATUS_USAGE = 2,
    STATUS_COULD_NOT_START = 125,
};

struct comparison {
    struct buf text;
    char *first, *second;
};

/* With an `output_fd` the command gets no terminal. Gives its process ID. */
static pid_t start_self(const char *const *argv, int output_fd, struct error *err)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t pid = 0;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    if (output_fd >= 0) {
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&files, output_fd, STDERR_FILENO);
    }
    int rc = posix_spawn(&pid, "/proc/self/exe", &files, &attributes, (char **)argv, environ);

    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return rc ? error_set(err, rc, "start sandtape %s", argv[1]) : pid;
}

static int wait_for(pid_t pid)
{
    int status = 0;

    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
        if (display_was_ended())
            kill(pid, SIGTERM);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void wait_for_enter(void)
{
    char typed[256];

    fputs("\nPress Enter to go back.", stdout);
    fflush(stdout);
    tcflush(STDIN_FILENO, TCIFLUSH);
    if (!display_was_ended() && read(STDIN_FILENO, typed, sizeof(typed)) <= 0)
        fputc('\n', stdout);
}

/* What the command printed stays until it is read, unless it was a shell that the viewer left. */
static void run_in_terminal(struct ui *ui, const char *const *argv, bool interactive)
{
    struct error err;

    display_leave();
    pid_t pid = start_self(argv, -1, &err);
    int status = pid < 0 ? 0 : wait_for(pid);

    if (pid < 0)
        ui_say_error(ui, err.text);
    else if (!interactive || status == STATUS_USAGE || status == STATUS_COULD_NOT_START)
        wait_for_enter();
    display_return();
}

static void open_shell(struct ui *ui, const struct tape *t)
{
    uint64_t seq = ui->run ? ui->run->cursor : tape_event_count(t);
    AUTO(mem_drop) char *until = mem_printf("%llu", (unsigned long long)seq);

    run_in_terminal(
        ui,
        (const char *[]){ "sandtape", "replay", tape_path(t), "--until", until, "--shell", NULL },
        true);
}

static void add_comparison(struct buf *out, struct span text)
{
    struct span line;

    while (span_split(&text, '\n', &line)) {
        size_t indent = 0;

        while (indent < line.len && line.data[indent] == ' ')
            indent++;
        char first = indent < line.len ? line.data[indent] : ' ';

        buf_printf(out, " %s" HANG,
                   first == '-'   ? REMOVED
                   : first == '+' ? GOOD
                   : indent       ? PLAIN
                                  : BOLD);
        text_job(out, line);
        buf_add_char(out, '\n');
    }
}

static int compare(void *state, struct tape *t, struct error *err)
{
    struct comparison *c = state;
    AUTO(buf_free) struct buf output = { 0 };
    int ends[2];

    (void)t;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "make a pipe");
    pid_t pid = start_self((const char *[]){ "sandtape", "compare", c->first, c->second, NULL },
                           ends[1], err);

    close(ends[1]);
    int rc = pid < 0 ? 0 : io_read_all(ends[0], MAX_COMPARISON_BYTES, &output);

    close(ends[0]);
    if (pid < 0)
        return pid;
    wait_for(pid);
    add_comparison(&c->text, buf_span(&output));
    return rc < 0 ? error_set(err, rc, "read the comparison") : 0;
}

static void release_comparison(void *state)
{
    struct comparison *c = state;

    buf_free(&c->text);
    free(c->first);
    free(c->second);
}

/* The first use marks a run, and the second compares another with it. */
static void mark_or_compare(struct ui *ui, const struct tape *t)
{
    static const struct task_ops ops = { compare, release_comparison };
    struct buf title = { 0 };

    if (ui->marked_run && strcmp(ui->marked_run, tape_path(t)) == 0) {
        free(TAKE(ui->marked_run));
        buf_add_text(ui_say(ui), "The mark is off.");
    } else if (!ui->marked_run) {
        ui->marked_run = mem_strdup(tape_path(t));
        buf_add_text(ui_say(ui), "Marked. Select the run to compare it with, and press c again.");
        ui_close_run(ui);
    } else {
        struct comparison *c = mem_alloc(sizeof(*c));

        c->first = TAKE(ui->marked_run);
        c->second = mem_strdup(tape_path(t));
        buf_add_text(&title, BOLD "Comparison");
        ui_push(ui, pager_view_of_task(&title, task_start(ui->store, NULL, &ops, c)));
    }
}

static void cite(struct ui *ui, const struct tape *t)
{
    if (!tape_citation(t)) {
        buf_add_text(ui_say(ui), WARN "An unsealed tape has no citation.");
        return;
    }
    buf_add_text(ui_say(ui), BOLD);
    text_job(&ui->message, span_of(tape_citation(t)));
    if (ui->run && !ui->run->following)
        buf_printf(&ui->message, DIM "  event %u", ui->run->cursor);
}

bool commands_have(enum action action)
{
    return action == ACT_SHELL || action == ACT_REPLAY || action == ACT_COMPARE ||
           action == ACT_CITE;
}

bool commands_act(struct ui *ui, struct tape *t, enum action action)
{
    if (action == ACT_SHELL)
        open_shell(ui, t);
    else if (action == ACT_REPLAY)
        run_in_terminal(ui, (const char *[]){ "sandtape", "replay", tape_path(t), NULL }, false);
    else if (action == ACT_COMPARE)
        mark_or_compare(ui, t);
    else if (action == ACT_CITE)
        cite(ui, t);
    return commands_have(action);
}
