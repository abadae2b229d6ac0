/* Writes markup, and makes untrusted text inert within it. */
#include "store/html/markup.h"

#include <stdarg.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/describe.h"

static void put_scratch(struct page *p)
{
    for (const char *at = buf_text(&p->scratch); *at;) {
        size_t plain = strcspn(at, "&<>\"'");

        fwrite(at, 1, plain, p->out);
        at += plain;
        if (*at)
            fputs(*at == '&'   ? "&amp;"
                  : *at == '<' ? "&lt;"
                  : *at == '>' ? "&gt;"
                  : *at == '"' ? "&quot;"
                               : "&#39;",
                  p->out);
        at += *at != '\0';
    }
    buf_clear(&p->scratch);
}

void html(struct page *p, const char *markup, ...)
{
    va_list args;

    va_start(args, markup);
    for (const char *at = markup; *at; at++) {
        if (*at != '%' || *++at == '%') {
            fputc(*at, p->out);
        } else if (*at == 't') {
            describe_text(&p->scratch, span_of(va_arg(args, const char *) ?: ""));
            put_scratch(p);
        } else if (*at == 'p') {
            describe_path(&p->scratch, span_of(va_arg(args, const char *) ?: ""),
                          tape_start(p->tape)->workspace);
            put_scratch(p);
        } else if (*at == 'm') {
            fputs(va_arg(args, const char *), p->out);
        } else if (*at == 'd') {
            fprintf(p->out, "%d", va_arg(args, int));
        } else if (*at == 'f') {
            fprintf(p->out, "%.2f", va_arg(args, double));
        } else {
            abort();
        }
    }
    va_end(args);
}

void html_lines(struct page *p, struct span text)
{
    escape_text(&p->scratch, text);
    put_scratch(p);
}

void html_cut(struct page *p, uint64_t shown, uint64_t total, const char *command)
{
    if (shown < total)
        html(p, "<p class=cut>%t more not shown. <code>sandtape %m %t</code> has all.</p>",
             format_count(total - shown).text, command, tape_start(p->tape)->id);
}

const char *html_activity(const char *kind)
{
    static const char *const names[][2] = {
        { "net.dns", "Name look-up" },  { "net.connect", "Connection" },
        { "net.datagram", "Datagram" }, { "net.listen", "Listening" },
        { "net.http", "HTTP request" }, { "syscall.denied", "System call" },
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (span_is(span_of(kind), names[i][0]))
            return names[i][1];
    return span_starts(span_of(kind), "file.") || span_starts(span_of(kind), "dir.") ? "File access"
                                                                                     : kind;
}
