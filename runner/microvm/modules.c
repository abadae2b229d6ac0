/* A package has no modules.dep, so dependencies come from the modules themselves. */
#include "runner/microvm/modules.h"

#include "base/cleanup.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/microvm/helper.h"
#include "runner/microvm/initramfs.h"
#include "runner/namespace/walk.h"

enum {
    MAX_MODULE_BYTES = 64 << 20,
    MAX_MODULES = 99,
};

static const struct {
    const char *name;
    const char *group;
} wanted[] = {
    { "virtio_mmio", MODULES_BASE },   { "virtio_console", MODULES_BASE },
    { "virtio_blk", MODULES_BASE },    { "virtiofs", MODULES_BASE },
    { "overlay", MODULES_BASE },       { "ext4", MODULES_BASE },
    { "nft_tproxy", MODULES_NETWORK },
};

static const struct {
    const char *suffix, *program, *package;
} compressions[] = {
    { ".xz", "xz", "xz-utils" },
    { ".zst", "zstd", "zstd" },
    { ".gz", "gzip", "gzip" },
};

struct packer {
    const char *folder;
    struct map files;   /* name -> path */
    struct map settled; /* names that are built in, or packed */
    unsigned begun, count;
    struct buf *archive;
    struct error *err;
};

/* "kernel/fs/virtio-fs.ko.xz" is virtio_fs. NULL for a file that is no module. */
static char *module_name(struct span path)
{
    struct span file = path_name(path);
    const char *end = memmem(file.data, file.len, ".ko", 3);
    char *name = end ? mem_dup(file.data, (size_t)(end - file.data)) : NULL;

    for (char *dash = name; dash && (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

static int note_file(void *context, const struct walk_entry *entry)
{
    struct packer *p = context;
    AUTO(mem_drop) char *name = module_name(span_of(entry->name));

    if (name && S_ISREG(entry->st.st_mode))
        free(map_put(&p->files, span_of(name), mem_printf("%s/%s", p->folder, entry->path)));
    return 0;
}

static int survey(struct packer *p)
{
    AUTO(fd_drop) int fd = open(p->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(buf_free) struct buf built_in = { 0 };
    int rc = fd < 0 ? -errno : io_read_file(fd, "modules.builtin", MAX_MODULE_BYTES, &built_in);
    struct span rest = buf_span(&built_in), line;

    while (span_split(&rest, '\n', &line)) {
        AUTO(mem_drop) char *name = module_name(line);

        if (name)
            map_put(&p->settled, span_of(name), p);
    }
    if (rc >= 0)
        rc = walk_folder(fd, &(struct walk_visitor){ note_file, NULL, p });
    return rc < 0 ? error_set(p->err, rc, "read the kernel's modules in %s", p->folder) : 0;
}

static int read_module(const char *path, struct buf *out, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(compressions); i++) {
        const char *argv[] = { compressions[i].program, "-dc", path, NULL };

        if (span_ends(span_of(path), compressions[i].suffix))
            return helper_run(
                &(struct helper_call){ .argv = argv, .package = compressions[i].package }, out,
                err);
    }
    int rc = io_read_file(AT_FDCWD, path, MAX_MODULE_BYTES, out);

    return rc < 0 ? error_set(err, rc, "read %s", path) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_MODULES bounds it */
static int pack(struct packer *p, struct span listed, const char *group)
{
    static const char depends[] = "\0depends=";
    AUTO(mem_drop) char *file = mem_printf("%.*s.ko", SPAN_ARG(listed));
    AUTO(mem_drop) char *name = module_name(span_of(file));
    AUTO(buf_free) struct buf module = { 0 };
    const char *path = map_get(&p->files, span_of(name));

    if (map_put(&p->settled, span_of(name), p))
        return 0;
    if (!path)
        return error_fail(p->err, ENOENT, "the kernel lacks %s, both built in and as a module",
                          name);
    if (++p->begun > MAX_MODULES)
        return error_fail(p->err, E2BIG, "the kernel needs more than %d modules", MAX_MODULES);
    int rc = read_module(path, &module, p->err);
    const char *found = memmem(buf_text(&module), module.len, depends, sizeof(depends) - 1);
    struct span rest = span_of(found ? found + sizeof(depends) - 1 : ""), needed;

    while (rc == 0 && span_split(&rest, ',', &needed))
        rc = pack(p, needed, group);
    AUTO(mem_drop) char *packed = mem_printf("%s/%02u-%s", group, ++p->count, name);

    initramfs_add(p->archive, packed, buf_span(&module));
    return rc;
}

int modules_pack(const char *folder, struct buf *archive, struct error *err)
{
    struct packer p = { .folder = folder, .archive = archive, .err = err };
    int rc = survey(&p);

    for (size_t i = 0; rc == 0 && i < COUNT_OF(wanted); i++)
        rc = pack(&p, span_of(wanted[i].name), wanted[i].group);
    map_clear(&p.files, free);
    map_clear(&p.settled, NULL);
    return rc;
}
