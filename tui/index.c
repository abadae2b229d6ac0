/* See index.h. Events are untrusted: no number in one is used before it is checked. */
#include "tui/index.h"

#include <signal.h>

#include "base/path.h"
#include "store/describe.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    /* Numbers are given out in order, but a process may show itself later than younger ones. */
    PROCESS_NUMBER_SLACK = 1 << 16,
};

static const enum event_field counter_fields[COUNTER_COUNT] = {
    FIELD_CPU_US,      FIELD_ANON_BYTES, FIELD_CACHE_BYTES, FIELD_READ_BYTES,
    FIELD_WRITE_BYTES, FIELD_DISK_BYTES, FIELD_PROCESSES,
};

static uint32_t name_hash(struct span path)
{
    struct span name = path_name(path);

    return (uint32_t)XXH3_64bits(name.data, name.len) | 1;
}

static bool is_known(const struct index *x, int64_t process)
{
    return process > 0 && (size_t)process < x->process_limit && x->processes[process].start_seq;
}

/* A parent is always older than its child, so the processes form a tree whatever the tape says. */
static void add_process(struct index *x, const struct event *e)
{
    int64_t claimed = e->kind == EV_PROCESS_START ? event_int(e, FIELD_PARENT) : 0;
    uint32_t number = is_known(x, claimed) ? (uint32_t)claimed : 0;

    while (x->process_limit <= e->process)
        (void)ARRAY_PUSH(x->processes, x->process_limit);
    struct process *parent = &x->processes[number];

    x->processes[e->process] = (struct process){
        .pid = e->pid,
        .parent = number,
        .start_seq = (uint32_t)e->seq,
        .exec_seq = parent->exec_seq,
    };
    if (parent->last_child)
        x->processes[parent->last_child].next_sibling = e->process;
    else
        parent->first_child = e->process;
    parent->last_child = e->process;
    x->process_count++;
}

static bool dumps_core(int64_t signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGILL ||
           signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS;
}

static void follow_process(struct index *x, const struct event *e, struct moment *moment)
{
    if (e->process == 0 || e->process > e->seq + PROCESS_NUMBER_SLACK)
        return;
    if (!is_known(x, e->process))
        add_process(x, e);
    struct process *p = &x->processes[e->process];
    bool exited = e->kind == EV_PROCESS_EXIT;

    if (e->kind == EV_PROCESS_EXEC && !e->result) {
        struct span script = argv_script(event_bytes(e, FIELD_ARGV));

        p->exec_seq = (uint32_t)e->seq;
        p->script = script.len ? name_hash(script) : 0;
    }
    if (exited)
        p->exit_seq = (uint32_t)e->seq;
    if (!p->crash_seq &&
        (e->kind == EV_PROCESS_CRASH || (exited && dumps_core(event_int(e, FIELD_SIGNAL))))) {
        p->crash_seq = (uint32_t)e->seq;
        seqs_add(&x->crashes, p->crash_seq);
    }
    moment->process = e->process;
    moment->exec_seq = p->exec_seq;
}

static void follow_file(struct index *x, const struct event *e, struct moment *moment)
{
    bool exec = e->kind == EV_PROCESS_EXEC, uses = exec || e->kind == EV_FILE_READ;
    struct span path = event_bytes(e, FIELD_PATH);
    bool routine = uses && path_is_routine(path, x->workspace);

    if (routine && event_int(e, FIELD_ORIGINAL))
        return;
    moment->file = file_index_add(&x->files, e, routine);
    if (!moment->file || e->kind == EV_FILE_ORIGINAL)
        return;
    struct file *file = &x->files.files[moment->file];
    uint32_t script = moment->process ? x->processes[moment->process].script : 0;

    if (!uses) {
        seqs_add(&x->writes, (uint32_t)e->seq);
    } else if (!file->ran_seq && x->files.states[file->latest].versions &&
               (exec || (script && script == name_hash(path)))) {
        file->ran_seq = (uint32_t)e->seq;
        seqs_add(&x->scripts, moment->file);
    }
}

