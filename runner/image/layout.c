/*
 * Reads an OCI layout, or the folder that `docker save` packs. Both lead to a configuration, whose
 * digest names the image and which lists the digest of each unpacked layer.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/image/sources.h"
#include "store/json.h"
#include "store/json_bounds.h"

#define MAX_JSON_BYTES (16 << 20)
#define MAX_LAYERS 1000
#define MAX_INDEX_DEPTH 8
#define TAG_ANNOTATION "org.opencontainers.image.ref.name"

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#endif

/* A file of the layout, and what is claimed of it. */
struct blob {
    char path[512];
    bool has_digest;
    struct hash digest;
    json_int_t size; /* -1 when unknown */
};

struct layout {
    int fd;
    struct rootfs *rootfs;
    json_t *facts;
    struct blob config;
    struct blob *layers;
    size_t layer_count;
};

/* Links are followed, as `docker save` makes some, but never out of the layout. */
static int open_member(int layout_fd, const char *path)
{
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH };
    AUTO(fd_drop) int fd = -1;
    struct stat st;

    do
        fd = (int)syscall(SYS_openat2, layout_fd, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN);
    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;
    return S_ISREG(st.st_mode) ? io_reopen(fd, O_RDONLY) : -EINVAL;
}

static int check_digest(const char *what, const struct hash *claimed, const struct hash *actual,
                        struct error *err)
{
    char claimed_hex[HASH_HEX_SIZE], actual_hex[HASH_HEX_SIZE];

    if (hash_equal(claimed, actual))
        return 0;
    error_format(err, 0, "%s has the wrong digest: sha256:%s instead of sha256:%s", what,
                 hex_encode(actual, HASH_BYTES, actual_hex),
                 hex_encode(claimed, HASH_BYTES, claimed_hex));
    error_remedy(err, "The image was damaged or altered. Get it again from where it was built.");
    return -EBADMSG;
}

static int open_blob(const struct layout *l, const struct blob *b, struct error *err)
{
    AUTO(fd_drop) int fd = open_member(l->fd, b->path);
    struct stat st;

    if (fd == -EXDEV || fd == -EINVAL)
        return error_fail(err, fd, "%s is no plain file within the image", b->path);
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_set(err, fd < 0 ? fd : errno, "open %s", b->path);
    if (b->size >= 0 && st.st_size != b->size)
        return error_fail(err, EBADMSG,
                          "%s has the wrong size for its digest: %lld bytes instead of %lld",
                          b->path, (long long)st.st_size, (long long)b->size);
    int rc = rootfs_check_size(l->rootfs, st.st_size, err);

    return rc < 0 ? rc : fd_take(&fd);
}

/* Also fills in the blob's digest. */
static int load_json(const struct layout *l, struct blob *b, json_t **out, struct error *err)
{
    AUTO(fd_drop) int fd = open_blob(l, b, err);
    AUTO(buf_free) struct buf text = { 0 };
    struct error why;

    if (fd < 0)
        return fd;
    int rc = io_read_all(fd, MAX_JSON_BYTES, &text);

    if (rc == -EFBIG)
        return error_fail(err, rc, "%s is larger than %d MiB", b->path, MAX_JSON_BYTES >> 20);
    if (rc < 0)
        return error_set(err, rc, "read %s", b->path);
    struct hash actual = hash_of(text.data, text.len);
    struct span json = buf_span(&text), mark;

    if (b->has_digest && (rc = check_digest(b->path, &b->digest, &actual, err)) < 0)
        return rc;
    b->digest = actual;
    if (span_starts(json, "\xef\xbb\xbf"))
        span_take(&json, 3, &mark);
    if (!(*out = json_load_bounded(json, JSON_REJECT_DUPLICATES, &why)))
        return error_fail(err, EBADMSG, "%s %s", b->path, why.text);
    return 0;
}

/* A name that is a digest, as HEX, HEX.json or sha256:HEX, is a claim. */
static int blob_at(const char *path, struct blob *out, struct error *err)
{
    if (!path || strlen(path) >= sizeof(out->path))
        return error_fail(err, EBADMSG, "manifest.json lacks the path of a layer or configuration");
    struct span name = path_name(span_of(path));
    AUTO(mem_drop) char *stem = mem_dup(name.data, name.len - (span_ends(name, ".json") ? 5 : 0));

    *out = (struct blob){ .size = -1 };
    memcpy(out->path, path, strlen(path));
    out->has_digest = shelf_parse_digest(stem, &out->digest);
    return 0;
}

