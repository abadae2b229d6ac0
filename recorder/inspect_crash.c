/* Starts the unwinder for one crash, and trusts neither its output nor that it ends. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "recorder/inspect_elf.h"
#include "recorder/inspect_unwind.h"
#include "recorder/inspector.h"

#define CRASH_BUDGET_NS (15 * NS_PER_S)
#define RUN_BUDGET_NS (60 * NS_PER_S) /* a fuzzer crashes all day */

/* The name is made of hexadecimal digits alone, so the file cannot steer it elsewhere. */
static int open_debug_file(const struct inspector *in, int fd)
{
    struct elf_facts facts;

    if (!inspect_elf(fd, &facts) || strlen(facts.build_id) <= 2)
        return -1;
    AUTO(mem_drop)
    char *path = mem_printf("%s/.build-id/%.2s/%s.debug", in->debug_folder, facts.build_id,
                            facts.build_id + 2);

    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int write_request(int fd, const struct crash_snapshot *crash,
                         const struct unwind_module *modules, size_t count)
{
    struct unwind_request request = { .stack_start = crash->stack_start, .module_count = count };

    memcpy(request.registers, crash->registers, sizeof(request.registers));
    int rc = io_write_all(fd, &request, sizeof(request));

    if (rc == 0)
        rc = io_write_all(fd, modules, count * sizeof(*modules));
    if (rc == 0)
        rc = io_write_all(fd, crash->stack.data, MIN(crash->stack.len, UNWIND_MAX_STACK_BYTES));
    return rc == 0 && lseek(fd, 0, SEEK_SET) < 0 ? -errno : rc;
}

/* A fresh program with no variables: a fork would carry the signing key and the secrets. */
static int spawn(int request_fd, int output_fd, const struct unwind_module *modules, size_t count,
                 pid_t *pid)
{
    char *argv[] = { "sandtape", UNWIND_COMMAND, NULL }, *envp[] = { NULL };
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, request_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    /* Duplicating a descriptor onto itself keeps it open across exec. */
    for (size_t i = 0; i < count; i++) {
        posix_spawn_file_actions_adddup2(&actions, modules[i].fd, modules[i].fd);
        if (modules[i].debug_fd >= 0)
            posix_spawn_file_actions_adddup2(&actions, modules[i].debug_fd, modules[i].debug_fd);
    }
    int rc = posix_spawn(pid, "/proc/self/exe", &actions, NULL, argv, envp);

    posix_spawn_file_actions_destroy(&actions);
    return -rc;
}

/* Reads to the end, then reaps; gives NULL, or why the backtrace is cut short. */
static const char *collect(pid_t pid, int fd, struct buf *out)
{
    int64_t deadline_ns = clock_monotonic_ns() + CRASH_BUDGET_NS;
    const char *trouble = NULL;
    int status = 0;

    for (ssize_t got = 1; got != 0 && !trouble;) {
        struct pollfd watch = { .fd = fd, .events = POLLIN };
        int64_t left_ms = (deadline_ns - clock_monotonic_ns()) / NS_PER_MS;

        if (left_ms <= 0)
            trouble = "unwinding took too long";
        else if (out->len > UNWIND_MAX_OUTPUT_BYTES)
            trouble = "it is too long";
        else if (poll(&watch, 1, (int)left_ms) > 0 &&
                 (got = read(fd, buf_reserve(out, BUFSIZ), BUFSIZ)) > 0)
            buf_resize(out, out->len + got);
    }
    /* One that is exiting keeps its status; one that only closed its output must not linger. */
    kill(pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!trouble && status != 0)
        trouble = "a mapped file is damaged or too large";
    return trouble;
}

static const char *run_unwinder(const struct crash_snapshot *crash,
                                const struct unwind_module *modules, size_t count, struct buf *out)
{
    AUTO(fd_drop) int request_fd = memfd_create("crash", MFD_CLOEXEC);
    int ends[2];
    pid_t pid;

    if (request_fd < 0 || write_request(request_fd, crash, modules, count) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return "the unwinder could not be started";
    AUTO(fd_drop) int read_fd = ends[0];
    int rc = spawn(request_fd, ends[1], modules, count, &pid);

    close(ends[1]);
    return rc < 0 ? "the unwinder could not be started" : collect(pid, read_fd, out);
}

static const char *unwind(struct inspector *in, const struct crash_snapshot *crash, struct buf *out)
{
    size_t limit = MIN(crash->module_count, UNWIND_MAX_MODULES), count = 0;
    AUTO(mem_drop) struct unwind_module *modules = mem_alloc(limit * sizeof(*modules));
    int64_t started_ns = clock_monotonic_ns();

    if (in->unwinding_ns > RUN_BUDGET_NS)
        return "this run has used up its time for backtraces";
    for (size_t i = 0; i < limit; i++) {
        const struct crash_module *from = &crash->modules[i];

        if (from->fd < 0)
            continue;
        struct unwind_module *m = &modules[count++];

        m->start = from->start;
        m->offset = from->offset;
        m->fd = from->fd;
        m->debug_fd = open_debug_file(in, from->fd);
        snprintf(m->name, sizeof(m->name), "%.*s", SPAN_ARG(path_name(span_of(from->path))));
    }
    const char *trouble = run_unwinder(crash, modules, count, out);

    for (size_t i = 0; i < count; i++)
        fd_drop(&modules[i].debug_fd);
    in->unwinding_ns += clock_monotonic_ns() - started_ns;
    return trouble;
}

void inspect_crash(struct inspector *in, const struct crash_snapshot *crash, struct buf *frames)
{
    AUTO(buf_free) struct buf output = { 0 };
    const char *trouble = unwind(in, crash, &output);
    const char *last = output.len ? memrchr(output.data, '\0', output.len) : NULL;

    if (last)
        buf_add(frames, output.data, (size_t)(last + 1 - output.data));
    else
        buf_printf(frames, "?? (0x%" PRIx64 ")%c", crash->registers[UNWIND_PC], 0);
    if (trouble)
        buf_printf(frames, "(the backtrace is cut short: %s)%c", trouble, 0);
}
