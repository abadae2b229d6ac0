/* A request that a keeper did not begin is sent again, to the keeper that follows it. */
#include "runner/box/client.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/mem.h"
#include "runner/box/folder.h"
#include "runner/box/keeper.h"
#include "runner/box/letter.h"
#include "runner/environment.h"
#include "runner/signals.h"
#include "store/json.h"

enum {
    AGAIN = 1,
    MAX_TRIES = 60,
    PAUSE_US = 5000, /* times the tries so far */
};

static int spawn(char *const *argv, int client_fd)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    pid_t pid;

    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, client_fd, BOX_KEEPER_CLIENT_FD);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

    int cause = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (!cause)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return -cause;
}

static int start_keeper(const struct box_call *call, struct error *err)
{
    char *argv[] = { "sandtape", BOX_KEEPER_COMMAND, (char *)call->name,
                     (char *)call->caller->scope, NULL };
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "make a socket pair");
    int rc = spawn(argv, ends[1]);

    close(ends[1]);
    if (rc == 0)
        return ends[0];
    close(ends[0]);
    return error_set(err, rc, "start the keeper of the box %s", call->name);
}

static void read_outcome(const json_t *reply, struct run_outcome *out)
{
    const char *citation = "";
    int status = RUN_INTERRUPTED, broke_limit = 0, by_key = 0, mid_line = 0;

    json_unpack((json_t *)reply, "{ss si si sb sb sb}", "citation", &citation, "status", &status,
                "exit_status", &out->exit_status, "broke_limit", &broke_limit, "interrupted_by_key",
                &by_key, "mid_line", &mid_line);
    snprintf(out->citation, sizeof(out->citation), "%s", citation);
    out->status = status;
    out->ending.broke_limit = broke_limit;
    out->ending.interrupted_by_key |= by_key;
    out->ending.interrupted_by_key &= out->exit_status == 128 + SIGINT;
    out->ending.mid_line = mid_line;
}

/* A command cannot be suspended, since the box would then wait for it. */
static void pass_signal(int fd, int signal_fd, struct run_outcome *out)
{
    uint8_t byte;

    if (read(signal_fd, &byte, 1) != 1)
        return;
    int signal = byte & ~SIGNAL_FROM_TERMINAL;

    out->ending.interrupted_by_key |= byte == (SIGINT | SIGNAL_FROM_TERMINAL);
    if (signal != SIGTSTP && signal != SIGCONT && signal != SIGWINCH)
        letter_send(fd, json_pack("{si}", "signal", signal), NULL);
}

static int converse(const struct box_call *call, int fd, int signal_fd, struct run_outcome *out,
                    struct error *err)
{
    struct pollfd sources[] = { { fd, POLLIN, 0 },
                                { signal_fd, POLLIN, 0 },
                                { call->cancel_fd ? *call->cancel_fd : -1, POLLIN, 0 } };
    int rc = letter_send(fd, json_incref(call->body), call->stdio);

    if (rc < 0 && rc != -EPIPE && rc != -ECONNRESET)
        return error_set(err, rc, "ask the box %s", call->name);
    for (;;) {
        AUTO(letter_free) struct letter reply = LETTER_INIT;

        if (poll(sources, COUNT_OF(sources), -1) < 0)
            continue;
        if (sources[1].revents)
            pass_signal(fd, signal_fd, out);
        if (sources[2].revents) {
            letter_send(fd, json_pack("{si}", "signal", SIGTERM), NULL);
            sources[2].fd = -1;
        }
        if (!sources[0].revents)
            continue;
        if (letter_receive(fd, 0, &reply) < 0)
            break;
        const char *id = json_string_value(json_object_get(reply.body, "started"));

        if (!id) {
            read_outcome(reply.body, out);
            return letter_error(reply.body, err);
        }
        snprintf(out->id, sizeof(out->id), "%s", id);
        if (call->started)
            call->started(call->context);
    }
    if (!out->id[0])
        return AGAIN;
    rc = error_fail(err, EIO, "the keeper of the box %s was killed", call->name);
    error_remedy(err,
                 "`sandtape show %s` has what was recorded. The box has the files that it "
                 "had before this command.",
                 out->id);
    return rc;
}

