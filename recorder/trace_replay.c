/*
 * Serves recorded inputs to the job. Each call is really made, and its answer is then replaced;
 * so a replay is recorded like any run, with the answers that the job saw.
 */
#include <linux/stat.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/user.h>

#include "base/buf.h"
#include "base/mem.h"
#include "base/path.h"
#include "recorder/traced.h"

static void miss(struct tracer *t, const struct thread *thread, const char *what, struct span name)
{
    struct answers_report *report = answers_tally(t->replay->answers);

    if (report->missed++ == 0)
        snprintf(report->first_missed, sizeof(report->first_missed), "%s%s%.*s by process %u", what,
                 name.len ? " of " : "", (int)MIN(name.len, 160), name.len ? name.data : "",
                 thread->id.job_pid);
}

#define AS_NAME(name, ...) [__NR_##name] = #name,
static const char *const call_names[CALL_LIMIT] = { INPUT_CALLS(AS_NAME) };

struct likeness {
    uint32_t mode;
    int64_t size;
};

static struct likeness likeness_of(unsigned nr, struct span data)
{
    struct statx extended = { 0 };
    struct stat plain = { 0 };

    if (nr == __NR_statx && span_read(&data, &extended, sizeof(extended)))
        return (struct likeness){ extended.stx_mode, (int64_t)extended.stx_size };
    span_read(&data, &plain, sizeof(plain));
    return (struct likeness){ plain.st_mode, plain.st_size };
}

/* The recorded status replaces the real one only if both can be of the same file. */
static bool is_same_file(struct thread *thread, struct span recorded)
{
    struct record *r = &thread->call.record;
    const struct input_call *call = record_input_call(r->head.nr);

    tracee_read_data(&thread->call, &thread->id, record_arg(r, call->out), call->size);

    struct likeness real = likeness_of(r->head.nr, r->text[TEXT_DATA]);
    struct likeness was = likeness_of(r->head.nr, recorded);

    return (real.mode & S_IFMT) == (was.mode & S_IFMT) &&
           (!S_ISREG(real.mode) || real.size == was.size);
}

static bool find_answer(struct tracer *t, struct thread *thread, struct answer *out)
{
    struct answers *p = t->replay->answers;
    const struct record *r = &thread->call.record;
    const struct input_call *call = record_input_call(r->head.nr);
    __u32 number;
    struct span key = input_key(r, &number);

    if (call->kind == INPUT_STAT && answers_is_exempt(p, path_name(r->text[TEXT_NAME])))
        return false;
    if (answers_next(p, thread->place, SCOPE_PROCESS, r->head.nr, key, true, out))
        return true;
    /* Asked once more, most questions have the same answer. */
    if (call->room == NO || r->head.nr == __NR_sched_getaffinity)
        return answers_last(p, thread->place, r->head.nr, key, out);
    miss(t, thread, call_names[r->head.nr], call->fd == NO ? span_of("") : key);
    return false;
}

int64_t serve_answer(struct tracer *t, struct thread *thread, int64_t result)
{
    struct record *r = &thread->call.record;
    const struct input_call *call = record_input_call(r->head.nr);
    uint64_t out = record_arg(r, call->out);
    struct answer answer;

    if (result < 0 || input_is_echo(&thread->call.record))
        return result;
    if (call->kind == INPUT_CLOCK)
        return serve_clock(t, thread, result);
    if (!find_answer(t, thread, &answer) || answer.result < 0 ||
        (call->kind == INPUT_STAT && !is_same_file(thread, answer.data)))
        return result;
    bool fits = call->room == NO ? answer.data.len == (out ? call->size : 0)
                                 : answer.data.len <= record_arg(r, call->room) &&
                                       (uint64_t)answer.result == answer.data.len;

    if (!fits || !tracee_write_memory(thread->id.tid, out, answer.data.data, answer.data.len)) {
        miss(t, thread, call_names[r->head.nr], span_of(""));
        return result;
    }
    answers_tally(t->replay->answers)->served++;
    if (answer.result != result)
        ptrace(PTRACE_POKEUSER, thread->id.tid, offsetof(struct user, regs.rax), answer.result);
    return answer.result;
}

void serve_exec(struct tracer *t, struct thread *thread, struct span argv, uint64_t random_address)
{
    struct answers *p = t->replay->answers;
    struct hash key = input_exec_key(thread->call.record.text[TEXT_NAME2], argv);
    struct answers_place process = { thread->place.image, thread->place.image };
    struct answer answer;

    /* A parallel build may start its commands in another order, so each is known by its words. */
    if (!answers_next(p, process, SCOPE_RUN, LOG_EXEC, MAP_KEY(key), true, &answer) &&
        !answers_next(p, process, SCOPE_THREAD, LOG_EXEC, span_of(""), true, &answer)) {
        thread->place = (struct answers_place){ 0 };
        return miss(t, thread, "an exec", span_of(argv.data));
    }
    thread->place = (struct answers_place){ (uint32_t)answer.result, (uint32_t)answer.result };
    answers_note_exec(p, thread->place.stream, thread->id.tid);
    if (answer.data.len == WIRE_RANDOM_BYTES)
        tracee_write_memory(thread->id.tid, random_address, answer.data.data, answer.data.len);
}
