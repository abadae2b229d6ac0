/* Events in the Open Cybersecurity Schema Framework 1.8.0, one JSON object a line. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "store/describe.h"
#include "store/export/exporter.h"
#include "store/json.h"
#include "store/mask.h"

enum ocsf_class {
    CLASS_FILE = 1001,
    CLASS_PROCESS = 1007,
    CLASS_NETWORK = 4001,
    CLASS_HTTP = 4002,
    CLASS_DNS = 4003,
};

enum {
    OTHER = 99,
    FILE_UNKNOWN = 0,
    FILE_REGULAR = 1,
    FILE_FOLDER = 2,
    FILE_LINK = 7,
    FILE_EXECUTABLE = 8,
};

struct activity {
    enum ocsf_class class; /* 0 for bookkeeping, output and samples, which are left out */
    int id;
    const char *name; /* NULL where the event's own kind names it */
};

static const struct activity activities[EVENT_KIND_LIMIT] = {
    [EV_PROCESS_START] = { CLASS_PROCESS, 1, "Launch" },
    [EV_PROCESS_EXEC] = { CLASS_PROCESS, 1, "Launch" },
    [EV_PROCESS_EXIT] = { CLASS_PROCESS, 2, "Terminate" },
    [EV_PROCESS_SIGNAL] = { CLASS_PROCESS, OTHER, NULL },
    [EV_PROCESS_CRASH] = { CLASS_PROCESS, OTHER, NULL },
    [EV_SYSCALL_DENIED] = { CLASS_PROCESS, OTHER, NULL },
    [EV_LIMIT_HIT] = { CLASS_PROCESS, OTHER, NULL },
    [EV_PACKAGE_INSTALL] = { CLASS_PROCESS, OTHER, NULL },
    [EV_RECORD_GAP] = { CLASS_PROCESS, OTHER, NULL },
    [EV_FILE_CREATE] = { CLASS_FILE, 1, "Create" },
    [EV_DIR_CREATE] = { CLASS_FILE, 1, "Create" },
    [EV_FILE_LINK] = { CLASS_FILE, 1, "Create" },
    [EV_FILE_SYMLINK] = { CLASS_FILE, 1, "Create" },
    [EV_FILE_READ] = { CLASS_FILE, 2, "Read" },
    [EV_FILE_WRITE] = { CLASS_FILE, 3, "Update" },
    [EV_FILE_DELETE] = { CLASS_FILE, 4, "Delete" },
    [EV_DIR_DELETE] = { CLASS_FILE, 4, "Delete" },
    [EV_FILE_RENAME] = { CLASS_FILE, 5, "Rename" },
    [EV_FILE_ATTR] = { CLASS_FILE, 6, "Set Attributes" },
    [EV_NET_CONNECT] = { CLASS_NETWORK, 1, "Open" },
    [EV_NET_CLOSE] = { CLASS_NETWORK, 2, "Close" },
    [EV_NET_DATAGRAM] = { CLASS_NETWORK, 6, "Traffic" },
    [EV_NET_LISTEN] = { CLASS_NETWORK, 7, "Listen" },
    [EV_SECRET_USE] = { CLASS_NETWORK, OTHER, NULL },
    [EV_NET_HTTP] = { CLASS_HTTP, OTHER, NULL },
    [EV_NET_DNS] = { CLASS_DNS, 6, "Traffic" },
};

/* In the order of their activity numbers, from 1. */
static const struct {
    const char *method, *name;
} methods[] = {
    { "CONNECT", "Connect" }, { "DELETE", "Delete" },   { "GET", "Get" },
    { "HEAD", "Head" },       { "OPTIONS", "Options" }, { "POST", "Post" },
    { "PUT", "Put" },         { "TRACE", "Trace" },     { "PATCH", "Patch" },
};

/* The parts that every event of the run has in common. */
struct ocsf {
    const struct run_start *start;
    struct buf metadata, device, user, scratch;
};

static struct activity activity_of(const struct event *e)
{
    struct activity a = e->kind < EVENT_KIND_LIMIT ? activities[e->kind] : (struct activity){ 0 };

