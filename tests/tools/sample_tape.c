/*
 * Writes a synthetic tape into $SANDTAPE_HOME, for tests of the commands that read one, and prints
 * its path. The scenes are listed at the end.
 */
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "tests/support/fixture.h"

#define EVIL \
    "\033[6n\033]0;title\a\033]52;c;ZXZpbA==\a\xc2\x9b" \
    "6n\xe2\x80\xae"
#define TOKEN \
    "ghp_" \
    "0123456789abcdefghijklmnopqrstuvwxyz"

/* Three chunks of text, a hole of two, and a short last chunk. */
static void write_large_file(struct fixture *f)
{
    AUTO(buf_free) struct buf bytes = { 0 };

    for (int line = 0; bytes.len < 3 << 16; line++)
        buf_printf(&bytes, "line %010d\n", line);
    while (bytes.len < 5 << 16)
        buf_add_char(&bytes, '\0');
    buf_add_text(&bytes, "the end\n");
    fixture_emit(f, EV_FILE_CREATE, 2, TEXT_OF(PATH, "/work/big.log"), INT_OF(MODE, 0100644));
    fixture_content(f, EV_FILE_WRITE, 2, "/work/big.log", buf_span(&bytes), KEEP_TAPE);
}

static void use_network(struct fixture *f)
{
    fixture_exec(f, 3, 1, "curl https://api.example.com/rates");
    fixture_emit(f, EV_NET_CONNECT, 3, TEXT_OF(HOST, "api.example.com"),
                 TEXT_OF(ADDRESS, "192.0.2.7"), INT_OF(PORT, 443), TEXT_OF(PROTOCOL, "tcp"),
                 TEXT_OF(VERDICT, "allowed"), INT_OF(CONNECTION, 1));
    fixture_emit(f, EV_NET_HTTP, 3, TEXT_OF(HOST, "api.example.com"), INT_OF(PORT, 443),
                 TEXT_OF(PROTOCOL, "tcp"), TEXT_OF(VERDICT, "allowed"), TEXT_OF(METHOD, "GET"),
                 TEXT_OF(URL, "https://api.example.com/rates"), INT_OF(STATUS, 200));
    fixture_emit(f, EV_NET_CLOSE, 3, TEXT_OF(HOST, "api.example.com"), INT_OF(PORT, 443),
                 INT_OF(CONNECTION, 1), INT_OF(BYTES_SENT, 120), INT_OF(BYTES_RECEIVED, 4096));
    for (int i = 0; i < 2; i++)
        fixture_fail(f, EV_NET_DNS, 3, EACCES, TEXT_OF(HOST, "evil.example.net"),
                     TEXT_OF(TYPE, "A"), TEXT_OF(VERDICT, "denied"));
    fixture_exit(f, 3, 6);
}

