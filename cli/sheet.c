/* Prints labelled lines. */
#include "cli/sheet.h"

#include <stdarg.h>

#include "base/mem.h"
#include "store/describe.h"

enum {
    LABEL_WIDTH = 10,
    MARGIN = 2 + LABEL_WIDTH,
    NARROWEST = 30,
};

static size_t room_for_text(const struct sheet *s)
{
    size_t width = print_width(s->out);

    return width ? MAX(width, MARGIN + NARROWEST) - MARGIN : 0;
}

static void put_line(struct sheet *s, enum color color, struct span text, const char *note)
{
    const char *plain = print_color(s->out, COLOR_NONE);

    fprintf(s->out, "  %s%-*s%s%s%.*s%s%s%s%s%s\n", s->label ? print_color(s->out, COLOR_BOLD) : "",
            LABEL_WIDTH, s->label ?: "", s->label ? plain : "",
            color ? print_color(s->out, color) : "", SPAN_ARG(text), color ? plain : "",
            *note ? "  " : "", *note ? print_color(s->out, COLOR_DIM) : "", note,
            *note ? plain : "");
    s->label = NULL;
}

/* Takes as many words as fit, and at least one. */
static struct span take_words(struct span *rest, size_t room)
{
    struct span line = { 0 }, word;
    size_t used = 0;

    for (struct span ahead = *rest; span_split(&ahead, ' ', &word); *rest = ahead) {
        used += text_width(word) + (line.data != NULL);
        if (line.data && room && used > room)
            break;
        line.data = line.data ?: word.data;
        line.len = (size_t)(word.data + word.len - line.data);
    }
    return line;
}

void sheet_line(struct sheet *s, enum color color, const char *fmt, ...)
{
    AUTO(buf_free) struct buf safe = { 0 };
    va_list args;

    va_start(args, fmt);
    AUTO(mem_drop) char *text = mem_vprintf(fmt, args);
    va_end(args);
    describe_text(&safe, span_of(text));
    for (struct span rest = buf_span(&safe); rest.len;)
        put_line(s, color, take_words(&rest, room_for_text(s)), "");
}

void sheet_item(struct sheet *s, enum color color, const char *text, const char *note)
{
    AUTO(buf_free) struct buf main = { 0 };
    AUTO(buf_free) struct buf aside = { 0 };
    size_t room = room_for_text(s);

    describe_text(&main, span_of(text));
    describe_text(&aside, span_of(note));
    if (room) {
        size_t needed = text_width(buf_span(&main)) + 2;

        text_fit(&aside, room - MIN(needed, room / 2));
        text_fit(&main, room - (aside.len ? text_width(buf_span(&aside)) + 2 : 0));
    }
    put_line(s, color, buf_span(&main), buf_text(&aside));
}

struct counted counted(uint64_t count, const char *one, const char *many)
{
    struct counted out;

    snprintf(out.text, sizeof(out.text), "%s %.39s", format_count(count).text,
             count == 1 ? one : many);
    return out;
}
