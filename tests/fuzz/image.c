/* Images: their metadata, and the entries of their layers. libarchive reads the tar format. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "runner/image/shelf.h"
#include "runner/image/sources.h"
#include "runner/namespace/walk.h"
#include "runner/policy/host.h"
#include "store/json.h"
#include "tests/fuzz/fuzz.h"

enum {
    TAR_BLOCK = 512
};

static const struct image_options options = { .name = "fuzzed", .max_bytes = 1 << 20 };
static struct store *store;

static void copy_word(struct span *line, char *field, size_t size)
{
    AUTO(buf_free) struct buf text = { 0 };

    percent_decode(fuzz_word(line), &text);
    memcpy(field, buf_text(&text), MIN(text.len, size));
}

/* Each line is TYPE PATH LINK MODE OWNER CONTENT, with %XX escapes. */
static void make_tar(struct span lines, struct buf *out)
{
    static const char zeros[TAR_BLOCK];

    for (struct span line; span_split(&lines, '\n', &line);) {
        AUTO(buf_free) struct buf content = { 0 };
        char head[TAR_BLOCK] = { 0 };
        unsigned sum = 0;

        copy_word(&line, head + 156, 1);
        copy_word(&line, head, 100);
        copy_word(&line, head + 157, 100);
        copy_word(&line, head + 100, 8);
        copy_word(&line, head + 108, 8);
        percent_decode(line, &content);
        snprintf(head + 124, 12, "%011o", (unsigned)content.len);
        memcpy(head + 257, "ustar\00000", 9);
        memset(head + 148, ' ', 8);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (unsigned char)head[i];
        snprintf(head + 148, 8, "%06o", sum);
        buf_add(out, head, TAR_BLOCK);
        buf_add_span(out, buf_span(&content));
        buf_add(out, zeros, -content.len % TAR_BLOCK);
    }
    buf_add(out, zeros, TAR_BLOCK);
    buf_add(out, zeros, TAR_BLOCK);
}

static int check_entry(void *context, const struct walk_entry *e)
{
    (void)context;
    REQUIRE(span_is(span_of(e->path), "root") || span_starts(span_of(e->path), "root/"));
    REQUIRE(!S_ISCHR(e->st.st_mode) && !S_ISBLK(e->st.st_mode));
    REQUIRE(S_ISDIR(e->st.st_mode) || !(e->st.st_mode & S_ISUID) || e->st.st_uid != getuid());
    return 0;
}

/* Each part is a layer. */
static bool run_image_layers(struct span input)
{
    AUTO(draft_discard) struct draft draft = { 0 };
    AUTO(rootfs_drop) struct rootfs *root = NULL;
    struct error refusal = { 0 };
    struct tar_digests digests;
    int rc = 0;

    REQUIRE_OK(draft_open(store, &draft, &err));
    REQUIRE_OK(rootfs_new(&draft, "root", &options, &root, &err));
    while (rc == 0 && input.len) {
        AUTO(buf_free) struct buf tar = { 0 };

        make_tar(fuzz_part(&input), &tar);
        AUTO(fd_drop) int fd = fuzz_memfd(buf_span(&tar));

        rc = tar_unpack(root, fd, &digests, &refusal);
    }
    REQUIRE(walk_folder(draft.fd, &(struct walk_visitor){ .enter = check_entry }) == 0);
    return rc == 0;
}

static void prepare_image_layers(void)
{
    REQUIRE_OK(store_open(true, &store, &err));
    SEED("5 usr/bin - 755 0 \n0 usr/bin/a - 4755 0 text\n2 bin usr/../usr/bin 777 0 \n"
         "1 bin/b bin/a 644 0 \n6 pipe - 600 7777777 \n3 null - 666 0 " FUZZ_BREAK
         "0 bin/.wh.a - 0 0 \n0 ./usr/c - 0 0 c\n0 usr/.wh..wh..opq - 0 0 ");
    SEED("2 out " FUZZ_OUTSIDE " 777 0 \n2 file " FUZZ_OUTSIDE "/file 777 0 \n2 up ../.. 777 0 \n"
         "1 same file 644 0 \n0 file - 644 0 x" FUZZ_BREAK "0 out/.wh.file - 0 0 \n5 out - 0 0 ");
    SEED("x pax - 644 0 12%20path=a/b%0a13%20mtime=1.5%0a\n0 a - 644 0 text\n"
         "L long - 644 0 a/long/name\n0 b - 644 0 ");
}

