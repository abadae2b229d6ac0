/* The result object, and what `show` and `ls` add to it. All of it is masked. */
#include "store/summary.h"

#include "base/clock.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/json.h"
#include "store/mask.h"

enum {
    RESULT_SCHEMA = 1
};

static void set_text(json_t *object, const char *key, const char *text)
{
    json_set_masked(object, key, span_of(text));
}

static void set_flag(json_t *object, const char *key, bool on)
{
    json_object_set_new(object, key, json_boolean(on));
}

static void set_int_if(json_t *object, const char *key, bool present, int64_t number)
{
    json_object_set_new(object, key, present ? json_integer(number) : json_null());
}

static void set_copy(json_t *object, const char *key, const json_t *value, json_t *otherwise)
{
    json_t *copy = value ? json_deep_copy(value) : json_incref(otherwise);

    mask_json(copy);
    json_object_set_new(object, key, copy);
    json_decref(otherwise);
}

static json_t *add_member(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
    return value;
}

static json_t *add_item(json_t *list)
{
    json_t *item = json_object();

    json_array_append_new(list, item);
    return item;
}

static json_t *run_object(struct tape *t, const struct summary_counts *counts)
{
    const struct run_start *start = tape_start(t);
    const struct run_end *end = tape_end(t);
    json_t *object = json_object();

    json_set_int(object, "schema", RESULT_SCHEMA);
    json_set_bytes(object, "id", span_of(start->id));
    json_set_bytes(object, "citation", span_of(tape_citation(t)));
    json_set_bytes(object, "tape", span_of(tape_path(t)));
    set_text(object, "status", run_status_name(end->status));
    set_int_if(object, "exit_code", end->exit_code >= 0, end->exit_code);
    set_int_if(object, "signal", end->signal != 0, end->signal);
    set_flag(object, "complete", tape_citation(t) && counts->gaps == 0);
    json_set_int(object, "gaps", (int64_t)counts->gaps);
    set_flag(object, "replayable", end->replayable);
    set_text(object, "principal", start->principal);
    set_text(object, "isolation", start->isolation);
    set_text(object, "sensor", start->sensor);
    set_copy(object, "labels", start->labels, json_object());
    set_text(object, "started", format_time(start->started_ns).text);
    json_set_int(object, "duration_ms", end->duration_ns / NS_PER_MS);
    return object;
}

static uint64_t change_total(const struct summary_counts *counts)
{
    return counts->created + counts->modified + counts->deleted;
}

json_t *summary_listing(struct tape *t, const struct summary_counts *counts)
{
    json_t *object = run_object(t, counts);

    json_set_masked_list(object, "argv", buf_span(&tape_start(t)->argv));
    set_text(object, "workspace", tape_start(t)->workspace);
    json_set_int(object, "events", (int64_t)counts->events);
    json_set_int(object, "changed", (int64_t)change_total(counts));
    json_set_int(object, "denied", (int64_t)counts->denials);
    return object;
}

/* A cut in the middle of a character would make good text look like binary. */
static size_t whole_characters(struct span text, size_t len)
{
    uint32_t code;

    for (size_t back = 1; back < 4 && back <= len && len < text.len; back++)
        if (utf8_decode(span_from(text.data + len - back, text.len - len + back), &code) > back)
            return len - back;
    return len;
}

/* Output that is erased or damaged counts as truncated: the rest of the result still stands. */
static int set_output(json_t *object, const char *key, const struct summary *s,
                      enum event_kind kind, struct error *err)
{
    uint64_t total = kind == EV_IO_STDOUT ? s->counts.stdout_bytes : s->counts.stderr_bytes;
    AUTO(mem_drop) char *truncated = mem_printf("%s_truncated", key);
    AUTO(buf_free) struct buf text = { 0 };
    /* With a margin, so that a token which the cut goes through is still known for one. */
    int rc = total
                 ? tape_output_read(s->tape, EVENT_BIT(kind), RESULT_MAX_OUTPUT + 4096, &text, err)
                 : 0;

    if (rc < 0 && rc != -ENODATA && rc != -EBADMSG)
        return rc;
    if (text.len)
        mask_bytes(text.data, text.len);
    size_t len = whole_characters(buf_span(&text), MIN(text.len, RESULT_MAX_OUTPUT));

    json_set_bytes(object, key, span_from(buf_text(&text), len));
    set_flag(object, truncated, len < total);
    return 0;
}

