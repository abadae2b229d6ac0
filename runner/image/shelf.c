/*
 * The store's folder of images. A lock on that folder orders all who change or look up names, and
 * a shared lock on an image's own folder keeps it for as long as a run uses it.
 */
#include "runner/image/shelf.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "runner/namespace/walk.h"
#include "store/json.h"

#define DIGEST_PREFIX "sha256:"
#define DRAFT_PREFIX "draft-"
#define FACTS_FILE "image.json"
#define MAX_FACTS_BYTES (32U << 20)
#define MAX_NAME_BYTES 200
#define MIN_PREFIX_DIGITS 6

const char *shelf_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static const char *without_prefix(const char *digest)
{
    size_t len = strlen(DIGEST_PREFIX);

    return strncasecmp(digest, DIGEST_PREFIX, len) == 0 ? digest + len : digest;
}

void shelf_set_digest(json_t *facts, const char *key, const struct hash *digest)
{
    char hex[HASH_HEX_SIZE];

    json_object_set_new(facts, key,
                        json_sprintf(DIGEST_PREFIX "%s", hex_encode(digest, HASH_BYTES, hex)));
}

bool shelf_parse_digest(const char *text, struct hash *out)
{
    return hex_decode(span_of(without_prefix(text)), out, HASH_BYTES);
}

int shelf_check_name(const char *name, struct error *err)
{
    struct hash unused;
    bool valid = isalnum((unsigned char)name[0]) && strlen(name) <= MAX_NAME_BYTES &&
                 without_prefix(name) == name && !shelf_parse_digest(name, &unused);

    for (const char *c = name; valid && *c; c++)
        valid = isascii(*c) && (isalnum(*c) || strchr("._-:/", *c));
    if (valid)
        return 0;
    error_format(err, 0, "\"%s\" cannot be the name of an image", name);
    error_remedy(err,
                 "Give it a name of at most %d letters, digits and . _ - : /, such as debian:12.",
                 MAX_NAME_BYTES);
    return -EINVAL;
}

/* Names ignore letter case, and a file's name cannot hold a slash. */
static char *link_for(const char *name, const char *suffix)
{
    char *link = mem_printf("names/%s%s", name, suffix);

    for (char *c = link + strlen("names/"); *c; c++)
        *c = (char)(*c == '/' ? '%' : tolower((unsigned char)*c));
    return link;
}

static bool read_link(int dir_fd, const char *link, char hex[HASH_HEX_SIZE])
{
    struct hash unused;

    memset(hex, 0, HASH_HEX_SIZE);
    return readlinkat(dir_fd, link, hex, HASH_HEX_SIZE - 1) > 0 && shelf_parse_digest(hex, &unused);
}

static struct strlist list_folder(int images_fd, const char *name)
{
    AUTO(fd_drop) int fd = openat(images_fd, name, OPEN_FOLDER);
    struct strlist names = { 0 };

    dir_list(fd, &names);
    dir_sort(&names);
    return names;
}

static json_t *names_of(int images_fd, const char *hex)
{
    AUTO(strlist_free) struct strlist all = list_folder(images_fd, "names");
    json_t *names = json_array();
    char target[HASH_HEX_SIZE];

    for (size_t i = 0; i < all.count; i++) {
        AUTO(mem_drop) char *link = link_for(all.items[i], "");

        if (!read_link(images_fd, link, target) || strcmp(target, hex) != 0)
            continue;
        for (char *c = all.items[i]; (c = strchr(c, '%'));)
            *c = '/';
        json_array_append_new(names, json_from_bytes(span_of(all.items[i])));
    }
    return names;
}

static int lock(int fd, int how)
{
    return TEMP_FAILURE_RETRY(flock(fd, how)) < 0 ? -errno : 0;
}

/* Returns the folder, locked. */
static int open_images(struct store *store, bool create, int how)
{
    AUTO(mem_drop) char *path = store_file(store, "images");

    if (create && mkdir(path, 0700) < 0 && errno != EEXIST)
        return -errno;
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || (create && mkdirat(fd, "names", 0700) < 0 && errno != EEXIST))
        return -errno;
    int rc = lock(fd, how);

    return rc < 0 ? rc : fd_take(&fd);
}

/* `link` gets the name's link, if it was found by one. */
static int find(int images_fd, const char *name, char hex[HASH_HEX_SIZE], char **link,
                struct error *err)
{
    static const char *const suffixes[] = { "", ":latest" };
    const char *digits = without_prefix(name);
    size_t matches = 0;

    if (images_fd < 0 && images_fd != -ENOENT)
        return error_set(err, images_fd, "open the store's images");
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        AUTO(mem_drop) char *candidate = link_for(name, suffixes[i]);

