/*
 * usage: awkward_tape SHAPE COUNT
 * Adds a run to $SANDTAPE_HOME that has very many of one thing, arranged so that a careless reader
 * would take quadratic time or recurse deeply. It always writes /work/out.
 */
#include <stdio.h>

#include "base/mem.h"
#include "recorder/input_log.h"
#include "tests/support/fixture.h"

static const char *numbered(const char *format, uint32_t n)
{
    static char texts[2][64];
    static unsigned turn;

    snprintf(texts[++turn % 2], sizeof(texts[0]), format, n);
    return texts[turn % 2];
}

/* Each process starts the next, and passes it a file. */
static void chain(struct fixture *f, uint32_t n)
{
    fixture_exec(f, n + 1, n, "sh next");
    fixture_content(f, EV_FILE_READ, n + 1, "/work/out", span_of("x"), KEEP_TAPE);
    fixture_content(f, EV_FILE_WRITE, n + 1, "/work/out", span_of("x"), KEEP_TAPE);
}

/* All hold both ends of one pipe, and add to one file. */
static void crowd(struct fixture *f, uint32_t n)
{
    fixture_exec(f, n + 1, 1, "tee");
    fixture_emit(f, EV_PROCESS_REDIRECT, n + 1, INT_OF(FD, 0), INT_OF(PIPE, 1));
    fixture_emit(f, EV_PROCESS_REDIRECT, n + 1, INT_OF(FD, 1), INT_OF(PIPE, 1));
    fixture_emit(f, EV_FILE_WRITE, n + 1, TEXT_OF(PATH, "/work/out"), INT_OF(AMENDED, 1));
}

/* A folder grows, and is renamed after each new file. */
static void moves(struct fixture *f, uint32_t n)
{
    char path[64];

    snprintf(path, sizeof(path), "/work/d%u/f%u", n % 2, n);
    fixture_write(f, 1, path, "x");
    fixture_emit(f, EV_FILE_RENAME, 1, TEXT_OF(PATH, numbered("/work/d%u", n % 2)),
                 TEXT_OF(TO, numbered("/work/d%u", 1 - n % 2)));
}

/* Renames put a folder ever deeper. */
static void nest(struct fixture *f, uint32_t n)
{
    (void)n;
    fixture_emit(f, EV_DIR_CREATE, 1, TEXT_OF(PATH, "/work/new"));
    fixture_emit(f, EV_FILE_RENAME, 1, TEXT_OF(PATH, "/work/top"),
                 TEXT_OF(TO, "/work/new/a-folder-with-a-name-of-some-length"));
    fixture_emit(f, EV_FILE_RENAME, 1, TEXT_OF(PATH, "/work/new"), TEXT_OF(TO, "/work/top"));
}

static void links(struct fixture *f, uint32_t n)
{
    fixture_emit(f, EV_FILE_LINK, 1, TEXT_OF(PATH, "/work/out"),
                 TEXT_OF(TO, numbered("/work/l%u", n)));
    fixture_content(f, EV_FILE_WRITE, 1, "/work/out", span_of(numbered("%u", n)), KEEP_TAPE);
}

/* Files of one content are deleted and made, so that any pair may be a rename. */
static void twins(struct fixture *f, uint32_t n)
{
    fixture_read(f, 1, numbered("/work/a/%u", n), "same");
    fixture_emit(f, EV_FILE_DELETE, 1, TEXT_OF(PATH, numbered("/work/a/%u", n)));
    fixture_write(f, 1, numbered("/work/b/%u", n), "same");
}

static void hosts(struct fixture *f, uint32_t n)
{
    fixture_emit(f, EV_NET_CONNECT, 1, TEXT_OF(HOST, numbered("h%u.test", n)), INT_OF(PORT, 443),
                 TEXT_OF(PROTOCOL, "tcp"), TEXT_OF(VERDICT, n % 2 ? "allowed" : "denied"),
                 INT_OF(CONNECTION, n));
    fixture_emit(f, EV_NET_HTTP, 1, TEXT_OF(HOST, numbered("h%u.test", n)), INT_OF(PORT, 443),
                 TEXT_OF(METHOD, "GET"), TEXT_OF(URL, numbered("https://h.test/%u", n)),
                 TEXT_OF(VERDICT, "allowed"), INT_OF(CONNECTION, n), INT_OF(EXCHANGE, n));
}

/* Each reads a system file of its own, and runs a script that is then deleted. */
static void scripts(struct fixture *f, uint32_t n)
{
    fixture_read(f, 1, numbered("/opt/%u/lib", n), "x");
    fixture_write(f, 1, numbered("/tmp/%u.sh", n), "x");
    fixture_exec(f, n + 1, 1, numbered("/tmp/%u.sh", n));
    fixture_emit(f, EV_PROCESS_EXIT, n + 1, INT_OF(SIGNAL, 11));
    fixture_emit(f, EV_FILE_DELETE, 1, TEXT_OF(PATH, numbered("/tmp/%u.sh", n)));
}

