/* Makes the job's pipes and sets the inlet, outlets and terminal to work on them. */
#include "runner/streams.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/endpoint.h"
#include "runner/inlet.h"
#include "runner/outlet.h"

enum {
    STREAMS = 3,
    TERMINAL_OUTLET = 0, /* the others go by their descriptor's number */
};

struct streams {
    int caller[STREAMS];
    bool on_terminal[STREAMS];
    int job_fds[STREAMS];
    int own_fds[STREAMS];
    struct transcript *transcript;
    struct inlet *inlet;
    struct outlet *outlets[STREAMS];
    struct terminal *terminal;
};

bool streams_input_is_empty(int fd)
{
    struct stat st;

    return fd < 0 || (fstat(fd, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == makedev(1, 3));
}

static int make_pipe(struct streams *s, int number, struct error *err)
{
    bool input = number == STDIN_FILENO;
    int ends[2];

    /* Programs that search the folder when there is no input tell by the kind of file. */
    if (input && streams_input_is_empty(s->caller[number])) {
        s->job_fds[number] = open("/dev/null", O_RDONLY | O_CLOEXEC);
        return s->job_fds[number] < 0 ? error_set(err, errno, "open /dev/null") : 0;
    }
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "make a pipe for the job");
    s->job_fds[number] = ends[input ? 0 : 1];
    s->own_fds[number] = ends[input ? 1 : 0];
    if (fcntl(s->own_fds[number], F_SETFL, O_NONBLOCK) < 0)
        return error_set(err, errno, "set up a pipe for the job");
    return 0;
}

/* The job has one terminal, so a stream that leads to a second one gets a pipe. */
void streams_choose_terminal(const int caller[3], bool on_terminal[3])
{
    dev_t chosen = 0;

    for (int i = 0; i < STREAMS; i++) {
        struct stat st;

        if (!isatty(caller[i]) || fstat(caller[i], &st) < 0)
            continue;
        /* /dev/tty is another name for whichever it is. */
        dev_t device = st.st_rdev == makedev(5, 0) ? chosen : st.st_rdev;

        chosen = chosen ? chosen : device;
        on_terminal[i] = device == chosen;
    }
}

int streams_create(const int caller[3], bool allow_terminal, struct streams **out,
                   struct error *err)
{
    struct streams *s = mem_alloc(sizeof(*s));
    int rc = 0;

    for (int i = 0; i < STREAMS; i++) {
        s->caller[i] = caller[i];
        s->job_fds[i] = s->own_fds[i] = -1;
    }
    if (allow_terminal)
        streams_choose_terminal(caller, s->on_terminal);
    for (int i = 0; i < STREAMS && rc == 0; i++)
        rc = s->on_terminal[i] ? 0 : make_pipe(s, i, err);
    if (rc < 0)
        streams_free(s);
    else
        *out = s;
    return rc;
}

void streams_free(struct streams *s)
{
    if (!s)
        return;
    inlet_free(s->inlet);
    terminal_free(s->terminal);
    for (int i = 0; i < STREAMS; i++) {
        outlet_free(s->outlets[i]);
        fd_drop(&s->job_fds[i]);
        fd_drop(&s->own_fds[i]);
    }
    free(s);
}

int streams_job_fd(const struct streams *s, int number)
{
    return s->job_fds[number];
}

bool streams_use_terminal(const struct streams *s)
{
    return s->on_terminal[0] || s->on_terminal[1] || s->on_terminal[2];
}

static int first_terminal(const struct streams *s, const int order[STREAMS])
{
    for (int i = 0; i < STREAMS - 1; i++)
        if (s->on_terminal[order[i]])
            return s->caller[order[i]];
    return s->caller[order[STREAMS - 1]];
}

static json_t *describe_modes(const struct termios *modes)
{
    json_t *list = json_pack("[IIII]", (json_int_t)modes->c_iflag, (json_int_t)modes->c_oflag,
                             (json_int_t)modes->c_cflag, (json_int_t)modes->c_lflag);

    for (size_t i = 0; i <= VEOL2; i++)
        json_array_append_new(list, json_integer(modes->c_cc[i]));
    return list;
}

void streams_describe(const struct streams *s, json_t *details)
{
    struct endpoint terminal = { .fd = first_terminal(s, (const int[]){ 0, 1, 2 }),
                                 .kind = ENDPOINT_TERMINAL };
    json_t *kinds = json_array();
    struct termios modes;

    for (int i = 0; i < STREAMS; i++)
        json_array_append_new(kinds, json_string(s->on_terminal[i]    ? "terminal"
                                                 : s->own_fds[i] >= 0 ? "pipe"
                                                                      : "null"));
    json_object_set_new(details, "streams", kinds);
    if (streams_use_terminal(s) && !endpoint_in_background(&terminal) &&
        tcgetattr(terminal.fd, &modes) == 0 && (modes.c_lflag & ICANON))
        json_object_set_new(details, "terminal_modes", describe_modes(&modes));
}

