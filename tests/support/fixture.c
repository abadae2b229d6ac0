/* Synthetic tapes for tests. */
#include "tests/support/fixture.h"

#include <ftw.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"

void fixture_check(int rc, const struct error *err)
{
    if (rc >= 0)
        return;
    fprintf(stderr, "fixture: %s\n", err ? err->text : strerror(-rc));
    exit(1);
}

void fixture_store(struct fixture *f)
{
    struct error err;

    if (f->store)
        return;
    if (!f->own_home) {
        f->scratch = mem_printf("%s/sandtape-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        fixture_check(mkdtemp(f->scratch) ? 0 : -errno, NULL);
        setenv("SANDTAPE_HOME", f->scratch, 1);
        unsetenv("SUDO_UID");
    }
    fixture_check(store_open(true, &f->store, &err), &err);
}

static void add_words(struct buf *argv, const char *command)
{
    for (struct span rest = span_of(command), word; span_split(&rest, ' ', &word);) {
        buf_add_span(argv, word);
        buf_add_char(argv, '\0');
    }
}

static void default_to(char **member, const char *text)
{
    if (!*member)
        *member = mem_strdup(text);
}

void fixture_begin(struct fixture *f, const char *command)
{
    struct error err;

    fixture_store(f);
    tape_free(TAKE(f->tape));
    if (!f->start.argv.len)
        add_words(&f->start.argv, command);
    default_to(&f->start.principal, "tester");
    default_to(&f->start.hostname, "testhost");
    default_to(&f->start.workspace, FIXTURE_WORKSPACE);
    default_to(&f->start.isolation, "namespace");
    default_to(&f->start.sensor, "ebpf");
    default_to(&f->start.record, "replay");
    fixture_check(writer_create(f->store, &f->start, &f->options, &f->writer, &err), &err);
    f->sink = writer_sink(f->writer);
    f->now_ns = clock_monotonic_ns();
    memcpy(f->id, f->start.id, sizeof(f->id));
}

struct tape *fixture_abandon(struct fixture *f)
{
    struct error err;

    writer_free(TAKE(f->writer));
    f->sink = NULL;
    run_start_free(&f->start);
    run_end_free(&f->end);
    f->end = (struct run_end){ 0 };
    fixture_check(tape_open(f->store, f->id, &f->tape, &err), &err);
    return f->tape;
}

struct tape *fixture_seal(struct fixture *f, int exit_code)
{
    int64_t lasted_ns = clock_wall_ns() - f->start.started_ns;
    int64_t ahead_ns = f->now_ns - clock_monotonic_ns();
    struct error err;

    f->end.status = f->end.status ?: RUN_EXITED;
    f->end.exit_code = exit_code;
    f->end.duration_ns = f->end.duration_ns ?: MAX(lasted_ns, 0) + MAX(ahead_ns, 0);
    fixture_check(writer_seal(f->writer, &f->end, f->citation, &err), &err);
    return fixture_abandon(f);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
    (void)st, (void)type, (void)place;
    return remove(path);
}

void fixture_free(struct fixture *f)
{
    tape_free(f->tape);
    writer_free(f->writer);
    store_free(f->store);
    run_start_free(&f->start);
    run_end_free(&f->end);
    if (f->scratch)
        nftw(f->scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(f->scratch);
    *f = (struct fixture){ 0 };
}

uint64_t fixture_event(struct fixture *f, struct event *e)
{
    if (e->process && !e->pid)
        e->pid = e->process + 1;
    if (f->step_ns && !e->time_ns)
        e->time_ns = f->now_ns += f->step_ns;
    fixture_check(sink_emit(f->sink, e), NULL);
    return e->seq;
}

uint64_t fixture_exec(struct fixture *f, uint32_t process, uint32_t parent, const char *command)
{
    AUTO(buf_free) struct buf argv = { 0 };

    add_words(&argv, command);
    AUTO(mem_drop)
    char *path = mem_printf("%s%s", command[0] == '/' ? "" : "/usr/bin/", buf_text(&argv));

    fixture_emit(f, EV_PROCESS_START, process, INT_OF(PPID, parent + 1), INT_OF(PARENT, parent));
    return fixture_emit(f, EV_PROCESS_EXEC, process, TEXT_OF(PATH, path),
                        { FIELD_ARGV, 0, buf_span(&argv) }, TEXT_OF(CWD, f->start.workspace));
}

uint64_t fixture_exit(struct fixture *f, uint32_t process, int exit_code)
{
    return fixture_emit(f, EV_PROCESS_EXIT, process, INT_OF(EXIT_CODE, exit_code),
                        INT_OF(CPU_US, 1000));
}

static uint64_t emit_with(struct fixture *f, struct event e, const char *path, struct span bytes,
                          enum content_keep keep)
{
    struct content_ref ref;

    fixture_check(sink_put(f->sink, bytes, keep, &ref), NULL);
    event_set_text(&e, FIELD_PATH, path);
    event_set_content(&e, &ref);
    if (path)
        event_set_int(&e, FIELD_MODE, 0100644);
    return fixture_event(f, &e);
}

uint64_t fixture_content(struct fixture *f, enum event_kind kind, uint32_t process,
                         const char *path, struct span bytes, enum content_keep keep)
{
    return emit_with(f, (struct event){ .kind = kind, .process = process }, path, bytes, keep);
}

uint64_t fixture_read(struct fixture *f, uint32_t process, const char *path, const char *text)
{
    struct event e = { .kind = EV_FILE_READ, .process = process };

    event_set_flag(&e, FIELD_ORIGINAL, true);
    return emit_with(f, e, path, span_of(text), KEEP_TAPE);
}

uint64_t fixture_write(struct fixture *f, uint32_t process, const char *path, const char *text)
{
    fixture_emit(f, EV_FILE_CREATE, process, TEXT_OF(PATH, path), INT_OF(MODE, 0100644));
    return fixture_content(f, EV_FILE_WRITE, process, path, span_of(text), KEEP_TAPE);
}

uint64_t fixture_print(struct fixture *f, enum event_kind stream, const char *text)
{
    return fixture_content(f, stream, 0, NULL, span_of(text), KEEP_TAPE);
}
