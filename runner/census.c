/* Walks the job's /proc. Processes come and go meanwhile, so what cannot be read counts as zero. */
#include "runner/census.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/mem.h"
#include "runner/procfile.h"

enum {
    STAT_UTIME = 14, /* stime, cutime and cstime follow */
    STAT_CSTIME = 17,
};

static int64_t value_or_zero(const struct procfile *f, const char *key)
{
    int64_t value = procfile_value(f, key);

    return MAX(value, 0);
}

static int open_process(int proc_fd, int pid)
{
    char name[16];

    snprintf(name, sizeof(name), "%d", pid);
    return openat(proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int64_t cpu_us_of(int dir_fd)
{
    struct procfile stat;
    struct span word;
    int64_t ticks = 0;

    procfile_read(&stat, dir_fd, "stat");
    /* The second field is the process's name, which may hold anything. */
    struct span rest = span_of(strrchr(stat.text, ')'));

    for (int field = 2; field <= STAT_CSTIME && span_split(&rest, ' ', &word); field++)
        if (field >= STAT_UTIME)
            ticks += strtoll(word.data, NULL, 10);
    return ticks * 1000000 / sysconf(_SC_CLK_TCK);
}

static int64_t resident_bytes(const struct procfile *status)
{
    return 1024 * (value_or_zero(status, "RssAnon:") + value_or_zero(status, "RssShmem:"));
}

/* Once its first thread has ended, only the others show a process's memory. */
static int64_t resident_bytes_of_threads(int dir_fd)
{
    AUTO(procfile_folder_drop) DIR *dir = procfile_folder(dir_fd, "task");
    struct procfile status;

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        AUTO(mem_drop) char *name = mem_printf("%s/status", entry->d_name);

        if (procfile_read(&status, dirfd(dir), name) && resident_bytes(&status) > 0)
            return resident_bytes(&status);
    }
    return 0;
}

static void count_process(struct census *c, int dir_fd, int pid)
{
    struct procfile f;

    if (!procfile_read(&f, dir_fd, "status"))
        return;
    int64_t threads = value_or_zero(&f, "Threads:");
    struct census_member member = { pid, strstr(f.text, "\nState:\tT") != NULL,
                                    resident_bytes(&f) };

    if (member.memory_bytes == 0 && threads > 1)
        member.memory_bytes = resident_bytes_of_threads(dir_fd);
    *ARRAY_PUSH(c->members, c->count) = member;
    c->tasks += threads;
    c->memory_bytes += member.memory_bytes;
    procfile_read(&f, dir_fd, "io");
    c->read_bytes += value_or_zero(&f, "rchar:");
    c->write_bytes += value_or_zero(&f, "wchar:");
}

struct census census_take(int proc_fd)
{
    AUTO(procfile_folder_drop) DIR *dir = procfile_folder(proc_fd, ".");
    struct census c = { 0 };

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        int pid = isdigit((unsigned char)entry->d_name[0]) ? atoi(entry->d_name) : 0;
        AUTO(fd_drop) int fd = pid ? open_process(proc_fd, pid) : -1;

        if (fd < 0)
            continue;
        c.cpu_us += cpu_us_of(fd);
        if (pid != 1)
            count_process(&c, fd, pid);
    }
    return c;
}

void census_free(struct census *c)
{
    free(c->members);
    *c = (struct census){ 0 };
}

void census_apportion(struct census *c, int proc_fd)
{
    for (size_t i = 0; i < c->count; i++) {
        struct census_member *member = &c->members[i];
        AUTO(fd_drop) int fd = open_process(proc_fd, member->pid);
        struct procfile f;

        procfile_read(&f, fd, "smaps_rollup");
        if (fd >= 0 && procfile_value(&f, "Pss_Anon:") < 0)
            continue;
        int64_t share = 1024 * (value_or_zero(&f, "Pss_Anon:") + value_or_zero(&f, "Pss_Shmem:"));

        c->memory_bytes += share - member->memory_bytes;
        member->memory_bytes = share;
    }
}

bool census_signal(int proc_fd, const struct census_member *member, int signal)
{
    AUTO(fd_drop) int fd = open_process(proc_fd, member->pid);

    return fd >= 0 && syscall(SYS_pidfd_send_signal, fd, signal, NULL, 0) == 0;
}