FUZZ_TARGET(image_layers, 200);

/* From here on, <N> stands for this blob's digest and #N for its size. */
static void add_blob(int layout_fd, int number, struct span blob, struct buf *rest)
{
    struct hash hash = hash_of(blob.data, blob.len);
    char hex[HASH_HEX_SIZE], mark[16], size[24];
    AUTO(mem_drop) char *path = mem_printf("blobs/sha256/%s", hex_encode(&hash, HASH_BYTES, hex));
    AUTO(buf_free) struct buf half = { 0 };

    fuzz_put_file(layout_fd, path, blob);
    snprintf(size, sizeof(size), "%zu", blob.len);
    snprintf(mark, sizeof(mark), "<%d>", number);
    fuzz_substitute(&half, buf_span(rest), mark, hex);
    snprintf(mark, sizeof(mark), "#%d", number);
    buf_clear(rest);
    fuzz_substitute(rest, buf_span(&half), mark, size);
}

/* Blob 0 is a layer, each part is a further blob, and the last is also the index. */
static void make_layout(struct span input)
{
    AUTO(fd_drop) int fd = fuzz_fresh_folder("layout");
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(buf_free) struct buf blob = { 0 };

    REQUIRE(mkdirat(fd, "blobs", 0755) == 0 && mkdirat(fd, "blobs/sha256", 0755) == 0);
    make_tar(span_of("0 a - 644 0 text"), &blob);
    buf_add_span(&text, input);
    for (int number = 0; text.len; number++) {
        add_blob(fd, number, buf_span(&blob), &text);
        struct span rest = buf_span(&text);

        buf_clear(&blob);
        buf_add_span(&blob, fuzz_part(&rest));
        memmove(text.data, rest.data, rest.len);
        buf_resize(&text, rest.len);
    }
    fuzz_put_file(fd, span_starts(buf_span(&blob), "[") ? "manifest.json" : "index.json",
                  buf_span(&blob));
}

static bool run_image_metadata(struct span input)
{
    AUTO(mem_drop) char *source = mem_printf("%s/layout", fuzz_scratch());
    AUTO(json_drop) json_t *facts = NULL;
    struct image image = { 0 };

    make_layout(input);
    if (image_import(store, source, &options, &facts, &(struct error){ 0 }) < 0)
        return false;
    REQUIRE_OK(image_open(store, options.name, &image, &err));
    REQUIRE(strcmp(image.digest, shelf_text(facts, "digest")) == 0);
    for (size_t i = 0; i < image.environment.count; i++)
        REQUIRE(strchr(image.environment.items[i], '='));
    image_close(&image);
    REQUIRE_OK(image_remove(store, options.name, &err));
    return true;
}

#define CONFIG \
    "{\"os\":\"linux\",\"config\":{\"Env\":[\"A=b\"]},\"rootfs\":{\"diff_ids\":[\"sha256:<0>\"]}}"
#define BLOB(n) "\"digest\":\"sha256:<" #n ">\",\"size\":#" #n

static void prepare_image_metadata(void)
{
    REQUIRE_OK(store_open(true, &store, &err));
    SEED(CONFIG FUZZ_BREAK "[{\"Config\":\"blobs/sha256/<1>\",\"RepoTags\":[\"a:1\"],"
                           "\"Layers\":[\"blobs/sha256/<0>\"]}]");
    /* clang-format off */
    SEED(CONFIG FUZZ_BREAK
         "{\"config\":{" BLOB(1) "},\"layers\":[{" BLOB(0) "}]}" FUZZ_BREAK
         "{\"manifests\":[{\"platform\":{\"os\":\"plan9\"}},{" BLOB(2) "}]}" FUZZ_BREAK
         "{\"manifests\":[{" BLOB(3) ","
         "\"annotations\":{\"org.opencontainers.image.ref.name\":\"1\"}}]}");
    /* clang-format on */
}

FUZZ_TARGET(image_metadata, 200);
