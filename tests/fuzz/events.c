/*
 * Events that are well formed but make no sense, as a guest or a foreign tape may bring, through
 * all that reads them. Each line of the input is
 *     KIND PROCESS ERRNO FIELD=VALUE...      `content=TEXT` stores content; lists have commas
 *     set TABLE COLUMN_NUMBER ROW VALUE      changes the tape after it is sealed
 * Values have %XX escapes.
 */
#include <sqlite3.h>
#include <sys/stat.h>

#include "replay/changes.h"
#include "replay/history.h"
#include "replay/lineage.h"
#include "replay/patch.h"
#include "replay/playback.h"
#include "replay/rerun/differences.h"
#include "replay/rerun/original.h"
#include "replay/rerun/replies.h"
#include "replay/state.h"
#include "runner/policy/host.h"
#include "runner/policy/suggest.h"
#include "store/describe.h"
#include "store/export/export.h"
#include "store/json.h"
#include "store/summary.h"
#include "store/tree.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/fixture.h"
#include "tests/support/text_sink.h"
#include "tui/index.h"

#define SUBJECT "/work/out"

struct script {
    struct span rest;
    struct sink *sink;
    struct buf values[EVENT_MAX_FIELDS];
    struct content_ref content;
    bool forged; /* it names content that it did not store */
};

static void script_free(struct script *s)
{
    for (size_t i = 0; i < EVENT_MAX_FIELDS; i++)
        buf_free(&s->values[i]);
}

static unsigned number_of(struct span name, const char *(*name_of)(unsigned), unsigned limit)
{
    while (--limit && !(name_of(limit) && span_is(name, name_of(limit))))
        continue;
    return limit;
}

static struct span field_bytes(enum field_type type, struct span text, struct buf *out)
{
    struct hash hash = hash_of(text.data, text.len);

    buf_clear(out);
    if (type == TYPE_HASH)
        buf_add(out, &hash, sizeof(hash));
    else if (type == TYPE_TEXT)
        percent_decode(text, out);
    for (struct span item; type == TYPE_INTS && span_split(&text, ',', &item);)
        buf_add(out, &(int64_t){ fuzz_number(item) }, sizeof(int64_t));
    for (struct span item; type == TYPE_TEXTS && span_split(&text, ',', &item);) {
        percent_decode(item, out);
        buf_add_char(out, '\0');
    }
    return buf_span(out);
}

static void add_field(struct script *s, struct span value, struct buf *room, struct event *e)
{
    struct span name = { 0 };

    span_split(&value, '=', &name);
    enum event_field field = number_of(name, event_field_name, EVENT_FIELD_LIMIT);
    enum field_type type = event_field_type(field);

    s->forged |= field == FIELD_KEPT || field == FIELD_SIZE || field == FIELD_SHA256;
    if (span_is(name, "content")) {
        REQUIRE(sink_put(s->sink, field_bytes(TYPE_TEXT, value, room), KEEP_TAPE, &s->content) ==
                0);
        event_set_content(e, &s->content);
    } else if (type == TYPE_INT || type == TYPE_BOOL) {
        event_set_int(e, field, type == TYPE_INT ? fuzz_number(value) : fuzz_number(value) != 0);
    } else if (type != TYPE_NONE) {
        event_set_bytes(e, field, field_bytes(type, value, room));
    }
}

static bool next_event(struct script *s, struct event *e)
{
    for (struct span line; span_split(&s->rest, '\n', &line);) {
        *e = (struct event){ 0 };
        e->kind = number_of(fuzz_word(&line), event_kind_name, EVENT_KIND_LIMIT);
        e->process = fuzz_number(fuzz_word(&line)) & INT32_MAX;
        e->pid = e->process;
        e->result = (int)(fuzz_number(fuzz_word(&line)) & 0xfff);
        for (size_t i = 0; e->kind && line.len && i < EVENT_MAX_FIELDS - 4; i++)
            add_field(s, fuzz_word(&line), &s->values[i], e);
        if (e->kind)
            return true;
    }
    return false;
}