static void add_changes(json_t *object, const struct summary *s)
{
    json_t *list = add_member(object, "changes", json_array());

    for (size_t i = 0; i < s->change_count; i++) {
        const struct summary_change *change = &s->changes[i];
        json_t *item = add_item(list);

        set_text(item, "path", change->path);
        set_text(item, "change", change->change);
        set_text(item, "type", change->type);
        set_int_if(item, "size", change->size >= 0, change->size);
        set_text(item, "sha256", change->sha256);
    }
    set_flag(object, "changes_truncated", s->change_count < change_total(&s->counts));
}

static void add_usage(json_t *object, const struct summary *s)
{
    json_t *usage = add_member(object, "usage", json_object());

    json_set_int(usage, "cpu_ms", tape_end(s->tape)->cpu_us / 1000);
    json_set_int(usage, "peak_memory_bytes", tape_end(s->tape)->peak_memory_bytes);
    json_set_int(usage, "peak_anon_bytes", s->peak.anon_bytes);
    json_set_int(usage, "peak_cache_bytes", s->peak.cache_bytes);
    json_set_int(usage, "peak_disk_bytes", s->peak.disk_bytes);
    json_set_int(usage, "read_bytes", s->peak.read_bytes);
    json_set_int(usage, "write_bytes", s->peak.write_bytes);
    json_set_int(usage, "processes", (int64_t)s->counts.processes);
}

static void add_limits_hit(json_t *object, const struct summary *s)
{
    AUTO(strlist_free) struct strlist names = { 0 };
    json_t *list = add_member(object, "limits_hit", json_array());

    for (size_t i = 0; i < s->limit_count; i++) {
        if (strlist_has(&names, s->limits[i].name))
            continue;
        strlist_add(&names, s->limits[i].name);
        json_array_append_new(list, json_from_bytes(span_of(s->limits[i].name)));
    }
}

int summary_result(const struct summary *s, json_t **out, struct error *err)
{
    AUTO(json_drop) json_t *object = run_object(s->tape, &s->counts);
    int rc = set_output(object, "stdout", s, EV_IO_STDOUT, err);

    if (rc < 0 || (rc = set_output(object, "stderr", s, EV_IO_STDERR, err)) < 0)
        return rc;
    add_changes(object, s);
    add_usage(object, s);
    add_limits_hit(object, s);
    json_set_int(object, "denied", (int64_t)s->counts.denials);
    set_copy(object, "hidden", json_object_get(tape_end(s->tape)->details, "hidden"), json_array());
    *out = TAKE(object);
    return 0;
}

static void add_start(json_t *object, struct tape *t)
{
    const struct run_start *start = tape_start(t);
    struct hash policy = hash_of(start->policy ?: "", span_of(start->policy).len);
    char hex[HASH_HEX_SIZE];

    json_set_masked_list(object, "argv", buf_span(&start->argv));
    set_text(object, "workspace", start->workspace);
    set_text(object, "hostname", start->hostname);
    json_set_masked_list(object, "environment", buf_span(&start->environment));
    set_text(object, "traceparent", start->traceparent);
    set_text(object, "policy", start->policy);
    json_set_hash(object, "policy_sha256", start->policy ? &policy : NULL);
    set_text(object, "record", start->record);
    set_text(object, "image", start->image);
    set_text(object, "parent", start->parent);
    set_flag(object, "terminal", start->terminal);
    json_set_hash(object, "digest", tape_digest(t));
    json_set_bytes(
        object, "key",
        span_of(tape_signer(t) ? hex_encode(tape_signer(t)->bytes, KEY_BYTES, hex) : NULL));
    set_copy(object, "start_details", start->details, json_object());
    set_copy(object, "end_details", tape_end(t)->details, json_object());
}

static void add_process(json_t *item, const struct summary_process *p)
{
    json_set_int(item, "process", p->process);
    set_int_if(item, "parent", p->parent != 0, p->parent);
    json_set_int(item, "pid", p->pid);
    json_set_int(item, "depth", p->depth);
    set_text(item, "path", p->path);
    set_text(item, "command", p->command);
    set_int_if(item, "exit_code", p->exit_code >= 0, p->exit_code);
    set_int_if(item, "signal", p->signal != 0, p->signal);
    json_set_int(item, "start_us", p->start_ns / 1000);
    set_int_if(item, "duration_us", p->end_ns >= 0, (p->end_ns - p->start_ns) / 1000);
    json_set_int(item, "cpu_us", p->cpu_us);
    json_set_int(item, "peak_memory_bytes", p->peak_memory_bytes);
    set_int_if(item, "exec_seq", p->exec_seq != 0, (int64_t)p->exec_seq);
}

