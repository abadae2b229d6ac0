/* What the recorder reads: a sensor's records, the inputs for replay, and the job's own files. */
#include <elf.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include "base/io.h"
#include "recorder/answers.h"
#include "recorder/decoder.h"
#include "recorder/inspect.h"
#include "recorder/inspect_elf.h"
#include "runner/namespace/walk.h"
#include "runner/policy/host.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/text_sink.h"

enum {
    FIRST_PID = 2
};

static struct recorder_place place = { .path = "/work" };
static struct recorder_target job = {
    .notify_fd = -1, .cgroup_fd = -1, .places = &place, .place_count = 1
};

/* The kernel names a file or folder by a whole, plain path. */
static bool is_kernels_path(struct span path)
{
    return path.len == 0 || (span_starts(path, "/") && !memchr(path.data, 0, path.len) &&
                             !fuzz_contains(path, "//") && !fuzz_contains(path, "/.") &&
                             (path.len == 1 || !span_ends(path, "/")));
}

/* A line is TYPE CALL PID FLAGS RESULT ARGUMENT,... and the five texts, with %XX escapes. */
static bool read_record(struct span line, struct buf texts[WIRE_TEXTS], struct record *r)
{
    *r = (struct record){ .head.tid = (uint32_t)getpid(), .fd = -1 };
    r->head.type = (uint16_t)fuzz_number(fuzz_word(&line));
    r->head.nr = (uint16_t)fuzz_number(fuzz_word(&line));
    r->head.pid = (uint32_t)fuzz_number(fuzz_word(&line));
    r->head.flags = (uint16_t)fuzz_number(fuzz_word(&line));
    r->head.result = (int32_t)fuzz_number(fuzz_word(&line));
    struct span arguments = fuzz_word(&line), item;

    for (size_t i = 0; i < CWD && span_split(&arguments, ',', &item); i++)
        r->head.args[i] = (uint64_t)fuzz_number(item);
    r->head.args[CWD] = (uint64_t)AT_FDCWD;
    for (size_t i = 0; i < WIRE_TEXTS; i++) {
        buf_clear(&texts[i]);
        percent_decode(fuzz_word(&line), &texts[i]);
        if (i != TEXT_DATA)
            buf_resize(&texts[i], strlen(buf_text(&texts[i])));
        r->text[i] = buf_span(&texts[i]);
    }
    /* A crash would start the unwinder, which is another program. */
    return r->head.type != WIRE_CRASH && r->head.result >= -4095 &&
           is_kernels_path(r->text[TEXT_BASE]) && is_kernels_path(r->text[TEXT_BASE2]);
}

static void attach_file(struct record *r)
{
    enum wire_text base = r->head.type == WIRE_EXEC ? TEXT_BASE2 : TEXT_BASE;
    struct stat st = { .st_mode = S_IFSOCK, .st_ino = 1 };
    int fd = io_open_beneath(job.root_fd, r->text[base].data, O_PATH | O_NOFOLLOW, 0);

    r->fd = MAX(fd, -1);
    if (r->text[base].len && fd >= 0)
        fstat(fd, &st);
    r->head.file = (struct wire_file){ .token = st.st_ino,
                                       .inode = st.st_ino,
                                       .size = (uint64_t)st.st_size,
                                       .mode = st.st_mode,
                                       .protocol = r->head.pid % 2 ? IPPROTO_UDP : IPPROTO_TCP };
}

static bool run_sensor_records(struct span input)
{
    const struct recorder_options options = { 0 };
    AUTO(text_sink_free) struct text_sink sink = text_sink_make();
    struct decoder *d = decoder_new(&options, &job, &sink.sink, FIRST_PID);
    struct buf texts[WIRE_TEXTS] = { 0 };
    struct record r;

    for (size_t i = 0; i < WIRE_TEXTS; i++)
        buf_reserve(&texts[i], 0);
    for (struct span line; span_split(&input, '\n', &line);)
        if (read_record(line, texts, &r)) {
            attach_file(&r);
            decoder_take(d, &r);
        }
    decoder_finish(d);
    REQUIRE(decoder_failure(d) == 0);
    decoder_free(d);
    for (size_t i = 0; i < WIRE_TEXTS; i++)
        buf_free(&texts[i]);
    return sink.count > 4;
}