/* Something for every table. */
static void busy(struct fixture *f)
{
    static const int64_t args[] = { 0x10000000, 0 };

    fixture_exec(f, 1, 0, "sh job.sh");
    fixture_content(f, EV_FILE_READ, 1, "/usr/lib/libc.so.6", span_of("a library"), KEEP_SHARED);
    fixture_exec(f, 2, 1, "python3 report.py");
    fixture_read(f, 2, "/work/payments.csv", "tx1,120\n");
    fixture_read(f, 2, "/work/old.txt", "old\n");
    fixture_write(f, 2, "/work/report.tmp", "draft\n");
    fixture_content(f, EV_FILE_WRITE, 2, "/work/report.tmp", span_of("total,120\n"), KEEP_TAPE);
    fixture_emit(f, EV_FILE_RENAME, 2, TEXT_OF(PATH, "/work/report.tmp"),
                 TEXT_OF(TO, "/work/report.csv"));
    fixture_emit(f, EV_FILE_DELETE, 2, TEXT_OF(PATH, "/work/old.txt"));
    fixture_fail(f, EV_FILE_READ, 2, ENOENT, TEXT_OF(PATH, "/work/missing.ini"));
    write_large_file(f);
    fixture_print(f, EV_IO_STDOUT, "allocated ");
    fixture_print(f, EV_IO_STDERR, "warning\n");
    fixture_print(f, EV_IO_STDOUT, "120\n");
    fixture_fail(f, EV_SYSCALL_DENIED, 2, EPERM, TEXT_OF(SYSCALL, "unshare"),
                 { FIELD_ARGS, 0, span_from(args, sizeof(args)) });
    fixture_exit(f, 2, 0);
    use_network(f);
    fixture_exec(f, 4, 1, "/work/tool --fast");
    fixture_emit(f, EV_PROCESS_CRASH, 4, INT_OF(SIGNAL, SIGSEGV),
                 BYTES_OF(FRAMES, "inner at tool.c:3\0outer at tool.c:8\0"));
    fixture_emit(f, EV_PROCESS_EXIT, 4, INT_OF(SIGNAL, SIGSEGV));
    fixture_emit(f, EV_LIMIT_HIT, 0, TEXT_OF(LIMIT, "pids"), INT_OF(VALUE, 64));
    fixture_emit(f, EV_USAGE, 0, INT_OF(CPU_US, 9000), INT_OF(ANON_BYTES, 3 << 20),
                 INT_OF(CACHE_BYTES, 500 << 20), INT_OF(PROCESSES, 2));
    fixture_emit(f, EV_PACKAGE_INSTALL, 2, TEXT_OF(MANAGER, "pip"), TEXT_OF(NAME, "six"),
                 TEXT_OF(VERSION, "1.16.0"), INT_OF(INFERRED, 1));
    fixture_exit(f, 1, 0);
}

static void gapped(struct fixture *f)
{
    busy(f);
    fixture_emit(f, EV_RECORD_GAP, 0, TEXT_OF(REASON, "events lost"), INT_OF(COUNT, 7));
}

/* Control sequences, bytes that are not UTF-8 and a token, in every place that holds text. */
static void hostile(struct fixture *f)
{
    fixture_exec(f, 1, 0, "/work/" EVIL " \xff\xfe --token=" TOKEN);
    fixture_read(f, 1, "/work/in" EVIL, "x");
    fixture_write(f, 1, "/work/a\nb\xff" EVIL, "x");
    fixture_print(f, EV_IO_STDOUT, "caf\xc3");
    fixture_print(f, EV_IO_STDOUT, "\xa9 " EVIL " \xff " TOKEN "\r");
    fixture_print(f, EV_IO_STDOUT, "\nlast");
    fixture_fail(f, EV_NET_DNS, 1, EACCES, TEXT_OF(HOST, EVIL), TEXT_OF(VERDICT, "denied"),
                 TEXT_OF(RULE, EVIL));
    fixture_emit(f, EV_NET_CONNECT, 1, TEXT_OF(HOST, EVIL), TEXT_OF(VERDICT, EVIL),
                 TEXT_OF(PROTOCOL, EVIL));
    fixture_emit(f, EV_PROCESS_CRASH, 1, INT_OF(SIGNAL, SIGSEGV), BYTES_OF(FRAMES, EVIL "\0"));
    fixture_emit(f, EV_PACKAGE_INSTALL, 1, TEXT_OF(MANAGER, EVIL), TEXT_OF(NAME, EVIL),
                 TEXT_OF(VERSION, EVIL));
    fixture_emit(f, EV_LIMIT_HIT, 0, TEXT_OF(LIMIT, EVIL));
    fixture_emit(f, EV_RECORD_GAP, 0, TEXT_OF(REASON, EVIL), TEXT_OF(PATH, EVIL));
    fixture_event(f,
                  &(struct event){ .kind = 99,
                                   .count = 2,
                                   .values = { { 200, 0, span_of(EVIL) }, { 201, -5, { 0 } } } });
    f->end.details =
        json_pack("{s:[s], s:[{s:s, s:s}]}", "notes", EVIL, "hidden", "path", EVIL, "flag", EVIL);
}

