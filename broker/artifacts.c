/* Names, types and content all come from the job, and are untrusted. */
#include "broker/artifacts.h"

#include <strings.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "broker/runtime.h"
#include "replay/changes.h"
#include "replay/contents.h"
#include "replay/state.h"
#include "store/json.h"

#define ANY_BYTES "application/octet-stream"

enum {
    SNIFF_BYTES = 8192
};

struct file_type {
    const char *extension, *media;
    const char *magic; /* NULL for UTF-8 text */
};

/* What a browser would run is served as plain text. */
static const struct file_type file_types[] = {
    { "txt", "text/plain; charset=utf-8", NULL },
    { "log", "text/plain; charset=utf-8", NULL },
    { "html", "text/plain; charset=utf-8", NULL },
    { "svg", "text/plain; charset=utf-8", NULL },
    { "xml", "text/plain; charset=utf-8", NULL },
    { "md", "text/markdown; charset=utf-8", NULL },
    { "csv", "text/csv; charset=utf-8", NULL },
    { "tsv", "text/tab-separated-values; charset=utf-8", NULL },
    { "json", "application/json", NULL },
    { "jsonl", "application/jsonl", NULL },
    { "yaml", "application/yaml", NULL },
    { "png", "image/png", "\x89PNG\r\n\x1a\n" },
    { "jpg", "image/jpeg", "\xff\xd8\xff" },
    { "jpeg", "image/jpeg", "\xff\xd8\xff" },
    { "gif", "image/gif", "GIF8" },
    { "pdf", "application/pdf", "%PDF-" },
    { "zip", "application/zip", "PK" },
    { "xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "PK" },
    { "gz", "application/gzip", "\x1f\x8b" },
    { "parquet", "application/vnd.apache.parquet", "PAR1" },
};

static bool has_extension(struct span path, const char *extension)
{
    size_t len = strlen(extension);

    return path.len > len && path.data[path.len - len - 1] == '.' &&
           strncasecmp(path.data + path.len - len, extension, len) == 0;
}

int artifact_check_type(const char *extension, struct error *err)
{
    AUTO(buf_free) struct buf known = { 0 };

    for (size_t i = 0; i < COUNT_OF(file_types); i++) {
        if (strcasecmp(file_types[i].extension, extension) == 0)
            return 0;
        buf_printf(&known, "%s%s", i ? ", " : "", file_types[i].extension);
    }
    return error_fail(err, EINVAL, "unknown artifact type '%s'; the types are %s", extension,
                      known.data);
}

static bool is_text(struct span start)
{
    if (start.len && memchr(start.data, '\0', start.len))
        return false;
    /* A sample may end within a character. */
    for (size_t cut = 0; cut < (start.len == SNIFF_BYTES ? 4 : 1); cut++)
        if (utf8_valid(span_from(start.data, start.len - cut)))
            return true;
    return false;
}

const char *artifact_media_type(struct span path, struct span start)
{
    for (const struct file_type *t = file_types; t < file_types + COUNT_OF(file_types); t++)
        if (has_extension(path, t->extension))
            return (t->magic ? span_starts(start, t->magic) : is_text(start)) ? t->media : NULL;
    return NULL;
}

static bool glob_fits(struct span path, const char *glob)
{
    return path_matches(glob, path);
}

/* An empty list takes all. */
static bool any_fits(const json_t *list, struct span path, bool (*fits)(struct span, const char *))
{
    const json_t *item;
    size_t index;

    json_array_foreach(list, index, item) if (fits(path, json_string_value(item))) return true;
    return json_array_size(list) == 0;
}

/* Gives why the file is no artifact, or NULL and its type. */
static const char *judge(struct tape *t, const json_t *runtime, struct span path,
                         const struct tree_node *node, const char **media)
{
    const json_t *types = json_object_get(runtime, "artifact_types");
    const char *fault = stage_path_fault(path);
    AUTO(buf_free) struct buf start = { 0 };

    if (fault)
        return "path";
    if (!S_ISREG(node->mode))
        return "not_a_file";
    if (node->content.size > (uint64_t)member_int(runtime, "artifact_bytes"))
        return "size";
    if (!any_fits(types, path, has_extension))
        return "type";
    if (!node->has_content || (!contents_is_empty(&node->content) &&
                               tape_content_read(t, &node->content, SNIFF_BYTES, &start, NULL) < 0))
        return "not_recorded";
    *media = artifact_media_type(path, buf_span(&start));
    return !*media && json_array_size(types) ? "type" : NULL;
}

/* Returns false if there was no room to list it. */
static bool sort_file(struct tape *t, const json_t *runtime, struct span path,
                      const struct tree_node *node, json_t *report)
{
    json_t *artifacts = json_object_get(report, "artifacts");
    json_t *rejected = json_object_get(report, "rejected_artifacts");
    const char *media = NULL;

    if (json_array_size(artifacts) == MAX_ARTIFACTS)
        return false;
    const char *reason = judge(t, runtime, path, node, &media);

    if (reason && json_array_size(rejected) == MAX_REJECTED_ARTIFACTS)
        return false;
    json_t *item = json_object();

    json_array_append_new(reason ? rejected : artifacts, item);
    json_set_bytes(item, "path", span_from(path.data, MIN(path.len, STAGE_MAX_PATH)));
    if (reason) {
        json_set_bytes(item, "reason", span_of(reason));
        return true;
    }
    json_set_int(item, "size", (int64_t)node->content.size);
    json_set_hash(item, "sha256", &node->content.sha256);
    json_set_bytes(item, "content_type", span_of(media ? media : ANY_BYTES));
    return true;
}

int artifacts_collect(struct tape *t, const json_t *runtime, json_t *report, struct error *err)
{
    AUTO(changes_free) struct changes changes = { 0 };
    struct span workspace = state_workspace(t), path;
    bool whole = true;
    int rc = changes_load(t, 0, STATE_END, &(struct selection){ 0 }, &changes, err);

    if (rc < 0)
        return rc;
    json_object_set_new(report, "artifacts", json_array());
    json_object_set_new(report, "rejected_artifacts", json_array());
    for (const struct change *c = changes.items; c && c < changes.items + changes.count; c++) {
        if (!c->after || S_ISDIR(c->after->mode) ||
            !path_within(span_of(c->path), workspace, &path))
            continue;
        /* With its slash, so that a glob that starts with one stands for the workspace's top. */
        if (any_fits(json_object_get(runtime, "artifacts"), span_of(c->path + workspace.len),
                     glob_fits))
            whole &= sort_file(t, runtime, path, c->after, report);
    }
    json_object_set_new(report, "artifacts_truncated", json_boolean(!whole));
    return 0;
}

bool artifact_content(const json_t *artifact, struct content_ref *out)
{
    *out =
        (struct content_ref){ .size = (uint64_t)member_int(artifact, "size"), .kept = KEEP_TAPE };
    return hex_decode(span_of(member_text(artifact, "sha256")), out->sha256.bytes, HASH_BYTES);
}
