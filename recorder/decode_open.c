/* Events of opens: what the job read, with its content, and what it is about to write. */
#include <fcntl.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/path.h"
#include "recorder/capture.h"
#include "recorder/programs.h"
#include "recorder/versions.h"

static void emit_use(struct decoder *d, struct event *e)
{
    struct content_ref content = { 0 };

    event_content(e, &content);
    d->used = content.sha256;
    decode_emit(d, e);
}

static bool use_original(struct decoder *d, struct event *e, const struct record *r)
{
    AUTO(original_free) struct original original = ORIGINAL_INIT;
    struct span path = event_bytes(e, FIELD_PATH);

    if (!capture_original(d, path, r != NULL, e, &original))
        return false;
    event_set_flag(e, FIELD_ORIGINAL, true);
    emit_use(d, e);
    /* The size that an open for writing saw may already be the job's doing. */
    if (r && !(r->head.flags & WIRE_WRITABLE) && r->head.file.size != (__u64)original.st.st_size)
        decode_gap(d, "a file changed on the host before its content was kept", path);
    programs_used(d, e, original.fd, false);
    return true;
}

/* Whether the tree's idea of a file can be what the job opened. */
static bool is_plausible(const struct tree_node *node, const struct record *r)
{
    if (!node || !S_ISREG(node->mode) || !node->has_content)
        return false;
    return !r || r->head.file.size == node->content.size;
}

/* The open file itself is the last resort, for one that the events do not account for. */
static void use_directly(struct decoder *d, struct event *e, struct record *r)
{
    struct span path = event_bytes(e, FIELD_PATH);
    AUTO(fd_drop) int name_fd = r && r->fd >= 0 ? -1 : jobfs_open_live(&d->jobfs, path);
    AUTO(fd_drop) int own_fd = name_fd < 0 ? -1 : record_reopen(name_fd);
    int fd = r && r->fd >= 0 ? record_file(r) : own_fd;
    struct content_ref content;
    struct stat st = { 0 };

    if (fd >= 0 && (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode)))
        fd = -1;
    if (capture_file(d, fd, &st, path, capture_keep(d, path), &content))
        event_set_content(e, &content);
    emit_use(d, e);
    programs_used(d, e, fd, jobfs_place(&d->jobfs, path, NULL));
}

static void use_open_file(struct decoder *d, struct event *e, struct open_file *f, bool save)
{
    AUTO(buf_free) struct buf name = { 0 };
    const struct tree_node *node = NULL;
    struct content_ref content;
    bool named = versions_name(d, f, &name);

    if (named)
        node = tree_find(d->tree, buf_span(&name));
    else
        event_set_bytes(e, FIELD_PATH, buf_span(&name));
    event_set_flag(e, FIELD_UNLINKED, !named);
    if (node && node->has_content && !save) {
        content = node->content;
        event_set_content(e, &content);
    } else if (versions_save(d, f, &content)) {
        event_set_content(e, &content);
    }
    emit_use(d, e);
    programs_used(d, e, versions_fd(f), true);
}

void decode_use(struct decoder *d, struct event *e, struct record *r)
{
    struct span path = event_bytes(e, FIELD_PATH);
    bool unlinked = r && (r->head.flags & WIRE_UNLINKED);

    if (!unlinked)
        capture_join_links(d, path);
    struct open_file *f = unlinked ? versions_find(d, r) : versions_find_path(d, path);

    if (!f && !r && span_starts(path, "/memfd:"))
        f = versions_find_label(d, path);
    /* The sensor had a version kept just before an open by name, but not before an exec. */
    if (f)
        return use_open_file(d, e, f, e->kind == EV_PROCESS_EXEC);
    if (!unlinked && tree_is_untouched(d->tree, path) && use_original(d, e, r))
        return;
    const struct tree_node *node = unlinked ? NULL : tree_find(d->tree, path);

    if (node && !node->has_content) {
        emit_use(d, e); /* its gap is on the tape already */
    } else if (is_plausible(node, r)) {
        struct content_ref content = node->content;
        bool written = node->written;

        event_set_content(e, &content);
        emit_use(d, e);
        programs_used_again(d, e, r, written);
    } else {
        event_set_flag(e, FIELD_UNLINKED, unlinked);
        use_directly(d, e, r);
    }
}

static void decode_failed_open(struct decoder *d, const struct record *r, int flags)
{
    enum event_kind kind = (flags & O_CREAT)                 ? EV_FILE_CREATE
                           : (flags & O_ACCMODE) != O_RDONLY ? EV_FILE_WRITE
                                                             : EV_FILE_READ;
    struct event e = decode_event(d, kind, decode_path(d, r, TEXT_BASE, false, &d->path));

    e.result = -r->head.result;
    decode_emit(d, &e);
}

static void emit_create(struct decoder *d, const struct record *r, const struct opening *how)
{
    struct event e = decode_event(d, EV_FILE_CREATE, how->path);

    event_set_int(&e, FIELD_MODE, r->head.file.mode);
    event_set_flag(&e, FIELD_UNLINKED, how->unlinked);
    decode_emit(d, &e);
}

