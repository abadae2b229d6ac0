/* Infers installed packages from the files that pip, npm and dpkg leave. The files are untrusted.
 */
#include <jansson.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "recorder/inspector.h"
#include "store/json_bounds.h"

enum {
    MAX_HEAD_BYTES = 64 * 1024,
    MAX_JSON_BYTES = 4 * 1024 * 1024,
    MAX_STATUS_BYTES = 32 * 1024 * 1024,
    MAX_NAME_BYTES = 256,
    READ_BYTES = 64 * 1024,
};

/* Packages are keys of a map: name, version and architecture, each ended by a NUL. */
struct package_file {
    const char *manager;
    bool (*matches)(struct span path);
    void (*list)(struct span text, struct map *packages);
    size_t max_bytes;
};

static bool is_word(struct span s)
{
    for (size_t i = 0; i < s.len; i++)
        if ((unsigned char)s.data[i] <= ' ')
            return false;
    return s.len > 0 && s.len <= MAX_NAME_BYTES;
}

static void add_package(struct map *packages, struct span name, struct span version,
                        struct span architecture)
{
    AUTO(buf_free) struct buf key = { 0 };

    if (!is_word(name) || !is_word(version))
        return;
    buf_printf(&key, "%.*s%c%.*s%c%.*s", SPAN_ARG(name), 0, SPAN_ARG(version), 0,
               SPAN_ARG(architecture));
    map_put(packages, buf_span(&key), packages);
}

/* Takes "Name: value" lines off `rest` up to an empty one, and keeps the values of `names`. */
static void read_stanza(struct span *rest, const char *const *names, struct span *values)
{
    struct span line, name;

    while (span_split(rest, '\n', &line)) {
        while (line.len && strchr(" \r", line.data[line.len - 1]))
            line.len--;
        if (!span_split(&line, ':', &name))
            return;
        while (span_starts(line, " "))
            line = span_from(line.data + 1, line.len - 1);
        for (size_t i = 0; names[i]; i++)
            if (!values[i].data && name.len == strlen(names[i]) &&
                strncasecmp(name.data, names[i], name.len) == 0)
                values[i] = line;
    }
}

static bool is_python_metadata(struct span path)
{
    struct span folder = path_parent(path_parent(path));

    /* What is in Debian's own folder came from dpkg; what is vendored is part of another package.
     */
    if (span_ends(folder, "/usr/lib/python3/dist-packages") || span_ends(folder, "/_vendor"))
        return false;
    return span_ends(path, ".dist-info/METADATA") ||
           (span_ends(path, ".egg-info/PKG-INFO") && span_ends(folder, "-packages"));
}

static void list_python(struct span text, struct map *packages)
{
    static const char *const names[] = { "Name", "Version", NULL };
    struct span values[2] = { 0 };

    read_stanza(&text, names, values);
    add_package(packages, values[0], values[1], span_of(""));
}

static bool is_node_manifest(struct span path)
{
    if (!span_ends(path, "/package.json"))
        return false;
    struct span package = path_parent(path), folder = path_parent(package);

    if (span_starts(path_name(folder), "@"))
        folder = path_parent(folder);
    return span_ends(folder, "/node_modules") && !span_starts(path_name(package), ".");
}

static struct span json_member(const json_t *object, const char *key)
{
    return span_of(json_string_value(json_object_get(object, key)));
}

static void list_node(struct span text, struct map *packages)
{
    json_t *manifest = json_load_bounded(text, JSON_DECODE_INT_AS_REAL, NULL);

    add_package(packages, json_member(manifest, "name"), json_member(manifest, "version"),
                span_of(""));
    json_decref(manifest);
}

static bool is_node_lock(struct span path)
{
    return span_ends(path, "/node_modules/.package-lock.json");
}

/* A folder is installed as a link, which leaves no new manifest: only npm's own list has it. */
static void list_node_links(struct span text, struct map *packages)
{
    json_t *lock = json_load_bounded(text, 0, NULL);
    json_t *all = json_object_get(lock, "packages"), *entry;
    const char *place;

    json_object_foreach(all, place, entry)
    {
        const char *target = json_member(entry, "resolved").data, *name = place;

        if (!target || !json_is_true(json_object_get(entry, "link")))
            continue;
        for (const char *inner; (inner = strstr(name, "node_modules/"));)
            name = inner + strlen("node_modules/");
        add_package(packages, span_of(name), json_member(json_object_get(all, target), "version"),
                    span_of(""));
    }
    json_decref(lock);
}

/* --admindir can put it anywhere. */
static bool is_dpkg_status(struct span path)
{
    return span_ends(path, "/status");
}

static void list_dpkg(struct span text, struct map *packages)
{
    static const char *const names[] = { "Package", "Version", "Architecture", "Status", NULL };

    if (!span_starts(text, "Package: "))
        return;
    while (text.len) {
        struct span values[4] = { 0 };

        read_stanza(&text, names, values);
        if (span_ends(values[3], " ok installed") || span_ends(values[3], " ok triggers-pending") ||
            span_ends(values[3], " ok triggers-awaited"))
            add_package(packages, values[0], values[1], values[2]);
    }
}

static const struct package_file package_files[] = {
    { "pip", is_python_metadata, list_python, MAX_HEAD_BYTES },
    { "npm", is_node_manifest, list_node, MAX_JSON_BYTES },
    { "npm", is_node_lock, list_node_links, MAX_JSON_BYTES },
    { "dpkg", is_dpkg_status, list_dpkg, MAX_STATUS_BYTES },
};

static const struct package_file *package_file_at(struct span path)
{
    for (size_t i = 0; i < COUNT_OF(package_files); i++)
        if (package_files[i].matches(path))
            return &package_files[i];
    return NULL;
}

bool inspect_is_package_file(struct span path)
{
    return package_file_at(path) != NULL;
}

static void list_file(const struct package_file *kind, int fd, struct map *packages)
{
    AUTO(buf_free) struct buf text = { 0 };

    while (fd >= 0 && text.len < kind->max_bytes) {
        ssize_t got = pread(fd, buf_reserve(&text, READ_BYTES), READ_BYTES, (off_t)text.len);

        if (got <= 0)
            break;
        buf_resize(&text, text.len + got);
    }
    kind->list(buf_span(&text), packages);
}

void inspect_packages(struct inspector *in, const struct event *cause, struct span path, int fd,
                      int before_fd)
{
    const struct package_file *kind = package_file_at(path);
    struct map now = { 0 }, before = { 0 };

    if (!kind)
        return;
    list_file(kind, fd, &now);
    list_file(kind, before_fd, &before);
    for (struct map_iter it = { 0 }; map_next(&now, &it);) {
        struct event e = { .kind = EV_PACKAGE_INSTALL,
                           .process = cause->process,
                           .pid = cause->pid };

        if (map_get(&before, it.key))
            continue;
        event_set_text(&e, FIELD_MANAGER, kind->manager);
        event_set_text(&e, FIELD_NAME, it.key.data);
        event_set_text(&e, FIELD_VERSION, it.key.data + strlen(it.key.data) + 1);
        event_set_bytes(&e, FIELD_PATH, path);
        event_set_flag(&e, FIELD_INFERRED, true);
        sink_emit(in->sink, &e);
    }
    map_clear(&now, NULL);
    map_clear(&before, NULL);
}
