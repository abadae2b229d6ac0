/* A worker's report is a line for each change of state, then its result as JSON, without an end. */
#include "broker/mcp/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/units.h"
#include "runner/signals.h"

enum {
    CANCEL_FD = 3,
    REPORT_FD = 4,
    READ_BYTES = 64 * 1024,
};

void mcp_worker_say(const struct tool_call *call, const char *fmt, ...)
{
    char state[WORKER_STATE_SIZE];
    va_list args;

    va_start(args, fmt);
    vsnprintf(state, sizeof(state), fmt, args);
    va_end(args);
    dprintf(call->report_fd, "%s\n", state);
}

/* Holding another worker's pipe would keep it from being cancelled; the client's are not ours. */
static int keep_only(int cancel_fd, int report_fd)
{
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    cancel_fd = fcntl(cancel_fd, F_DUPFD, REPORT_FD + 1);
    report_fd = fcntl(report_fd, F_DUPFD, REPORT_FD + 1);
    if (null_fd < 0 || cancel_fd < 0 || report_fd < 0 || dup2(null_fd, STDIN_FILENO) < 0 ||
        dup2(null_fd, STDOUT_FILENO) < 0 || dup3(cancel_fd, CANCEL_FD, O_CLOEXEC) < 0 ||
        dup3(report_fd, REPORT_FD, O_CLOEXEC) < 0)
        return -errno;
    closefrom(REPORT_FD + 1);
    return 0;
}

static int work(const struct tool *tool, struct tool_call *call, int cancel_fd, int report_fd)
{
    AUTO(store_drop) struct store *store = NULL;
    AUTO(buf_free) struct buf text = { 0 };
    struct error err = { 0 };

    signals_release();
    /* A client that kills the server's whole group still leaves this process to seal the tape. */
    setsid();
    int rc = keep_only(cancel_fd, report_fd);

    if (rc < 0)
        return rc;
    call->cancel_fd = CANCEL_FD;
    call->report_fd = REPORT_FD;
    if ((rc = store_open(tool->starts_job, &store, &err)) == 0) {
        call->store = store;
        rc = tool->call(call, &err);
    }
    AUTO(json_drop) json_t *result = tool_result(call->result, call->block, rc < 0 ? &err : NULL);

    json_write(&text, result, false);
    return io_write_all(REPORT_FD, text.data, text.len);
}

int mcp_worker_start(struct mcp_worker *w, const struct tool *tool, struct tool_call *call,
                     struct error *err)
{
    int cancel[2] = { -1, -1 }, report[2] = { -1, -1 };
    pid_t pid = pipe2(cancel, O_CLOEXEC) < 0 || pipe2(report, O_CLOEXEC) < 0 ? -1 : fork();

    if (pid == 0)
        exit(work(tool, call, cancel[0], report[1]) < 0);
    fd_drop(&cancel[0]);
    fd_drop(&report[1]);
    if (pid < 0) {
        fd_drop(&cancel[1]);
        fd_drop(&report[0]);
        return error_set(err, errno, "start a process for the call");
    }
    *w = (struct mcp_worker){ .pid = pid,
                              .report_fd = report[0],
                              .cancel_fd = cancel[1],
                              .killable = !tool->starts_job,
                              .state = "working" };
    return 0;
}

void mcp_worker_cancel(struct mcp_worker *w)
{
    fd_drop(&w->cancel_fd);
    if (w->killable)
        kill(w->pid, SIGKILL);
}

static void take_states(struct mcp_worker *w)
{
    for (const char *end; w->report.data[0] != '{' && (end = strchr(w->report.data, '\n'));) {
        size_t len = (size_t)(end - w->report.data), left = w->report.len - len - 1;

        snprintf(w->state, sizeof(w->state), "%.*s", (int)len, w->report.data);
        memmove(w->report.data, end + 1, left);
        buf_resize(&w->report, left);
    }
}

static json_t *explain_silence(const struct mcp_worker *w, int status)
{
    struct error err = { 0 };

    if (w->cancel_fd < 0)
        error_format(&err, 0, "the call was cancelled");
    else
        error_format(&err, 0, "the process for this call ended%s%s without a result, while %s",
                     WIFSIGNALED(status) ? " by " : "",
                     WIFSIGNALED(status) ? format_signal(WTERMSIG(status)).text : "", w->state);
    return tool_result(NULL, NULL, &err);
}

json_t *mcp_worker_read(struct mcp_worker *w)
{
    char *room = buf_reserve(&w->report, READ_BYTES);
    ssize_t got = TEMP_FAILURE_RETRY(read(w->report_fd, room, READ_BYTES));
    int status = 0;

    if (got > 0) {
        buf_resize(&w->report, w->report.len + (size_t)got);
        take_states(w);
        return NULL;
    }
    fd_drop(&w->report_fd);
    TEMP_FAILURE_RETRY(waitpid(w->pid, &status, 0));
    json_t *result = json_loadb(w->report.data, w->report.len, JSON_ALLOW_NUL, NULL)
                         ?: explain_silence(w, status);

    fd_drop(&w->cancel_fd);
    buf_free(&w->report);
    w->pid = 0;
    return result;
}
