/* Compiles the call table into a seccomp filter. */
#include "recorder/trace_filter.h"

#include <seccomp.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "recorder/record.h"

DEFINE_DROP(context_drop, scmp_filter_ctx, seccomp_release)

/* The conditions are those of call_matters, which would otherwise cost a stop to apply. */
static int add_rules(scmp_filter_ctx context, int nr, const struct call *call)
{
    uint32_t trace = SCMP_ACT_TRACE(0);
    int rc = 0;

    if (call->op == OP_MMAP)
        return seccomp_rule_add(
            context, trace, nr, 1,
            SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED));
    if (call->op == OP_SEND && call->data != NO)
        return seccomp_rule_add(context, trace, nr, 1, SCMP_A4(SCMP_CMP_NE, 0, 0));
    if (call->op != OP_DUP || call->value == NO)
        return seccomp_rule_add(context, trace, nr, 0);
    for (scmp_datum_t fd = 0; fd <= 2 && rc == 0; fd++)
        rc = seccomp_rule_add(context, trace, nr, 1, SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, fd));
    return rc;
}

/* A replay also chooses the IDs of new threads, and moves deadlines. */
static int add_replay_rules(scmp_filter_ctx context)
{
    static const int always[] = { __NR_clone,           __NR_fork,
                                  __NR_vfork,           __NR_clock_nanosleep,
                                  __NR_timerfd_settime, __NR_timer_settime };
    int rc =
        seccomp_rule_add(context, SCMP_ACT_TRACE(0), __NR_futex, 1, SCMP_A3(SCMP_CMP_NE, 0, 0));

    for (size_t i = 0; i < COUNT_OF(always) && rc == 0; i++)
        rc = seccomp_rule_add(context, SCMP_ACT_TRACE(0), always[i], 0);
    return rc;
}

int trace_filter_build(bool keeps_inputs, bool replays, struct sock_fprog *out, struct error *err)
{
    AUTO(context_drop) scmp_filter_ctx context = seccomp_init(SCMP_ACT_ALLOW);
    AUTO(fd_drop) int fd = memfd_create("filter", MFD_CLOEXEC);
    AUTO(buf_free) struct buf program = { 0 };

    if (!context || fd < 0)
        return error_set(err, errno, "prepare the ptrace sensor's filter");
    /* The sandbox's own filter denies and logs the other ABIs. */
    int rc = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);

    for (int nr = 0; nr < CALL_LIMIT && rc == 0; nr++) {
        const struct call *call = record_call((unsigned)nr);
        enum input_kind input = record_input_call((unsigned)nr)->kind;

        if (call->op != OP_NONE && call->op < OP_WRITE)
            rc = add_rules(context, nr, call);
        else if ((keeps_inputs && input != INPUT_NONE && input != INPUT_READ) ||
                 nr == __NR_sched_getaffinity || nr == __NR_sched_setaffinity)
            rc = seccomp_rule_add(context, SCMP_ACT_TRACE(0), nr, 0);
    }
    if (rc == 0 && replays)
        rc = add_replay_rules(context);
    if (rc == 0)
        rc = seccomp_export_bpf(context, fd);
    if (rc == 0)
        rc = lseek(fd, 0, SEEK_SET) < 0 ? -errno : io_read_all(fd, 1 << 16, &program);
    if (rc < 0)
        return error_set(err, rc, "compile the ptrace sensor's filter");
    out->len = (unsigned short)(program.len / sizeof(struct sock_filter));
    out->filter = (struct sock_filter *)buf_take(&program);
    return 0;
}
