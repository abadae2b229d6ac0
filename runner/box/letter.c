/* Letters travel on the sandbox's kind of channel, whose `value` says which streams come along. */
#include "runner/box/letter.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "runner/namespace/channel.h"
#include "store/json.h"

enum {
    MAX_BODY_BYTES = 64 << 20
};

int letter_memfd(const char *name, struct span bytes, unsigned flags)
{
    AUTO(fd_drop) int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);
    int rc = fd < 0 ? -errno : io_write_all(fd, bytes.data, bytes.len);

    if (rc == 0 && (lseek(fd, 0, SEEK_SET) < 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0))
        rc = -errno;
    return rc < 0 ? rc : fd_take(&fd);
}

int letter_send(int fd, json_t *body, const int stdio[3])
{
    AUTO(mem_drop) char *text = json_dumps(body, JSON_COMPACT);
    AUTO(fd_drop) int body_fd = text ? letter_memfd("letter", span_of(text), 0) : -EINVAL;
    struct message m = { .kind = MESSAGE_PROCEED, .fds = { body_fd }, .fd_count = 1 };

    json_decref(body);
    for (int i = 0; stdio && i < 3; i++) {
        if (stdio[i] >= 0) {
            m.value |= 1 << i;
            m.fds[m.fd_count++] = stdio[i];
        }
    }
    return body_fd < 0 ? body_fd : channel_send(fd, &m);
}

int letter_receive(int fd, int flags, struct letter *out)
{
    AUTO(buf_free) struct buf text = { 0 };
    struct message m;
    size_t next = 1;
    int rc = channel_receive(fd, &m, flags);

    if (rc < 0 || m.fd_count == 0)
        return rc < 0 ? rc : -EBADMSG;
    for (int i = 0; i < 3; i++)
        out->stdio[i] = (m.value >> i & 1) && next < m.fd_count ? m.fds[next++] : -1;
    while (next < m.fd_count)
        close(m.fds[next++]);
    rc = io_read_all(m.fds[0], MAX_BODY_BYTES, &text);
    close(m.fds[0]);
    out->body = rc < 0 ? NULL : json_loadb(buf_text(&text), text.len, JSON_ALLOW_NUL, NULL);
    return out->body ? 0 : -EBADMSG;
}

void letter_free(struct letter *l)
{
    json_decref(TAKE(l->body));
    for (int i = 0; i < 3; i++)
        fd_drop(&l->stdio[i]);
}

json_t *letter_add_error(json_t *body, int rc, const struct error *err)
{
    if (rc < 0) {
        json_set_int(body, "errno", -rc);
        json_set_bytes(body, "error", span_of(err->text));
        json_set_bytes(body, "remedy", span_of(err->remedy));
    }
    return body;
}

int letter_error(const json_t *body, struct error *err)
{
    int errnum = (int)json_integer_value(json_object_get(body, "errno"));

    if (!errnum)
        return 0;
    int rc = error_fail(err, errnum, "%s", json_string_value(json_object_get(body, "error")) ?: "");

    error_remedy(err, "%s", json_string_value(json_object_get(body, "remedy")) ?: "");
    return rc;
}
