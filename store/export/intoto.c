/* An in-toto runtime trace in a DSSE envelope, signed with the store's key. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "store/db.h"
#include "store/export/exporter.h"
#include "store/json.h"
#include "store/mask.h"

#define PAYLOAD_TYPE "application/vnd.in-toto+json"

enum {
    HEADER_ROOM = 64, /* for DSSE's header, which is known only once the body is */
    ENCODE_BYTES = 48 * 1024,
};

DEFINE_DROP(spool_drop, FILE *, fclose)

/* A resource descriptor for each row of path and SHA-256. Paths in the workspace are relative. */
static int add_files(struct exporter *s, const char *sql, bool first, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *stmt = NULL;
    AUTO(buf_free) struct buf name = { 0 };
    struct span workspace = span_of(tape_start(s->job->tape)->workspace);
    sqlite3 *db;
    int rc = tape_tables(s->job->tape, &db, err);

    if (rc == 0)
        rc = db_prepare(db, sql, &stmt, err);
    for (; rc >= 0 && (rc = db_step(stmt, err)) > 0; first = false) {
        struct span path = db_column(stmt, 0);

        if (workspace.len)
            path_within(path, workspace, &path);
        buf_clear(&name);
        mask_append(&name, path);
        buf_add_text(&s->text, first ? "{" : ",{");
        exporter_member(&s->text, "name", buf_span(&name));
        buf_add_text(&s->text, ",\"digest\":{");
        exporter_member(&s->text, "sha256", db_column(stmt, 1));
        buf_add_text(&s->text, "}}");
        rc = exporter_flush(s, false, err);
    }
    return rc;
}

static int add_events(struct exporter *s, uint64_t kinds, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;
    int rc = tape_events(s->job->tape, 1, &cursor, err);

    if (rc == 0)
        tape_cursor_only(cursor, kinds);
    for (bool first = true; rc >= 0 && (rc = tape_next(cursor, &e, err)) > 0; first = false) {
        buf_add_text(&s->text, first ? "" : ",");
        event_write_json(&s->text, &e);
        rc = exporter_flush(s, false, err);
    }
    return rc;
}

/* What the predicate has no place for goes in a member of our own. */
static void add_run(struct buf *out, struct tape *tape, const struct verify_report *report)
{
    const struct run_start *start = tape_start(tape);
    AUTO(json_drop)
    json_t *run = json_pack("{ss ss si sb sI so?}", "citation", tape_citation(tape), "status",
                            run_status_name(tape_end(tape)->status), "exitCode",
                            tape_end(tape)->exit_code, "complete", report->gaps == 0, "gaps",
                            (json_int_t)report->gaps, "labels", json_deep_copy(start->labels));

    json_set_bytes(run, "principal", span_of(start->principal));
    json_set_bytes(run, "hostname", span_of(start->hostname));
    json_set_bytes(run, "workspace", span_of(start->workspace));
    mask_json(run);
    buf_add_text(out, ",\"urn:sandtape:run:v1\":");
    json_write(out, run, false);
}

static void add_monitor(struct buf *out, struct tape *tape)
{
    const struct run_start *start = tape_start(tape);
    int64_t end_ns = (int64_t)((uint64_t)start->started_ns + (uint64_t)tape_span_ns(tape));
    AUTO(buf_free) struct buf command = { 0 };
    struct hash policy = hash_of(start->policy ?: "", span_of(start->policy).len);
    char hex[HASH_HEX_SIZE];

    buf_printf(out,
               "\"monitor\":{\"type\":\"urn:sandtape:monitor:v1\",\"configSource\":"
               "{\"name\":\"policy\",\"digest\":{\"sha256\":\"%s\"}},\"tracePolicy\":{",
               hex_encode(&policy, HASH_BYTES, hex));
    exporter_member(out, "sensor", span_of(start->sensor));
    exporter_member(out, "isolation", span_of(start->isolation));
    exporter_member(out, "record", span_of(start->record));
    buf_printf(out,
               "}},\"monitoredProcess\":{\"hostID\":\"urn:sandtape:key:%s\","
               "\"type\":\"urn:sandtape:run:v1\"",
               hex_encode(tape_signer(tape), KEY_BYTES, hex));
    exporter_command(&command, buf_span(&start->argv));
    exporter_member(out, "event", buf_span(&command));
    buf_printf(out, "},\"metadata\":{\"buildStartedOn\":\"%s\",\"buildFinishedOn\":\"%s\"}",
               format_time(start->started_ns).text, format_time(end_ns).text);
}

