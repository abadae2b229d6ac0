/*
 * Seeded random file operations, and the means to hold a tape against them.
 *     file_ops plant SEED COUNT      makes a first tree in the current folder
 *     file_ops act SEED COUNT        acts in the current folder, and prints each result
 *     file_ops mirror SEED COUNT CMD repeats what succeeded, by the results on standard input;
 * after operation N, `CMD N`, if given, must print this folder's listing file_ops list the current
 * folder: types, modes, content and hard links The job never reads a file that an operation does
 * not, so the recorder gets no help from it. It marks the end of operation N by making the folder
 * /tmp/mark.N.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

struct op {
    unsigned kind, number;
    char from[32], to[32];
};

static uint64_t state;

static unsigned pick(unsigned bound)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33) % bound;
}

/* Few names, so that operations meet. `type` is S_IFREG, S_IFDIR, S_IFMT for any, or 0 for none. */
static void pick_path(char path[32], unsigned type)
{
    struct stat st;

    for (int tries = 0; tries < 40; tries++) {
        size_t len = 0;

        do
            len += (size_t)snprintf(path + len, 32 - len, "%s%c", len ? "/" : "", 'a' + pick(5));
        while (len < 7 && stat(path, &st) == 0 && S_ISDIR(st.st_mode) && pick(3));
        if (lstat(path, &st) < 0 ? type == 0 : type == S_IFMT || (st.st_mode & S_IFMT) == type)
            return;
    }
}

static int fill(int fd, const struct op *op)
{
    return fd < 0 || dprintf(fd, "%*u\n", (int)(op->number % 9000), op->number) < 0 ? -1 : 0;
}

static int fill_and_close(int fd, const struct op *op)
{
    return fill(fd, op) < 0 ? -1 : close(fd);
}

static int overwrite(const struct op *op)
{
    return fill_and_close(open(op->from, O_WRONLY | O_CREAT | O_TRUNC, 0644), op);
}

static int append(const struct op *op)
{
    return fill_and_close(open(op->from, O_WRONLY | O_APPEND), op);
}

static int patch(const struct op *op)
{
    int fd = open(op->from, O_RDWR);

    return fd < 0 || pwrite(fd, "\0patch", 6, op->number % 20000) < 0 ? -1 : close(fd);
}

static int map(const struct op *op)
{
    int fd = open(op->from, O_RDWR);

    if (fd < 0 || ftruncate(fd, 64) < 0)
        return -1;
    char *bytes = mmap(NULL, 64, PROT_WRITE, MAP_SHARED, fd, 0);

    close(fd);
    if (bytes == MAP_FAILED)
        return -1;
    snprintf(bytes, 64, "mapped %u", op->number);
    return munmap(bytes, 64);
}

static int cut(const struct op *op)
{
    return truncate(op->from, op->number % 3 ? op->number % 5000 : 0);
}

static int peek(const struct op *op)
{
    int fd = open(op->from, O_RDONLY);

    return fd < 0 ? -1 : close(fd);
}

static int copy(const struct op *op)
{
    int in = open(op->from, O_RDONLY), out = in < 0 ? -1 : open(op->to, O_WRONLY | O_CREAT, 0600);

    if (out >= 0)
        sendfile(out, in, NULL, 1 << 20);
    close(in);
    return out < 0 ? -1 : close(out);
}

static int rename_while_open(const struct op *op)
{
    int fd = open(op->from, O_WRONLY | O_APPEND);

    if (fd >= 0 && rename(op->from, op->to) < 0) {
        close(fd);
        return -1;
    }
    return fill_and_close(fd, op);
}

static int delete_while_open(const struct op *op)
{
    int fd = open(op->from, O_WRONLY | O_APPEND);

    return fd < 0 || unlink(op->from) < 0 ? -1 : fill_and_close(fd, op);
}

static int name_a_tmpfile(const struct op *op)
{
    int fd = open(".", O_WRONLY | O_TMPFILE, 0640);
    char self[32];

    snprintf(self, sizeof(self), "/proc/self/fd/%d", fd);
    int rc = fill(fd, op) < 0 ? -1 : linkat(AT_FDCWD, self, AT_FDCWD, op->from, AT_SYMLINK_FOLLOW);

    close(fd);
    return rc;
}

static int move(const struct op *op)
{
    return rename(op->from, op->to);
}

static int exchange(const struct op *op)
{
    return renameat2(AT_FDCWD, op->from, AT_FDCWD, op->to, RENAME_EXCHANGE);
}

static int hard_link(const struct op *op)
{
    return link(op->from, op->to);
}

/* The link names a sibling, so that no operation can leave the folder. */
static int soft_link(const struct op *op)
{
    return symlink((char[]){ (char)('a' + op->number % 5), '\0' }, op->from);
}

static int make_folder(const struct op *op)
{
    return mkdir(op->from, op->number % 4 ? 0755 : 0700);
}

static int set_mode(const struct op *op)
{
    return chmod(op->from, 0700 | (op->number & 055));
}

static int drop(const struct op *op)
{
    return remove(op->from);
}

static int remove_tree(const char *path)
{
    struct stat st;

    if (lstat(path, &st) < 0)
        return -1;
    for (char name = 'a'; S_ISDIR(st.st_mode) && name <= 'e'; name++) {
        char below[512];

        snprintf(below, sizeof(below), "%s/%c", path, name);
        remove_tree(below);
    }
    return remove(path);
}

