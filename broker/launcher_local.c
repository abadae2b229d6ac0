/*
 * Each job gets a fresh `sandtape serve-job`, which shares no memory with the broker. One is
 * always started ahead, so that a job does not wait for the program to load.
 */
#include "broker/launcher.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/queue.h>
#include <sys/wait.h>

#include "base/mem.h"
#include "broker/log.h"
#include "broker/worker.h"
#include "store/json.h"

enum {
    LOCK_TRIES = 3000, /* 10 ms apart */
    MAX_REPORT_BYTES = 16 << 20,
};

struct worker {
    struct local_launcher *owner;
    pid_t pid;
    struct bufferevent *channel; /* NULL once it is closed */
    char id[RUN_ID_LEN + 1];     /* empty for the spare, and once it has reported */
    bool reaped;
    LIST_ENTRY(worker) link;
};

struct local_launcher {
    struct launcher launcher;
    struct event_base *base;
    struct event *child_ended, *replenish;
    int lock_fd; /* which every worker holds too */
    int desk_fd;
    struct worker *spare;
    LIST_HEAD(, worker) workers;
};

static void report(struct worker *w, const json_t *value)
{
    struct launcher *l = &w->owner->launcher;
    char id[RUN_ID_LEN + 1];

    memcpy(id, w->id, sizeof(id));
    w->id[0] = '\0';
    if (id[0])
        l->on_report(l->context, id, value);
}

/* A worker counts as lost only when it is wholly gone, and can no longer write its tape. */
static void settle(struct worker *w)
{
    if (w->owner->spare == w)
        w->owner->spare = NULL;
    if (w->channel || !w->reaped)
        return;
    LIST_REMOVE(w, link);
    report(w, NULL);
    free(w);
}

static void on_closed(struct bufferevent *channel, short what, void *context)
{
    struct worker *w = context;

    (void)what;
    bufferevent_free(channel);
    w->channel = NULL;
    settle(w);
}

static void on_readable(struct bufferevent *channel, void *context)
{
    struct evbuffer *input = bufferevent_get_input(channel);
    size_t len = 0;
    AUTO(mem_drop) char *line = evbuffer_readln(input, &len, EVBUFFER_EOL_LF);
    AUTO(json_drop) json_t *value = line ? json_loadb(line, len, 0, NULL) : NULL;

    if (value)
        report(context, value);
    else if (line || evbuffer_get_length(input) > MAX_REPORT_BYTES)
        on_closed(channel, 0, context);
}

static void on_child_ended(int signal, short what, void *context)
{
    struct local_launcher *l = context;
    int status;

    (void)signal, (void)what;
    for (struct worker *w = LIST_FIRST(&l->workers), *next; w; w = next) {
        next = LIST_NEXT(w, link);
        if (w->reaped || waitpid(w->pid, &status, WNOHANG) != w->pid)
            continue;
        if (WIFSIGNALED(status) && w->id[0])
            log_line("the worker of job %s was ended by SIG%s", w->id,
                     sigabbrev_np(WTERMSIG(status)) ?: "RT");
        w->reaped = true;
        settle(w);
    }
}

/* In a session of its own, so that Ctrl-C at the broker's terminal leaves it to the broker. */
static int spawn(const struct local_launcher *l, int channel_fd, pid_t *pid)
{
    char *argv[] = { "sandtape", WORKER_COMMAND, NULL };
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel_fd, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, l->lock_fd, WORKER_LOCK_FD);
    if (l->desk_fd >= 0)
        posix_spawn_file_actions_adddup2(&actions, l->desk_fd, WORKER_DESK_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_DESK_FD + (l->desk_fd >= 0));
    int failure = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static int make_spare(struct local_launcher *l, struct error *err)
{
    int fds[2];
    pid_t pid;

    if (l->spare)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_set(err, errno, "make a channel to a worker");
    AUTO(fd_drop) int ours = fds[0];
    AUTO(fd_drop) int theirs = fds[1];
    int failure = spawn(l, theirs, &pid);

    if (failure)
        return error_set(err, failure, "start a worker");
    struct worker *w = l->spare = mem_alloc(sizeof(*w));

    evutil_make_socket_nonblocking(ours);
    w->owner = l;
    w->pid = pid;
    w->channel = bufferevent_socket_new(l->base, fd_take(&ours), BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(w->channel, on_readable, NULL, on_closed, w);
    bufferevent_enable(w->channel, EV_READ);
    LIST_INSERT_HEAD(&l->workers, w, link);
    return 0;
}

static void on_replenish(int fd, short what, void *context)
{
    (void)fd, (void)what;
    make_spare(context, NULL); /* the next start tries again, and says why not */
}

static int start(struct launcher *launcher, const char *id, const json_t *order, struct error *err)
{
    struct local_launcher *l = (struct local_launcher *)launcher;
    int rc = make_spare(l, err);

    if (rc < 0)
        return rc;
    struct worker *w = TAKE(l->spare);
    AUTO(mem_drop) char *text = json_dumps(order, JSON_COMPACT);

    snprintf(w->id, sizeof(w->id), "%s", id);
    evbuffer_add_printf(bufferevent_get_output(w->channel), "%010zu%s", strlen(text), text);
    evtimer_add(l->replenish, &(struct timeval){ .tv_usec = 1000 });
    return 0;
}

static void cancel(struct launcher *launcher, const char *id)
{
    struct worker *w;

    LIST_FOREACH(w, &((struct local_launcher *)launcher)->workers, link)
    if (w->channel && strcmp(w->id, id) == 0)
        bufferevent_write(w->channel, "\n", 1);
}

static void release(struct launcher *launcher)
{
    struct local_launcher *l = (struct local_launcher *)launcher;

    for (struct worker *w; (w = LIST_FIRST(&l->workers)); free(w)) {
        LIST_REMOVE(w, link);
        if (w->channel) {
            shutdown(bufferevent_getfd(w->channel), SHUT_RDWR);
            bufferevent_free(w->channel);
        }
        if (!w->reaped)
            waitpid(w->pid, NULL, 0);
    }
    event_free(l->child_ended);
    event_free(l->replenish);
    close(l->lock_fd);
    free(l);
}

static int await_earlier_workers(struct store *store, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, "broker/workers.lock");
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return store_error(store, errno, err);
    for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK || tries == LOCK_TRIES)
            return error_set(err, errno, "wait for an earlier broker's workers, which hold %s",
                             path);
        usleep(10 * 1000);
    }
    return fd_take(&fd);
}

int local_launcher_open(const struct launcher_site *site, int desk_fd, struct launcher **out,
                        struct error *err)
{
    static const struct launcher_ops ops = { start, cancel, release };
    int lock_fd = await_earlier_workers(site->store, err);

    if (lock_fd < 0)
        return lock_fd;
    struct local_launcher *l = mem_alloc(sizeof(*l));

    l->launcher.ops = &ops;
    l->base = site->base;
    l->desk_fd = desk_fd;
    l->lock_fd = lock_fd;
    l->child_ended = evsignal_new(l->base, SIGCHLD, on_child_ended, l);
    l->replenish = evtimer_new(l->base, on_replenish, l);
    evsignal_add(l->child_ended, NULL);
    make_spare(l, NULL);
    *out = &l->launcher;
    return 0;
}
