/* The job sees the pod's system folders at their own paths, so the pod can hash a file for itself.
 */
#include "runner/pod/system_files.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"

/* A process has one uplink. */
static struct {
    struct sink_ops ops;
    const struct sink_ops *uplink_ops;
    pthread_mutex_t lock;
    struct map seen; /* of struct content_ref, by the recorder's key */
} cache = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* False unless the pod's file at that path is in the very state that the key names. */
static bool hash_file(struct span key, struct hash *out)
{
    struct wire_file seen;
    struct hasher hasher;
    struct stat st;

    if (!span_read(&key, &seen, sizeof(seen)))
        return false;
    AUTO(mem_drop) char *path = mem_dup(key.data, key.len);
    AUTO(fd_drop) int name_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (name_fd < 0 || fstat(name_fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size != seen.size ||
        timespec_ns(st.st_mtim) != seen.mtime_ns || timespec_ns(st.st_ctim) != seen.ctime_ns)
        return false;
    AUTO(fd_drop) int fd = io_reopen(name_fd, O_RDONLY | O_NONBLOCK);
    AUTO(mem_drop) char *piece = mem_resize(NULL, WIRE_PIECE_BYTES, 1);
    off_t left = st.st_size;

    hasher_start(&hasher);
    for (ssize_t len; left > 0 && (len = io_read_full(fd, piece, MIN(left, WIRE_PIECE_BYTES))) > 0;
         left -= len)
        hasher_add(&hasher, piece, (size_t)len);
    *out = hasher_finish(&hasher);
    return left == 0;
}

static void remember(struct sink *s, struct span key, const struct content_ref *ref)
{
    (void)s;
    pthread_mutex_lock(&cache.lock);
    free(map_put(&cache.seen, key, mem_dup(ref, sizeof(*ref))));
    pthread_mutex_unlock(&cache.lock);
}

static bool recall(struct sink *s, struct span key, enum content_keep keep, struct content_ref *out)
{
    struct hash sha256;

    pthread_mutex_lock(&cache.lock);
    const struct content_ref *seen = map_get(&cache.seen, key);
    bool found = seen && (keep == KEEP_HASH || keep == seen->kept);

    if (found)
        *out = *seen;
    pthread_mutex_unlock(&cache.lock);
    if (found)
        return true;
    if (!hash_file(key, &sha256) || !cache.uplink_ops->recall(s, WIRE_BODY(sha256), keep, out))
        return false;
    remember(s, key, out);
    return true;
}

void system_files_recall_by_hash(struct uplink *u)
{
    struct sink *sink = uplink_sink(u);

    cache.uplink_ops = sink->ops;
    cache.ops = *sink->ops;
    cache.ops.recall = recall;
    cache.ops.remember = remember;
    sink->ops = &cache.ops;
}
