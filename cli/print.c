/* Colour, width and safe text. */
#include "cli/print.h"

#include <langinfo.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "base/escape.h"
#include "base/mem.h"
#include "store/describe.h"
#include "store/json.h"

bool print_is_terminal(FILE *out)
{
    /* Asked for every coloured cell, so remember the answer: 0 unknown, 1 no, 2 yes. */
    static char known[STDERR_FILENO + 1];
    int fd = fileno(out);

    if (fd < 0 || fd > STDERR_FILENO)
        return fd >= 0 && isatty(fd);
    if (!known[fd])
        known[fd] = (char)(1 + isatty(fd));
    return known[fd] == 2;
}

size_t print_width(FILE *out)
{
    struct winsize size = { 0 };

    if (!print_is_terminal(out))
        return 0;
    if (out == stdout && pager_width())
        return pager_width();
    return ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

bool print_is_dumb(void)
{
    return span_is(span_of(getenv("TERM")), "dumb");
}

const char *print_color(FILE *out, enum color color)
{
    static const char *const sequences[] = {
        [COLOR_NONE] = "\033[0m",  [COLOR_BOLD] = "\033[1m",     [COLOR_DIM] = "\033[2m",
        [COLOR_RED] = "\033[31m",  [COLOR_GREEN] = "\033[32m",   [COLOR_YELLOW] = "\033[33m",
        [COLOR_BLUE] = "\033[34m", [COLOR_MAGENTA] = "\033[35m", [COLOR_CYAN] = "\033[36m",
    };

    if (!print_is_terminal(out) || span_of(getenv("NO_COLOR")).len || print_is_dumb())
        return "";
    return sequences[color];
}

const char *print_symbol(const char *unicode, const char *ascii)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? unicode : ascii;
}

void print_safe(FILE *out, struct span text)
{
    AUTO(buf_free) struct buf line = { 0 };

    describe_text(&line, text);
    fputs(buf_text(&line), out);
}

void print_json(const json_t *value, bool pretty)
{
    AUTO(buf_free) struct buf text = { 0 };

    json_write(&text, value, pretty && print_is_terminal(stdout));
    puts(buf_text(&text));
}

/* Takes characters off `text` while they fit in `limit` columns, and returns how many they fill. */
static size_t take_columns(struct span *text, size_t limit)
{
    size_t used = 0;

    for (struct span part; text->len;) {
        uint32_t code = '?';
        size_t len = utf8_decode(*text, &code);
        int width = code < 0x80 ? 1 : wcwidth((wchar_t)code);
        size_t columns = width < 0 ? 1 : (size_t)width;

        if (used + columns > limit)
            break;
        used += columns;
        span_take(text, len ? len : 1, &part);
    }
    return used;
}

size_t text_width(struct span text)
{
    return take_columns(&text, SIZE_MAX);
}

void text_fit(struct buf *text, size_t width)
{
    const char *ellipsis = print_symbol("…", "...");
    struct span rest = buf_span(text);

    take_columns(&rest, width);
    if (width == 0 || rest.len == 0)
        return;
    rest = buf_span(text);
    take_columns(&rest, width - MIN(width, text_width(span_of(ellipsis))));
    buf_resize(text, text->len - rest.len);
    buf_add_text(text, ellipsis);
}
