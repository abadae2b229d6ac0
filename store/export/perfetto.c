/* Trace-event JSON, for Perfetto and chrome://tracing: a track for each process, and counters. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/path.h"
#include "store/describe.h"
#include "store/export/exporter.h"
#include "store/json.h"

/* The run's own track. In the sandbox this is init, which is not part of the job. */
#define RUN_PID 1

struct trace {
    int64_t started_ns;
    int64_t sample_ns, sample_cpu_us; /* of the last usage sample */
    struct buf name;
};

static void add_microseconds(struct buf *out, const char *member, int64_t from_ns, int64_t to_ns)
{
    uint64_t ns = to_ns > from_ns ? (uint64_t)to_ns - (uint64_t)from_ns : 0;

    buf_printf(out, ",\"%s\":%" PRIu64 ".%03u", member, ns / 1000, (unsigned)(ns % 1000));
}

/* Leaves the object open. */
static void open_record(struct buf *out, const struct trace *t, char phase, uint32_t pid,
                        int64_t time_ns, struct span name)
{
    buf_printf(out, ",\n{\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32, phase, pid, pid);
    add_microseconds(out, "ts", t->started_ns, time_ns);
    exporter_member(out, "name", name);
}

static struct span program_name(const struct actor *actor)
{
    return actor->path.len ? path_name(buf_span(&actor->path)) : span_of("(starting)");
}

/* One slice for each program that a process ran. Its last gives the track its name. */
static void add_slice(struct buf *out, const struct trace *t, const struct actor *actor,
                      int64_t end_ns, bool last)
{
    open_record(out, t, 'X', actor->pid, actor->since_ns, program_name(actor));
    add_microseconds(out, "dur", actor->since_ns, end_ns);
    buf_add_text(out, ",\"cat\":\"process\",\"args\":{");
    exporter_member(out, "command", buf_span(&actor->command));
    buf_add_text(out, "}}");
    for (int i = 0; last && i < 2; i++) {
        open_record(out, t, 'M', actor->pid, t->started_ns,
                    span_of(i ? "thread_name" : "process_name"));
        buf_add_text(out, ",\"args\":{");
        exporter_member(out, "name", program_name(actor));
        buf_add_text(out, "}}");
    }
}

static void add_counters(struct buf *out, struct trace *t, const struct event *e)
{
    static const struct {
        const char *track;
        enum event_field field;
    } counters[] = {
        { "memory", FIELD_ANON_BYTES }, { "memory", FIELD_CACHE_BYTES }, { "io", FIELD_READ_BYTES },
        { "io", FIELD_WRITE_BYTES },    { "disk", FIELD_DISK_BYTES },    { "job", FIELD_PROCESSES },
    };
    int64_t cpu_us = event_int(e, FIELD_CPU_US);

    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        if (!event_has(e, counters[i].field))
            continue;
        open_record(out, t, 'C', RUN_PID, e->time_ns, span_of(counters[i].track));
        buf_printf(out, ",\"args\":{\"%s\":%" PRId64 "}}", event_field_name(counters[i].field),
                   event_int(e, counters[i].field));
    }
    if (e->time_ns <= t->sample_ns)
        return;
    /* The rate holds for the interval that this sample ends. */
    open_record(out, t, 'C', RUN_PID, t->sample_ns, span_of("cpu"));
    buf_printf(out, ",\"args\":{\"percent\":%.1f}}",
               1e5 * ((double)cpu_us - (double)t->sample_cpu_us) /
                   (double)((uint64_t)e->time_ns - (uint64_t)t->sample_ns));
    t->sample_ns = e->time_ns;
    t->sample_cpu_us = cpu_us;
}

static void add_event(struct exporter *s, const struct event *e, const struct actor *actor,
                      void *context)
{
    struct trace *t = context;
    struct span subject = event_has(e, FIELD_PATH) ? path_name(event_bytes(e, FIELD_PATH))
                                                   : event_bytes(e, FIELD_HOST);

    if (e->kind == EV_USAGE) {
        add_counters(&s->text, t, e);
        return;
    }
    if (actor && !actor->exited &&
        (e->kind == EV_PROCESS_EXIT || (e->kind == EV_PROCESS_EXEC && e->result == 0)))
        add_slice(&s->text, t, actor, e->time_ns, e->kind == EV_PROCESS_EXIT);
    buf_clear(&t->name);
    buf_printf(&t->name, "%s%s%.*s", event_kind_text(e->kind).text, subject.len ? " " : "",
               SPAN_ARG(subject));
    open_record(&s->text, t, 'i', actor ? e->pid : RUN_PID, e->time_ns, buf_span(&t->name));
    buf_printf(&s->text,
               ",\"s\":\"t\",\"cat\":\"%.*s\",\"args\":", (int)strcspn(t->name.data, ". "),
               t->name.data);
    event_write_json(&s->text, e);
    buf_add_char(&s->text, '}');
}

int export_perfetto(const struct export_job *job, struct error *err)
{
    AUTO(exporter_free) struct exporter s = { .job = job };
    const struct run_start *start = tape_start(job->tape);
    int64_t end_ns = (int64_t)((uint64_t)start->started_ns + (uint64_t)tape_span_ns(job->tape));
    struct trace t = { .started_ns = start->started_ns, .sample_ns = start->started_ns };

    buf_printf(&s.text,
               "{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"ts\":0,"
               "\"name\":\"process_name\",\"args\":{\"name\":\"run %s\"}}",
               RUN_PID, RUN_PID, start->id);
    exporter_command(&t.name, buf_span(&start->argv));
    open_record(&s.text, &t, 'X', RUN_PID, start->started_ns, buf_span(&t.name));
    add_microseconds(&s.text, "dur", start->started_ns, end_ns);
    buf_add_text(&s.text, ",\"cat\":\"run\",\"args\":{");
    exporter_member(&s.text, "status", span_of(run_status_name(tape_end(job->tape)->status)));
    exporter_member(&s.text, "principal", span_of(start->principal));
    exporter_member(&s.text, "citation", span_of(tape_citation(job->tape)));
    buf_add_text(&s.text, "}}");
    int rc = exporter_events(&s, add_event, &t, err);

    for (struct map_iter it = { 0 }; map_next(&s.actors, &it);)
        if (!((const struct actor *)it.value)->exited)
            add_slice(&s.text, &t, it.value, end_ns, true);
    buf_add_text(&s.text, "\n],\"displayTimeUnit\":\"ms\"}\n");
    buf_free(&t.name);
    return rc < 0 ? rc : exporter_flush(&s, true, err);
}
