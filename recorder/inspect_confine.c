/* Confines the unwinder before it looks at any file, in case a file takes it over. */
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "recorder/inspect_unwind.h"

#define MAX_EXTRA_DATA_BYTES (UINT64_C(1) << 30)

enum {
    NOBODY = 65534,
    MAX_CPU_SECONDS = 5,
};

static const int allowed_calls[] = {
    SCMP_SYS(read),       SCMP_SYS(pread64),     SCMP_SYS(lseek),   SCMP_SYS(close),
    SCMP_SYS(fstat),      SCMP_SYS(brk),         SCMP_SYS(mmap),    SCMP_SYS(munmap),
    SCMP_SYS(mremap),     SCMP_SYS(mprotect),    SCMP_SYS(madvise), SCMP_SYS(futex),
    SCMP_SYS(exit_group), SCMP_SYS(sigaltstack),
};

/* Calls that are allowed when one argument has this value. */
static const struct {
    int call;
    unsigned argument;
    uint64_t value;
} narrow_calls[] = {
    { SCMP_SYS(write), 0, STDOUT_FILENO },
    { SCMP_SYS(fcntl), 1, F_GETFD },
    { SCMP_SYS(newfstatat), 3, AT_EMPTY_PATH }, /* the C library's fstat */
};

static int lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
    return setrlimit(resource, &limit);
}

/* Memory is counted from what is mapped already, which under a sanitizer is terabytes. */
static int set_limits(struct error *err)
{
    AUTO(buf_free) struct buf status = { 0 };
    int rc = io_read_file(AT_FDCWD, "/proc/self/status", 65536, &status);
    const char *line = strstr(buf_text(&status), "VmData:");

    if (rc < 0 || !line)
        return error_set(err, rc, "read /proc/self/status");
    uint64_t data_bytes = strtoull(line + strlen("VmData:"), NULL, 10) * 1024;

    if (lower_limit(RLIMIT_DATA, data_bytes + MAX_EXTRA_DATA_BYTES) < 0 ||
        lower_limit(RLIMIT_CPU, MAX_CPU_SECONDS) < 0 || lower_limit(RLIMIT_CORE, 0) < 0)
        return error_set(err, errno, "set limits");
    return 0;
}

static int drop_privileges(struct error *err)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

    /* A user namespace that maps one user has no other to become, and refuses with EINVAL. */
    if (geteuid() == 0 && !(setresgid(NOBODY, NOBODY, NOBODY) < 0 && errno == EINVAL) &&
        (getegid() != NOBODY || setgroups(0, NULL) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0))
        return error_set(err, errno, "give up root");
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_set(err, errno, "drop capabilities");
    return 0;
}

static int load_filter(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int rc = filter ? 0 : -ENOMEM;

    for (size_t i = 0; i < COUNT_OF(allowed_calls) && rc == 0; i++)
        rc = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
    for (size_t i = 0; i < COUNT_OF(narrow_calls) && rc == 0; i++)
        rc = seccomp_rule_add(
            filter, SCMP_ACT_ALLOW, narrow_calls[i].call, 1,
            SCMP_CMP(narrow_calls[i].argument, SCMP_CMP_EQ, narrow_calls[i].value));
    if (rc == 0)
        rc = seccomp_load(filter);
    seccomp_release(filter);
    return rc < 0 ? error_set(err, rc, "load a seccomp filter") : 0;
}

int unwind_confine(struct error *err)
{
    int rc = set_limits(err);

    if (rc == 0)
        rc = drop_privileges(err);
    return rc < 0 ? rc : load_filter(err);
}
