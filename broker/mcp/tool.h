/* A tool lists its arguments once; its input schema and the checks both come from that list. */
#pragma once

#include "broker/mcp/mcp.h"
#include "store/json.h"
#include "store/tape.h"

enum {
    /* Of structuredContent. With its copy as text, a message stays within a client's 10 MiB. */
    TOOL_MAX_RESULT_BYTES = 2 << 20,
};

enum tool_type {
    TOOL_TEXT,    /* at most `max` bytes, and no NUL */
    TOOL_BYTES,   /* any string */
    TOOL_INTEGER, /* from `min` to `max` */
    TOOL_SWITCH,
    TOOL_MAP,  /* an object of at most `max` strings */
    TOOL_LIST, /* at most `max` objects with `members` */
};

struct tool_argument {
    const char *name; /* NULL ends a table */
    enum tool_type type;
    bool required;
    int64_t min, max;
    const char *help;
    const struct tool_argument *members;
};

#define TOOL_RUN_ARGUMENT \
    { \
        "run", TOOL_TEXT, .required = true, .max = 256, .help = "The run's `id` or `citation`." \
    }

/* One call, in a process of its own: a tool may change the policy for its job. */
struct tool_call {
    const struct mcp_options *options;
    struct store *store;
    json_t *arguments;       /* checked */
    json_t *client;          /* what the client says of itself */
    const char *traceparent; /* or NULL */
    int cancel_fd;           /* closed when the call is cancelled */
    int report_fd;

    json_t *result; /* the tool's, an object; also beside an error, if there is something to show */
    json_t *block;  /* further content, such as an image, or NULL */
};

struct tool {
    const char *name, *title, *description;
    const struct tool_argument *arguments;
    const char *output; /* the result's members, as "name:type" or "name:type?" for one or null */
    bool destroys;
    bool starts_job; /* otherwise it only reads, and may be killed at any moment */
    int (*call)(struct tool_call *call, struct error *err);
};

extern const struct tool tool_run, tool_inspect, tool_read_file, tool_read_output,
    tool_search_events, tool_verify, tool_replay, tool_remove_box;

const struct tool *tool_find(struct span name);
json_t *tool_list(const struct mcp_options *options);

/* -EINVAL, in words for the caller. `arguments` may be NULL; a null counts as left out. */
int tool_check(const struct tool *tool, json_t *arguments, struct error *err);
json_t *tool_input_schema(const struct tool_argument *arguments);

/* The result of tools/call. Takes `result` and `block`, and each of the three may be NULL. */
json_t *tool_result(json_t *result, json_t *block, const struct error *failure);

/* Shortens the object's list `key`, if it has more than `count`, and sets KEY_truncated. */
void tool_cut_list(json_t *object, const char *key, size_t count);
/* Cuts the object's largest lists until its text has at most `max_bytes`; false if it cannot. */
bool tool_fit(json_t *object, size_t max_bytes);

static inline struct span json_span(const json_t *string)
{
    return span_from(json_string_value(string), json_string_length(string));
}

static inline const char *tool_text(const struct tool_call *call, const char *name)
{
    return json_string_value(json_object_get(call->arguments, name));
}

static inline int64_t tool_integer(const struct tool_call *call, const char *name, int64_t absent)
{
    const json_t *value = json_object_get(call->arguments, name);

    return json_is_integer(value) ? json_integer_value(value)
           : json_is_real(value)  ? (int64_t)json_real_value(value)
                                  : absent;
}

static inline bool tool_switch(const struct tool_call *call, const char *name)
{
    return json_is_true(json_object_get(call->arguments, name));
}

/* The members that every result object has. */
#define TOOL_RESULT_OBJECT \
    "schema:integer id:string citation:string? tape:string status:string exit_code:integer? " \
    "signal:integer? complete:boolean gaps:integer replayable:boolean principal:string? " \
    "isolation:string? sensor:string? labels:object started:string duration_ms:integer " \
    "stdout:string stderr:string stdout_truncated:boolean stderr_truncated:boolean " \
    "changes:array changes_truncated:boolean usage:object"