static int blob_of(const json_t *descriptor, struct blob *out, struct error *err)
{
    const char *digest = shelf_text(descriptor, "digest");
    const json_t *size = json_object_get(descriptor, "size");
    char hex[HASH_HEX_SIZE];

    *out = (struct blob){ .has_digest = true, .size = json_integer_value(size) };
    if (!span_starts(span_of(digest), "sha256:") || !shelf_parse_digest(digest, &out->digest))
        return error_fail(err, EBADMSG, "\"%s\" is not a SHA-256 digest", digest);
    if (!json_is_integer(size) || out->size < 0)
        return error_fail(err, EBADMSG, "no size is given for %s", digest);
    snprintf(out->path, sizeof(out->path), "blobs/sha256/%s",
             hex_encode(&out->digest, HASH_BYTES, hex));
    return 0;
}

static bool suits_this_machine(const json_t *platform)
{
    const char *os = shelf_text(platform, "os"), *cpu = shelf_text(platform, "architecture");

    return (!*os || strcmp(os, "linux") == 0) && (!*cpu || strcmp(cpu, ARCHITECTURE) == 0);
}

/* The tags of an entry of index.json or of manifest.json, as a new array. */
static json_t *tags_of(const json_t *entry)
{
    json_t *tag = json_object_get(json_object_get(entry, "annotations"), TAG_ANNOTATION);
    json_t *tags = json_array();

    json_array_extend(tags, json_object_get(entry, "RepoTags"));
    json_array_append(tags, tag);
    return tags;
}

static bool is_same_image(const json_t *a, const json_t *b)
{
    const char *key = json_object_get(a, "Config") ? "Config" : "digest";

    return strcmp(shelf_text(a, key), shelf_text(b, key)) == 0;
}

/* Of several entries that suit this machine, a nested index means the first, but the top any one.
 */
static int choose(const struct layout *l, const json_t *entries, const char *wanted, bool nested,
                  const json_t **out, struct error *err)
{
    AUTO(buf_free) struct buf offered = { 0 };
    bool ambiguous = false;

    *out = NULL;
    for (size_t i = 0; i < json_array_size(entries) && !(nested && *out); i++) {
        const json_t *entry = json_array_get(entries, i);
        AUTO(json_drop) json_t *tags = tags_of(entry);
        json_t *tag = wanted ? NULL : json_array_get(tags, 0);

        if (!suits_this_machine(json_object_get(entry, "platform")))
            continue;
        for (size_t k = 0; k < json_array_size(tags); k++) {
            const char *text = json_string_value(json_array_get(tags, k));

            if (text && offered.len < 300)
                buf_printf(&offered, "%s%s", offered.len ? ", " : "", text);
            if (text && wanted && strcasecmp(text, wanted) == 0)
                tag = json_array_get(tags, k);
        }
        if (wanted && !tag)
            continue;
        ambiguous |= *out && !is_same_image(*out, entry);
        if (!*out && !nested && json_is_string(tag))
            json_object_set(l->facts, "tag", tag);
        *out = *out ? *out : entry;
    }
    if (*out && !ambiguous)
        return 0;
    if (wanted && !ambiguous)
        error_format(err, 0, "it has no image with the tag \"%s\"", wanted);
    else
        error_format(err, 0, "it has %s for linux/" ARCHITECTURE,
                     ambiguous ? "several images" : "no image");
    if (offered.len)
        error_remedy(err, "Choose one with --tag: %s.", offered.data);
    return -EINVAL;
}

static int list_layers(struct layout *l, const json_t *layers, bool by_path, struct error *err)
{
    int rc = 0;

    if (json_array_size(layers) > MAX_LAYERS)
        return error_fail(err, EFBIG, "it has more than %d layers", MAX_LAYERS);
    for (size_t i = 0; rc == 0 && i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        struct blob *b = ARRAY_PUSH(l->layers, l->layer_count);

        rc = by_path ? blob_at(json_string_value(layer), b, err) : blob_of(layer, b, err);
    }
    return rc;
}

static int read_docker(struct layout *l, const char *tag, struct error *err)
{
    AUTO(json_drop) json_t *manifest = NULL;
    const json_t *entry;
    int rc = load_json(l, &(struct blob){ .path = "manifest.json", .size = -1 }, &manifest, err);

    if (rc < 0 || (rc = choose(l, manifest, tag, false, &entry, err)) < 0 ||
        (rc = blob_at(json_string_value(json_object_get(entry, "Config")), &l->config, err)) < 0)
        return rc;
    return list_layers(l, json_object_get(entry, "Layers"), true, err);
}

