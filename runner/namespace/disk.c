/*
 * Adds up the blocks of the upper layers, and of deleted files that the job holds open. That takes
 * time in proportion to the files, so it is repeated only as often as costs a small part of one
 * CPU, or sooner when the disk as a whole has filled by enough to put the job over its limit.
 */
#include "runner/namespace/disk.h"

#include <ctype.h>
#include <dirent.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "runner/namespace/identity.h"
#include "runner/namespace/walk.h"

#define BLOCK_BYTES 512
#define ENTRY_BYTES 256 /* for its inode, so that empty files are not free */
#define REST_FACTOR 50  /* times as long as the last measurement took */
#define URGENT_REST_FACTOR 2
#define MAX_BROKEN_WALKS 8

struct disk_meter {
    const struct recorder_target *target;
    int scratch_fd;
    int user_fd;
    uint64_t limit_bytes;
    uint64_t initial_bytes;
    uint64_t bytes;
    uint64_t whole_bytes; /* at the last walk that reached its end */
    uint64_t free_bytes;  /* of the scratch file system, then */
    unsigned broken_walks;
    int64_t measured_ns;
    int64_t cost_ns;
};

struct count {
    const struct disk_meter *meter;
    struct map seen;
    uint64_t bytes;
};

static void count_file(struct count *c, const struct stat *st)
{
    uint64_t key[2] = { st->st_dev, st->st_ino };

    if (S_ISDIR(st->st_mode) || st->st_nlink == 1 || !map_put(&c->seen, MAP_KEY(key), c))
        c->bytes += (uint64_t)st->st_blocks * BLOCK_BYTES + ENTRY_BYTES;
}

static int count_entry(void *context, const struct walk_entry *e)
{
    count_file(context, &e->st);
    return 0;
}

static bool lies_in_a_place(const struct recorder_target *target, dev_t dev)
{
    struct stat st;

    for (size_t i = 0; i < target->place_count; i++)
        if (fstat(target->places[i].live_fd, &st) == 0 && st.st_dev == dev)
            return true;
    return false;
}

static int count_deleted(void *context, const struct walk_entry *descriptor)
{
    struct count *c = context;
    struct stat st;

    if (fstatat(descriptor->dir_fd, descriptor->name, &st, 0) == 0 && S_ISREG(st.st_mode) &&
        st.st_nlink == 0 && lies_in_a_place(c->meter->target, st.st_dev))
        count_file(c, &st);
    return 0;
}

static void count_open_files(struct count *c)
{
    int proc_fd = openat(c->meter->target->root_fd, "proc", OPEN_FOLDER);
    DIR *proc = proc_fd < 0 ? NULL : fdopendir(proc_fd);

    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        if (!isdigit((unsigned char)entry->d_name[0]))
            continue;
        AUTO(mem_drop) char *path = mem_printf("%s/fd", entry->d_name);
        AUTO(fd_drop) int fd = openat(proc_fd, path, OPEN_FOLDER);

        if (fd >= 0)
            walk_folder(fd, &(struct walk_visitor){ count_deleted, NULL, c });
    }
    if (proc)
        closedir(proc);
}

static int count_places(void *argument)
{
    struct count *c = argument;
    const struct recorder_target *target = c->meter->target;
    int rc = 0;

    for (size_t i = 0; i < target->place_count; i++)
        if (walk_folder(target->places[i].upper_fd, &(struct walk_visitor){ count_entry, NULL, c }))
            rc = -ESTALE;
    return rc;
}

static int count_all(void *argument)
{
    count_open_files(argument);
    return count_places(argument);
}

static uint64_t free_bytes(const struct disk_meter *m)
{
    struct statvfs fs;

    return fstatvfs(m->scratch_fd, &fs) == 0 ? (uint64_t)fs.f_bfree * fs.f_frsize : 0;
}

struct disk_meter *disk_meter_new(const struct recorder_target *target, int scratch_fd, int user_fd,
                                  uint64_t limit_bytes)
{
    struct disk_meter *m = mem_alloc(sizeof(*m));
    struct count c = { .meter = m };

    *m = (struct disk_meter){
        .target = target, .scratch_fd = scratch_fd, .user_fd = user_fd, .limit_bytes = limit_bytes
    };
    if (user_fd >= 0) /* only an ordinary user's files are copied ahead */
        count_places(&c);
    m->initial_bytes = c.bytes;
    map_clear(&c.seen, NULL);
    return m;
}

uint64_t disk_meter_read(struct disk_meter *m, bool exact)
{
    uint64_t free_now = free_bytes(m);
    uint64_t growth = m->free_bytes > free_now ? m->free_bytes - free_now : 0;
    bool urgent = m->limit_bytes && m->whole_bytes + growth > m->limit_bytes;
    struct count c = { .meter = m };
    int64_t start_ns = clock_monotonic_ns();
    int64_t rest_ns = m->cost_ns * (urgent ? URGENT_REST_FACTOR : REST_FACTOR);

    if (!exact && start_ns - m->measured_ns < rest_ns)
        return m->bytes;
    bool whole = identity_call(m->user_fd, -1, count_all, &c) == 0;
    uint64_t bytes = c.bytes > m->initial_bytes ? c.bytes - m->initial_bytes : 0;

    map_clear(&c.seen, NULL);
    /*
     * A walk that the job cut short by moving a folder proves only that there is this much. A job
     * that keeps doing so is charged with all that the disk has gained meanwhile.
     */
    m->broken_walks = whole ? 0 : m->broken_walks + 1;
    if (whole) {
        m->bytes = m->whole_bytes = bytes;
        m->free_bytes = free_now;
    } else {
        m->bytes = MAX(bytes, m->whole_bytes + (m->broken_walks > MAX_BROKEN_WALKS ? growth : 0));
    }
    m->measured_ns = clock_monotonic_ns();
    m->cost_ns = m->measured_ns - start_ns;
    return m->bytes;
}
