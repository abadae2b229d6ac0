/* Reads the files of --with, with the rights of whoever asked. */
#include "replay/rerun/replacements.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/mem.h"
#include "replay/contents.h"
#include "replay/state.h"

static int resolve(struct tape *t, const char *typed, struct buf *out, struct error *err)
{
    AUTO(mem_drop) char *path = state_absolute(t, typed);
    AUTO(tree_drop) struct tree *start = NULL;
    int rc = state_at(t, 0, &start, err);

    if (rc < 0 || (rc = state_follow(start, span_of(path), out, err)) < 0)
        return rc;
    const struct tree_node *node = tree_find(start, buf_span(out));

    if (span_is(buf_span(out), "/") || (node && !S_ISREG(node->mode)))
        return error_fail(err, EISDIR, "%s was no regular file in the run", path);
    return 0;
}

static int take_file(const char *file, struct replacement *r, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop) int fd = open(file, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return error_set(err, errno, "open %s", file);
    if (!S_ISREG(st.st_mode) && !S_ISFIFO(st.st_mode) && strcmp(file, "/dev/null") != 0)
        return error_fail(err, EISDIR, "%s is neither a regular file nor a pipe", file);
    r->mode = S_ISREG(st.st_mode) ? st.st_mode & 0777 : 0644;
    r->fd = memfd_create("replacement", MFD_CLOEXEC);
    int rc = r->fd < 0 ? error_code(errno) : contents_copy_file(fd, r->fd, &r->content);

    return rc < 0 ? error_set(err, rc, "read %s", file) : 0;
}

int replacements_add(struct replacements *list, struct tape *t, const char *text, struct error *err)
{
    const char *sign = strchr(text, '=');
    AUTO(buf_free) struct buf path = { 0 };

    if (!sign || sign == text || !sign[1])
        return error_fail(err, EINVAL, "'%s' is not of the form PATH=FILE", text);
    AUTO(mem_drop) char *typed = mem_dup(text, (size_t)(sign - text));
    int rc = resolve(t, typed, &path, err);

    if (rc < 0)
        return rc;
    if (replacements_find(list, buf_span(&path)))
        return error_fail(err, EINVAL, "%s is given twice", typed);
    struct replacement *r = ARRAY_PUSH(list->items, list->count);

    *r = (struct replacement){ .path = buf_take(&path), .fd = -1 };
    return take_file(sign + 1, r, err);
}

const struct replacement *replacements_find(const struct replacements *list, struct span path)
{
    for (size_t i = 0; i < list->count; i++)
        if (span_is(path, list->items[i].path))
            return &list->items[i];
    return NULL;
}

void replacements_free(struct replacements *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        fd_drop(&list->items[i].fd);
    }
    free(list->items);
    *list = (struct replacements){ 0 };
}