/* A build of 300 files, and then a chain of 300 processes. */
static void crowded(struct fixture *f)
{
    uint32_t process = 1;

    fixture_exec(f, 1, 0, "make");
    for (int i = 0; i < 300; i++, process += 2) {
        AUTO(mem_drop) char *command = mem_printf("cc -c unit%d.c", i);
        AUTO(mem_drop) char *object = mem_printf("/work/unit%d.o", i);

        fixture_exec(f, process + 1, 1, command);
        fixture_exec(f, process + 2, process + 1, "cc1");
        for (int header = 0; header < 30; header++)
            fixture_read(f, process + 2, "/usr/include/stdio.h", "int puts();");
        fixture_exit(f, process + 2, 0);
        fixture_write(f, process + 1, object, command);
        fixture_exit(f, process + 1, i == 250);
    }
    for (int i = 0; i < 300; i++, process++)
        fixture_exec(f, process + 1, i ? process : 1, "sh nested.sh");
}

/* Prints each line of standard input as the job's output, until it ends. */
static void live(struct fixture *f)
{
    char line[256];

    fixture_exec(f, 1, 0, "cat");
    fixture_write(f, 1, "/work/early.txt", "written before the end\n");
    while (fgets(line, sizeof(line), stdin))
        fixture_print(f, EV_IO_STDOUT, line);
    fixture_exit(f, 1, 0);
}

/* Stores standard input as one file, and reports a failure of the writer as a run would. */
static void stream(struct fixture *f)
{
    struct sink_content *c = sink_content_begin(f->sink, KEEP_TAPE);
    struct event e = { .kind = EV_FILE_WRITE };
    struct content_ref ref;
    struct error err;
    char piece[65536];

    for (size_t len; (len = fread(piece, 1, sizeof(piece), stdin)) > 0;)
        sink_content_write(c, piece, len);
    if (sink_content_end(c, &ref) < 0)
        fixture_check(writer_error(f->writer, &err), &err);
    event_set_text(&e, FIELD_PATH, "/work/stream");
    event_set_content(&e, &ref);
    fixture_event(f, &e);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(struct fixture *f);
    } scenes[] = { { "busy", busy },       { "gapped", gapped }, { "hostile", hostile },
                   { "crowded", crowded }, { "live", live },     { "stream", stream } };
    AUTO(fixture_free) struct fixture f = { .own_home = true };
    size_t scene = 0;

    while (argc > 1 && scene < COUNT_OF(scenes) && strcmp(argv[1], scenes[scene].name) != 0)
        scene++;
    if (argc < 2 || scene == COUNT_OF(scenes) || !getenv("SANDTAPE_HOME")) {
        fputs("usage: SANDTAPE_HOME=DIR sample_tape SCENE [EXIT_CODE|abandon [LABEL]]\n", stderr);
        return 2;
    }
    bool evil = scenes[scene].play == hostile;

    f.start.labels = json_pack("{s:s}", evil ? EVIL : "ticket",
                               evil       ? EVIL
                               : argc > 3 ? argv[3]
                                          : "T-1");
    f.start.traceparent =
        mem_strdup(evil ? EVIL : "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    f.start.policy = mem_strdup("[limits]\npids = 64\n");
    f.start.principal = evil ? mem_strdup(EVIL) : NULL;
    f.start.hostname = evil ? mem_strdup(EVIL) : NULL;
    f.end = (struct run_end){ .cpu_us = 9000, .peak_memory_bytes = 503 << 20, .replayable = true };
    fixture_begin(&f, evil ? "sh " EVIL " \xff " TOKEN : "sh job.sh");
    puts(writer_path(f.writer));
    fflush(stdout);
    scenes[scene].play(&f);
    if (argc > 2 && strcmp(argv[2], "abandon") == 0)
        fixture_abandon(&f);
    else
        fixture_seal(&f, argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0);
    return 0;
}