    for (size_t i = 0; e->kind == EV_NET_HTTP && i < COUNT_OF(methods); i++)
        if (span_is(event_bytes(e, FIELD_METHOD), methods[i].method))
            return (struct activity){ CLASS_HTTP, (int)i + 1, methods[i].name };
    if (e->kind != EV_NET_CONNECT || (e->result == 0 && !event_is_denial(e)))
        return a;
    if (e->result == ECONNREFUSED || event_is_denial(e))
        return (struct activity){ CLASS_NETWORK, 5, "Refuse" };
    return (struct activity){ CLASS_NETWORK, 4, "Fail" };
}

static const char *class_name(enum ocsf_class class)
{
    return class == CLASS_FILE      ? "File System Activity"
           : class == CLASS_PROCESS ? "Process Activity"
           : class == CLASS_NETWORK ? "Network Activity"
           : class == CLASS_HTTP    ? "HTTP Activity"
                                    : "DNS Activity";
}

/* `content` is the event whose size and hash describe the file, or NULL. */
static void add_file(struct buf *out, const char *member, struct span path, int type,
                     const struct event *content)
{
    const struct event_value *hash = content ? event_find(content, FIELD_SHA256) : NULL;
    char hex[HASH_HEX_SIZE];

    buf_printf(out, ",\"%s\":{\"type_id\":%d", member, type);
    exporter_member(out, "name", path.data ? path_name(path) : span_of(""));
    exporter_member(out, "path", path);
    if (content && event_has(content, FIELD_SIZE))
        buf_printf(out, ",\"size\":%" PRId64, event_int(content, FIELD_SIZE));
    if (hash)
        buf_printf(out, ",\"hashes\":[{\"algorithm_id\":3,\"value\":\"%s\"}]",
                   hex_encode(hash->bytes.data, MIN(hash->bytes.len, HASH_BYTES), hex));
    buf_add_char(out, '}');
}

/* Leaves the object open. Without an actor, it stands for the run as a whole. */
static void open_process(struct buf *out, const struct ocsf *o, const struct actor *actor)
{
    buf_printf(out, ",\"process\":{\"uid\":\"%s", o->start->id);
    if (actor)
        buf_printf(out, ":%" PRIu32 "\",\"pid\":%" PRIu32, actor->process, actor->pid);
    else
        buf_add_char(out, '"');
    if (actor && actor->path.len) {
        exporter_member(out, "name", path_name(buf_span(&actor->path)));
        exporter_member(out, "cmd_line", buf_span(&actor->command));
        add_file(out, "file", buf_span(&actor->path), FILE_EXECUTABLE, NULL);
    }
}

static void add_actor(struct buf *out, const struct ocsf *o, const struct actor *actor)
{
    buf_add_span(out, buf_span(&o->user));
    if (actor)
        open_process(out, o, actor);
    buf_add_text(out, actor ? "}}" : "}");
}

static void add_process_activity(struct buf *out, struct ocsf *o, const struct event *e,
                                 const struct actor *actor)
{
    if (e->kind == EV_PROCESS_EXEC && actor) {
        open_process(out, o, &(struct actor){ .process = e->process, .pid = e->pid });
        buf_clear(&o->scratch);
        escape_argv(&o->scratch, event_bytes(e, FIELD_ARGV));
        exporter_member(out, "name", path_name(event_bytes(e, FIELD_PATH)));
        exporter_member(out, "cmd_line", buf_span(&o->scratch));
        exporter_member(out, "working_directory", event_bytes(e, FIELD_CWD));
        add_file(out, "file", event_bytes(e, FIELD_PATH), FILE_EXECUTABLE, e);
    } else {
        open_process(out, o, actor);
    }
    buf_add_char(out, '}');
    if (e->kind == EV_PROCESS_START || e->kind == EV_PROCESS_EXEC)
        buf_printf(out, ",\"launch_type_id\":%d", e->kind == EV_PROCESS_START ? 2 : 3);
    if (event_has(e, FIELD_EXIT_CODE))
        buf_printf(out, ",\"exit_code\":%" PRId64, event_int(e, FIELD_EXIT_CODE));
}

