/* The bytes are the job's, which may be trying to pass a request off as something else. */
#include "runner/gateway/sniff.h"

#include <ctype.h>
#include <http_parser.h>
#include <strings.h>

#include "base/mem.h"

enum {
    TLS_HANDSHAKE = 0x16,
    TLS_MAJOR = 3,
    MAX_LINE_BYTES = 16 * 1024,
};

bool is_http_token_char(char c)
{
    return isascii(c) && (isalnum(c) || (c && strchr("!#$%&'*+-.^_`|~", c)));
}

static bool is_method(struct span word, bool whole)
{
#define AS_NAME(number, tag, name) #name,
    static const char *const methods[] = { HTTP_METHOD_MAP(AS_NAME) };
#undef AS_NAME

    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strncmp(methods[i], word.data, word.len) == 0 && (!whole || !methods[i][word.len]))
            return true;
    return false;
}

static void skip_any(struct span *rest, const char *set)
{
    struct span skipped;

    while (rest->len && rest->data[0] && strchr(set, rest->data[0]))
        span_take(rest, 1, &skipped);
}

static bool has_version(struct span line)
{
    static const char version[] = "HTTP/";

    for (size_t i = 0; i + strlen(version) <= line.len; i++)
        if (strncasecmp(line.data + i, version, strlen(version)) == 0)
            return true;
    return false;
}

static enum sniffed sniff_line(struct span rest)
{
    struct span word = { 0 }, line = { 0 };
    size_t len = 0;

    skip_any(&rest, "\r\n \t");
    while (len < rest.len && is_http_token_char(rest.data[len]))
        len++;
    span_take(&rest, len, &word);
    if (rest.len == 0)
        return len && is_method(word, false) ? SNIFF_LIKELY : SNIFF_UNLIKELY;
    if (len == 0 || !isblank((unsigned char)rest.data[0]))
        return SNIFF_OTHER;
    skip_any(&rest, " \t");
    bool known = is_method(word, true);
    bool complete = memchr(rest.data, '\n', rest.len) != NULL;

    span_split(&rest, '\n', &line);
    if (has_version(line) || (known && span_starts(line, "/")) ||
        (known && line.len && memmem(line.data, line.len, "://", 3)))
        return SNIFF_HTTP;
    return complete ? SNIFF_OTHER : known ? SNIFF_LIKELY : SNIFF_UNLIKELY;
}

enum sniffed sniff(struct span opening)
{
    if (opening.len == 0)
        return SNIFF_LIKELY;
    if (opening.data[0] == TLS_HANDSHAKE)
        return opening.len == 1               ? SNIFF_LIKELY
               : opening.data[1] == TLS_MAJOR ? SNIFF_TLS
                                              : SNIFF_OTHER;
    enum sniffed found = sniff_line(span_from(opening.data, MIN(opening.len, MAX_LINE_BYTES)));

    return found >= SNIFF_LIKELY && opening.len >= MAX_LINE_BYTES ? SNIFF_OTHER : found;
}