static int check_name(void *tree, struct span path, const struct tree_node *node)
{
    AUTO(buf_free) struct buf name = { 0 };

    REQUIRE(tree_find(tree, path) == node && node->links > 0);
    REQUIRE(tree_path_of(tree, node->id, &name) && tree_find(tree, buf_span(&name)) == node);
    return 0;
}

static int check_change(void *tree, struct span path, const struct tree_node *before,
                        const struct tree_node *after)
{
    REQUIRE((before || after) && tree_find(tree, path) == after);
    return 0;
}

/* The readers that need no tape, and so are quick. */
static bool run_events(struct span input)
{
    AUTO(text_sink_free) struct text_sink sink = text_sink_make();
    AUTO(script_free) struct script s = { .rest = input, .sink = &sink.sink };
    AUTO(index_free) struct index index = { .workspace = FIXTURE_WORKSPACE };
    AUTO(tree_drop) struct tree *tree = tree_new();
    AUTO(buf_free) struct buf text = { 0 };

    for (struct event e; next_event(&s, &e);) {
        e.seq = index.count + 1;
        tree_apply(tree, &e);
        REQUIRE(index_add(&index, &e));
        describe_event(&text, &e, FIXTURE_WORKSPACE);
    }
    REQUIRE(fuzz_is_safe(buf_span(&text), ""));
    tree_walk(tree, span_of("/"), check_name, tree);
    tree_changes(tree, check_change, tree);
    return index.count > 0;
}

static void change_cell(sqlite3 *db, struct span line)
{
    AUTO(mem_drop) char *table = mem_dup(line.data, line.len);
    AUTO(buf_free) struct buf bytes = { 0 };
    sqlite3_stmt *all = NULL, *update = NULL;

    table[fuzz_word(&line).len] = '\0';
    int column = (int)(fuzz_number(fuzz_word(&line)) & 0xff);
    int row = (int)(fuzz_number(fuzz_word(&line)) & 0xff);
    char *sql = sqlite3_mprintf("SELECT * FROM \"%w\"", table);

    if (sqlite3_prepare_v2(db, sql, -1, &all, NULL) == SQLITE_OK) {
        const char *name = sqlite3_column_name(all, column % sqlite3_column_count(all));

        sqlite3_free(sql);
        sql = sqlite3_mprintf("UPDATE \"%w\" SET \"%w\" = ? LIMIT 1 OFFSET %d", table, name, row);
        REQUIRE(sqlite3_prepare_v2(db, sql, -1, &update, NULL) == SQLITE_OK);
        percent_decode(line, &bytes);
        if (fuzz_number(line) || span_is(line, "0"))
            sqlite3_bind_int64(update, 1, fuzz_number(line));
        else if (line.len)
            sqlite3_bind_text(update, 1, bytes.data, (int)bytes.len, SQLITE_STATIC);
        sqlite3_step(update);
    }
    sqlite3_finalize(update);
    sqlite3_finalize(all);
    sqlite3_free(sql);
}

static bool change_cells(struct fixture *f, struct span input)
{
    AUTO(mem_drop) char *path = store_tape_path(f->store, f->id);
    sqlite3 *db = NULL;

    tape_free(TAKE(f->tape));
    REQUIRE(chmod(path, 0600) == 0 && sqlite3_open(path, &db) == SQLITE_OK);
    for (struct span line; span_split(&input, '\n', &line);)
        if (span_is(fuzz_word(&line), "set"))
            change_cell(db, line);
    sqlite3_close(db);
    return tape_open(f->store, f->id, &f->tape, NULL) == 0;
}

static void check_export(const char *format, struct span text)
{
    bool by_line = span_starts(span_of(format), "jsonl") || span_starts(span_of(format), "ocsf") ||
                   span_starts(span_of(format), "asciicast");

    REQUIRE(fuzz_is_safe(text, "\r\n\t"));
    for (struct span line; by_line && span_split(&text, '\n', &line);)
        REQUIRE(fuzz_is_json(line));
    if (strcmp(format, "html") == 0)
        REQUIRE(!fuzz_contains(text, "<script"));
    else if (!by_line && strcmp(format, "csv") != 0)
        REQUIRE(fuzz_is_json(text));
}

