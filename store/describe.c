/* One line of text for an event. */
#include "store/describe.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "store/mask.h"

struct unit_text event_kind_text(unsigned kind)
{
    const char *name = event_kind_name(kind);
    struct unit_text out = { 0 };

    if (name)
        memcpy(out.text, name, strnlen(name, sizeof(out.text) - 1));
    else
        snprintf(out.text, sizeof(out.text), "kind.%u", kind);
    return out;
}

void describe_text(struct buf *out, struct span text)
{
    AUTO(buf_free) struct buf masked = { 0 };

    mask_append(&masked, text);
    escape_line(out, buf_span(&masked));
}

static struct span shorten(struct span path, const char *workspace)
{
    struct span rest;

    if (!workspace || !path.len || strcmp(workspace, "/") == 0 ||
        !path_within(path, span_of(workspace), &rest))
        return path;
    return rest.len ? rest : span_of(".");
}

void describe_path(struct buf *out, struct span path, const char *workspace)
{
    describe_text(out, shorten(path, workspace));
}

void describe_peer(struct buf *out, struct span host, struct span address, int64_t port)
{
    struct span name = host.len ? host : address;
    bool bracket = port && name.len && memchr(name.data, ':', name.len);

    buf_add_text(out, bracket ? "[" : "");
    buf_add_span(out, name);
    buf_add_text(out, bracket ? "]" : "");
    if (port)
        buf_printf(out, ":%" PRId64, port);
}

/* Builds a line from fields. What a kind's phrase does not take follows it as name=value. */
struct line {
    struct buf *out;
    size_t start;
    const struct event *e;
    const char *workspace;
    unsigned taken; /* a bit for each of the event's values */
};

static struct buf *next_word(struct line *l)
{
    if (l->out->len > l->start)
        buf_add_char(l->out, ' ');
    return l->out;
}

static const struct event_value *take(struct line *l, enum event_field field)
{
    const struct event_value *value = event_find(l->e, field);

    if (value)
        l->taken |= 1U << (value - l->e->values);
    return value;
}

static void add_bytes(struct line *l, const struct event_value *value)
{
    enum field_type type = event_field_type(value->field);
    struct span rest = value->bytes;
    char hex[HASH_HEX_SIZE];
    int64_t number;

    if (type == TYPE_HASH) {
        buf_add_text(l->out, hex_encode(rest.data, MIN(rest.len, 6), hex));
    } else if (type == TYPE_TEXTS) {
        escape_argv(l->out, rest);
    } else if (type == TYPE_INTS) {
        for (const char *gap = ""; span_read(&rest, &number, sizeof(number)); gap = ", ")
            buf_printf(l->out, number > -4096 && number < 65536 ? "%s%" PRId64 : "%s%#" PRIx64, gap,
                       number);
    } else if (value->field == FIELD_PATH || value->field == FIELD_TO ||
               value->field == FIELD_CWD || value->field == FIELD_NAME) {
        escape_line(l->out, shorten(rest, l->workspace));
    } else {
        escape_line(l->out, rest);
    }
}

static void add_value(struct line *l, const struct event_value *value)
{
    const char *name = event_field_name(value->field) ?: "";

    if (value->bytes.data)
        add_bytes(l, value);
    else if (value->field == FIELD_SIZE || strstr(name, "bytes"))
        buf_add_text(l->out, format_size((uint64_t)value->number).text);
    else if (value->field == FIELD_SIGNAL)
        buf_add_text(l->out, format_signal((int)value->number).text);
    else if (value->field == FIELD_CPU_US)
        buf_add_text(l->out, format_duration((int64_t)((uint64_t)value->number * 1000)).text);
    else if (value->field == FIELD_MTIME_NS)
        buf_add_text(l->out, format_time(value->number).text);
    else if (value->field == FIELD_MODE)
        buf_printf(l->out, "%04o", (unsigned)value->number & 07777);
    else
        buf_printf(l->out, "%" PRId64, value->number);
}

/*
 * A phrase is words with a field's name in braces; a word whose field is absent is left out. An
 * underscore outside the braces is a space, and {peer} is the host or address with its port.
 */
struct phrase {
    const char *words;
    const char *silent; /* fields that only --json shows */
};

#define ROUTINE "kept mode mtime_ns original sha256 inode amended"
#define PEER "{peer} {protocol} {verdict} ({rule})"

