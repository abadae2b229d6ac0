/* A pass over the events for an export. It holds the processes that are alive, and few others. */
#include "store/export/exporter.h"

#include "base/escape.h"
#include "base/mem.h"
#include "store/json.h"
#include "store/mask.h"

enum {
    FLUSH_BYTES = 64 * 1024,
    PROGRESS_EVENTS = 4096,
    MAX_COMMAND_BYTES = 32 * 1024,
};

static void actor_free(void *pointer)
{
    struct actor *actor = pointer;

    if (!actor)
        return;
    buf_free(&actor->path);
    buf_free(&actor->command);
    free(actor);
}

const struct actor *exporter_actor(const struct exporter *s, uint32_t process)
{
    return map_get(&s->actors, MAP_KEY(process));
}

void exporter_command(struct buf *out, struct span argv)
{
    AUTO(buf_free) struct buf masked = { 0 };

    mask_append(&masked, argv);
    escape_argv(out, span_from(buf_text(&masked), MIN(masked.len, MAX_COMMAND_BYTES)));
    buf_add_text(out, masked.len > MAX_COMMAND_BYTES ? " \u2026" : "");
}

static struct actor *meet(struct exporter *s, const struct event *e)
{
    struct actor *actor = map_get(&s->actors, MAP_KEY(e->process));

    if (actor || !e->process)
        return actor;
    const struct actor *parent = exporter_actor(s, (uint32_t)event_int(e, FIELD_PARENT));

    actor = mem_alloc(sizeof(*actor));
    *actor = (struct actor){ .process = e->process, .pid = e->pid, .since_ns = e->time_ns };
    if (parent) {
        buf_add_span(&actor->path, buf_span(&parent->path));
        buf_add_span(&actor->command, buf_span(&parent->command));
    }
    actor->exited = e->kind != EV_PROCESS_START && e->kind != EV_PROCESS_EXEC;
    map_put(&s->actors, MAP_KEY(e->process), actor);
    return actor;
}

static void follow(struct exporter *s, struct actor *actor, const struct event *e)
{
    if (e->kind == EV_PROCESS_EXEC && e->result == 0) {
        actor->since_ns = e->time_ns;
        buf_clear(&actor->path);
        buf_add_span(&actor->path, event_bytes(e, FIELD_PATH));
        buf_clear(&actor->command);
        exporter_command(&actor->command, event_bytes(e, FIELD_ARGV));
    } else if (e->kind == EV_PROCESS_EXIT) {
        uint32_t *oldest = &s->exits[s->exit_count++ % COUNT_OF(s->exits)];

        actor->exited = true;
        actor_free(map_remove(&s->actors, MAP_KEY(*oldest)));
        *oldest = e->process;
    }
}

int exporter_events(struct exporter *s, exporter_fn *visit, void *context, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    AUTO(buf_free) struct buf scratch = { 0 };
    struct event e;
    int rc = tape_events(s->job->tape, 1, &cursor, err);

    while (rc >= 0 && (rc = tape_next(cursor, &e, err)) > 0) {
        mask_event(&e, &scratch);
        struct actor *actor = meet(s, &e);

        visit(s, &e, actor, context);
        if (actor)
            follow(s, actor, &e);
        if (s->job->progress && e.seq % PROGRESS_EVENTS == 0)
            s->job->progress(s->job->context, e.seq, tape_event_count(s->job->tape));
        rc = exporter_flush(s, false, err);
    }
    return rc < 0 ? rc : exporter_flush(s, true, err);
}

int exporter_flush(struct exporter *s, bool all, struct error *err)
{
    if (s->text.len < (all ? 1 : FLUSH_BYTES))
        return 0;
    if (fwrite(s->text.data, 1, s->text.len, s->job->out) != s->text.len)
        return error_set(err, errno, "write the export");
    buf_clear(&s->text);
    return 0;
}

void exporter_free(struct exporter *s)
{
    buf_free(&s->text);
    map_clear(&s->actors, actor_free);
}

void exporter_member(struct buf *out, const char *name, struct span text)
{
    if (!text.data)
        return;
    buf_add_text(out, out->len && out->data[out->len - 1] == '{' ? "\"" : ",\"");
    buf_add_text(out, name);
    buf_add_text(out, "\":");
    json_write_string(out, text);
}