static void read_summaries(struct tape *t, bool honest)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    AUTO(process_list_free) struct process_list processes = { 0 };
    AUTO(summary_free) struct summary summary = { 0 };
    AUTO(json_drop) json_t *details = NULL;
    struct error err = { 0 };
    int rc = verify_tape(t, &(struct verify_options){ 0 }, &report, &err);

    if (honest && report.verdict == VERIFY_ALTERED)
        fuzz_fail(__FILE__, __LINE__, "what was written verifies", report.problems.items[0]);
    for (const struct export_format *format = export_formats; rc == 0 && format->name; format++) {
        AUTO(mem_drop) char *text = NULL;
        size_t len;
        FILE *out = open_memstream(&text, &len);
        int written = format->write(&(struct export_job){ t, &report, out, NULL, NULL }, &err);

        fclose(out);
        if (written < 0 && honest)
            fuzz_fail(__FILE__, __LINE__, format->name, err.text);
        if (written >= 0)
            check_export(format->name, span_from(text, len));
    }
    rc = summary_processes(t, &processes, &err) ?: summary_load(t, &summary, &err);
    rc = rc ?: summary_load_inputs(&summary, &err) ?: summary_load_scripts(&summary, &err);
    rc = rc ?: summary_details(&summary, &details, &err);
    REQUIRE(rc == 0 || !honest);
}

static int check_patch_line(void *context, enum patch_role role, struct span line)
{
    (void)context, (void)role;
    REQUIRE(line.len == 0 || !memchr(line.data, '\n', line.len));
    return 0;
}

static void read_files(struct tape *t, uint64_t from_seq)
{
    const struct patch_options options = { true, true, check_patch_line, NULL };
    AUTO(changes_free) struct changes changes = { 0 };
    AUTO(history_free) struct history history = { 0 };
    AUTO(lineage_free) struct lineage lineage = { 0 };
    struct patch_result result;
    struct error err = { 0 };

    changes_load(t, from_seq, STATE_END, &(struct selection){ 0 }, &changes, &err);
    for (size_t i = 0; i < changes.count; i++)
        patch_write(t, &changes.items[i], &options, &result, &err);
    history_load(t, span_of(SUBJECT), &history, &err);
    if (lineage_trace(t, span_of(SUBJECT), &(struct lineage_options){ .all = from_seq % 2 },
                      &lineage, &err) < 0)
        return;
    for (size_t i = 0; i < lineage.count; i++) {
        AUTO(lineage_line_free) struct lineage_line line = { 0 };

        lineage_describe(t, &lineage, i, false, &line);
        REQUIRE(lineage.steps[i].parent <= i && fuzz_is_safe(buf_span(&line.subject), ""));
    }
}

static int note_event(void *playback, const struct event *e)
{
    playback_note(playback, e);
    return 0;
}

static void read_for_replay(struct tape *t, const struct trail *other)
{
    AUTO(original_run_free) struct original_run original = { 0 };
    AUTO(replies_free) struct replies replies = { 0 };
    AUTO(trail_free) struct trail trail = { 0 };
    AUTO(differences_free) struct differences as_replay = { 0 };
    AUTO(differences_free) struct differences as_runs = { 0 };
    AUTO(fd_drop) int fd = fuzz_memfd(span_of(""));
    struct playback *playback = playback_new(t);
    struct error err = { 0 };

    original_load(t, &(struct original_options){ .with = &(struct replacements){ 0 } }, &original,
                  &err);
    if (replies_load(t, &replies, &err) == 0)
        for (size_t i = 0; i < replies.count; i++)
            reply_write(&replies, &replies.items[i], fd);
    if (trail_load(t, &trail, &err) == 0) {
        differences_of_replay(other, &trail, &as_replay, &err);
        differences_of_runs(&trail, other, &as_runs, &err);
    }
    state_scan(t, note_event, playback, &err);
    playback_seek(playback, tape_event_count(t), INT64_MAX);
    playback_free(playback);
}