static int replace_folder(const struct op *op)
{
    return remove_tree(op->from) < 0 ? -1 : mkdir(op->from, 0755);
}

static const struct {
    const char *name;
    int (*run)(const struct op *op);
    unsigned weight, from, to;
} kinds[] = {
    { "create", overwrite, 10, 0, 0 },
    { "mkdir", make_folder, 7, 0, 0 },
    { "overwrite", overwrite, 3, S_IFMT, 0 },
    { "append", append, 3, S_IFREG, 0 },
    { "patch", patch, 1, S_IFREG, 0 },
    { "map", map, 1, S_IFREG, 0 },
    { "truncate", cut, 2, S_IFREG, 0 },
    { "read", peek, 2, S_IFREG, 0 },
    { "copy", copy, 1, S_IFREG, 0 },
    { "rename-open", rename_while_open, 1, S_IFREG, 0 },
    { "delete-open", delete_while_open, 1, S_IFREG, 0 },
    { "tmpfile", name_a_tmpfile, 1, 0, 0 },
    { "rename", move, 4, S_IFMT, 0 },
    { "rename-over", move, 2, S_IFREG, S_IFREG },
    { "rename-folder", move, 2, S_IFDIR, 0 },
    { "rename-over-folder", move, 1, S_IFDIR, S_IFDIR },
    { "exchange", exchange, 2, S_IFMT, S_IFMT },
    { "link", hard_link, 3, S_IFREG, 0 },
    { "symlink", soft_link, 2, 0, 0 },
    { "chmod", set_mode, 2, S_IFMT, 0 },
    { "delete", drop, 3, S_IFMT, 0 },
    { "replace-folder", replace_folder, 1, S_IFDIR, 0 },
};

static struct op pick_op(bool plain)
{
    struct op op = { .number = pick(1000000) };
    unsigned total = 0;

    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
        total += kinds[i].weight;
    for (unsigned at = pick(total); at >= kinds[op.kind].weight; op.kind++)
        at -= kinds[op.kind].weight;
    if (plain && kinds[op.kind].from && kinds[op.kind].run != hard_link)
        op.kind = op.number % 2;
    pick_path(op.from, kinds[op.kind].from);
    pick_path(op.to, kinds[op.kind].to);
    return op;
}

static uint64_t hash_file(const char *path)
{
    FILE *file = fopen(path, "re");
    uint64_t hash = 14695981039346656037U;

    for (int c; file && (c = getc(file)) != EOF;)
        hash = (hash ^ (unsigned)c) * 1099511628211U;
    if (file)
        fclose(file);
    return hash;
}

static void list(FILE *out, const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);

    for (int i = 0; i < count; free(entries[i++])) {
        char path[4096], target[256] = "";
        struct stat st;

        snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
        if (!strcmp(entries[i]->d_name, ".") || !strcmp(entries[i]->d_name, "..") ||
            lstat(path, &st) < 0)
            continue;
        fprintf(out, "%s %o", path, st.st_mode);
        if (S_ISREG(st.st_mode))
            fprintf(out, " size %ld hash %lx links %lu", st.st_size, hash_file(path), st.st_nlink);
        if (readlink(path, target, sizeof(target) - 1) > 0)
            fprintf(out, " -> %s", target);
        fputc('\n', out);
        if (S_ISDIR(st.st_mode))
            list(out, path);
    }
    free(entries);
}

static bool matches(const char *command, unsigned step)
{
    char line[4096], *expected = NULL, *actual = NULL;
    size_t size = 0, room = 0;
    FILE *listing = open_memstream(&expected, &size);

    list(listing, ".");
    fclose(listing);
    snprintf(line, sizeof(line), "%s %u", command, step);
    FILE *pipe = popen(line, "re");
    bool got = getdelim(&actual, &room, '\0', pipe) > 0;
    bool same = pclose(pipe) == 0 && strcmp(got ? actual : "", expected) == 0;

    if (!same)
        printf("after operation %u, expected:\n%s\nbut got:\n%s\n", step, expected,
               got ? actual : "");
    free(expected);
    free(actual);
    return same;
}

static int mirror(unsigned count, const char *command)
{
    char line[256];

    for (unsigned step = 1; step <= count; step++) {
        struct op op = pick_op(false);

        if (!fgets(line, sizeof(line), stdin))
            return 1;
        if (!strstr(line, " ok\n"))
            continue;
        fputs(line, stdout);
        if (kinds[op.kind].run(&op) < 0 || (command && !matches(command, step)))
            return 1;
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "list") == 0) {
        list(stdout, ".");
        return 0;
    }
    if (argc < 4)
        return 2;
    unsigned count = (unsigned)atoi(argv[3]);
    bool plain = strcmp(argv[1], "plant") == 0;

    state = strtoull(argv[2], NULL, 10) + (plain ? 1U << 30 : 0);
    umask(022);
    if (strcmp(argv[1], "mirror") == 0)
        return mirror(count, argv[4]);
    for (unsigned step = 1; step <= count; step++) {
        struct op op = pick_op(plain);
        int failure = kinds[op.kind].run(&op) < 0 ? errno : 0;
        char mark[32];

        snprintf(mark, sizeof(mark), "/tmp/mark.%u", step);
        if (plain)
            continue;
        printf("%u %s %s %s %s\n", step, kinds[op.kind].name, op.from, op.to,
               failure ? strerrorname_np(failure) : "ok");
        if (mkdir(mark, 0700) < 0)
            return 1;
    }
    return 0;
}