/* The path that an open asked for, if a link led from there to the file; otherwise absent. */
static struct span linked_name(struct decoder *d, const struct record *r)
{
    struct span path = r->text[TEXT_BASE], rest = r->text[TEXT_NAME2], part;
    struct buf *name = &d->path2;

    if (rest.len == 0 || span_equal(rest, path))
        return (struct span){ 0 };
    buf_clear(name);
    if ((rest.data[0] != '/' || (r->head.flags & WIRE_RELATIVE2)) && r->text[TEXT_BASE2].len > 1)
        buf_add_span(name, r->text[TEXT_BASE2]);
    while (span_split(&rest, '/', &part)) {
        /* Where ".." leads depends on the links before it. */
        if (span_is(part, "..")) {
            decode_path(d, r, TEXT_BASE2, false, name);
            break;
        }
        if (part.len && !span_is(part, ".")) {
            buf_add_char(name, '/');
            buf_add_span(name, part);
        }
    }
    /* Nearly every library is reached through the link from /lib to /usr/lib. */
    bool merged =
        span_ends(path, buf_text(name)) && path.len == name->len + 4 && span_starts(path, "/usr/");

    return merged || span_equal(buf_span(name), path) ? (struct span){ 0 } : buf_span(name);
}

/* The file is made before the gate holds the open, and stays if the thread is killed there. */
static void decode_interrupted_open(struct decoder *d, struct record *r, int flags)
{
    struct opening how = { .path = decode_path(d, r, TEXT_BASE, true, &d->path) };
    bool may_be_new = (flags & O_CREAT) && !jobfs_lookup(&d->jobfs, how.path).mode;
    AUTO(fd_drop) int name_fd = may_be_new ? jobfs_open_live(&d->jobfs, how.path) : -1;
    struct stat st;

    if (name_fd < 0 || fstat(name_fd, &st) < 0 || !S_ISREG(st.st_mode))
        return;
    r->head.file.mode = st.st_mode;
    emit_create(d, r, &how);
}

static void decode_regular(struct decoder *d, struct record *r, struct process *p, int flags)
{
    AUTO(buf_free) struct buf label = { 0 };
    struct opening how = { r->text[TEXT_BASE], r->head.flags & WIRE_UNLINKED, false, false };
    bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    bool created = unnamed || (r->head.flags & WIRE_CREATED) ||
                   ((flags & O_CREAT) && !how.unlinked && !jobfs_lookup(&d->jobfs, how.path).mode);

    if (unnamed) {
        buf_printf(&label, "%.*s/#%u", SPAN_ARG(path_parent(how.path)), ++d->unnamed_count);
        how.path = buf_span(&label);
    }
    how.emptied = created || (flags & O_TRUNC);
    if (created) {
        emit_create(d, r, &how);
    } else if (!how.emptied && (flags & O_ACCMODE) != O_WRONLY) {
        struct event e = decode_event(d, EV_FILE_READ, how.path);
        struct span name = linked_name(d, r);

        if (name.len)
            event_set_bytes(&e, FIELD_NAME, name);
        decode_use(d, &e, r);
    } else if (!how.unlinked) {
        capture_before_change(d, how.path);
    }
    if (r->head.flags & WIRE_WRITABLE)
        versions_open(d, r, p, &how);
    else if (how.emptied && !created)
        versions_changed(d, r, how.path, false);
}

void decode_open(struct decoder *d, struct record *r, struct process *p)
{
    int flags = record_open_flags(r), fd = r->head.result;
    uint32_t mode = r->head.file.mode;
    struct span path = r->text[TEXT_BASE];

    if ((flags & O_PATH) || S_ISDIR(mode))
        return;
    if (fd == WIRE_INTERRUPTED)
        return decode_interrupted_open(d, r, flags);
    if (fd < 0)
        return decode_failed_open(d, r, flags);
    if (!mode)
        return decode_gap(d, "another thread closed a file before it could be named", path);
    /* A namespace's handle passes for a regular file, but is in no folder and holds nothing. */
    if (S_ISREG(mode) && span_ends(path, "/"))
        return;
    if (S_ISREG(mode) && !jobfs_is_virtual(&d->jobfs, path)) {
        decode_regular(d, r, p, flags);
    } else if (!S_ISFIFO(mode) && (flags & O_ACCMODE) != O_WRONLY) {
        struct event e = decode_event(d, EV_FILE_READ, path);

        decode_emit(d, &e);
    }
    if (fd <= 2 || S_ISFIFO(mode))
        decode_redirect(d, r, p, fd <= 2 ? fd : -1);
}

void decode_memfd(struct decoder *d, struct record *r, struct process *p)
{
    struct opening how = { r->text[TEXT_BASE], true, true, true };

    emit_create(d, r, &how);
    versions_open(d, r, p, &how);
}