static void read_as_policy(struct tape *t)
{
    AUTO(policy_free) struct policy policy = { 0 };
    AUTO(buf_free) struct buf text = { 0 };

    policy_init(&policy);
    if (policy_suggest(t, true, &text, &(struct error){ 0 }) < 0)
        return;
    REQUIRE(fuzz_is_safe(buf_span(&text), "\n"));
    REQUIRE_OK(policy_parse(&policy, buf_span(&text), "suggestion", &err));
}

/* Returns whether all content that the events name is on the tape. */
static bool write_tape(struct fixture *f, struct span input)
{
    f->start.policy = mem_strdup("[network]\nallow = *.example.test\n");
    f->start.details = json_pack("{si si ss}", "uid", 1000, "gid", 1000, "cwd", FIXTURE_WORKSPACE);
    f->end.replayable = true;
    f->step_ns = 1000000;
    fixture_begin(f, "sh job.sh");
    AUTO(script_free) struct script s = { .rest = input, .sink = f->sink };

    for (struct event e; next_event(&s, &e);)
        fixture_event(f, &e);
    fixture_seal(f, 0);
    return !s.forged;
}

static struct fixture other_run;
static struct trail other_trail;

static bool run_tape_readers(struct span input)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    bool changed = fuzz_contains(input, "set "), honest = write_tape(&f, input) && !changed;

    if (changed && !change_cells(&f, input))
        return false;
    read_summaries(f.tape, honest);
    read_files(f.tape, input.len % 8);
    read_for_replay(f.tape, &other_trail);
    read_as_policy(f.tape);
    return tape_event_count(f.tape) > 0;
}

#define SHELL \
    "process.start 1 0 parent=0 ppid=1\n" \
    "process.exec 1 0 path=/usr/bin/sh argv=sh,job.sh cwd=/work content=ELF original=1\n" \
    "file.read 1 0 path=/work/job.sh content=cat%20$(in)%0a original=1 mode=33188\n"

