/* Runs a program to its end and gathers what it says. */
#include "runner/microvm/helper.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/strlist.h"

enum {
    MAX_OUTPUT_BYTES = 64 << 20
};

char *helper_find(const char *name)
{
    static const char *const folders[] = { "/usr/local/bin", "/usr/bin", "/usr/sbin", "/bin",
                                           "/sbin" };

    if (name[0] == '/')
        return access(name, X_OK) == 0 ? mem_strdup(name) : NULL;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO(mem_drop) char *path = mem_printf("%s/%s", folders[i], name);

        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

static int spawn(const struct helper_call *call, const char *path, int out_fd, int complaint_fd)
{
    AUTO(strlist_free) struct strlist environment = { 0 };
    posix_spawn_file_actions_t actions;
    int status = 0;
    pid_t pid;

    strlist_add(&environment, "LC_ALL=C");
    if (call->variable)
        strlist_add(&environment, call->variable);
    for (char **variable = environ; *variable; variable++)
        strlist_add(&environment, *variable);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, out_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, complaint_fd, STDERR_FILENO);
    if (call->folder)
        posix_spawn_file_actions_addchdir_np(&actions, call->folder);
    int rc = -posix_spawn(&pid, path, &actions, NULL, (char *const *)call->argv, environment.items);

    posix_spawn_file_actions_destroy(&actions);
    if (rc == 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        rc = -errno;
    return rc < 0 ? rc : status;
}

static int read_back(int fd, struct buf *out)
{
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : io_read_all(fd, MAX_OUTPUT_BYTES, out);
}

int helper_run(const struct helper_call *call, struct buf *out, struct error *err)
{
    const char *name = call->argv[0];
    AUTO(mem_drop) char *path = helper_find(name);
    AUTO(fd_drop) int out_fd = memfd_create("output", MFD_CLOEXEC);
    AUTO(fd_drop) int complaint_fd = memfd_create("complaints", MFD_CLOEXEC);
    AUTO(buf_free) struct buf complaints = { 0 };
    struct span last = span_of("it failed without a word"), line;

    if (!path) {
        error_format(err, 0, "%s is not installed", name);
        if (call->package)
            error_remedy(err, "sudo apt-get install %s", call->package);
        return -ENOENT;
    }
    int rc = out_fd < 0 || complaint_fd < 0 ? -EMFILE : spawn(call, path, out_fd, complaint_fd);

    if (rc == 0 && out)
        rc = read_back(out_fd, out);
    if (rc <= 0)
        return rc < 0 ? error_set(err, rc, "run %s", name) : 0;
    read_back(complaint_fd, &complaints);
    for (struct span rest = buf_span(&complaints); span_split(&rest, '\n', &line);)
        last = line.len ? line : last;
    return error_fail(err, EIO, "%s: %.*s", name, SPAN_ARG(last));
}