static const struct phrase phrases[EVENT_KIND_LIMIT] = {
    [EV_PROCESS_START] = { "child_of_{ppid}", "parent" },
    [EV_PROCESS_EXEC] = { "{argv} [{path}]", ROUTINE " size cwd interpreter" },
    [EV_PROCESS_EXIT] = { "exit_{exit_code} {signal} ({cpu_us}_CPU)",
                          "peak_memory_bytes read_bytes write_bytes" },
    [EV_PROCESS_SIGNAL] = { "{signal} to_{target}", "" },
    [EV_PROCESS_REDIRECT] = { "descriptor_{fd} is_{path} is_pipe_{pipe}", "" },
    [EV_PROCESS_CRASH] = { "{signal} at_{address} {frames}", "" },
    [EV_PIPE_CREATE] = { "pipe_{pipe}", "" },
    [EV_PROGRAM_INFO] = { "{path}", "sha256" },
    [EV_FILE_READ] = { "{path} via_{name} ({size})", ROUTINE },
    [EV_FILE_CREATE] = { "{path}", "mode" },
    [EV_FILE_WRITE] = { "{path} ({size}) {sha256}", ROUTINE },
    [EV_FILE_DELETE] = { "{path}", "" },
    [EV_FILE_RENAME] = { "{path} ->_{to}", "" },
    [EV_FILE_LINK] = { "{path} as_{to}", "" },
    [EV_FILE_SYMLINK] = { "{path} ->_{to}", "" },
    [EV_FILE_ATTR] = { "{path} mtime={mtime_ns}", "" },
    [EV_FILE_ORIGINAL] = { "{path} ->_{to} ({size})", ROUTINE },
    [EV_DIR_CREATE] = { "{path}", "mode" },
    [EV_DIR_DELETE] = { "{path}", "" },
    [EV_NET_DNS] = { "{host} {type} ->_{address} {verdict} ({rule})", "" },
    [EV_NET_CONNECT] = { PEER, "connection" },
    [EV_NET_DATAGRAM] = { PEER " {size}", "" },
    [EV_NET_LISTEN] = { PEER, "" },
    [EV_NET_CLOSE] = { "{peer} sent_{bytes_sent}, received_{bytes_received}",
                       "connection protocol verdict rule" },
    [EV_NET_HTTP] = { "{method} {url} {status} {verdict} ({rule})",
                      "connection exchange host address port protocol" },
    [EV_NET_CONTENT] = { "{part} ({size})", ROUTINE " connection exchange" },
    [EV_SECRET_USE] = { "{name} to_{host}", "connection exchange" },
    [EV_IO_STDIN] = { "{size}", ROUTINE },
    [EV_IO_STDOUT] = { "{size}", ROUTINE },
    [EV_IO_STDERR] = { "{size}", ROUTINE },
    [EV_IO_RESIZE] = { "{columns} x_{rows}", "" },
    [EV_SYSCALL_DENIED] = { "{syscall} ({args})", "" },
    [EV_LIMIT_HIT] = { "{limit} ({value})", "" },
    [EV_PACKAGE_INSTALL] = { "{manager} {name} {version}", "path" },
    [EV_USAGE] = { "CPU_{cpu_us}, memory_{anon_bytes}, cache_{cache_bytes}, processes_{processes}",
                   "peak_memory_bytes read_bytes write_bytes disk_bytes" },
    [EV_REPLAY_INPUTS] = { "{size}", ROUTINE },
    [EV_RECORD_GAP] = { "{reason} {path}", "" },
};

static const struct event_value *take_named(struct line *l, struct span name)
{
    for (unsigned i = 0; i < l->e->count; i++)
        if (span_is(name, event_field_name(l->e->values[i].field)))
            return take(l, l->e->values[i].field);
    return NULL;
}

static void add_literal(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        buf_add_char(out, text.data[i] == '_' ? ' ' : text.data[i]);
}

static void add_peer(struct line *l)
{
    AUTO(buf_free) struct buf peer = { 0 };

    describe_peer(&peer, event_bytes(l->e, FIELD_HOST), event_bytes(l->e, FIELD_ADDRESS),
                  event_int(l->e, FIELD_PORT));
    escape_line(next_word(l), buf_span(&peer));
    take(l, FIELD_HOST);
    take(l, FIELD_ADDRESS);
    take(l, FIELD_PORT);
}

static void add_phrase_word(struct line *l, struct span word)
{
    struct span before = { 0 }, name = { 0 };

    span_split(&word, '{', &before);
    span_split(&word, '}', &name);
    const struct event_value *value = take_named(l, name);

    if (span_is(name, "peer"))
        add_peer(l);
    if (!value)
        return;
    add_literal(next_word(l), before);
    add_value(l, value);
    add_literal(l->out, word);
}

static void add_untaken(struct line *l, const struct event_value *value)
{
    const char *name = event_field_name(value->field);
    bool flag = event_field_type(value->field) == TYPE_BOOL;

    if (flag && !value->number)
        return;
    if (name)
        buf_add_text(next_word(l), name);
    else
        buf_printf(next_word(l), "field_%u", value->field);
    if (flag)
        return;
    buf_add_char(l->out, '=');
    add_value(l, value);
}

void describe_event(struct buf *out, const struct event *e, const char *workspace)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct event masked = *e;
    struct line l = { .out = out, .start = out->len, .e = &masked, .workspace = workspace };
    struct phrase phrase = e->kind < EVENT_KIND_LIMIT ? phrases[e->kind] : (struct phrase){ 0 };
    struct span word;

    buf_reserve(out, 0);
    mask_event(&masked, &scratch);
    for (struct span rest = span_of(phrase.words); span_split(&rest, ' ', &word);)
        add_phrase_word(&l, word);
    for (struct span rest = span_of(phrase.silent); span_split(&rest, ' ', &word);)
        take_named(&l, word);
    for (unsigned i = 0; i < masked.count; i++)
        if (!(l.taken & 1U << i))
            add_untaken(&l, &masked.values[i]);
}
