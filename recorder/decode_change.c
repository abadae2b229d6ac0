/* Events of calls that change names and attributes. */
#include <endian.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/path.h"
#include "recorder/capture.h"
#include "recorder/programs.h"
#include "recorder/versions.h"

static uint64_t value_of(const struct record *r)
{
    return record_arg(r, record_call(r->head.nr)->value);
}

static uint64_t flags_of(const struct record *r)
{
    return record_arg(r, record_call(r->head.nr)->flags);
}

static bool follows_last_link(const struct record *r)
{
    const struct call *call = record_call(r->head.nr);

    if (call->op == OP_LINK)
        return flags_of(r) & AT_SYMLINK_FOLLOW;
    if (call->op == OP_OPEN)
        return true;
    return !call->nofollow && !(flags_of(r) & AT_SYMLINK_NOFOLLOW);
}

bool decode_object(struct decoder *d, struct record *r)
{
    bool by_descriptor = r->text[TEXT_NAME].len == 0;

    if (!by_descriptor || !(r->head.flags & WIRE_UNLINKED)) {
        decode_path(d, r, TEXT_BASE, follows_last_link(r), &d->path);
        return true;
    }
    struct open_file *f = versions_find(d, r);

    /* The descriptor of a file that was made without a name never learns the one it is given. */
    if (f)
        return versions_name(d, f, &d->path);
    buf_clear(&d->path);
    buf_add_span(&d->path, r->text[TEXT_BASE]);
    return false;
}

static void change_unlink(struct decoder *d, const struct record *r, struct event *e)
{
    if (r->head.nr == __NR_rmdir || (flags_of(r) & AT_REMOVEDIR))
        e->kind = EV_DIR_DELETE;
    if (!e->result) {
        capture_before_change(d, buf_span(&d->path));
        versions_unnaming(d, buf_span(&d->path));
    }
    decode_emit(d, e);
}

static void change_make(struct decoder *d, const struct record *r, struct event *e)
{
    uint32_t mode = (uint32_t)value_of(r) & ~(uint32_t)r->head.umask;

    if (e->kind == EV_DIR_CREATE) {
        uint32_t parent = jobfs_lookup(&d->jobfs, path_parent(buf_span(&d->path))).mode;

        mode = S_IFDIR | (mode & 01777) | (parent & S_ISGID);
    } else {
        mode = (mode & 07777) | ((mode & S_IFMT) ? mode & S_IFMT : S_IFREG);
    }
    if (!e->result)
        event_set_int(e, FIELD_MODE, mode);
    decode_emit(d, e);
}

static void change_rename(struct decoder *d, const struct record *r, struct event *e)
{
    struct span to = decode_path(d, r, TEXT_BASE2, false, &d->path2);
    bool swap = flags_of(r) & RENAME_EXCHANGE;

    event_set_bytes(e, FIELD_TO, to);
    event_set_flag(e, FIELD_SWAP, swap);
    if (!e->result) {
        capture_before_move(d, buf_span(&d->path));
        if (swap)
            capture_before_move(d, to);
        else
            capture_before_change(d, to);
        versions_unnaming(d, to);
    }
    decode_emit(d, e);
    programs_note_change(d, e, to);
}

static void prepare_folder(struct decoder *d, const struct record *r, enum wire_text base)
{
    struct span path = decode_path(d, r, base, false, &d->path);

    if (S_ISDIR(jobfs_lookup(&d->jobfs, path).mode) && jobfs_place(&d->jobfs, path, NULL) &&
        (tree_is_untouched(d->tree, path) || tree_has_unknown_entries(d->tree, path)))
        d->target->before_folder_rename(d->target->context, path.data);
}

void decode_before_rename(struct decoder *d, const struct record *r)
{
    prepare_folder(d, r, TEXT_BASE);
    if (flags_of(r) & RENAME_EXCHANGE)
        prepare_folder(d, r, TEXT_BASE2);
}

static void change_link(struct decoder *d, struct record *r, struct event *e, bool named)
{
    struct span to = decode_path(d, r, TEXT_BASE2, false, &d->path2);
    struct open_file *f = named ? NULL : versions_find(d, r);

    event_set_bytes(e, FIELD_TO, to);
    if (!e->result && named)
        capture_before_change(d, buf_span(&d->path));
    decode_emit(d, e);
    if (e->result)
        return;
    programs_note_change(d, e, to);
    if (named)
        return;
    struct event mode = decode_event(d, EV_FILE_ATTR, to);

    event_set_int(&mode, FIELD_MODE, r->head.file.mode);
    decode_emit(d, &mode);
    if (f)
        versions_named(d, f, to);
    else
        versions_changed(d, r, to, true);
}

/* The modification time that the call set; false if it left that alone. */
static bool new_mtime(const struct decoder *d, const struct record *r, int64_t *out_ns)
{
    struct span data = r->text[TEXT_DATA];
    int64_t words[4] = { 0 };
    bool given = span_read(&data, words, record_call(r->head.nr)->data_size);
    struct timespec time = { words[2], words[3] };

    if (r->head.nr == __NR_utime)
        time = (struct timespec){ words[1], 0 };
    else if (r->head.nr != __NR_utimensat)
        time.tv_nsec = time.tv_nsec % 1000000 * 1000;
    else if (time.tv_nsec == UTIME_OMIT)
        return false;
    if (given && !(r->head.nr == __NR_utimensat && time.tv_nsec == UTIME_NOW))
        *out_ns = timespec_ns(time);
    else
        *out_ns = clock_wall_ns() - (d->time_ns ? clock_monotonic_ns() - d->time_ns : 0);
    return true;
}