static int read_oci(struct layout *l, const char *tag, struct error *err)
{
    struct blob next = { .path = "index.json", .size = -1 };

    for (int depth = 0; depth <= MAX_INDEX_DEPTH; depth++) {
        AUTO(json_drop) json_t *json = NULL;
        const json_t *entry;
        int rc = load_json(l, &next, &json, err);

        if (rc < 0)
            return rc;
        if (depth > 0 && !json_object_get(json, "manifests")) {
            shelf_set_digest(l->facts, "manifest", &next.digest);
            rc = blob_of(json_object_get(json, "config"), &l->config, err);
            return rc < 0 ? rc : list_layers(l, json_object_get(json, "layers"), false, err);
        }
        rc = choose(l, json_object_get(json, "manifests"), depth ? NULL : tag, depth, &entry, err);
        if (rc < 0 || (rc = blob_of(entry, &next, err)) < 0)
            return rc;
    }
    return error_fail(err, ELOOP, "its indexes nest more than %d deep", MAX_INDEX_DEPTH);
}

/* Before it is parsed, so that an altered layer is called that, whatever else is wrong with it. */
static int check_stored(int fd, const struct blob *b, struct error *err)
{
    char block[64 * 1024];
    struct hasher hasher;
    ssize_t len;

    hasher_start(&hasher);
    while ((len = io_read_full(fd, block, sizeof(block))) > 0)
        hasher_add(&hasher, block, len);
    if (len < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return error_set(err, len < 0 ? (int)len : errno, "read %s", b->path);
    struct hash actual = hasher_finish(&hasher);

    return check_digest("it", &b->digest, &actual, err);
}

static int add_layer(const struct layout *l, const struct blob *b, const char *unpacked_digest,
                     struct error *err)
{
    AUTO(fd_drop) int fd = open_blob(l, b, err);
    struct tar_digests actual;
    struct hash claimed;
    int rc;

    if (fd < 0)
        return fd;
    if (!unpacked_digest || !shelf_parse_digest(unpacked_digest, &claimed))
        return error_fail(err, EBADMSG, "the configuration gives no SHA-256 digest for it");
    if ((b->has_digest && (rc = check_stored(fd, b, err)) < 0) ||
        (rc = tar_unpack(l->rootfs, fd, &actual, err)) < 0)
        return rc;
    return check_digest("its content", &claimed, &actual.unpacked, err);
}

static int add_layers(struct layout *l, struct error *err)
{
    AUTO(json_drop) json_t *config = NULL;
    int rc = load_json(l, &l->config, &config, err);

    if (rc < 0)
        return rc;
    const json_t *digests = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    json_t *variables = json_object_get(json_object_get(config, "config"), "Env");

    if (!suits_this_machine(config))
        return error_fail(err, ENOEXEC, "it is for %s/%s, and this machine is linux/" ARCHITECTURE,
                          shelf_text(config, "os"), shelf_text(config, "architecture"));
    if (json_array_size(digests) != l->layer_count)
        return error_fail(err, EBADMSG, "its manifest lists %zu layers, but its configuration %zu",
                          l->layer_count, json_array_size(digests));
    for (size_t i = 0; i < l->layer_count; i++)
        if ((rc = add_layer(l, &l->layers[i], json_string_value(json_array_get(digests, i)), err)))
            return error_wrap(err, rc, "layer %zu", i + 1);
    shelf_set_digest(l->facts, "digest", &l->config.digest);
    if (json_is_array(variables))
        json_object_set(l->facts, "environment", variables);
    return 0;
}

static bool has_member(int layout_fd, const char *name)
{
    return faccessat(layout_fd, name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0;
}

/* A root file system may well have a manifest.json of its own, but hardly one that is a list. */
static bool is_docker(int layout_fd)
{
    AUTO(fd_drop) int fd = open_member(layout_fd, "manifest.json");
    char head[64] = "";

    return fd >= 0 && io_read_full(fd, head, sizeof(head) - 1) > 0 &&
           head[strspn(head, " \t\r\n\xef\xbb\xbf")] == '[';
}

bool layout_is_present(int fd)
{
    return has_member(fd, "oci-layout") || is_docker(fd) ||
           (has_member(fd, "index.json") && has_member(fd, "blobs"));
}

/* Newer Docker writes both forms, but its index may name platforms whose layers it left out. */
int layout_unpack(struct rootfs *r, int fd, const char *tag, json_t *facts, struct error *err)
{
    struct layout l = { .fd = fd, .rootfs = r, .facts = facts };
    bool docker = is_docker(fd);
    int rc = docker ? read_docker(&l, tag, err) : read_oci(&l, tag, err);

    json_object_set_new(facts, "format", json_string(docker ? "docker" : "oci"));
    if (rc == 0)
        rc = add_layers(&l, err);
    free(l.layers);
    return rc;
}
