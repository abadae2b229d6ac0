/* The files of a moment are on the tape; only a command's environment takes a second run. */
#include "replay/rerun/moment.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/io.h"
#include "base/mem.h"
#include "replay/state.h"
#include "store/describe.h"

enum {
    MAX_ENVIRONMENT_BYTES = 8 << 20
};

static int status_of(const struct trail_process *p)
{
    return p->signal ? 128 + p->signal : p->exit_code;
}

static bool has_failed(const struct trail_process *p)
{
    return status_of(p) && p->signal != SIGPIPE && !p->outlived && p->exit_seq != UINT64_MAX;
}

/* A process's children as suspects: the last to end with its status, and the last to fail. */
struct suspects {
    uint32_t alike, last;
    uint64_t last_start_seq;
};

static uint32_t later_of(const struct trail *t, uint32_t one, uint32_t other)
{
    return trail_process(t, one)->exit_seq > trail_process(t, other)->exit_seq ? one : other;
}

/* A child is to blame if its status was passed on, or if nothing was started after it failed. */
static uint32_t find_culprit(const struct trail *t)
{
    AUTO(mem_drop) struct suspects *all = mem_alloc((t->process_count + 2) * sizeof(*all));
    uint32_t culprit = has_failed(trail_process(t, 1)), any = 0;

    for (uint32_t i = 2; i < t->process_count; i++) {
        const struct trail_process *p = &t->processes[i];
        struct suspects *s = &all[p->parent];

        s->last_start_seq = p->start_seq;
        if (!has_failed(p))
            continue;
        any = later_of(t, i, any);
        s->last = later_of(t, i, s->last);
        if (status_of(p) == status_of(trail_process(t, p->parent)))
            s->alike = later_of(t, i, s->alike);
    }
    for (culprit = culprit ?: any; culprit;) {
        const struct suspects *s = &all[culprit];
        uint32_t next = s->alike
                            ?: trail_process(t, s->last)->exit_seq > s->last_start_seq ? s->last
                                                                                       : 0;

        if (!next)
            break;
        culprit = next;
    }
    return culprit;
}

int moment_of_failure(const struct trail *t, uint64_t *seq, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    uint32_t culprit = find_culprit(t);
    struct event e;
    int rc = tape_events(t->tape, 1, &cursor, err);

    if (rc < 0)
        return rc;
    tape_cursor_only(cursor, EVENT_BIT(EV_PROCESS_CRASH));
    if ((rc = tape_next(cursor, &e, err)) < 0)
        return rc;
    if (rc > 0 || culprit || run_failed(tape_end(t->tape))) {
        *seq = rc > 0    ? e.seq
               : culprit ? t->processes[culprit].exit_seq
                         : tape_event_count(t->tape);
        return 0;
    }
    rc = error_fail(err, ENOENT, "no process of the run failed");
    error_remedy(err, "Name an event's number, as `sandtape events` shows them.");
    return rc;
}

struct search {
    struct tape *tape;
    struct moment *moment;
    uint32_t process;
    uint64_t exec_seq, execs_before; /* of the command that is looked for */
    struct error *err;
};

/* An event of no process, such as output, goes with the latest one that has a process. */
static int find_event(void *context, const struct event *e)
{
    struct search *s = context;
    struct buf line = { 0 };

    if (e->seq > s->moment->seq)
        return 1;
    s->process = e->process ?: s->process;
    if (e->seq < s->moment->seq)
        return 0;
    buf_printf(&line, "%s ", event_kind_text(e->kind).text);
    describe_event(&line, e, tape_start(s->tape)->workspace);
    s->moment->event = buf_take(&line);
    return 1;
}

