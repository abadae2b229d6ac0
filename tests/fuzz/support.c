/* Helpers for targets: cutting up an input, checks on output, and scratch files. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "base/io.h"
#include "runner/namespace/walk.h"
#include "store/json.h"
#include "tests/fuzz/fuzz.h"

void fuzz_fail(const char *file, int line, const char *what, const char *detail)
{
    AUTO(buf_free) struct buf shown = { 0 };

    escape_line(&shown, span_of(detail));
    fprintf(stderr, "%s:%d: this does not hold: %s %s\n", file, line, what, buf_text(&shown));
    abort();
}

static struct span take_until(struct span *rest, const char *mark)
{
    const char *at = rest->len ? memmem(rest->data, rest->len, mark, strlen(mark)) : NULL;
    struct span part = { 0 }, skipped;

    span_take(rest, at ? (size_t)(at - rest->data) : rest->len, &part);
    span_take(rest, strlen(mark), &skipped);
    return part;
}

struct span fuzz_part(struct span *rest)
{
    return take_until(rest, FUZZ_BREAK);
}

struct span fuzz_word(struct span *rest)
{
    return take_until(rest, " ");
}

struct span fuzz_piece(struct span *rest)
{
    size_t dice = rest->len ? (unsigned char)rest->data[0] + rest->len : 0;
    struct span piece = { 0 };

    span_take(rest, MIN(rest->len, 1 + (dice % 3 ? dice % 97 : 0)), &piece);
    return piece;
}

int64_t fuzz_number(struct span word)
{
    char text[32];

    snprintf(text, sizeof(text), "%.*s", SPAN_ARG(word));
    return strtoll(text, NULL, 0);
}

void fuzz_substitute(struct buf *out, struct span text, const char *mark, const char *value)
{
    while (text.len) {
        size_t len = text.len;
        struct span before = take_until(&text, mark);

        buf_add_span(out, before);
        buf_add_text(out, before.len < len ? value : "");
    }
}

bool fuzz_contains(struct span text, const char *part)
{
    return text.len && memmem(text.data, text.len, part, strlen(part));
}

bool fuzz_is_safe(struct span text, const char *controls)
{
    for (struct span used; text.len;) {
        uint32_t code;
        size_t len = utf8_decode(text, &code);

        if (len == 0 || code == 0 || (code >= 0x7f && code < 0xa0) ||
            (code < ' ' && !strchr(controls, (int)code)))
            return false;
        span_take(&text, len, &used);
    }
    return true;
}

bool fuzz_is_json(struct span text)
{
    AUTO(json_drop)
    json_t *value = json_loadb(text.data, text.len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);

    return value != NULL;
}

void fuzz_collect(int fd, struct buf *out)
{
    char bytes[4096];

    for (ssize_t len; (len = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0;)
        buf_add(out, bytes, (size_t)len);
}

int fuzz_fresh_folder(const char *name)
{
    AUTO(fd_drop) int scratch_fd = open(fuzz_scratch(), OPEN_FOLDER);

    walk_remove(scratch_fd, name);
    REQUIRE(mkdirat(scratch_fd, name, 0700) == 0);
    return openat(scratch_fd, name, OPEN_FOLDER);
}

void fuzz_put_file(int dir_fd, const char *name, struct span content)
{
    AUTO(fd_drop) int fd = io_open_beneath(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0644);

    REQUIRE(fd >= 0 && io_write_all(fd, content.data, content.len) == 0);
}

int fuzz_memfd(struct span content)
{
    int fd = memfd_create("input", MFD_CLOEXEC);

    REQUIRE(fd >= 0 && io_write_all(fd, content.data, content.len) == 0);
    REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}
