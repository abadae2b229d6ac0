/*
 * Drives the tape writer and reader alone, in $SANDTAPE_HOME, for `make bench`.
 * usage: tape_bench LOAD COUNT
 * It prints wall seconds, CPU seconds, peak memory in KiB and the size of the last tape.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/mem.h"
#include "tests/support/fixture.h"

static void fill_random(uint64_t *words, size_t count, uint64_t *state)
{
    for (size_t i = 0; i < count; i++) {
        *state ^= *state << 13;
        *state ^= *state >> 7;
        words[i] = *state ^= *state << 17;
    }
}

static void emit_version(struct fixture *f, struct sink_content *c, const char *path)
{
    struct event e = { .kind = EV_FILE_WRITE };
    struct content_ref ref;

    fixture_check(sink_content_end(c, &ref), NULL);
    event_set_text(&e, FIELD_PATH, path);
    event_set_content(&e, &ref);
    fixture_event(f, &e);
}

/* Like a build: each process reads the same 200 headers, and makes and renames a file. */
static void events(struct fixture *f, long count)
{
    struct content_ref headers[200];
    char path[64];

    for (size_t i = 0; i < COUNT_OF(headers); i++)
        fixture_check(sink_put(f->sink, span_from(&i, sizeof(i)), KEEP_TAPE, &headers[i]), NULL);
    fixture_exec(f, 1, 0, "make");
    for (uint32_t process = 2, seq = 0; seq < count; process++) {
        fixture_exec(f, process, 1, "cc -O2 -c unit.c");
        for (size_t i = 0; i < COUNT_OF(headers); i++) {
            struct event e = { .kind = EV_FILE_READ, .process = process };

            snprintf(path, sizeof(path), "/usr/include/bits/header%zu.h", i);
            event_set_text(&e, FIELD_PATH, path);
            event_set_content(&e, &headers[i]);
            fixture_event(f, &e);
        }
        snprintf(path, sizeof(path), "/work/unit%u.o", process);
        fixture_write(f, process, path, path);
        seq = fixture_exit(f, process, 0);
    }
}

/* Two events for each of very many files, in one folder. */
static void new_files(struct fixture *f, long count)
{
    char path[64];

    fixture_exec(f, 1, 0, "unpack");
    for (long i = 0; i < count; i++) {
        snprintf(path, sizeof(path), "/work/file%ld.c", i);
        fixture_write(f, 1, path, path);
    }
}

static void small_files(struct fixture *f, long count)
{
    struct content_ref ref;
    char text[2048];

    for (size_t i = 0; i < sizeof(text); i++)
        text[i] = "row of an ordinary text file\n"[i % 29];
    for (long i = 0; i < count; i++) {
        memcpy(text, &i, sizeof(i));
        fixture_check(sink_put(f->sink, span_from(text, sizeof(text)), KEEP_TAPE, &ref), NULL);
    }
}

static void write_noise(struct fixture *f, long mebibytes, size_t extra_bytes)
{
    static uint64_t piece[(1 << 17) / sizeof(uint64_t)];
    struct sink_content *c = sink_content_begin(f->sink, KEEP_TAPE);
    uint64_t state = 1;

    for (size_t left = ((size_t)mebibytes << 20) + extra_bytes; left > 0;) {
        size_t len = MIN(left, sizeof(piece));

        fill_random(piece, COUNT_OF(piece), &state);
        sink_content_write(c, piece, len);
        left -= len;
    }
    emit_version(f, c, "/work/noise");
}

static void large_file(struct fixture *f, long mebibytes)
{
    write_noise(f, mebibytes, 0);
}

static void appends(struct fixture *f, long count)
{
    for (long i = 0; i <= count; i++)
        write_noise(f, 100, (size_t)i * 1000);
}

static void empty_runs(struct fixture *f, long count)
{
    char citation[CITATION_SIZE];
    struct error err;

    for (long i = 1; i < count; i++) {
        fixture_exec(f, 1, 0, "true");
        fixture_exit(f, 1, 0);
        fixture_check(
            writer_seal(f->writer, &(struct run_end){ .status = RUN_EXITED }, citation, &err),
            &err);
        writer_free(TAKE(f->writer));
        f->start.id[0] = '\0';
        fixture_begin(f, "true");
    }
}

static void recalls(struct fixture *f, long count)
{
    struct content_ref ref;

    for (long key = 0; key < 1000; key++) {
        fixture_check(sink_put(f->sink, span_from(&key, sizeof(key)), KEEP_SHARED, &ref), NULL);
        f->sink->ops->remember(f->sink, span_from(&key, sizeof(key)), &ref);
    }
    fixture_seal(f, 0);
    fixture_begin(f, "again");
    for (long i = 0, key; i < count; i++) {
        key = i * 7 % 1000;
        if (!f->sink->ops->recall(f->sink, span_from(&key, sizeof(key)), KEEP_SHARED, &ref))
            fixture_check(-ENOENT, NULL);
    }
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(struct fixture *f, long count);
    } loads[] = { { "events", events },    { "files", new_files }, { "small", small_files },
                  { "large", large_file }, { "appends", appends }, { "runs", empty_runs },
                  { "recalls", recalls } };
    AUTO(fixture_free) struct fixture f = { .own_home = true };
    int64_t start_ns = clock_monotonic_ns();
    struct rusage usage;
    struct stat st;

    for (size_t i = 0; argc == 3 && getenv("SANDTAPE_HOME") && i < COUNT_OF(loads); i++) {
        if (strcmp(argv[1], loads[i].name) != 0)
            continue;
        fixture_begin(&f, argv[1]);
        loads[i].run(&f, strtol(argv[2], NULL, 10));
        fixture_check(stat(tape_path(fixture_seal(&f, 0)), &st) < 0 ? -errno : 0, NULL);
        getrusage(RUSAGE_SELF, &usage);
        printf("%.4f %.4f %ld %lld\n", (double)(clock_monotonic_ns() - start_ns) / NS_PER_S,
               seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss,
               (long long)st.st_size);
        return 0;
    }
    fputs(
        "usage: SANDTAPE_HOME=DIR tape_bench events|files|small|large|appends|runs|recalls COUNT\n",
        stderr);
    return 2;
}