static void add_file_activity(struct buf *out, const struct event *e)
{
    int64_t mode = event_int(e, FIELD_MODE);
    int type = FILE_UNKNOWN;

    if (e->kind == EV_DIR_CREATE || e->kind == EV_DIR_DELETE || S_ISDIR(mode))
        type = FILE_FOLDER;
    else if (e->kind == EV_FILE_SYMLINK)
        type = FILE_LINK;
    else if (event_has(e, FIELD_SHA256) || S_ISREG(mode))
        type = FILE_REGULAR;
    add_file(out, "file", event_bytes(e, e->kind == EV_FILE_LINK ? FIELD_TO : FIELD_PATH), type, e);
    if (e->kind == EV_FILE_RENAME)
        add_file(out, "file_result", event_bytes(e, FIELD_TO), type, NULL);
}

static bool is_ip_address(struct span text)
{
    AUTO(mem_drop) char *copy = mem_dup(text.data, text.len);
    struct in6_addr parsed;

    return inet_pton(AF_INET, copy, &parsed) == 1 || inet_pton(AF_INET6, copy, &parsed) == 1;
}

static void add_endpoint(struct buf *out, const struct event *e)
{
    struct span host = event_bytes(e, FIELD_HOST), address = event_bytes(e, FIELD_ADDRESS);
    struct span protocol = event_bytes(e, FIELD_PROTOCOL);
    bool local = span_is(event_bytes(e, FIELD_VERDICT), "local");

    buf_add_text(out, ",\"dst_endpoint\":{");
    exporter_member(out, "hostname", host);
    if (address.len && is_ip_address(address))
        exporter_member(out, "ip", address);
    else if (address.len || !host.data)
        exporter_member(out, "name", address.len ? address : span_of("unknown"));
    if (event_has(e, FIELD_PORT))
        buf_printf(out, ",\"port\":%" PRId64, event_int(e, FIELD_PORT));
    buf_printf(out, "},\"connection_info\":{\"direction_id\":%d", local ? 4 : 2);
    exporter_member(out, "protocol_name", protocol);
    if (span_is(protocol, "tcp") || span_is(protocol, "udp"))
        buf_printf(out, ",\"protocol_num\":%d", span_is(protocol, "tcp") ? 6 : 17);
    buf_add_char(out, '}');
    if (e->kind == EV_NET_CLOSE)
        buf_printf(out, ",\"traffic\":{\"bytes_out\":%" PRId64 ",\"bytes_in\":%" PRId64 "}",
                   event_int(e, FIELD_BYTES_SENT), event_int(e, FIELD_BYTES_RECEIVED));
    if (e->kind == EV_NET_DATAGRAM && event_has(e, FIELD_SIZE))
        buf_printf(out, ",\"traffic\":{\"bytes_out\":%" PRId64 "}", event_int(e, FIELD_SIZE));
}

static void add_http(struct buf *out, const struct event *e, struct activity activity)
{
    buf_add_text(out, ",\"http_request\":{\"url\":{");
    exporter_member(out, "url_string",
                    event_has(e, FIELD_URL) ? event_bytes(e, FIELD_URL) : span_of(""));
    buf_add_char(out, '}');
    if (activity.id != OTHER)
        exporter_member(out, "http_method", event_bytes(e, FIELD_METHOD));
    buf_add_char(out, '}');
    if (event_int(e, FIELD_STATUS))
        buf_printf(out, ",\"http_response\":{\"code\":%" PRId64 "}", event_int(e, FIELD_STATUS));
}

static void add_dns(struct buf *out, const struct event *e)
{
    struct span host = event_bytes(e, FIELD_HOST);

    buf_add_text(out, ",\"query\":{");
    exporter_member(out, "hostname", host.data ? host : span_of(""));
    exporter_member(out, "type", event_bytes(e, FIELD_TYPE));
    buf_add_char(out, '}');
    if (event_bytes(e, FIELD_ADDRESS).len) {
        buf_add_text(out, ",\"answers\":[{");
        exporter_member(out, "rdata", event_bytes(e, FIELD_ADDRESS));
        buf_add_text(out, "}]");
    }
}

