/*
 * One program for all targets.
 *     fuzz                                       lists each target with its runs in `make test`
 *     fuzz TARGET FOLDER [ARGUMENT...]           starts libFuzzer, with these arguments
 * FOLDER gets the seeds, and any input that fails. Where the kernel has Landlock, nothing but
 * FOLDER and the scratch folder can be written.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/strlist.h"
#include "runner/namespace/init.h"
#include "runner/namespace/walk.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8_t *data, size_t size));

extern const struct fuzz_target *const __start_fuzz_targets[], *const __stop_fuzz_targets[];

/*
 * Counts as coverage, one for each seed. In `make test` there is no other, so libFuzzer keeps the
 * seeds alone, and the inputs do not change when the product does.
 */
static uint8_t seed_marks[256] __attribute__((used, section("__libfuzzer_extra_counters")));

static const struct fuzz_target *target;
static char *scratch, *folder;
static struct buf seed_list;
static struct strlist arguments;
static size_t seeds, runs, accepted;

const char *fuzz_scratch(void)
{
    return scratch;
}

static int64_t outside_stamp(void)
{
    struct stat dir, file;

    REQUIRE(fstat(FUZZ_OUTSIDE_FD, &dir) == 0 && fstatat(FUZZ_OUTSIDE_FD, "file", &file, 0) == 0);
    REQUIRE(dir.st_mtime == 1 && file.st_mtime == 1 && file.st_nlink == 1);
    return timespec_ns(dir.st_ctim) ^ timespec_ns(file.st_ctim) << 1;
}

static bool run_checked(struct span input)
{
    int64_t before = outside_stamp();
    bool taken = target->run(input);

    REQUIRE(outside_stamp() == before);
    return taken;
}

void fuzz_seed(struct span input)
{
    AUTO(mem_drop) char *name = mem_printf("seed-%zu", ++seeds);
    AUTO(fd_drop) int folder_fd = open(folder, OPEN_FOLDER);

    fuzz_put_file(folder_fd, name, input);
    buf_printf(&seed_list, "%s%s/%s", seed_list.len ? "," : "-seed_inputs=", folder, name);
    if (!run_checked(input))
        fuzz_fail(__FILE__, __LINE__, "the parser accepts", name);
}

static int run_one(const uint8_t *data, size_t size)
{
    /* libFuzzer starts with an empty input. */
    if (runs <= seeds)
        seed_marks[runs % sizeof(seed_marks)] = 1;
    runs++;
    accepted += run_checked(span_from(data, size));
    return 0;
}

static void finish(void)
{
    fprintf(stderr, "accepted %zu of %zu\n", accepted, runs);
    walk_remove(AT_FDCWD, scratch);
}

static void make_scratch(void)
{
    static const struct timespec long_ago[] = { { 1, 0 }, { 1, 0 } };

    scratch = mem_printf("%s/sandtape-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    REQUIRE(mkdtemp(scratch));
    AUTO(mem_drop) char *home = mem_printf("%s/store", scratch);
    AUTO(fd_drop) int fd = fuzz_fresh_folder("outside");

    setenv("TMPDIR", scratch, 1);
    setenv("SANDTAPE_HOME", home, 1);
    unsetenv("SUDO_UID");
    fuzz_put_file(fd, "file", span_of("outside"));
    REQUIRE(utimensat(fd, "file", long_ago, 0) == 0 && futimens(fd, long_ago) == 0);
    REQUIRE(dup3(fd, FUZZ_OUTSIDE_FD, O_CLOEXEC) == FUZZ_OUTSIDE_FD);
}

static void confine(void)
{
    struct view_mount places[] = { { .kind = MOUNT_SCRATCH, .path = scratch },
                                   { .kind = MOUNT_SCRATCH, .path = folder } };
    struct view view = { .mounts = places, .mount_count = COUNT_OF(places) };

    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (landlock_version())
        REQUIRE_OK(landlock_confine(&view, landlock_version(), &err));
}

int main(int argc, char **argv)
{
    for (const struct fuzz_target *const *t = __start_fuzz_targets; t < __stop_fuzz_targets; t++)
        if (argc == 1)
            printf("%s %u\n", (*t)->name, (*t)->brief_runs);
        else if (strcmp(argv[1], (*t)->name) == 0)
            target = *t;
    if (argc == 1)
        return 0;
    if (!target || argc < 3 || !(folder = realpath(argv[2], NULL))) {
        fputs("usage: fuzz [TARGET FOLDER [LIBFUZZER_ARGUMENT...]]\n", stderr);
        return 2;
    }
    AUTO(mem_drop) char *findings = mem_printf("-artifact_prefix=%s/", folder);

    signal(SIGPIPE, SIG_IGN);
    make_scratch();
    confine();
    target->prepare();
    atexit(finish);
    strlist_add(&arguments, argv[0]);
    strlist_add(&arguments, findings);
    strlist_add(&arguments, buf_text(&seed_list));
    for (int i = 3; i < argc; i++)
        strlist_add(&arguments, argv[i]);
    argc = (int)arguments.count;
    argv = arguments.items;
    return LLVMFuzzerRunDriver(&argc, &argv, run_one);
}
