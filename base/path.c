/* Paths as text. */
#include "base/path.h"

#include <fnmatch.h>

#include "base/cleanup.h"
#include "base/mem.h"

bool path_within(struct span path, struct span folder, struct span *rest)
{
    size_t len = span_ends(folder, "/") ? folder.len - 1 : folder.len;

    if (path.len == 0 || path.len < len || (len && memcmp(path.data, folder.data, len) != 0))
        return false;
    if (path.len > len && path.data[len] != '/')
        return false;
    if (rest) {
        size_t skip = MIN(len + 1, path.len);

        *rest = span_from(path.data + skip, path.len - skip);
    }
    return true;
}

struct span path_name(struct span path)
{
    const char *slash = path.len ? memrchr(path.data, '/', path.len) : NULL;

    return slash ? span_from(slash + 1, path.len - (size_t)(slash + 1 - path.data)) : path;
}

struct span path_parent(struct span path)
{
    size_t len = path.len - path_name(path).len;

    return span_from(path.data, len > 1 ? len - 1 : len);
}

bool path_matches(const char *pattern, struct span path)
{
    AUTO(mem_drop) char *text = mem_dup(path.data, path.len);
    int len = (int)strlen(pattern);

    while (len > 1 && pattern[len - 1] == '/')
        len--;
    AUTO(mem_drop) char *whole = mem_printf("%s%.*s", *pattern == '/' ? "" : "*/", len, pattern);

    return fnmatch(whole, text, FNM_LEADING_DIR) == 0;
}
