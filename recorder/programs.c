/* Feeds the inspector. */
#include "recorder/programs.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>

#include "base/mem.h"
#include "recorder/versions.h"

enum {
    RECENT_PROGRAMS = 32,
    MAX_SEGMENTS = 64,
};

struct programs {
    struct inspector *inspector;
    struct map described[2]; /* hashes, by whether the run wrote the file */
    struct map loaders;      /* hash -> its loader, or "" */
    struct map installers;   /* node ID -> struct actor */
    /* Programs that the run wrote: one may be deleted by the time its crash is decoded. */
    struct {
        char *path;
        int fd;
    } recent[RECENT_PROGRAMS];
    size_t recent_count;
};

struct programs *programs_new(struct sink *sink)
{
    struct programs *p = mem_alloc(sizeof(*p));

    p->inspector = inspector_new(sink);
    return p;
}

void programs_free(struct programs *p)
{
    for (size_t i = 0; i < MIN(p->recent_count, RECENT_PROGRAMS); i++) {
        free(p->recent[i].path);
        fd_drop(&p->recent[i].fd);
    }
    map_clear(&p->described[0], NULL);
    map_clear(&p->described[1], NULL);
    map_clear(&p->loaders, free);
    map_clear(&p->installers, free);
    inspector_free(p->inspector);
    free(p);
}

/* As the kernel reads it: the first PT_INTERP segment. */
static char *read_loader(int fd, const Elf64_Ehdr *header)
{
    Elf64_Phdr segments[MAX_SEGMENTS];
    char path[PATH_MAX] = "";
    size_t want = MIN(header->e_phnum, MAX_SEGMENTS) * sizeof(*segments);
    ssize_t len = header->e_ident[EI_CLASS] == ELFCLASS64
                      ? pread(fd, segments, want, (off_t)header->e_phoff)
                      : 0;

    for (ssize_t i = 0; i < len / (ssize_t)sizeof(*segments); i++) {
        if (segments[i].p_type != PT_INTERP)
            continue;
        if (pread(fd, path, MIN(segments[i].p_filesz, PATH_MAX - 1), (off_t)segments[i].p_offset) <
            0)
            path[0] = '\0';
        break;
    }
    return mem_strdup(path);
}

static void hold_recent(struct programs *p, struct span path, int fd)
{
    size_t slot = p->recent_count++ % RECENT_PROGRAMS;

    if (p->recent_count > RECENT_PROGRAMS) {
        free(p->recent[slot].path);
        fd_drop(&p->recent[slot].fd);
    }
    p->recent[slot].path = mem_dup(path.data, path.len);
    p->recent[slot].fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

void programs_used(struct decoder *d, const struct event *e, int fd, bool written)
{
    struct programs *p = d->programs;
    struct span hash = event_bytes(e, FIELD_SHA256);
    Elf64_Ehdr header;

    if (fd < 0 || !hash.data || pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return;
    if (written)
        hold_recent(p, event_bytes(e, FIELD_PATH), fd);
    if (!map_get(&p->loaders, hash))
        map_put(&p->loaders, hash, read_loader(fd, &header));
    if (!map_put(&p->described[written], hash, p))
        inspect_program(p->inspector, e, fd, written);
}

static int open_live(struct decoder *d, struct span path)
{
    AUTO(fd_drop) int name_fd = jobfs_open_live(&d->jobfs, path);
    struct stat st;

    if (name_fd < 0 || fstat(name_fd, &st) < 0 || !S_ISREG(st.st_mode))
        return -1;
    return record_reopen(name_fd);
}

void programs_used_again(struct decoder *d, const struct event *e, struct record *r, bool written)
{
    bool known = map_get(&d->programs->loaders, event_bytes(e, FIELD_SHA256)) != NULL;
    bool runs = e->kind == EV_PROCESS_EXEC;

    /* An original was looked at when it was first used, unless it was changed or moved first. */
    if (!written && (known || !runs))
        return;
    AUTO(fd_drop) int own_fd = r && r->fd >= 0 ? -1 : open_live(d, event_bytes(e, FIELD_PATH));

    programs_used(d, e, r && r->fd >= 0 ? record_file(r) : own_fd, written);
}

const char *programs_loader(const struct decoder *d, const struct hash *content)
{
    const char *loader = map_get(&d->programs->loaders, MAP_KEY(*content));

    return loader && *loader ? loader : NULL;
}

void programs_note_change(struct decoder *d, const struct event *e, struct span path)
{
    const struct tree_node *node = inspect_is_package_file(path) ? tree_find(d->tree, path) : NULL;
    struct actor actor = { e->process, e->pid };

    if (node && !e->result)
        free(map_put(&d->programs->installers, MAP_KEY(node->id), mem_dup(&actor, sizeof(actor))));
}

static int list_packages(void *context, struct span path, const struct tree_node *before,
                         const struct tree_node *after)
{
    struct decoder *d = context;

    if (!after || !S_ISREG(after->mode) || !inspect_is_package_file(path))
        return 0;
    const struct actor *installer = map_get(&d->programs->installers, MAP_KEY(after->id));
    bool existed = before && S_ISREG(before->mode);
    AUTO(fd_drop) int fd = open_live(d, path);
    AUTO(fd_drop) int name_fd = existed ? jobfs_open_original(&d->jobfs, path) : -1;
    AUTO(fd_drop) int before_fd = name_fd < 0 ? -1 : record_reopen(name_fd);

    d->actor = installer ? *installer : (struct actor){ 0 };

    struct event cause = decode_event(d, EV_FILE_WRITE, path);

    if (fd >= 0)
        inspect_packages(d->programs->inspector, &cause, path, fd, before_fd);
    return 0;
}

void programs_list_packages(struct decoder *d)
{
    tree_changes(d->tree, list_packages, d);
}

static int open_module(struct decoder *d, const char *path)
{
    const struct programs *p = d->programs;
    const struct tree_node *node = tree_find(d->tree, span_of(path));

    if (node && node->original && !node->written) {
        AUTO(fd_drop) int name_fd = jobfs_open_original(&d->jobfs, span_of(path));

        if (name_fd >= 0)
            return record_reopen(name_fd);
    }
    for (size_t age = 1; age <= MIN(p->recent_count, RECENT_PROGRAMS); age++) {
        size_t slot = (p->recent_count - age) % RECENT_PROGRAMS;

        if (strcmp(p->recent[slot].path, path) == 0)
            return fcntl(p->recent[slot].fd, F_DUPFD_CLOEXEC, 0);
    }
    return open_live(d, span_of(path));
}

void programs_unwind(struct decoder *d, struct crash_snapshot *crash, const struct module *modules,
                     struct buf *frames)
{
    AUTO(mem_drop) struct crash_module *open = NULL;
    size_t count = 0;

    for (const struct module *m = modules; m; m = m->older)
        if (modules_is_current(modules, m))
            *ARRAY_PUSH(open, count) =
                (struct crash_module){ m->path, open_module(d, m->path), m->start, m->offset };
    crash->modules = open;
    crash->module_count = count;
    inspect_crash(d->programs->inspector, crash, frames);
    for (size_t i = 0; i < count; i++)
        fd_drop(&open[i].fd);
}