/* An access list also sets the permission bits, and cp and sed copy modes that way. */
static bool mode_from_acl(struct span acl, uint32_t *mode)
{
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entry;
    uint32_t bits = 0;

    if (!span_read(&acl, &header, sizeof(header)))
        return false;
    while (span_read(&acl, &entry, sizeof(entry))) {
        uint32_t permission = le16toh(entry.e_perm) & 7, tag = le16toh(entry.e_tag);

        if (tag == ACL_USER_OBJ)
            bits |= permission << 6;
        else if (tag == ACL_GROUP_OBJ || tag == ACL_MASK)
            bits = (bits & ~070U) | permission << 3;
        if (tag == ACL_OTHER) {
            *mode = (*mode & ~0777U) | bits | permission;
            return true;
        }
    }
    return false;
}

static void set_attributes(struct decoder *d, const struct record *r, struct event *e, bool named)
{
    const struct call *call = record_call(r->head.nr);
    uint32_t mode = named ? jobfs_lookup(&d->jobfs, buf_span(&d->path)).mode : r->head.file.mode;
    int32_t uid = (int32_t)value_of(r), gid = (int32_t)record_arg(r, call->value + 1U);
    int64_t mtime_ns;

    if (call->op == OP_CHMOD)
        event_set_int(e, FIELD_MODE, (mode & S_IFMT) | (value_of(r) & 07777));
    if (call->op == OP_CHOWN && uid != -1)
        event_set_int(e, FIELD_UID, (uint32_t)uid);
    if (call->op == OP_CHOWN && gid != -1)
        event_set_int(e, FIELD_GID, (uint32_t)gid);
    if (call->op == OP_UTIME && new_mtime(d, r, &mtime_ns))
        event_set_int(e, FIELD_MTIME_NS, mtime_ns);
    if (call->op == OP_XATTR)
        event_set_bytes(e, FIELD_XATTR, r->text[TEXT_NAME2]);
    if (call->op == OP_XATTR && span_is(r->text[TEXT_NAME2], "system.posix_acl_access") &&
        mode_from_acl(r->text[TEXT_DATA], &mode))
        event_set_int(e, FIELD_MODE, mode);
    if (call->op == OP_TRUNCATE)
        event_set_int(e, FIELD_SIZE, (int64_t)value_of(r));
}

static void change_attr(struct decoder *d, struct record *r, struct process *p, struct event *e,
                        bool named)
{
    struct span path = buf_span(&d->path);
    enum call_op op = record_call(r->head.nr)->op;
    bool changed = !e->result && !jobfs_is_virtual(&d->jobfs, path);

    if (changed && named)
        capture_before_change(d, path);
    set_attributes(d, r, e, named);
    if (op != OP_FALLOCATE)
        decode_emit(d, e);
    if (!changed)
        return;
    struct open_file *f = named ? versions_find_path(d, path) : versions_find(d, r);
    bool emptied = op == OP_TRUNCATE && value_of(r) == 0;

    if (f && (op == OP_TRUNCATE || op == OP_FALLOCATE))
        versions_resized(d, f, emptied);
    else if (f && op == OP_UTIME)
        versions_retimed(f, p);
    else if (named && op == OP_TRUNCATE)
        versions_changed(d, r, path, !emptied);
}

static enum event_kind kind_of(enum call_op op)
{
    static const enum event_kind kinds[] = {
        [OP_UNLINK] = EV_FILE_DELETE, [OP_MKDIR] = EV_DIR_CREATE, [OP_MKNOD] = EV_FILE_CREATE,
        [OP_RENAME] = EV_FILE_RENAME, [OP_LINK] = EV_FILE_LINK,   [OP_SYMLINK] = EV_FILE_SYMLINK,
    };

    return op < COUNT_OF(kinds) ? kinds[op] : EV_FILE_ATTR;
}

void decode_change(struct decoder *d, struct record *r, struct process *p)
{
    bool named = decode_object(d, r);
    struct event e = decode_event(d, kind_of(record_call(r->head.nr)->op), buf_span(&d->path));

    e.result = MAX(-r->head.result, 0);
    /* Changing the mode of a pipe or socket through its descriptor changes no file. */
    if (e.kind == EV_FILE_ATTR && r->text[TEXT_NAME].len == 0 && d->path.len <= 1 &&
        !S_ISDIR(r->head.file.mode))
        return;
    if (!e.result && span_starts(buf_span(&d->path), "/proc/")) {
        if (strstr(d->path.data, "/fd/") || strstr(d->path.data, "/cwd") ||
            strstr(d->path.data, "/exe"))
            decode_gap(d, "a change went through a link of /proc", buf_span(&d->path));
        named = false;
    }
    event_set_flag(&e, FIELD_UNLINKED, !named);
    switch (e.kind) {
    case EV_FILE_DELETE:
        return change_unlink(d, r, &e);
    case EV_DIR_CREATE:
    case EV_FILE_CREATE:
        return change_make(d, r, &e);
    case EV_FILE_RENAME:
        return change_rename(d, r, &e);
    case EV_FILE_LINK:
        return change_link(d, r, &e, named);
    case EV_FILE_SYMLINK:
        event_set_bytes(&e, FIELD_TO, r->text[TEXT_NAME2]);
        return decode_emit(d, &e);
    default:
        return change_attr(d, r, p, &e, named);
    }
}
