/* Programs, backtraces and packages. The test unwinds its own stack, through copies of itself. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "recorder/inspect_elf.h"
#include "recorder/inspect_unwind.h"
#include "recorder/inspector.h"
#include "tests/support/text_sink.h"

extern void *__libc_stack_end;

static struct buf self, stack;
static struct crash_module program;
static struct crash_snapshot snapshot = { .modules = &program, .module_count = 1 };

static int file_of(struct span bytes)
{
    int fd = memfd_create("test", MFD_CLOEXEC);

    assert_int_equal(io_write_all(fd, bytes.data, bytes.len), 0);
    return fd;
}

static int find_program(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size, (void)context;
    for (const Elf64_Phdr *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++)
        if (p->p_type == PT_LOAD && (p->p_flags & PF_X))
            program =
                (struct crash_module){ "/work/job", -1, info->dlpi_addr + p->p_vaddr, p->p_offset };
    return 1;
}

/* Through /proc, because the sanitizer forbids reading other frames. */
static __attribute__((noinline)) void take_snapshot(void)
{
    AUTO(fd_drop) int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    static ucontext_t context;

    getcontext(&context);
    snapshot.registers[6] = context.uc_mcontext.gregs[REG_RBP];
    snapshot.registers[UNWIND_SP] = snapshot.stack_start = context.uc_mcontext.gregs[REG_RSP];
    snapshot.registers[UNWIND_PC] = context.uc_mcontext.gregs[REG_RIP];
    size_t len = (uintptr_t)__libc_stack_end - snapshot.stack_start;

    assert_int_equal(pread(memory, buf_reserve(&stack, len), len, snapshot.stack_start), len);
    snapshot.stack = span_from(stack.data, len);
}

static inline __attribute__((always_inline)) void inlined_level(void)
{
    take_snapshot();
}

static __attribute__((noinline)) void outer_level(void)
{
    inlined_level();
    dl_iterate_phdr(find_program, NULL);
    assert_int_equal(io_read_file(AT_FDCWD, "/proc/self/exe", SIZE_MAX / 2, &self), 0);
}

/* The frames, a line each, if `file` were what is mapped. */
static char *backtrace_with(struct span file, const char *debug_folder)
{
    struct inspector in = { .debug_folder = debug_folder };
    struct buf frames = { 0 };

    program.fd = file_of(file);
    inspect_crash(&in, &snapshot, &frames);
    close(program.fd);
    assert_true(frames.len > 1 && frames.data[frames.len - 1] == '\0');
    for (size_t i = 0; i < frames.len; i++)
        frames.data[i] = frames.data[i] ? frames.data[i] : '\n';
    return buf_take(&frames);
}

static void assert_full_backtrace(const char *frames)
{
    static const char *const parts[] = {
        "take_snapshot at ",           "test_inspect.c:", " (job+0x", "\ninlined_level at ",
        " (inlined)\nouter_level at ", "\nmain at "
    };

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!strstr(frames, parts[i]))
            fail_msg("no '%s' in\n%s", parts[i], frames);
}

static void a_backtrace_has_functions_lines_and_inlined_calls(void **state)
{
    AUTO(mem_drop) char *frames = backtrace_with(buf_span(&self), "/nonexistent");

    (void)state;
    assert_full_backtrace(frames);
}

static void a_stripped_program_is_named_by_its_debug_file(void **state)
{
    AUTO(mem_drop) Elf64_Ehdr *stripped = (void *)mem_dup(self.data, self.len);
    AUTO(fd_drop) int fd = file_of(buf_span(&self));
    char folder[] = "/tmp/sandtape-debug-XXXXXX";
    struct elf_facts facts;

    (void)state;
    stripped->e_shoff = stripped->e_shnum = stripped->e_shstrndx = 0;
    assert_true(inspect_elf(fd, &facts) && mkdtemp(folder));
    AUTO(mem_drop) char *top = mem_printf("%s/.build-id", folder);
    AUTO(mem_drop) char *middle = mem_printf("%s/%.2s", top, facts.build_id);
    AUTO(mem_drop) char *file = mem_printf("%s/%s.debug", middle, facts.build_id + 2);
    AUTO(mem_drop) char *without = backtrace_with(span_from(stripped, self.len), folder);

    assert_true(!mkdir(top, 0700) && !mkdir(middle, 0700) && !symlink("/proc/self/exe", file));
    AUTO(mem_drop) char *with = backtrace_with(span_from(stripped, self.len), folder);

    assert_true(!unlink(file) && !rmdir(middle) && !rmdir(top) && !rmdir(folder));
    assert_non_null(strstr(without, ")\n?? (job+0x"));
    assert_null(strstr(without, "outer_level"));
    assert_full_backtrace(with);
}

/* Damages the headers and notes, the section table, or the start of one section. */
static void mangle(char *copy)
{
    const Elf64_Ehdr *header = (void *)self.data;
    const Elf64_Shdr *section =
        (Elf64_Shdr *)(self.data + header->e_shoff) + random() % header->e_shnum;
    const size_t places[][2] = {
        { SELFMAG, 1024 },
        { header->e_shoff, header->e_shnum * sizeof(*section) },
        { section->sh_offset, MIN(section->sh_size, 4096) },
        { section->sh_offset, MIN(section->sh_size, 64) },
    };
    const size_t *place = places[random() % COUNT_OF(places)];

    for (int i = 0; i < 12; i++)
        copy[MIN(place[0] + random() % (place[1] + 1), self.len - 1)] =
            (char)(random() % 2 ? 0xff : random());
}