static int write_statement(const struct export_job *job, struct error *err)
{
    static const char inputs[] = "SELECT path, input_sha256 FROM files WHERE input_sha256 NOT NULL";
    const uint64_t network = EVENT_BIT(EV_NET_DNS) | EVENT_BIT(EV_NET_CONNECT) |
                             EVENT_BIT(EV_NET_DATAGRAM) | EVENT_BIT(EV_NET_LISTEN) |
                             EVENT_BIT(EV_NET_CLOSE) | EVENT_BIT(EV_NET_HTTP);
    AUTO(exporter_free) struct exporter s = { .job = job };
    char hex[HASH_HEX_SIZE];

    buf_printf(&s.text,
               "%*s{\"_type\":\"https://in-toto.io/Statement/v1\","
               "\"subject\":[{\"name\":\"%s\",\"digest\":{\"sha256\":\"%s\"}}",
               HEADER_ROOM, "", tape_citation(job->tape),
               hex_encode(tape_digest(job->tape), HASH_BYTES, hex));
    int rc = add_files(&s, "SELECT path, sha256 FROM changes WHERE sha256 NOT NULL", false, err);

    buf_add_text(&s.text,
                 "],\"predicateType\":\"https://in-toto.io/attestation/runtime-trace/v0.1\","
                 "\"predicate\":{");
    add_monitor(&s.text, job->tape);
    add_run(&s.text, job->tape, job->report);
    buf_add_text(&s.text, ",\"monitorLog\":{\"process\":[");
    if (rc == 0)
        rc = add_events(&s, EVENT_BIT(EV_PROCESS_EXEC) | EVENT_BIT(EV_SYSCALL_DENIED), err);
    buf_add_text(&s.text, "],\"network\":[");
    if (rc == 0)
        rc = add_events(&s, network, err);
    buf_add_text(&s.text, "],\"fileAccess\":[");
    if (rc == 0)
        rc = add_files(&s, inputs, true, err);
    buf_add_text(&s.text, "]}}}");
    if (rc == 0)
        rc = exporter_flush(&s, true, err);
    if (rc == 0 && fflush(job->out) != 0)
        rc = error_set(err, errno, "write a temporary file");
    return rc;
}

/* `mapped` holds HEADER_ROOM spare bytes, then the statement. */
static int write_envelope(const struct export_job *job, char *mapped, size_t size,
                          struct error *err)
{
    AUTO(exporter_free) struct exporter s = { .job = job };
    AUTO(key_drop) struct key *key = NULL;
    struct span body = span_from(mapped + HEADER_ROOM, size - HEADER_ROOM), part;
    char header[HEADER_ROOM], hex[2 * KEY_BYTES + 1];
    size_t len = (size_t)snprintf(header, sizeof(header), "DSSEv1 %zu " PAYLOAD_TYPE " %zu ",
                                  strlen(PAYLOAD_TYPE), body.len);
    const char *message = memcpy(mapped + HEADER_ROOM - len, header, len);
    uint8_t signature[SIGNATURE_BYTES];
    int rc = key_open(tape_store(job->tape), &key, err);

    if (rc == 0)
        rc = key_sign(key, span_from(message, len + body.len), signature, err);
    if (rc < 0)
        return rc;
    buf_add_text(&s.text, "{\"payloadType\":\"" PAYLOAD_TYPE "\",\"payload\":\"");
    while (rc == 0 && body.len && span_take(&body, MIN(body.len, ENCODE_BYTES), &part)) {
        base64_encode(&s.text, part);
        rc = exporter_flush(&s, false, err);
    }
    buf_printf(&s.text, "\",\"signatures\":[{\"keyid\":\"%s\",\"sig\":\"",
               hex_encode(key_public(key), KEY_BYTES, hex));
    base64_encode(&s.text, span_from(signature, sizeof(signature)));
    buf_add_text(&s.text, "\"}]}\n");
    return rc < 0 ? rc : exporter_flush(&s, true, err);
}

/* tmpfile(3) ignores TMPDIR. */
static FILE *open_spool(const char *folder)
{
    AUTO(mem_drop) char *path = mem_printf("%s/sandtape-export-XXXXXX", folder);
    AUTO(fd_drop) int fd = mkostemp(path, O_CLOEXEC);
    FILE *spool = fd < 0 || unlink(path) < 0 ? NULL : fdopen(fd, "w+");

    if (spool)
        fd_take(&fd);
    return spool;
}

/* Ed25519 reads its message twice, so the statement is spooled to a file and mapped. */
int export_intoto(const struct export_job *job, struct error *err)
{
    if (job->report->verdict == VERIFY_ALTERED || !job->report->sealed || !job->report->trusted)
        return error_fail(err, EPERM, "will not attest to a tape that is %s",
                          job->report->verdict == VERIFY_ALTERED ? "altered"
                          : job->report->sealed ? "signed by a key that is not trusted"
                                                : "not sealed");
    const char *folder = getenv("TMPDIR") ?: "/tmp";
    AUTO(spool_drop) FILE *spool = open_spool(folder);

    if (!spool)
        return error_set(err, errno, "make a temporary file in %s", folder);
    int rc = write_statement(
        &(struct export_job){ .tape = job->tape, .report = job->report, .out = spool }, err);

    if (rc < 0)
        return rc;
    size_t size = (size_t)ftello(spool);
    char *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(spool), 0);

    if (mapped == MAP_FAILED)
        return error_set(err, errno, "map a temporary file");
    rc = write_envelope(job, mapped, size, err);
    munmap(mapped, size);
    return rc;
}