/* The latest command of the process, or of the ancestor that it was forked from. */
static void find_command(struct search *s, const struct trail *t)
{
    uint64_t until = s->moment->seq, execs = 0;
    uint32_t process = s->process;

    for (size_t i = t->fact_count; i-- > 0;) {
        const struct fact *f = &t->facts[i];

        if (f->kind != FACT_COMMAND || f->seq > until)
            continue;
        while (process && f->seq < trail_process(t, process)->start_seq)
            process = trail_process(t, process)->parent;
        execs += s->exec_seq != 0;
        if (!s->exec_seq && f->process == process) {
            s->exec_seq = f->seq;
            s->moment->command = mem_strdup(f->subject);
        }
    }
    s->execs_before = execs;
}

static void count_exec(void *context, const struct log_entry *entry, struct span data)
{
    struct search *s = context;

    (void)data;
    if (entry->call == LOG_EXEC && !s->moment->stream && s->execs_before-- == 0)
        s->moment->stream = (uint32_t)entry->result;
}

static int find_exec(void *context, const struct event *e)
{
    struct search *s = context;
    struct span cwd = event_bytes(e, FIELD_CWD);

    if (e->seq == s->exec_seq && (path_is_plain(cwd) || span_is(cwd, "/"))) {
        free(s->moment->cwd);
        s->moment->cwd = mem_dup(cwd.data, cwd.len);
    }
    return e->kind == EV_REPLAY_INPUTS && s->moment->environment_unknown && !s->moment->stream
               ? original_read_log(s->tape, e, count_exec, s, s->err)
               : 0;
}

int moment_load(const struct original_run *original, const struct trail *t, uint64_t seq,
                struct moment *out, struct error *err)
{
    struct search s = { .tape = t->tape, .moment = out, .err = err };

    *out = (struct moment){ .seq = seq, .cwd = mem_strdup(original->cwd) };
    for (size_t i = 0; i < original->environment.count; i++)
        strlist_add(&out->environment, original->environment.items[i]);
    int rc = state_scan(t->tape, find_event, &s, err);

    if (rc < 0)
        return rc;
    find_command(&s, t);
    out->pid = trail_process(t, s.process)->pid;
    out->environment_unknown = s.execs_before > 0;
    return state_scan(t->tape, find_exec, &s, err);
}

struct lookout {
    uint32_t stream;
    int cancel_fd;
    bool seen;
    struct buf environment;
};

static void on_exec(void *context, uint32_t stream, pid_t tid)
{
    struct lookout *l = context;
    AUTO(mem_drop) char *path = mem_printf("/proc/%d/environ", tid);

    if (stream != l->stream || l->seen)
        return;
    l->seen = io_read_file(AT_FDCWD, path, MAX_ENVIRONMENT_BYTES, &l->environment) >= 0;
    eventfd_write(l->cancel_fd, 1);
}

int moment_fetch_environment(struct original_run *original, struct stage *start,
                             const struct stage_options *options, struct moment *m,
                             struct error *err)
{
    AUTO(fd_drop) int cancel_fd = eventfd(0, EFD_CLOEXEC);
    struct lookout lookout = { .stream = m->stream, .cancel_fd = cancel_fd };
    struct stage_options until = *options;
    struct performance performance;

    if (cancel_fd < 0)
        return error_set(err, errno, "make an eventfd");
    until.cancel_fd = cancel_fd;
    answers_watch_execs(original->answers, on_exec, &lookout);
    int rc = stage_replay(start, &until, &performance, err);

    answers_watch_execs(original->answers, NULL, NULL);
    if (rc == 0 && lookout.seen) {
        struct span rest = buf_span(&lookout.environment), variable;

        strlist_free(&m->environment);
        while (span_split(&rest, '\0', &variable))
            strlist_add(&m->environment, variable.data);
        m->environment_unknown = false;
    } else if (rc == 0 && performance.interrupted) {
        rc = error_fail(err, ECANCELED, "the replay was interrupted");
    }
    buf_free(&lookout.environment);
    return rc;
}

void moment_free(struct moment *m)
{
    free(m->event);
    free(m->command);
    free(m->cwd);
    strlist_free(&m->environment);
    *m = (struct moment){ 0 };
}