static void add_sample(struct index *x, const struct event *e, int64_t time_ns)
{
    struct sample *sample = ARRAY_PUSH(x->samples, x->sample_count);

    sample->time_ns = time_ns;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        sample->values[i] = MAX(event_int(e, counter_fields[i]), 0);
}

static void sort_by_kind(struct index *x, const struct event *e, struct moment *moment)
{
    uint32_t seq = (uint32_t)e->seq;

    if (e->kind == EV_PROCESS_EXEC || (e->kind >= EV_FILE_READ && e->kind <= EV_DIR_DELETE)) {
        if (e->kind != EV_FILE_READ || !(moment->flags & IS_ROUTINE))
            follow_file(x, e, moment);
    } else if (e->kind == EV_NET_CLOSE || e->kind == EV_NET_CONTENT) {
        *ARRAY_PUSH(x->parts, x->part_count) =
            (struct net_part){ seq, (uint32_t)event_int(e, FIELD_CONNECTION),
                               (uint32_t)event_int(e, FIELD_EXCHANGE) };
    } else if (e->kind >= EV_NET_DNS && e->kind <= EV_SECRET_USE) {
        if (!(moment->flags & IS_ROUTINE))
            seqs_add(&x->network, seq);
    } else if (e->kind == EV_USAGE) {
        add_sample(x, e, moment->time_ns);
    } else if (e->kind == EV_LIMIT_HIT) {
        seqs_add(&x->limits, seq);
    } else if (e->kind == EV_RECORD_GAP) {
        seqs_add(&x->gaps, seq);
    } else if (e->kind == EV_PACKAGE_INSTALL) {
        seqs_add(&x->packages, seq);
    }
}

/* Programs learn what is there by trying it. The timeline shows that, but not as a failure. */
static bool is_probe(const struct event *e)
{
    return e->result == ENOENT || e->result == ENOTDIR || e->result == ENXIO ||
           e->result == EEXIST || e->result == ENOTEMPTY;
}

bool index_add(struct index *x, const struct event *e)
{
    if (e->seq <= x->count || e->seq > INDEX_MAX_EVENTS)
        return false;
    int64_t before_ns = index_moment(x, (uint32_t)x->count)->time_ns, time_ns;

    if (__builtin_sub_overflow(e->time_ns, x->started_ns, &time_ns) || time_ns < before_ns)
        time_ns = before_ns;
    while (x->count < e->seq)
        *ARRAY_PUSH(x->moments, x->count) = (struct moment){ before_ns, .flags = IS_ROUTINE };
    struct moment *moment = &x->moments[e->seq - 1];

    *moment = (struct moment){ MIN(time_ns, INT64_MAX / 4), .kind = MIN(e->kind, 255U) };
    if (event_is_denial(e)) {
        moment->flags = IS_DENIAL;
        seqs_add(&x->denials, (uint32_t)e->seq);
    } else if (event_is_routine(e, x->workspace)) {
        moment->flags = IS_ROUTINE;
    } else if (event_is_failure(e) && !is_probe(e)) {
        moment->flags = IS_FAILURE;
        seqs_add(&x->failures, (uint32_t)e->seq);
    }
    follow_process(x, e, moment);
    sort_by_kind(x, e, moment);
    return true;
}

void index_free(struct index *x)
{
    struct seqs *lists[] = { &x->failures, &x->denials, &x->writes,   &x->network, &x->crashes,
                             &x->limits,   &x->gaps,    &x->packages, &x->scripts };

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        seqs_free(lists[i]);
    file_index_free(&x->files);
    free(x->moments);
    free(x->processes);
    free(x->parts);
    free(x->samples);
}

const struct moment *index_moment(const struct index *x, uint32_t seq)
{
    static const struct moment none;

    return seq > 0 && seq <= x->count ? &x->moments[seq - 1] : &none;
}

uint32_t index_seq_at(const struct index *x, int64_t time_ns)
{
    size_t low = 0, high = x->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (x->moments[middle].time_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}