        if (read_link(images_fd, candidate, hex)) {
            *link = TAKE(candidate);
            return 0;
        }
    }
    AUTO(strlist_free) struct strlist all = list_folder(images_fd, ".");

    for (size_t i = 0; strlen(digits) >= MIN_PREFIX_DIGITS && i < all.count; i++)
        if (strlen(all.items[i]) == HASH_HEX_SIZE - 1 &&
            strncasecmp(all.items[i], digits, strlen(digits)) == 0 && ++matches)
            memcpy(hex, all.items[i], HASH_HEX_SIZE);
    if (matches == 1)
        return 0;
    error_format(err, 0, "there is %s image \"%s\"", matches ? "more than one" : "no", name);
    error_remedy(err, "`sandtape image ls` lists them, and `sandtape image import` adds one.");
    return -ENOENT;
}

static json_t *load_facts(int images_fd, const char *hex)
{
    AUTO(mem_drop) char *path = mem_printf("%s/" FACTS_FILE, hex);
    AUTO(buf_free) struct buf text = { 0 };

    if (io_read_file(images_fd, path, MAX_FACTS_BYTES, &text) < 0)
        return NULL;
    AUTO(json_drop) json_t *facts = json_loadb(buf_text(&text), text.len, 0, NULL);

    if (strcmp(without_prefix(shelf_text(facts, "digest")), hex) != 0)
        return NULL;
    json_object_set_new(facts, "names", names_of(images_fd, hex));
    return TAKE(facts);
}

int image_open(struct store *store, const char *name, struct image *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int images_fd = open_images(store, false, LOCK_SH);
    AUTO(mem_drop) char *link = NULL;
    char hex[HASH_HEX_SIZE];
    int rc = find(images_fd, name, hex, &link, err);

    if (rc < 0)
        return rc;
    AUTO(fd_drop) int fd = openat(images_fd, hex, OPEN_FOLDER);
    AUTO(json_drop) json_t *facts = load_facts(images_fd, hex);

    if (fd < 0 || !facts || lock(fd, LOCK_SH) < 0) {
        error_format(err, 0, "the image \"%s\" is damaged", name);
        error_remedy(err, "Remove it with `sandtape image rm`, and import it again.");
        return -EBADMSG;
    }
    AUTO(mem_drop) char *root = mem_printf("images/%s/root", hex);
    const json_t *variables = json_object_get(facts, "environment");

    *out = (struct image){ .root = store_file(store, root), .lock_fd = fd_take(&fd) };
    snprintf(out->digest, sizeof(out->digest), DIGEST_PREFIX "%s", hex);
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i));

        if (variable && variable[0] != '=' && strchr(variable, '='))
            strlist_add(&out->environment, variable);
    }
    out->facts = TAKE(facts);
    return 0;
}

void image_close(struct image *image)
{
    if (image->root)
        close(image->lock_fd);
    free(image->root);
    strlist_free(&image->environment);
    json_decref(image->facts);
    *image = (struct image){ 0 };
}

int image_list(struct store *store, json_t **out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int images_fd = open_images(store, false, LOCK_SH);

    if (images_fd < 0 && images_fd != -ENOENT)
        return error_set(err, images_fd, "open the store's images");
    AUTO(strlist_free) struct strlist all = list_folder(images_fd, ".");

    *out = json_array();
    for (size_t i = 0; i < all.count; i++) {
        const char *hex = all.items[i];
        size_t at = 0;

        if (strlen(hex) != HASH_HEX_SIZE - 1)
            continue;
        json_t *facts = load_facts(images_fd, hex);

        if (!facts)
            facts = json_pack("{s:s+, s:s, s:o}", "digest", DIGEST_PREFIX, hex, "format", "damaged",
                              "names", names_of(images_fd, hex));
        while (strcmp(shelf_text(json_array_get(*out, at), "created"),
                      shelf_text(facts, "created")) > 0)
            at++;
        json_array_insert_new(*out, at, facts);
    }
    return 0;
}

static char *draft_name(void)
{
    char id[RUN_ID_LEN + 1];

    run_id_make(id);
    return mem_printf(DRAFT_PREFIX "%s", id);
}

/* With the images locked: takes one out of sight, as a draft for the caller to discard. */
static int withdraw(struct draft *d, const char *hex, const json_t *names, struct error *err)
{
    AUTO(fd_drop) int fd = openat(d->images_fd, hex, OPEN_FOLDER);
    AUTO(mem_drop) char *name = draft_name();

    if (fd >= 0 && lock(fd, LOCK_EX | LOCK_NB) < 0) {
        error_format(err, 0, "a run is using the image");
        error_remedy(err, "Try again once it has ended.");
        return -EBUSY;
    }
    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO(mem_drop) char *link = link_for(json_string_value(json_array_get(names, i)), "");

        if (unlinkat(d->images_fd, link, 0) < 0)
            return store_error(d->store, errno, err);
    }
    if (renameat(d->images_fd, hex, d->images_fd, name) < 0 && errno != ENOENT)
        return store_error(d->store, errno, err);
    d->name = TAKE(name);
    d->fd = fd_take(&fd);
    return 0;
}

