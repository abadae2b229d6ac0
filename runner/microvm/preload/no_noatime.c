/*
 * Preloaded into the virtiofsd of QEMU 7.2 and before. A guest's overlay opens every lower file
 * with O_NOATIME, which only a file's owner may ask for, and that daemon passes the flag on. The
 * share is read-only, so its access times stay as they are either way.
 */
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The name by which the C library's checked header calls openat with three arguments. */
int open_without_mode(int dir_fd, const char *path, int flags) __asm__("__openat64_2");
int openat64(int dir_fd, const char *path, int flags, int mode);

int openat64(int dir_fd, const char *path, int flags, int mode)
{
    return (int)syscall(SYS_openat, dir_fd, path, flags & ~O_NOATIME, mode);
}

int open_without_mode(int dir_fd, const char *path, int flags)
{
    return openat64(dir_fd, path, flags, 0);
}
