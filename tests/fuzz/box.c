/* What a box sends for `get`, and the index of its saved files. */
#include <fcntl.h>
#include <sys/stat.h>

#include "runner/box/layer.h"
#include "runner/box/parcel.h"
#include "runner/namespace/walk.h"
#include "tests/fuzz/fuzz.h"

static int check_unpacked(void *context, const struct walk_entry *e)
{
    (void)context;
    REQUIRE(span_is(span_of(e->path), "got") || span_starts(span_of(e->path), "got/"));
    REQUIRE(!(e->st.st_mode & (S_ISUID | S_ISGID)));
    return 0;
}

static bool run_parcel(struct span input)
{
    AUTO(fd_drop) int folder_fd = fuzz_fresh_folder("parcel");
    AUTO(fd_drop) int fd = fuzz_memfd(input);
    AUTO(mem_drop) char *path = mem_printf("%s/parcel/got", fuzz_scratch());
    char failed[PATH_MAX];
    int rc = parcel_unpack(fd, path, "name", failed);

    REQUIRE(walk_folder(folder_fd, &(struct walk_visitor){ .enter = check_unpacked }) == 0);
    return rc == 0;
}

static void add_entry(struct buf *out, uint32_t mode, const char *name, const char *bytes)
{
    buf_add(out, &(struct parcel_head){ mode, strlen(name), strlen(bytes) },
            sizeof(struct parcel_head));
    buf_printf(out, "%s%s", name, bytes);
}

static void prepare_parcel(void)
{
    AUTO(buf_free) struct buf parcel = { 0 };

    add_entry(&parcel, S_IFREG | 04755, "", "text");
    fuzz_seed(buf_span(&parcel));
    buf_clear(&parcel);
    add_entry(&parcel, S_IFDIR | 0755, "", "");
    add_entry(&parcel, S_IFLNK, "a", FUZZ_OUTSIDE);
    add_entry(&parcel, S_IFLNK, "b", FUZZ_OUTSIDE "/file");
    add_entry(&parcel, S_IFREG | 0644, "b", "x");
    add_entry(&parcel, S_IFDIR | 0500, "c", "");
    add_entry(&parcel, S_IFREG, "file", "y");
    add_entry(&parcel, 0, "", "");
    add_entry(&parcel, 0, "", "");
    fuzz_seed(buf_span(&parcel));
}

FUZZ_TARGET(parcel, 700);

/* A layer that opens can be copied, and its copy opens. */
static bool run_box_index(struct span input)
{
    int fd = fuzz_fresh_folder("layer");
    struct layer *layer, *copy;

    REQUIRE(mkdirat(fd, "1", 0755) == 0);
    fuzz_put_file(fd, "2", span_of("text"));
    fuzz_put_file(fd, "index", input);
    if (layer_open(fd, &layer, NULL) < 0)
        return false;
    fd = fuzz_fresh_folder("copy");
    if (layer_copy(layer, fd, NULL) < 0) {
        close(fd);
    } else {
        REQUIRE_OK(layer_open(fd, &copy, &err));
        REQUIRE(layer_bytes(copy) <= layer_bytes(layer));
        layer_free(copy);
    }
    layer_free(layer);
    return true;
}

static void prepare_box_index(void)
{
    SEED("1 /work/d\0"
         "2 /work/d/a b\0"
         "0 /work/gone\0");
}

FUZZ_TARGET(box_index, 500);