static const char *const scripts[] = {
    SHELL "pipe.create 1 0 pipe=1\n"
          "process.start 2 0 parent=1\n"
          "process.redirect 2 0 fd=1 pipe=1 writable=1\n"
          "process.exec 2 0 path=/usr/bin/cat argv=cat,in\n"
          "file.read 2 0 path=/work/in content=a%0ab%0a original=1 mode=33188 mtime_ns=5\n"
          "process.start 3 0 parent=1\n"
          "process.redirect 3 0 fd=0 pipe=1\n"
          "file.create 3 0 path=/work/tmp mode=33188\n"
          "process.redirect 3 0 fd=1 path=/work/tmp writable=1\n"
          "file.write 3 0 path=/work/tmp content=b%0a writers=2,3 mode=33188\n"
          "file.rename 1 0 path=/work/tmp to=/work/out\n"
          "file.write 1 0 path=/work/out content=b%0ac amended=1 mode=33188\n"
          "process.exit 3 0 exit_code=0 cpu_us=9 peak_memory_bytes=4096 read_bytes=1\n"
          "process.exit 2 0 signal=13\n"
          "process.exit 1 0 exit_code=1\n",
    "file.original 0 0 path=/work/d mode=16877\n"
    "file.original 0 0 path=/work/d/a mode=33188 inode=7 content=one%0a\n"
    "file.original 0 0 path=/work/b mode=33188 inode=7 content=one%0a\n"
    "file.original 0 0 path=/work/l mode=41471 to=d/a\n"
    "dir.create 1 0 path=/work/e mode=16877\n"
    "file.rename 1 0 path=/work/d to=/work/e/d\n"
    "file.link 1 0 path=/work/e/d/a to=/work/out\n"
    "file.symlink 1 0 path=/work/e/l to=../out\n"
    "file.rename 1 0 path=/work/l to=/work/e swap=1\n"
    "file.attr 1 0 path=/work/out mode=33261 mtime_ns=3\n"
    "file.write 1 0 path=/work/out content=%00%01 mode=33261\n"
    "file.write 1 0 path=/work/gone content=x unlinked=1\n"
    "process.exec 1 0 path=/work/out argv=python3,out interpreter=/usr/bin/python3\n"
    "file.delete 1 0 path=/work/b\n"
    "dir.delete 1 39 path=/work/l\n",
    SHELL "net.dns 1 0 host=a.example.test type=A address=198.18.0.1 verdict=allowed\n"
          "net.connect 1 0 host=a.example.test address=192.0.2.1 port=443 protocol=tcp "
          "verdict=allowed connection=1\n"
          "net.content 1 0 connection=1 exchange=1 part=request_head "
          "content=GET%20/a%20HTTP/1.1%0d%0a%0d%0a\n"
          "net.http 1 0 host=a.example.test port=443 connection=1 exchange=1 method=GET "
          "url=https://a.example.test/a?<script> status=200 verdict=allowed\n"
          "net.content 1 0 connection=1 exchange=1 part=response_head "
          "content=HTTP/1.1%20200%20OK%0d%0a%0d%0a\n"
          "net.content 1 0 connection=1 exchange=1 part=response_body content=hi\n"
          "secret.use 1 0 name=KEY host=a.example.test connection=1 exchange=1\n"
          "net.close 1 0 connection=1 bytes_sent=20 bytes_received=30\n"
          "net.connect 1 13 host=b.test port=22 protocol=tcp verdict=denied rule=default\n"
          "net.listen 1 0 address=::1 port=80 protocol=tcp verdict=local\n"
          "net.datagram 1 0 address=127.0.0.1 port=53 protocol=udp verdict=local\n"
          "file.write 1 0 path=/work/out content=hi mode=33188\n",
    SHELL "io.resize 0 0 columns=20 rows=5\n"
          "io.stdin 0 0 content=yes%0a\n"
          "io.stdout 0 0 content=%1b[31m<script>%0d%0a\n"
          "io.stderr 0 0 content=%ff\n"
          "usage 0 0 cpu_us=10 anon_bytes=100 cache_bytes=5 read_bytes=1 disk_bytes=2 processes=1\n"
          "usage 0 0 cpu_us=30 anon_bytes=200 write_bytes=7 processes=2\n"
          "syscall.denied 1 1 syscall=mount args=1,2,3\n"
          "limit.hit 0 0 limit=memory value=1048576\n"
          "package.install 1 0 manager=pip name=a version=1 inferred=1\n"
          "program.info 1 0 path=/work/out build_id=ab written=1\n"
          "process.signal 1 0 target=1 signal=11\n"
          "process.crash 1 0 signal=11 address=0x0 frames=main,start\n"
          "record.gap 0 0 reason=lost count=2\n"
          "replay.inputs 0 0 content=%01%00%00%00%00%00%00%00%01%00%00%00%e4%00%00%00%00%00%00%00"
          "%01%00%00%00\n",
    SHELL "process.start 2 0 parent=1\n"
          "usage 0 0 cpu_us=10 anon_bytes=100\n"
          "net.connect 2 13 host=b.test port=22 verdict=denied\n"
          "file.write 2 0 path=/work/out content=x mode=33188\n"
          "file.read 2 0 path=/usr/lib/a sha256=a size=70000 kept=2\n"
          "set processes 2 0 2\n"
          "set processes 10 1 -5\n"
          "set changes 5 0 9\n"
          "set run 22 0 1\n"
          "set usage 3 0 7\n"
          "set connections 14 0 7\n"
          "set denials 7 0 x\n"
          "set chunks 1 2 1\n"
          "set blocks 5 0 x\n",
};

static void prepare_events(void)
{
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        fuzz_seed(span_of(scripts[i]));
}

static void prepare_tape_readers(void)
{
    write_tape(&other_run, span_of(scripts[0]));
    REQUIRE_OK(trail_load(other_run.tape, &other_trail, &err));
    prepare_events();
}

FUZZ_TARGET(events, 1000);
FUZZ_TARGET(tape_readers, 40);
