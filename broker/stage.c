/* Paths come from clients and jobs, and are untrusted. */
#include "broker/stage.h"

#include <limits.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/namespace/walk.h"

static bool is_control(uint32_t code)
{
    bool turns_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

    return code < 0x20 || (code >= 0x7f && code < 0xa0) || turns_text;
}

static const char *character_fault(struct span path)
{
    struct span taken;
    uint32_t code;

    while (path.len) {
        size_t len = utf8_decode(path, &code);

        if (len == 0)
            return "is not UTF-8";
        if (is_control(code))
            return "has a control character";
        if (code == '\\')
            return "has a backslash";
        span_take(&path, len, &taken);
    }
    return NULL;
}

const char *stage_path_fault(struct span path)
{
    struct span rest = path, name;

    if (path.len == 0)
        return "is empty";
    if (path.len > STAGE_MAX_PATH)
        return "is longer than 1,024 bytes";
    if (path.data[0] == '/')
        return "is absolute";
    if (span_ends(path, "/"))
        return "ends in a slash";
    for (size_t depth = 1; span_split(&rest, '/', &name); depth++) {
        if (name.len == 0 || span_is(name, ".") || span_is(name, ".."))
            return "has an empty, '.' or '..' part";
        if (name.len > NAME_MAX)
            return "has a part longer than 255 bytes";
        if (depth > STAGE_MAX_DEPTH)
            return "is more than 32 folders deep";
    }
    return character_fault(path);
}

int stage_open(struct stage *out, struct error *err)
{
    struct stage s = { .fd = -1 };
    int rc = scratch_create(NULL, &s.scratch, err);

    if (rc < 0)
        return rc;
    s.path = mem_printf("%s/work", s.scratch.path);
    if (mkdir(s.path, 0755) < 0 || (s.fd = open(s.path, OPEN_FOLDER)) < 0) {
        rc = error_set(err, errno, "make the workspace %s", s.path);
        stage_close(&s);
        return rc;
    }
    *out = s;
    return 0;
}

void stage_close(struct stage *s)
{
    if (!s->path)
        return;
    fd_drop(&s->fd);
    scratch_remove(&s->scratch);
    free(TAKE(s->path));
}

int stage_create(struct stage *s, const char *path, struct error *err)
{
    const char *fault = stage_path_fault(span_of(path));
    AUTO(mem_drop) char *way = mem_strdup(path);

    if (fault)
        return error_fail(err, EINVAL, "the file name '%s' %s", path, fault);
    /* Nothing here is a link, and a folder that cannot be made fails the open below. */
    for (char *slash = way; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdirat(s->fd, way, 0755);
    }
    int fd = io_open_beneath(s->fd, path, O_WRONLY | O_CREAT | O_EXCL, 0644);

    if (fd == -EEXIST || fd == -ENOTDIR)
        return error_fail(err, EEXIST, "the file name '%s' clashes with another", path);
    return fd < 0 ? error_set(err, fd, "put %s in the workspace", path) : fd;
}

int stage_put(struct stage *s, const char *path, struct span bytes, struct error *err)
{
    AUTO(fd_drop) int fd = stage_create(s, path, err);

    if (fd < 0)
        return fd;
    int rc = io_write_all(fd, bytes.data, bytes.len);

    return rc < 0 ? error_set(err, rc, "put %s in the workspace", path) : 0;
}

void stage_assign(const struct stage *s, struct policy *policy)
{
    free(policy->workspace);
    policy->workspace = mem_strdup(s->path);
}
