/* A run's own fields, and their JSON on the tape. */
#include "store/run_info.h"

#include <stddef.h>
#include <sys/random.h>

#include "base/mem.h"
#include "store/json.h"

static const char id_letters[] = "0123456789abcdefghjkmnpqrstvwxyz";

static const char *const status_names[] = {
    [RUN_RUNNING] = "running",
    [RUN_EXITED] = "exited",
    [RUN_SIGNALED] = "signaled",
    [RUN_TIMEOUT] = "timeout",
    [RUN_OUT_OF_MEMORY] = "out_of_memory",
    [RUN_CANCELLED] = "cancelled",
    [RUN_INTERRUPTED] = "interrupted",
    [RUN_OVER_LIMIT] = "over_limit",
};

#define TEXT(member) \
    { \
#member, offsetof(struct run_start, member) \
    }
static const struct {
    const char *key;
    size_t offset;
} texts[] = {
    TEXT(principal), TEXT(hostname), TEXT(workspace), TEXT(traceparent), TEXT(policy),
    TEXT(isolation), TEXT(sensor),   TEXT(record),    TEXT(image),       TEXT(parent),
};

static char **text_member(const struct run_start *start, size_t index)
{
    return (char **)((char *)start + texts[index].offset);
}

const char *run_status_name(enum run_status status)
{
    return status < COUNT_OF(status_names) ? status_names[status] : "unknown";
}

bool run_is_background(const struct run_start *start)
{
    const json_t *kind = json_object_get(json_object_get(start->details, "box"), "tape");

    return span_is(span_of(json_string_value(kind)), "background");
}

bool run_failed(const struct run_end *end)
{
    return end->status != RUN_RUNNING && (end->status != RUN_EXITED || end->exit_code != 0);
}

void run_start_free(struct run_start *start)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(*text_member(start, i));
    buf_free(&start->argv);
    buf_free(&start->environment);
    json_decref(start->labels);
    json_decref(start->details);
    *start = (struct run_start){ 0 };
}

void run_end_free(struct run_end *end)
{
    json_decref(end->details);
    end->details = NULL;
}

void run_id_make(char id[RUN_ID_LEN + 1])
{
    uint8_t bytes[RUN_ID_LEN];

    while (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
        if (errno != EINTR)
            abort();
    for (size_t i = 0; i < RUN_ID_LEN; i++)
        id[i] = id_letters[bytes[i] & 31];
    id[RUN_ID_LEN] = '\0';
}

bool run_id_valid(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!memchr(id_letters, text.data[i], sizeof(id_letters) - 1))
            return false;
    return text.len == RUN_ID_LEN;
}

static json_t *object_or_empty(const json_t *value)
{
    return json_is_object(value) ? json_deep_copy(value) : json_object();
}

json_t *run_start_to_json(const struct run_start *start)
{
    json_t *object =
        json_pack("{s:s, s:I}", "id", start->id, "started_ns", (json_int_t)start->started_ns);

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_set_bytes(object, texts[i].key, span_of(*text_member(start, i)));
    json_set_list(object, "argv", buf_span(&start->argv));
    json_set_list(object, "environment", buf_span(&start->environment));
    json_object_set_new(object, "terminal", json_boolean(start->terminal));
    json_object_set_new(object, "labels", object_or_empty(start->labels));
    json_object_set_new(object, "details", object_or_empty(start->details));
    return object;
}

json_t *run_end_to_json(const struct run_end *end)
{
    return json_pack("{s:s, s:o, s:o, s:I, s:I, s:I, s:b, s:o}", "status",
                     run_status_name(end->status), "exit_code",
                     end->exit_code < 0 ? json_null() : json_integer(end->exit_code), "signal",
                     end->signal ? json_integer(end->signal) : json_null(), "duration_ns",
                     (json_int_t)end->duration_ns, "cpu_us", (json_int_t)end->cpu_us,
                     "peak_memory_bytes", (json_int_t)end->peak_memory_bytes, "replayable",
                     end->replayable, "details", object_or_empty(end->details));
}

static bool get_time(const json_t *object, const char *key, int64_t *out)
{
    const json_t *value = json_object_get(object, key);

    *out = json_integer_value(value);
    return json_is_integer(value) && *out >= 0 && *out <= RUN_MAX_NS;
}

bool run_start_from_json(const json_t *object, struct run_start *out)
{
    const json_t *id = json_object_get(object, "id");
    struct run_start start = { .terminal = json_is_true(json_object_get(object, "terminal")) };

    if (!run_id_valid(span_from(json_string_value(id), json_string_length(id))) ||
        !get_time(object, "started_ns", &start.started_ns) ||
        !json_get_list(object, "argv", &start.argv) ||
        !json_get_list(object, "environment", &start.environment)) {
        run_start_free(&start);
        return false;
    }
    memcpy(start.id, json_string_value(id), RUN_ID_LEN);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO(buf_free) struct buf text = { 0 };

        if (json_get_bytes(object, texts[i].key, &text))
            *text_member(&start, i) = buf_take(&text);
    }
    start.labels = object_or_empty(json_object_get(object, "labels"));
    start.details = object_or_empty(json_object_get(object, "details"));
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(start.labels, next, key, value) if (!json_is_string(value))
        json_object_del(start.labels, key);
    *out = start;
    return true;
}

bool run_end_from_json(const json_t *object, struct run_end *out)
{
    struct span status = span_of(json_string_value(json_object_get(object, "status")));
    const json_t *exit_code = json_object_get(object, "exit_code");
    struct run_end end = {
        .status = RUN_EXITED,
        .exit_code = json_is_integer(exit_code) ? (int)json_integer_value(exit_code) : -1,
        .signal = (int)json_integer_value(json_object_get(object, "signal")),
        .peak_memory_bytes = json_integer_value(json_object_get(object, "peak_memory_bytes")),
        .replayable = json_is_true(json_object_get(object, "replayable")),
    };

    while (end.status < COUNT_OF(status_names) && !span_is(status, status_names[end.status]))
        end.status++;
    if (end.status == COUNT_OF(status_names) ||
        !get_time(object, "duration_ns", &end.duration_ns) ||
        !get_time(object, "cpu_us", &end.cpu_us) || end.cpu_us > RUN_MAX_NS / 1000)
        return false;
    end.details = object_or_empty(json_object_get(object, "details"));
    *out = end;
    return true;
}