static void prepare_sensor_records(void)
{
    job.root_fd = fuzz_fresh_folder("root");
    REQUIRE(mkdirat(job.root_fd, "work", 0755) == 0 && mkdirat(job.root_fd, "work/d", 0755) == 0);
    REQUIRE(symlinkat("d/../l", job.root_fd, "work/l") == 0);
    REQUIRE(symlinkat("/work/d", job.root_fd, "work/m") == 0);
    fuzz_put_file(job.root_fd, "sh", span_of("program"));
    fuzz_put_file(job.root_fd, "work/a", span_of("#!/sh\n"));
    fuzz_put_file(job.root_fd, "work/d/b", span_of("text"));
    place.live_fd = place.pristine_fd = place.upper_fd = openat(job.root_fd, "work", OPEN_FOLDER);
    SEED("5 0 2 0 0 0     sh%00a%00\n3 59 2 0 0 5,4096,4096 /work a /sh /work 0123456789abcdef\n"
         "2 56 2 0 0 3,9,3\n1 22 3 0 0 0\n1 33 3 0 1 4,1 /work/a\n1 62 2 0 0 3,9\n"
         "11 228 2 0 0 1     0123456789abcdef\n6 0 3 0 0 8192,4096,0 /sh\n4 0 3 0 9 1,2,3,4\n"
         "1 59 2 0 -2 0 /work l\n4 0 2 0 0 0");
    SEED("1 2 2 0 3 0,0 /work/d/b  /work m/b\n1 2 2 20 4 0,577,420 /work/a  /work a\n"
         "8 0 2 0 0 0 /work/a\n1 9 2 4 0 0,4096,3,1,4 /work/a\n9 0 2 512 0 0 /work/a\n"
         "1 82 2 0 0 0 /work d /work e\n1 86 2 0 0 0 /work a /work e/c\n"
         "1 88 2 0 0 0 /work n  ../x\n1 83 2 0 0 0,493 /work f/\n1 90 2 0 0 0,384 /work m/b\n"
         "1 76 2 0 0 0,1 /work a\n1 87 2 0 0 0 /work a\n1 319 2 4 5 0,0 /memfd:x x\n"
         "1 280 2 0 0 0 /work e   0123456789abcdef0123456789abcdef");
    SEED("1 42 2 32 -115 3,0,16     %02%00%00%50%7f%00%00%01%00%00%00%00%00%00%00%00\n"
         "10 0 2 0 0 0\n1 49 2 0 0 3,0,9 /work    %01%00socket%00\n1 50 2 0 0 3\n"
         "1 44 3 0 5 3,0,5,0,0,28     %0a%00%00%35aaaa0123456789abcdefbbbb");
}

FUZZ_TARGET(sensor_records, 1000);

static int check_log_name(void *context, struct span path, const struct log_name *name,
                          struct span target)
{
    (void)name;
    REQUIRE(path.len + target.len < answers_log(context).len);
    return 0;
}

/* Each answer that was recorded is served once. */
static bool run_replay_inputs(struct span input)
{
    AUTO(answers_drop) struct answers *answers = answers_new();
    struct log_entry e;
    struct answer answer;
    struct span key, data;
    int rc = 0;

    while (rc == 0 && input.len)
        rc = answers_add(answers, fuzz_part(&input), &(struct error){ 0 });
    answers_names(answers, check_log_name, answers);
    for (struct span rest = answers_log(answers); span_read(&rest, &e, sizeof(e));) {
        struct answers_place where = { e.stream, e.image };

        REQUIRE(span_take(&rest, e.key_len, &key) && span_take(&rest, e.data_len, &data));
        if (e.call == LOG_NAME || e.call == LOG_CUT)
            continue;
        REQUIRE(answers_next(answers, where, SCOPE_RUN, e.call, key, true, &answer));
        REQUIRE(answer.result == e.result && span_equal(answer.data, data));
        REQUIRE(answers_last(answers, where, e.call, key, &answer));
    }
    return rc == 0;
}