static void mangled_programs_harm_nothing(void **state)
{
    AUTO(fd_drop) int fd = file_of(buf_span(&self));
    size_t recognised = 0, shortened = 0;
    struct elf_facts facts;

    (void)state;
    srandom(5);
    for (int round = 0; round < 40; round++) {
        AUTO(mem_drop) char *copy = mem_dup(self.data, self.len);

        for (int i = 0; i < 3; i++)
            mangle(copy);
        AUTO(mem_drop)
        char *frames = backtrace_with(span_from(copy, round % 8 ? self.len : random() % self.len),
                                      "/nonexistent");

        shortened += !strstr(frames, "main at ");
    }
    for (int round = 0; round < 5000; round++) {
        char head[1024];

        memcpy(head, self.data, sizeof(head));
        for (long n = 1 + random() % 40; n; n--)
            head[random() % sizeof(head)] = (char)(random() % 2 ? 0xff : random());
        assert_int_equal(pwrite(fd, head, sizeof(head), 0), sizeof(head));
        recognised += inspect_elf(fd, &facts);
    }
    assert_in_range(shortened, 1, 39);
    assert_in_range(recognised, 1, 4999);
}

static void the_unwinder_is_confined(void **state)
{
    AUTO(fd_drop) int fd = file_of(span_of("x"));
    char byte;
    int ends[2], status;

    (void)state;
    assert_int_equal(pipe(ends), 0);
    pid_t pid = fork();

    if (pid == 0) {
        bool confined =
            unwind_confine(NULL) == 0 && read(ends[0], &byte, 1) == 1 &&
            open("/dev/null", O_RDONLY) < 0 && write(fd, "y", 1) < 0 &&
            mmap(NULL, 2UL << 30, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;

        _exit(confined && pread(fd, &byte, 1, 0) == 1 ? 0 : 1);
    }
    AUTO(mem_drop) char *path = mem_printf("/proc/%d/status", pid);
    AUTO(buf_free) struct buf text = { 0 };

    for (int tries = 0; tries < 20000 && !strstr(buf_text(&text), "Seccomp:\t2"); tries++) {
        buf_clear(&text);
        io_read_file(AT_FDCWD, path, 65536, &text);
        usleep(1000);
    }
    assert_int_equal(write(ends[1], "x", 1), 1);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
    assert_null(strstr(buf_text(&text), "Uid:\t0"));
    assert_non_null(strstr(buf_text(&text), "CapPrm:\t0000000000000000"));
}

#define DEB(name, version, status) \
    "Package: " name "\nStatus: " status "\nVersion: " version "\nDescription: d\n Version: 9\n\n"

static const struct {
    const char *path, *before, *after, *expected;
} package_cases[] = {
    { "/v/site-packages/a_b-1.dist-info/METADATA", NULL,
      "Name: a-b\r\nVersion: 1.0\r\n\r\nVersion: 2", "pip a-b 1.0," },
    { "/v/site-packages/a.egg-info/PKG-INFO", NULL, "Name: a\nVersion: 1\n", "pip a 1," },
    { "/src/a.egg-info/PKG-INFO", NULL, "Name: a\nVersion: 1\n", "" },
    { "/usr/lib/python3/dist-packages/a.dist-info/METADATA", NULL, "Name: a\nVersion: 1\n", "" },
    { "/w/node_modules/@s/a/package.json", NULL, "{\"name\":\"@s/a\",\"version\":\"1.0.0\"}",
      "npm @s/a 1.0.0," },
    { "/w/node_modules/a/test/package.json", NULL, "{\"name\":\"t\",\"version\":\"1\"}", "" },
    { "/w/node_modules/a/package.json", NULL, "{\"name\":7,\"version\":[]}", "" },
    { "/w/node_modules/a/package.json", NULL, "{\"name\":\"a\\n\",\"version\":\"1\"}", "" },
    { "/w/node_modules/.package-lock.json", NULL, "[", "" },
    { "/var/lib/dpkg/status",
      DEB("a", "1", "install ok installed") DEB("b", "1", "hold ok installed"),
      DEB("a", "1:2", "install ok installed") DEB("b", "1", "install ok installed")
          DEB("c", "1", "install ok unpacked") DEB("d", "1", "deinstall ok config-files")
              DEB("e", "3", "install ok installed"),
      "dpkg a 1:2,dpkg e 3," },
    { "/w/status", NULL, "all is well\n", "" },
};

static void packages_are_inferred_from_what_is_new(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(package_cases); i++) {
        AUTO(text_sink_free) struct text_sink tape = text_sink_make();
        AUTO(fd_drop) int fd = file_of(span_of(package_cases[i].after));
        AUTO(fd_drop)
        int before = package_cases[i].before ? file_of(span_of(package_cases[i].before)) : -1;
        AUTO(buf_free) struct buf found = { 0 };
        struct inspector in = { .sink = &tape.sink };
        char manager[16], name[16], version[16];

        inspect_packages(&in, &(struct event){ 0 }, span_of(package_cases[i].path), fd, before);
        for (const char *line = buf_text(&tape.events); *line; line = strchr(line, '\n') + 1) {
            assert_int_equal(sscanf(line, "package.install manager=%15s name=%15s version=%15s",
                                    manager, name, version),
                             3);
            buf_printf(&found, "%s %s %s,", manager, name, version);
        }
        assert_string_equal(buf_text(&found), package_cases[i].expected);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_backtrace_has_functions_lines_and_inlined_calls),
        cmocka_unit_test(a_stripped_program_is_named_by_its_debug_file),
        cmocka_unit_test(mangled_programs_harm_nothing),
        cmocka_unit_test(the_unwinder_is_confined),
        cmocka_unit_test(packages_are_inferred_from_what_is_new),
    };

    if (argc == 2 && strcmp(argv[1], UNWIND_COMMAND) == 0)
        unwind_main();
    outer_level();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
