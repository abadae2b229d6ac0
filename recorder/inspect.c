/* The inspector, and what it says of programs. */
#include "base/cleanup.h"
#include "base/mem.h"
#include "recorder/inspect_elf.h"
#include "recorder/inspector.h"

struct inspector *inspector_new(struct sink *sink)
{
    struct inspector *in = mem_alloc(sizeof(*in));

    in->sink = sink;
    in->debug_folder = "/usr/lib/debug";
    return in;
}

void inspector_free(struct inspector *in)
{
    free(in);
}

void inspect_program(struct inspector *in, const struct event *cause, int fd, bool written)
{
    struct event e = { .kind = EV_PROGRAM_INFO,
                       .time_ns = cause->time_ns,
                       .process = cause->process,
                       .pid = cause->pid };
    struct elf_facts facts;

    if (!inspect_elf(fd, &facts))
        return;
    event_set_bytes(&e, FIELD_PATH, event_bytes(cause, FIELD_PATH));
    if (event_has(cause, FIELD_SHA256))
        event_set_bytes(&e, FIELD_SHA256, event_bytes(cause, FIELD_SHA256));
    event_set_text(&e, FIELD_BUILD_ID, facts.build_id[0] ? facts.build_id : NULL);
    event_set_text(&e, FIELD_INTERPRETER, facts.interpreter[0] ? facts.interpreter : NULL);
    event_set_flag(&e, FIELD_WRITTEN, written);
    sink_emit(in->sink, &e);
}
