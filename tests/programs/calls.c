/* Jobs that make system calls which a shell cannot. Each is named by the first argument. */
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static long must(long result)
{
    if (result < 0) {
        perror("calls");
        exit(99);
    }
    return result;
}

static int create(const char *path)
{
    return (int)must(open(path, O_RDWR | O_CREAT | O_TRUNC, 0644));
}

static void put(int fd, const char *text)
{
    must(write(fd, text, strlen(text)));
}

static void through_io_uring(char **args)
{
    struct io_uring_params params = { 0 };

    (void)args;
    puts(syscall(SYS_io_uring_setup, 4, &params) < 0 ? "refused" : "allowed");
}

static void through_int80(char **args)
{
    char *name =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    int result = 8; /* creat */

    snprintf(name, 4096, "%s", args[0]);
    __asm__ volatile("int $0x80" : "+a"(result) : "b"(name), "c"(0644) : "memory");
    puts(result < 0 ? "refused" : "allowed");
}

/* The descriptor is closed before the write, so that only the mapping is left. */
static void through_mapping(char **args)
{
    int fd = create(args[0]);

    must(ftruncate(fd, 6));

    char *memory = mmap(NULL, 6, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    close(fd);
    memcpy(memory, args[1], 6);
}

/* The parent opens the file, and a child fills it. */
static void through_sendfile(char **args)
{
    int from = (int)must(open(args[0], O_RDONLY)), to = create(args[1]);

    if (must(fork()) == 0)
        _exit(sendfile(to, from, NULL, 1 << 20) < 0);
    wait(NULL);
}

static void from_memfd(char **args)
{
    int from = (int)must(open(args[0], O_RDONLY));
    int fd = (int)must(memfd_create("payload", MFD_CLOEXEC));

    must(sendfile(fd, from, NULL, 1 << 30));
    must(fexecve(fd, args, environ));
}

static void *exec_now(void *args)
{
    must(execv(*(char **)args, args));
    return NULL;
}

static void from_thread(char **args)
{
    pthread_t thread;

    pthread_create(&thread, NULL, exec_now, args);
    for (;;)
        pause();
}

static void unnamed(char **args)
{
    int dropped = (int)must(open(".", O_TMPFILE | O_WRONLY, 0600));
    int kept = (int)must(open(".", O_TMPFILE | O_WRONLY, 0640));
    char link[40];

    put(dropped, "never named\n");
    close(dropped);
    put(kept, "named late\n");
    snprintf(link, sizeof(link), "/proc/self/fd/%d", kept);
    must(linkat(AT_FDCWD, link, AT_FDCWD, args[0], AT_SYMLINK_FOLLOW));
    close(kept);
}

static void cut_short(char **args)
{
    int fd = create(args[0]);

    put(fd, "first\n");
    must(ftruncate(fd, 0));
    must(pwrite(fd, "second\n", 7, 0));
    close(fd);
    must(truncate(args[0], 3));
    must(unlink(args[0]));
}

/* More files open for writing than the eBPF sensor has slots. */
static void many_open(char **args)
{
    enum {
        FILES = 300
    };
    int fds[FILES];
    char name[16];

    (void)args;
    for (int i = 0; i < FILES; i++) {
        snprintf(name, sizeof(name), "f%d", i);
        fds[i] = create(name);
    }
    for (int i = 0; i < FILES; i++) {
        dprintf(fds[i], "%d\n", i);
        close(fds[i]);
    }
}

static void *rename_often(void *argument)
{
    char **args = argument;

    for (long i = strtol(args[0], NULL, 10); i > 0; i--)
        rename(args[2], "a-name-that-makes-the-record-a-little-longer");
    return NULL;
}

/* COUNT LARGE ABSENT: reads LARGE, which keeps the recorder busy, and fails to rename ABSENT. */
static void flood(char **args)
{
    pthread_t thread;

    must(open(args[1], O_RDONLY));
    pthread_create(&thread, NULL, rename_often, args);
    rename_often(args);
    pthread_join(thread, NULL);
}

static void on_alarm(int signal)
{
    (void)signal;
}

static struct itimerval every(const char *microseconds)
{
    struct timeval period = { 0, strtol(microseconds, NULL, 10) };

    return (struct itimerval){ period, period };
}

/* Calls that never fail with EINTR outside, under a storm of signals without SA_RESTART. */
static void signal_storm(char **args)
{
    struct sigaction action = { .sa_handler = on_alarm };
    struct itimerval often = every(args[1]);

    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    for (volatile long i = strtol(args[0], NULL, 10); i > 0; i--) {
        int fd = create("storm");

        put(fd, "x");
        must(close(fd));
        must(rename("storm", "calm"));
        must(unlink("calm"));
        if (i % 10 == 0 && must(vfork()) == 0) /* NOLINT: vfork is what is tested */
            _exit(0);
    }
}

/* A blocking open of a FIFO that signals interrupt, and that is restarted each time. */
static void restarted(char **args)
{
    struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };
    struct itimerval often = every(args[1]);
    char byte;

    must(mkfifo(args[0], 0600));
    if (must(fork()) == 0) {
        usleep(50000);
        put((int)must(open(args[0], O_WRONLY)), "x");
        _exit(0);
    }
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    if (must(read((int)must(open(args[0], O_RDONLY)), &byte, 1)) != 1)
        exit(98);
    wait(NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(char **args);
    } jobs[] = {
        { "io_uring", through_io_uring },
        { "int80", through_int80 },
        { "mapping", through_mapping },
        { "sendfile", through_sendfile },
        { "memfd", from_memfd },
        { "thread", from_thread },
        { "unnamed", unnamed },
        { "cut", cut_short },
        { "many", many_open },
        { "flood", flood },
        { "storm", signal_storm },
        { "restarted", restarted },
    };

    for (size_t i = 0; argc > 1 && i < sizeof(jobs) / sizeof(*jobs); i++) {
        if (strcmp(argv[1], jobs[i].name) == 0) {
            jobs[i].run(argv + 2);
            return 0;
        }
    }
    return 2;
}