static void start_terminal(struct streams *s, struct loop *loop, int master_fd)
{
    fcntl(master_fd, F_SETFL, fcntl(master_fd, F_GETFL) | O_NONBLOCK);
    s->terminal = terminal_new(loop, s->transcript,
                               &(struct terminal_spec){
                                   .caller_fd = first_terminal(s, (const int[]){ 0, 1, 2 }),
                                   .master_fd = master_fd,
                                   .is_stdin = s->on_terminal[STDIN_FILENO],
                                   .is_stdout = s->on_terminal[STDOUT_FILENO],
                               });
    s->outlets[TERMINAL_OUTLET] =
        outlet_new(loop, s->transcript,
                   &(struct outlet_spec){
                       .kind = s->on_terminal[STDOUT_FILENO] ? EV_IO_STDOUT : EV_IO_STDERR,
                       .source_fd = master_fd,
                       .terminal = true,
                       .destination_fd = first_terminal(s, (const int[]){ 1, 2, 0 }),
                       /* Echo must be off by the time a password prompt shows. */
                       .before_show = terminal_update,
                       .context = s->terminal,
                   });
}

void streams_start(struct streams *s, struct loop *loop, struct transcript *transcript,
                   int master_fd)
{
    s->transcript = transcript;
    if (streams_use_terminal(s))
        start_terminal(s, loop, master_fd);
    if (s->own_fds[0] >= 0)
        s->inlet = inlet_new(loop, transcript, s->caller[0],
                             (const int[]){ fd_take(&s->job_fds[0]), fd_take(&s->own_fds[0]) });
    for (int i = 0; i < STREAMS; i++) {
        fd_drop(&s->job_fds[i]);
        if (s->own_fds[i] >= 0)
            s->outlets[i] = outlet_new(loop, transcript,
                                       &(struct outlet_spec){
                                           .kind = i == STDOUT_FILENO ? EV_IO_STDOUT : EV_IO_STDERR,
                                           .source_fd = fd_take(&s->own_fds[i]),
                                           .destination_fd = s->caller[i],
                                       });
    }
}

struct terminal *streams_terminal(const struct streams *s)
{
    return s->terminal;
}

void streams_say(struct streams *s, const char *line)
{
    bool terminal = s->on_terminal[STDERR_FILENO];
    AUTO(mem_drop) char *text = mem_printf("%s%s\n", line, terminal ? "\r" : "");

    outlet_say(s->outlets[terminal ? TERMINAL_OUTLET : STDERR_FILENO], EV_IO_STDERR, span_of(text));
}

void streams_finish(struct streams *s)
{
    inlet_free(TAKE(s->inlet));
    for (int i = 0; i < STREAMS; i++)
        if (s->outlets[i])
            outlet_drain(s->outlets[i]);
    terminal_free(TAKE(s->terminal));
    transcript_flush(s->transcript);
}

bool streams_same_file(int one, int other)
{
    struct stat a, b;

    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool streams_mid_line(const struct streams *s)
{
    int64_t latest_ns = 0;
    bool result = false, mid_line = false;

    for (int i = 0; i < STREAMS; i++) {
        bool shares = i == TERMINAL_OUTLET
                          ? s->on_terminal[STDERR_FILENO]
                          : streams_same_file(s->caller[i], s->caller[STDERR_FILENO]);
        int64_t at_ns =
            shares && s->outlets[i] ? outlet_last_output_ns(s->outlets[i], &mid_line) : 0;

        if (at_ns > latest_ns) {
            latest_ns = at_ns;
            result = mid_line;
        }
    }
    return result;
}

size_t streams_pending_bytes(const struct streams *s)
{
    size_t total = 0;

    for (int i = 0; i < STREAMS; i++)
        total += s->outlets[i] ? outlet_pending_bytes(s->outlets[i]) : 0;
    return total;
}

int streams_check(const struct streams *s, struct error *err)
{
    static const char *const names[] = { "the terminal", "standard output", "standard error" };

    for (int i = 0; i < STREAMS; i++)
        if (s->outlets[i] && outlet_failure(s->outlets[i]))
            return error_set(err, outlet_failure(s->outlets[i]), "write to %s", names[i]);
    return 0;
}

int streams_source_fd(const struct streams *s, int number)
{
    return s->outlets[number] ? outlet_source_fd(s->outlets[number]) : -1;
}
