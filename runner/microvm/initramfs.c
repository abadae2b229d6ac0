/* Packs this program, as it is now, for a guest. The kernel needs no trailer after the last file.
 */
#include "runner/microvm/initramfs.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/microvm/helper.h"

static void pad(struct buf *archive)
{
    buf_add(archive, "\0\0\0", -archive->len % 4);
}

static void add_head(struct buf *archive, struct span path, mode_t mode, size_t size)
{
    /* Inode, mode, owner, group, links, time, size, four device numbers, name size, checksum. */
    buf_printf(archive, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x", 0, mode, 0, 1, 0, size, 0,
               path.len + 1, 0);
    buf_add_span(archive, path);
    buf_add_char(archive, '\0');
    pad(archive);
}

static void add_heads(struct buf *archive, const char *path, size_t size)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        add_head(archive, span_from(path, (size_t)(slash - path)), S_IFDIR | 0755, 0);
    add_head(archive, span_of(path), S_IFREG | 0755, size);
}

void initramfs_add(struct buf *archive, const char *path, struct span content)
{
    add_heads(archive, path, content.len);
    buf_add_span(archive, content);
    pad(archive);
}

/* Symbols and debugging data follow all that is loaded, and are most of the file. */
static off_t loaded_size(int fd)
{
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    uint64_t size = 0;

    if (pread(fd, &file, sizeof(file), 0) != sizeof(file) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return -ENOEXEC;
    for (unsigned i = 0; i < file.e_phnum; i++) {
        if (pread(fd, &segment, sizeof(segment), (off_t)(file.e_phoff + i * sizeof(segment))) !=
            sizeof(segment))
            return -ENOEXEC;
        size = MAX(size, segment.p_offset + segment.p_filesz);
    }
    return size < UINT32_MAX ? (off_t)size : -EFBIG;
}

static int copy(int to_fd, int from_fd, off_t size)
{
    for (off_t at = 0; at < size;) {
        ssize_t len = sendfile(to_fd, from_fd, &at, (size_t)(size - at));

        if (len <= 0)
            return len < 0 ? -errno : -ENODATA;
    }
    return io_write_all(to_fd, "\0\0\0", (size_t)(-size & 3));
}

static int add_program(int archive_fd, const char *source, const char *path, struct error *err)
{
    AUTO(fd_drop) int fd = open(source, O_RDONLY | O_CLOEXEC);
    AUTO(buf_free) struct buf heads = { 0 };
    off_t size = fd < 0 ? -errno : loaded_size(fd);

    if (size < 0)
        return error_set(err, (int)size, "read %s", source);
    add_heads(&heads, path, (size_t)size);
    int rc = io_write_all(archive_fd, heads.data, heads.len);

    if (rc == 0)
        rc = copy(archive_fd, fd, size);
    return rc < 0 ? error_set(err, rc, "pack %s", source) : 0;
}

/* The loader lists "\tNAME => PATH (ADDRESS)" for a library, and "\tPATH (ADDRESS)" for itself. */
static int add_libraries(int archive_fd, const char *program, struct error *err)
{
    AUTO(buf_free) struct buf list = { 0 };
    const struct helper_call call = { .argv = (const char *[]){ program, NULL },
                                      .variable = "LD_TRACE_LOADED_OBJECTS=1" };
    int rc = helper_run(&call, &list, err);
    struct span rest = buf_span(&list), line;

    while (rc == 0 && span_split(&rest, '\n', &line)) {
        AUTO(mem_drop) char *text = mem_dup(line.data, line.len);
        char *name = text + strspn(text, "\t "), *arrow = strstr(name, " => ");
        char *source = arrow ? arrow + strlen(" => ") : name, *address = strrchr(source, '(');

        if (source[0] != '/' || !address)
            continue;
        address[-1] = '\0';
        if (arrow)
            *arrow = '\0';
        AUTO(mem_drop) char *path = mem_printf("%s%s", name[0] == '/' ? "" : "/libraries/", name);

        rc = add_program(archive_fd, source, path + 1, err);
    }
    return rc;
}

int initramfs_make(int modules_fd, const char *program, struct error *err)
{
    AUTO(fd_drop) int fd = memfd_create("initramfs", MFD_CLOEXEC);
    struct stat modules;
    int rc =
        fd < 0 || fstat(modules_fd, &modules) < 0 ? -errno : copy(fd, modules_fd, modules.st_size);

    if (rc < 0)
        return error_set(err, rc, "make the guest's first root");
    if ((rc = add_program(fd, program, "init", err)) < 0 ||
        (rc = add_libraries(fd, program, err)) < 0)
        return error_wrap(err, rc, "make the guest's first root");
    return fd_take(&fd);
}
