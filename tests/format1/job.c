/*
 * The job on the format-1 tapes. It uses no C library, so it depends on nothing but the tape:
 * on no system file, and not on the processor's features.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <time.h>

#define CALL(name, a, b, c) call(SYS_##name, (long)(a), (long)(b), (long)(c))

static long call(long number, long a, long b, long c)
{
    register long fourth __asm__("r10") = 0;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
}

static void copy(long from, long to)
{
    char data[256];

    for (long len; (len = CALL(read, from, data, sizeof(data))) > 0;)
        CALL(write, to, data, len);
}

static void write_hex(long fd, unsigned long number)
{
    char text[17];

    for (int i = 15; i >= 0; i--, number >>= 4)
        text[i] = "0123456789abcdef"[number & 15];
    text[16] = '\n';
    CALL(write, fd, text, sizeof(text));
}

/* No plain second run could write the same. */
static void write_report(void)
{
    long report = CALL(open, "draft", O_WRONLY | O_CREAT, 0644);
    struct timespec now = { 0 };
    unsigned long chance = 0;

    CALL(getrandom, &chance, sizeof(chance), 0);
    CALL(clock_gettime, CLOCK_REALTIME, &now, 0);
    copy(CALL(open, "latest.csv", O_RDONLY, 0), report);
    copy(CALL(open, "/srv/system/rates.csv", O_RDONLY, 0), report);
    copy(0, report);
    write_hex(report, chance);
    write_hex(report, (unsigned long)now.tv_nsec);
    CALL(close, report, 0, 0);
    CALL(rename, "draft", "report.txt", 0);
}

/* The entry point. Its stack is not aligned as a function's is. */
void job(void);
__attribute__((force_align_arg_pointer)) void job(void)
{
    struct sockaddr_in closed = { .sin_family = AF_INET,
                                  .sin_port = __builtin_bswap16(9),
                                  .sin_addr = { __builtin_bswap32(INADDR_LOOPBACK) } };

    write_report();
    CALL(mkdir, "out", 0755, 0);
    CALL(symlink, "../report.txt", "out/link", 0);
    CALL(unlink, "obsolete", 0, 0);
    CALL(chroot, ".", 0, 0);
    CALL(connect, CALL(socket, AF_INET, SOCK_STREAM, 0), &closed, sizeof(closed));
    if (CALL(fork, 0, 0, 0) == 0)
        __builtin_trap();
    CALL(wait4, -1, NULL, 0);
    copy(CALL(open, "report.txt", O_RDONLY, 0), 1);
    CALL(write, 2, "done\n", 5);
    CALL(exit_group, 0, 0, 0);
}
