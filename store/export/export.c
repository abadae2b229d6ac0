/* The list of formats, and the two that are the events themselves. */
#include <inttypes.h>

#include "base/units.h"
#include "store/describe.h"
#include "store/export/exporter.h"
#include "store/json.h"
#include "store/query/cell.h"

const struct export_format export_formats[] = {
    { "jsonl", ".jsonl", false, export_jsonl },
    { "csv", ".csv", false, export_csv },
    { "ocsf", ".ocsf.jsonl", false, export_ocsf },
    { "in-toto", ".intoto.jsonl", false, export_intoto },
    { "perfetto", ".trace.json", false, export_perfetto },
    { "asciicast", ".cast", false, export_asciicast },
    { "html", ".html", true, export_html },
    { 0 },
};

static void add_json_line(struct exporter *s, const struct event *e, const struct actor *actor,
                          void *context)
{
    (void)actor, (void)context;
    event_write_json(&s->text, e);
    buf_resize(&s->text, s->text.len - 1);
    exporter_member(&s->text, "run_id", span_of(tape_start(s->job->tape)->id));
    buf_add_text(&s->text, "}\n");
}

int export_jsonl(const struct export_job *job, struct error *err)
{
    AUTO(exporter_free) struct exporter s = { .job = job };

    return exporter_events(&s, add_json_line, NULL, err);
}

static void add_csv_row(struct exporter *s, const struct event *e, const struct actor *actor,
                        void *context)
{
    const struct event_value *values[EVENT_FIELD_LIMIT] = { 0 };
    struct buf *cell = context;

    buf_printf(&s->text, "%s,%" PRIu64 ",%s,%s,%s,", tape_start(s->job->tape)->id, e->seq,
               format_time(e->time_ns).text, event_kind_text(e->kind).text,
               format_errno(e->result).text);
    if (actor) {
        buf_printf(&s->text, "%" PRIu32 ",%" PRIu32 ",", e->pid, e->process);
        cell_csv(&s->text, buf_span(&actor->path));
    } else {
        buf_add_text(&s->text, ",,");
    }
    for (unsigned i = 0; i < e->count; i++)
        if (event_field_name(e->values[i].field))
            values[e->values[i].field] = &e->values[i];
    for (unsigned field = 0; field < EVENT_FIELD_LIMIT; field++) {
        if (event_field_name(field))
            buf_add_char(&s->text, ',');
        if (values[field] && cell_is_number(field)) {
            buf_printf(&s->text, "%" PRId64, values[field]->number);
        } else if (values[field]) {
            buf_clear(cell);
            cell_text(cell, values[field]);
            cell_csv(&s->text, buf_span(cell));
        }
    }
    buf_add_char(&s->text, '\n');
}

int export_csv(const struct export_job *job, struct error *err)
{
    AUTO(exporter_free) struct exporter s = { .job = job };
    AUTO(buf_free) struct buf cell = { 0 };

    buf_add_text(&s.text, "run_id,seq,time,kind,result,pid,process,program");
    for (unsigned field = 0; field < EVENT_FIELD_LIMIT; field++)
        if (event_field_name(field))
            buf_printf(&s.text, ",%s", event_field_name(field));
    buf_add_char(&s.text, '\n');
    return exporter_events(&s, add_csv_row, &cell, err);
}