static int try_once(const struct box_call *call, int signal_fd, struct run_outcome *out,
                    struct error *err)
{
    AUTO(folder_close) struct box_folder folder = BOX_FOLDER_INIT;
    int rc = folder_open(call->caller, FOLDER_BOX, call->name, &folder, err);

    if (rc < 0 && !(rc == -EBADMSG && call->only_if_running))
        return rc;
    AUTO(fd_drop) int fd = folder_socket(&folder, false);

    if (fd < 0) {
        AUTO(fd_drop) int lock_fd = folder_lock(&folder);

        /* A keeper is starting or ending. */
        if (lock_fd < 0)
            return AGAIN;
        if (call->only_if_running)
            return 0;
        fd_drop(&lock_fd);
        fd = start_keeper(call, err);
    }
    return fd < 0 ? fd : converse(call, fd, signal_fd, out, err);
}

int box_call(const struct box_call *call, struct run_outcome *out, struct error *err)
{
    const struct box_caller *caller = call->caller;
    struct run_outcome unused;
    int signal_fd = call->passes_signals ? signals_catch(err) : -1;
    int rc = call->passes_signals && signal_fd < 0 ? signal_fd : AGAIN;

    out = out ?: &unused;
    *out = (struct run_outcome){ .status = RUN_INTERRUPTED, .exit_status = RUN_EXIT_FAILURE };
    signal(SIGPIPE, SIG_IGN);
    json_set_bytes(call->body, "principal",
                   span_of(caller->principal ?: store_owner(caller->store)->name));
    for (int tries = 0; rc == AGAIN && tries < MAX_TRIES; tries++) {
        if (tries)
            usleep((useconds_t)tries * PAUSE_US);
        rc = try_once(call, signal_fd, out, err);
    }
    if (call->passes_signals)
        signals_release();
    json_decref(call->body);
    return rc == AGAIN ? error_fail(err, EIO, "the box %s does not answer", call->name) : rc;
}

int box_exec(const struct box_caller *caller, const char *name, const struct run_request *request,
             struct run_outcome *out, struct error *err)
{
    int stdio[] = { request->stdio[0], request->stdio[1], request->stdio[2] };
    pid_t foreground = stdio[0] < 0 ? -1 : tcgetpgrp(stdio[0]);
    AUTO(buf_free) struct buf argv = { 0 };

    for (char *const *word = request->argv; *word; word++)
        buf_add(&argv, *word, strlen(*word) + 1);
    if (!argv.len) {
        *out = (struct run_outcome){ .status = RUN_INTERRUPTED, .exit_status = RUN_EXIT_FAILURE };
        return error_fail(err, EINVAL, "there is no command to run");
    }
    /* The keeper is in no session of this terminal, so nothing would stop it from reading. */
    if (foreground >= 0 && foreground != getpgrp())
        stdio[0] = -1;
    json_t *body =
        json_pack("{ss sb sO* sO* sI}", "op", "exec", "terminal",
                  request->allow_terminal && (foreground < 0 || stdio[0] >= 0), "labels",
                  request->labels, "details", request->details, "timeout_ms",
                  (json_int_t)(request->policy ? request->policy->limits[LIMIT_TIMEOUT].value : 0));

    json_set_list(body, "argv", buf_span(&argv));
    json_set_bytes(body, "id", span_of(request->id));
    json_set_bytes(
        body, "traceparent",
        span_of(request->traceparent ?: environment_get(request->environment, "TRACEPARENT")));
    if (environment_get(request->environment, "TERM"))
        json_set_bytes(body, "term", span_of(environment_get(request->environment, "TERM")));
    return box_call(&(struct box_call){ .caller = caller,
                                        .name = name,
                                        .body = body,
                                        .stdio = stdio,
                                        .passes_signals = request->own_process,
                                        .cancel_fd = &request->cancel_fd },
                    out, err);
}