/* With the images locked. A draft that nobody holds belongs to a command that was killed. */
static void sweep(int images_fd)
{
    AUTO(strlist_free) struct strlist all = list_folder(images_fd, ".");

    for (size_t i = 0; i < all.count; i++) {
        if (!span_starts(span_of(all.items[i]), DRAFT_PREFIX))
            continue;
        AUTO(fd_drop) int fd = openat(images_fd, all.items[i], OPEN_FOLDER);

        if (fd >= 0 && lock(fd, LOCK_EX | LOCK_NB) == 0)
            walk_remove(images_fd, all.items[i]);
    }
}

int image_remove(struct store *store, const char *name, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int images_fd = open_images(store, false, LOCK_EX);
    AUTO(mem_drop) char *link = NULL;
    struct draft d = { .store = store, .images_fd = images_fd };
    char hex[HASH_HEX_SIZE];

    sweep(images_fd);
    int rc = find(images_fd, name, hex, &link, err);

    if (rc < 0)
        return rc;
    AUTO(json_drop) json_t *names = names_of(images_fd, hex);

    if (link && json_array_size(names) > 1)
        return unlinkat(images_fd, link, 0) < 0 ? store_error(store, errno, err) : 0;
    if ((rc = withdraw(&d, hex, names, err)) < 0)
        return error_wrap(err, rc, "remove %s", name);
    lock(fd_take(&images_fd), LOCK_UN);
    draft_discard(&d);
    return 1;
}

int draft_open(struct store *store, struct draft *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int images_fd = open_images(store, true, LOCK_EX);
    AUTO(mem_drop) char *name = draft_name();

    if (images_fd < 0)
        return store_error(store, images_fd, err);
    sweep(images_fd);
    AUTO(fd_drop)
    int fd = mkdirat(images_fd, name, 0700) < 0 ? -1 : openat(images_fd, name, OPEN_FOLDER);

    if (fd < 0 || lock(fd, LOCK_EX) < 0 || lock(images_fd, LOCK_UN) < 0)
        return store_error(store, errno, err);
    *out = (struct draft){ store, TAKE(name), fd_take(&images_fd), fd_take(&fd) };
    return 0;
}

void draft_discard(struct draft *d)
{
    AUTO(store_leave) int rights = store_enter();

    if (!d->name)
        return;
    walk_remove(d->images_fd, d->name);
    fd_drop(&d->fd);
    fd_drop(&d->images_fd);
    free(TAKE(d->name));
}

/* One sync for all the files: after a crash, an image must not be there with some of them empty. */
static int write_facts(const struct draft *d, const json_t *facts)
{
    AUTO(fd_drop) int fd = io_open_beneath(d->fd, FACTS_FILE, O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (fd < 0)
        return fd;
    return json_dumpfd(facts, fd, JSON_INDENT(2)) < 0 || syncfs(fd) < 0 ? error_code(errno) : 0;
}

/* With the images locked. If the store has this image already, the draft is left to be discarded.
 */
static int shelve(const struct draft *d, const char *name, json_t *facts)
{
    const char *hex = without_prefix(shelf_text(facts, "digest"));
    AUTO(mem_drop) char *link = link_for(name, "");
    char before[HASH_HEX_SIZE];

    if (renameat(d->images_fd, d->name, d->images_fd, hex) < 0 && errno != ENOTEMPTY &&
        errno != EEXIST)
        return -errno;
    if (read_link(d->images_fd, link, before) && strcmp(before, hex) != 0)
        json_object_set_new(facts, "replaced", json_sprintf(DIGEST_PREFIX "%s", before));
    unlinkat(d->images_fd, "new-name", 0);
    if (symlinkat(hex, d->images_fd, "new-name") < 0 ||
        renameat(d->images_fd, "new-name", d->images_fd, link) < 0 || fsync(d->images_fd) < 0)
        return -errno;
    json_object_set_new(facts, "name", json_string(name));
    json_object_set_new(facts, "names", names_of(d->images_fd, hex));
    return 0;
}

int draft_publish(struct draft *d, const char *name, json_t *facts, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    int rc = shelf_check_name(name, err);

    if (rc < 0)
        return rc;
    json_object_set_new(facts, "created", json_string(format_time(clock_wall_ns()).text));
    if ((rc = write_facts(d, facts)) == 0 && (rc = lock(d->images_fd, LOCK_EX)) == 0) {
        rc = shelve(d, name, facts);
        lock(d->fd, LOCK_SH);
        lock(d->images_fd, LOCK_UN);
    }
    return rc < 0 ? store_error(d->store, rc, err) : 0;
}