static void ticks(struct fixture *f, uint32_t n)
{
    (void)n;
    fixture_fail(f, EV_FILE_DELETE, 1, ENOENT, TEXT_OF(PATH, "/work/none"));
}

static void read_name(struct fixture *f, uint32_t n, size_t len)
{
    AUTO(buf_free) struct buf path = { 0 };

    buf_printf(&path, "/work/%u", n);
    while (path.len < len)
        buf_add_char(&path, path.len % 250 ? 'n' : '/');
    fixture_read(f, 1, path.data, "");
}

static void names(struct fixture *f, uint32_t n)
{
    read_name(f, n, 0);
}

static void long_names(struct fixture *f, uint32_t n)
{
    read_name(f, n, 8192);
}

static void one_name(struct fixture *f, uint32_t bytes)
{
    read_name(f, 0, bytes);
}

static void one_input(struct fixture *f, uint32_t bytes)
{
    AUTO(mem_drop) struct log_entry *entry = mem_alloc(bytes);

    *entry = (struct log_entry){ .stream = 1, .data_len = bytes - sizeof(*entry) };
    fixture_content(f, EV_REPLAY_INPUTS, 0, NULL, span_from(entry, bytes), KEEP_TAPE);
}

static void one_reply(struct fixture *f, uint32_t bytes)
{
    AUTO(buf_free) struct buf body = { 0 };
    struct event e = { .kind = EV_NET_CONTENT };
    struct content_ref ref;

    for (uint32_t line = 1; body.len < bytes; line++)
        buf_printf(&body, "reply line %04u\n", line);
    if (sink_put(f->sink, span_from(body.data, bytes), KEEP_TAPE, &ref) < 0)
        abort();
    event_set_int(&e, FIELD_CONNECTION, 1);
    event_set_int(&e, FIELD_EXCHANGE, 1);
    event_set_text(&e, FIELD_PART, "response_body");
    event_set_content(&e, &ref);
    fixture_event(f, &e);
    hosts(f, 1);
}

/* A line on a terminal, then output that leaves it there. Playback counts 64 bytes a piece. */
static void one_screen(struct fixture *f, uint32_t bytes)
{
    static char returns[1 << 20];

    memset(returns, '\r', sizeof(returns));
    fixture_print(f, EV_IO_STDOUT, "drawn long ago\r\n");
    for (size_t piece; (piece = MIN((size_t)bytes, sizeof(returns))) > 64; bytes -= piece)
        fixture_content(f, EV_IO_STDOUT, 0, NULL, span_from(returns, piece - 64), KEEP_TAPE);
}

static void inputs(struct fixture *f, uint32_t n)
{
    (void)n;
    one_input(f, 64 << 20);
}

static const struct shape {
    const char *name;
    void (*add)(struct fixture *f, uint32_t n);
    bool once; /* COUNT is a size in bytes */
} shapes[] = {
    { "chain", chain, false },           { "crowd", crowd, false },
    { "moves", moves, false },           { "nest", nest, false },
    { "links", links, false },           { "twins", twins, false },
    { "hosts", hosts, false },           { "scripts", scripts, false },
    { "ticks", ticks, false },           { "names", names, false },
    { "long_names", long_names, false }, { "inputs", inputs, false },
    { "one_name", one_name, true },      { "one_input", one_input, true },
    { "one_reply", one_reply, true },    { "one_screen", one_screen, true },
};

int main(int argc, char **argv)
{
    AUTO(fixture_free) struct fixture f = { .own_home = true, .step_ns = 1000 };
    const struct shape *shape = shapes;

    while (argc == 3 && shape < shapes + COUNT_OF(shapes) && strcmp(shape->name, argv[1]) != 0)
        shape++;
    if (argc != 3 || shape == shapes + COUNT_OF(shapes)) {
        fputs("usage: awkward_tape SHAPE COUNT\n", stderr);
        return 2;
    }
    f.start.policy = mem_strdup("[network]\nallow = *.test\n");
    buf_add(&f.start.environment, "PATH=/bin", sizeof("PATH=/bin"));
    f.start.terminal = shape->add == one_screen;
    fixture_begin(&f, "sh job");
    fixture_exec(&f, 1, 0, "sh job");
    fixture_write(&f, 1, "/work/out", "x");
    uint32_t count = (uint32_t)strtoul(argv[2], NULL, 10);

    for (uint32_t n = shape->once ? count : 1; n <= count; n++)
        shape->add(&f, n);
    fixture_seal(&f, 0);
    return 0;
}
