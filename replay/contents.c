/* Writes stored content out, and compares it. */
#include "replay/contents.h"

#include "base/io.h"
#include "base/mem.h"

enum {
    BLOCK_BYTES = 4096
};

static const char zeros[16 * BLOCK_BYTES];

struct output {
    int fd;
    bool sparse;
    uint64_t offset;
    int failure;
};

static int put_zeros(struct output *o, size_t len)
{
    int rc = 0;

    if (o->sparse)
        return lseek(o->fd, (off_t)len, SEEK_CUR) < 0 ? error_code(errno) : 0;
    for (size_t part; len && rc == 0; len -= part) {
        part = MIN(len, sizeof(zeros));
        rc = io_write_all(o->fd, zeros, part);
    }
    return rc;
}

/* A hole that is smaller than a stored piece arrives as plain zeros. */
static int put_sparse(struct output *o, const char *data, size_t len)
{
    size_t written = 0;

    for (size_t at = (size_t)(-o->offset % BLOCK_BYTES); at + BLOCK_BYTES <= len;
         at += BLOCK_BYTES) {
        if (memcmp(data + at, zeros, BLOCK_BYTES) != 0)
            continue;
        int rc = io_write_all(o->fd, data + written, at - written);

        if (rc < 0 || (rc = put_zeros(o, BLOCK_BYTES)) < 0)
            return rc;
        written = at + BLOCK_BYTES;
    }
    return io_write_all(o->fd, data + written, len - written);
}

static int put_piece(void *context, const void *data, size_t len)
{
    struct output *o = context;

    if (!data)
        o->failure = put_zeros(o, len);
    else
        o->failure = o->sparse ? put_sparse(o, data, len) : io_write_all(o->fd, data, len);
    o->offset += len;
    return o->failure;
}

bool contents_is_empty(const struct content_ref *ref)
{
    struct hash nothing = hash_of("", 0);

    return ref->size == 0 && hash_equal(&ref->sha256, &nothing);
}

int contents_write(struct tape *t, const struct content_ref *ref, int fd, bool sparse,
                   struct error *err)
{
    struct output o = { .fd = fd, .sparse = sparse };
    int rc = contents_is_empty(ref) ? 0 : tape_content(t, ref, put_piece, &o, err);

    if (o.failure)
        return error_set(err, o.failure, "write");
    if (rc == 0 && sparse && ftruncate(fd, (off_t)o.offset) < 0)
        return error_set(err, errno, "set the size");
    return rc;
}

struct filler {
    tape_piece_fn *piece;
    void *context;
};

static int fill_holes(void *context, const void *data, size_t len)
{
    const struct filler *f = context;
    int rc = 0;

    for (size_t at = 0, part; at < len && rc == 0; at += part) {
        part = MIN(len - at, sizeof(zeros));
        rc = f->piece(f->context, data ? (const char *)data + at : zeros, part);
    }
    return rc;
}

int contents_stream(struct tape *t, const struct content_ref *ref, tape_piece_fn *piece,
                    void *context, struct error *err)
{
    if (contents_is_empty(ref))
        return 0;
    return tape_content(t, ref, fill_holes, &(struct filler){ piece, context }, err);
}

int contents_load_text(struct tape *t, const struct content_ref *ref, struct buf *out,
                       enum contents_form *form, struct error *err)
{
    size_t start = out->len;

    *form = CONTENTS_TEXT;
    if (!ref || contents_is_empty(ref))
        return 0;
    /* A large file is read whole only once its start has shown that it is text. */
    bool small = ref->size <= 1 << 20;
    int rc = tape_content_read(t, ref, small ? ref->size : DIFF_SNIFF_BYTES, out, err);

    if (rc >= 0 && diff_is_binary(span_from(buf_text(out) + start, out->len - start))) {
        *form = CONTENTS_BINARY;
    } else if (rc >= 0 && ref->size > DIFF_MAX_BYTES) {
        *form = CONTENTS_TOO_LARGE;
    } else if (rc >= 0 && !small) {
        buf_resize(out, start);
        rc = tape_content_read(t, ref, ref->size, out, err);
    }
    if (rc == -ENODATA)
        *form = CONTENTS_ABSENT;
    if ((rc < 0 || *form != CONTENTS_TEXT) && out->data)
        buf_resize(out, start);
    return rc < 0 && rc != -ENODATA ? rc : 0;
}

int contents_diff(struct tape *t, const struct content_ref *before, const struct content_ref *after,
                  diff_line_fn *visit, void *context, enum contents_form *form, struct error *err)
{
    AUTO(buf_free) struct buf old_text = { 0 }, new_text = { 0 };
    enum contents_form old_form, new_form;
    int rc = contents_load_text(t, before, &old_text, &old_form, err);

    if (rc < 0 || (rc = contents_load_text(t, after, &new_text, &new_form, err)) < 0)
        return rc;
    *form = MAX(old_form, new_form);
    if (diff_has_too_many_lines(buf_span(&old_text), buf_span(&new_text)))
        *form = CONTENTS_TOO_LARGE;
    if (*form != CONTENTS_TEXT)
        return 0;
    return diff_lines(buf_span(&old_text), buf_span(&new_text), DIFF_CONTEXT_LINES, visit, context,
                      err);
}

static int read_through(int fd, struct output *copy, struct content_ref *out)
{
    AUTO(mem_drop) char *block = mem_alloc(sizeof(zeros));
    struct hasher hasher;
    uint64_t size = 0;
    ssize_t n;

    hasher_start(&hasher);
    for (; (n = io_read_full(fd, block, sizeof(zeros))) > 0; size += (uint64_t)n) {
        hasher_add(&hasher, block, (size_t)n);
        if (copy && put_piece(copy, block, (size_t)n) < 0)
            return copy->failure;
    }
    if (n == 0)
        *out = (struct content_ref){ .sha256 = hasher_finish(&hasher), .size = size };
    return (int)n;
}

int contents_hash_file(int fd, struct content_ref *out)
{
    return read_through(fd, NULL, out);
}

int contents_copy_file(int fd, int copy_fd, struct content_ref *out)
{
    struct output copy = { .fd = copy_fd, .sparse = true };
    int rc = read_through(fd, &copy, out);

    return rc == 0 && ftruncate(copy_fd, (off_t)copy.offset) < 0 ? error_code(errno) : rc;
}

const char *contents_absence(struct tape *t, const struct content_ref *ref)
{
    AUTO(buf_free) struct buf start = { 0 };

    if (contents_is_empty(ref))
        return NULL;
    if (ref->kept == KEEP_HASH)
        return "only its hash was kept";
    if (tape_content_read(t, ref, 1, &start, NULL) != -ENODATA)
        return NULL;
    return ref->kept == KEEP_SHARED ? "its content is not in this store" : "its content was erased";
}