static void prepare_replay_inputs(void)
{
    static const uint16_t calls[] = { LOG_EXEC, 228, 228, LOG_FORK, LOG_NAME, LOG_CUT };
    AUTO(buf_free) struct buf log = { 0 };

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        struct log_entry e = { (int64_t)i, 1, calls[i], 2, sizeof(struct log_name), 1 };

        buf_add(&log, &e, sizeof(e));
        buf_add_text(&log, "/a");
        buf_add(&log, &(struct log_name){ .mode = S_IFREG }, sizeof(struct log_name));
        buf_add_text(&log, i == 2 ? FUZZ_BREAK : "");
    }
    fuzz_seed(buf_span(&log));
}

FUZZ_TARGET(replay_inputs, 3000);

static bool run_elf(struct span input)
{
    AUTO(fd_drop) int fd = fuzz_memfd(input);
    struct elf_facts facts;

    if (!inspect_elf(fd, &facts))
        return false;
    REQUIRE(strlen(facts.interpreter) <= input.len && lseek(fd, 0, SEEK_CUR) == 0);
    REQUIRE(strspn(facts.build_id, "0123456789abcdef") == strlen(facts.build_id));
    return facts.build_id[0] && facts.interpreter[0];
}

static void prepare_elf(void)
{
    struct program {
        Elf64_Ehdr head;
        Elf64_Phdr segments[2];
        Elf64_Nhdr note;
        char owner[4], id[8], interpreter[8];
    };
    static const struct program program = {
        .head = { .e_ident = ELFMAG "\2\1\1",
                  .e_type = ET_DYN,
                  .e_machine = EM_X86_64,
                  .e_version = EV_CURRENT,
                  .e_phoff = offsetof(struct program, segments),
                  .e_ehsize = sizeof(Elf64_Ehdr),
                  .e_phentsize = sizeof(Elf64_Phdr),
                  .e_phnum = 2 },
        .segments = { { .p_type = PT_NOTE,
                        .p_offset = offsetof(struct program, note),
                        .p_filesz = 24,
                        .p_align = 4 },
                      { .p_type = PT_INTERP,
                        .p_offset = offsetof(struct program, interpreter),
                        .p_filesz = 8 } },
        .note = { 4, 8, NT_GNU_BUILD_ID },
        .owner = "GNU",
        .id = "buildid",
        .interpreter = "/lib/ld",
    };

    fuzz_seed(span_from(&program, sizeof(program)));
}

FUZZ_TARGET(elf, 3000);

/* The parts are a path, the file's content, and what it held before. */
static bool run_packages(struct span input)
{
    AUTO(text_sink_free) struct text_sink sink = text_sink_make();
    struct inspector *inspector = inspector_new(&sink.sink);
    struct span path = fuzz_part(&input);
    AUTO(fd_drop) int fd = fuzz_memfd(fuzz_part(&input));
    AUTO(fd_drop) int before_fd = fuzz_memfd(input);

    inspect_packages(inspector, &(struct event){ 0 }, path, fd, fd);
    REQUIRE(sink.count == 0);
    inspect_packages(inspector, &(struct event){ 0 }, path, fd, before_fd);
    inspector_free(inspector);
    return sink.count > 0;
}

static void prepare_packages(void)
{
    SEED("/v/site-packages/a-1.dist-info/METADATA" FUZZ_BREAK "Name: a\r\nVersion:  1 \r\n\r\nx");
    SEED("/w/node_modules/@s/a/package.json" FUZZ_BREAK "{\"name\":\"@s/a\",\"version\":\"1\"}");
    SEED("/w/node_modules/.package-lock.json" FUZZ_BREAK
         "{\"packages\":{\"node_modules/a\":{\"link\":true,\"resolved\":\"b\"},"
         "\"b\":{\"version\":\"1\"}}}");
    SEED("/var/lib/dpkg/status" FUZZ_BREAK
         "Package: a\nStatus: install ok installed\nArchitecture: all\nVersion: 2\n more\n\n"
         "Package: b\n" FUZZ_BREAK "Package: a\nStatus: install ok installed\nVersion: 1\n");
}

FUZZ_TARGET(packages, 1000);