static void add_outcome(struct buf *out, const struct event *e)
{
    bool denied = event_is_denial(e);
    bool grave = denied || e->kind == EV_RECORD_GAP;
    bool notable = e->kind == EV_PROCESS_CRASH || e->kind == EV_LIMIT_HIT;

    buf_printf(out, ",\"severity_id\":%d,\"status_id\":%d", grave ? 3 : 1 + notable,
               e->result || denied ? 2 : 1);
    if (e->result)
        exporter_member(out, "status_code", span_of(format_errno(e->result).text));
    if (denied || span_is(event_bytes(e, FIELD_VERDICT), "allowed"))
        buf_printf(out, ",\"action_id\":%d,\"disposition_id\":%d", 1 + denied, 1 + denied);
}

static void add_event(struct exporter *s, const struct event *e, const struct actor *actor,
                      void *context)
{
    struct ocsf *o = context;
    struct buf *out = &s->text;
    struct activity a = activity_of(e);

    if (!a.class)
        return;
    buf_printf(out,
               "{\"time\":%" PRId64 ",\"category_uid\":%d,\"class_uid\":%d,\"class_name\":\"%s\","
               "\"activity_id\":%d,\"activity_name\":\"%s\",\"type_uid\":%d",
               e->time_ns / NS_PER_MS, a.class / 1000, a.class, class_name(a.class), a.id,
               a.name ?: event_kind_name(e->kind), a.class * 100 + a.id);
    add_outcome(out, e);
    buf_printf(out, "%s,\"uid\":\"%s:%" PRIu64 "\",\"sequence\":%" PRIu64 "}%s", o->metadata.data,
               o->start->id, e->seq, e->seq, o->device.data);
    add_actor(out, o,
              e->kind == EV_PROCESS_START ? exporter_actor(s, (uint32_t)event_int(e, FIELD_PARENT))
                                          : actor);
    if (a.class == CLASS_PROCESS)
        add_process_activity(out, o, e, actor);
    else if (a.class == CLASS_FILE)
        add_file_activity(out, e);
    else
        buf_printf(out, ",\"src_endpoint\":{\"instance_uid\":\"%s\"}", o->start->id);
    if (a.class == CLASS_NETWORK || a.class == CLASS_HTTP)
        add_endpoint(out, e);
    if (a.class == CLASS_HTTP)
        add_http(out, e, a);
    if (a.class == CLASS_DNS)
        add_dns(out, e);
    buf_add_text(out, ",\"unmapped\":");
    event_write_json(out, e);
    buf_add_text(out, "}\n");
}

static void describe_run(struct ocsf *o, const char *citation)
{
    AUTO(json_drop) json_t *labels = json_array();
    const char *name;
    json_t *value;

    json_object_foreach(o->start->labels, name, value)
        json_array_append_new(labels, json_sprintf("%s=%s", name, json_string_value(value) ?: ""));
    mask_json(labels);
    buf_printf(&o->metadata,
               ",\"metadata\":{\"version\":\"1.8.0\",\"profiles\":[\"host\",\"security_control\"],"
               "\"product\":{\"name\":\"sandtape\",\"version\":\"" SANDTAPE_VERSION "\"},"
               "\"correlation_uid\":\"%s\",\"labels\":",
               o->start->id);
    json_write(&o->metadata, labels, false);
    exporter_member(&o->metadata, "log_name", span_of(citation));
    buf_printf(&o->device,
               ",\"device\":{\"type_id\":6,\"instance_uid\":\"%s\","
               "\"os\":{\"name\":\"Linux\",\"type_id\":200}",
               o->start->id);
    exporter_member(&o->device, "hostname", span_of(o->start->hostname));
    buf_add_char(&o->device, '}');
    buf_add_text(&o->user, ",\"actor\":{\"user\":{");
    exporter_member(&o->user, "name", span_of(o->start->principal ?: "unknown"));
    buf_add_char(&o->user, '}');
}

int export_ocsf(const struct export_job *job, struct error *err)
{
    AUTO(exporter_free) struct exporter s = { .job = job };
    struct ocsf o = { .start = tape_start(job->tape) };

    describe_run(&o, tape_citation(job->tape));
    int rc = exporter_events(&s, add_event, &o, err);

    buf_free(&o.metadata);
    buf_free(&o.device);
    buf_free(&o.user);
    buf_free(&o.scratch);
    return rc;
}