static void add_denial(json_t *item, const struct summary_denial *d)
{
    json_set_int(item, "seq", (int64_t)d->seq);
    set_text(item, "kind", d->kind);
    set_text(item, "target", d->target);
    set_text(item, "detail", d->detail);
    set_text(item, "result", d->result);
    json_set_int(item, "process", d->process);
    json_set_int(item, "count", (int64_t)d->count);
}

static void add_connection(json_t *item, const struct summary_connection *c)
{
    json_set_int(item, "seq", (int64_t)c->seq);
    set_text(item, "kind", c->kind);
    set_text(item, "host", c->host);
    set_text(item, "address", c->address);
    set_int_if(item, "port", c->port != 0, c->port);
    set_text(item, "protocol", c->protocol);
    set_text(item, "verdict", c->verdict);
    set_text(item, "result", c->result);
    set_text(item, "reason", c->reason);
    json_set_int(item, "bytes_sent", (int64_t)c->bytes_sent);
    json_set_int(item, "bytes_received", (int64_t)c->bytes_received);
    json_set_int(item, "count", (int64_t)c->count);
}

static void add_gap(json_t *item, const struct summary_notice *gap)
{
    json_set_int(item, "seq", (int64_t)gap->seq);
    set_text(item, "reason", gap->name);
    json_set_int(item, "count", gap->value);
    set_text(item, "path", gap->detail);
}

static void add_crash(json_t *item, const struct summary_notice *crash)
{
    AUTO(buf_free) struct buf frames = { 0 };

    for (const char *at = crash->detail ?: ""; *at; at++)
        buf_add_char(&frames, *at == '\n' ? '\0' : *at);
    json_set_int(item, "seq", (int64_t)crash->seq);
    json_set_int(item, "process", crash->process);
    json_set_int(item, "pid", crash->pid);
    set_text(item, "command", crash->command);
    json_set_int(item, "signal", crash->value);
    json_set_masked_list(item, "frames", buf_span(&frames));
}

static void add_package(json_t *item, const struct summary_package *package)
{
    set_text(item, "manager", package->manager);
    set_text(item, "name", package->name);
    set_text(item, "version", package->version);
    set_flag(item, "inferred", package->inferred);
}

#define ADD_LIST(object, key, items, count, add) \
    do { \
        json_t *list_ = add_member(object, key, json_array()); \
        for (size_t i_ = 0; i_ < (count); i_++) \
            add(add_item(list_), &(items)[i_]); \
    } while (0)

static void add_paths(json_t *object, const char *key, const struct strlist *list)
{
    AUTO(buf_free) struct buf paths = { 0 };

    for (size_t i = 0; i < list->count; i++)
        buf_add(&paths, list->items[i], strlen(list->items[i]) + 1);
    json_set_masked_list(object, key, buf_span(&paths));
}

static void add_inputs(json_t *object, const struct summary *s)
{
    add_paths(object, "inputs", &s->inputs);
    set_flag(object, "inputs_truncated", s->inputs.count < s->input_count);
    json_set_int(object, "routine_reads", (int64_t)s->routine_reads);
}

int summary_details(const struct summary *s, json_t **out, struct error *err)
{
    AUTO(process_list_free) struct process_list processes = { 0 };
    AUTO(summary_free) struct summary reads = { .tape = s->tape };
    json_t *object = NULL;
    int rc = summary_processes(s->tape, &processes, err);

    if (rc < 0 || (rc = summary_load_inputs(&reads, err)) < 0 ||
        (rc = summary_load_scripts(&reads, err)) < 0 || (rc = summary_result(s, &object, err)) < 0)
        return rc;
    add_start(object, s->tape);
    json_set_int(object, "events", (int64_t)s->counts.events);
    add_inputs(object, &reads);
    add_paths(object, "deleted_scripts", &reads.deleted_scripts);
    ADD_LIST(object, "processes", processes.items, processes.count, add_process);
    ADD_LIST(object, "denials", s->denials, s->denial_count, add_denial);
    ADD_LIST(object, "connections", s->connections, s->connection_count, add_connection);
    ADD_LIST(object, "gap_reasons", s->gaps, s->gap_count, add_gap);
    ADD_LIST(object, "crashes", s->crashes, s->crash_count, add_crash);
    ADD_LIST(object, "packages", s->packages, s->package_count, add_package);
    *out = object;
    return 0;
}
