/* Each line is one write, so that threads and workers do not mix theirs. */
#include "broker/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/io.h"
#include "base/units.h"

void log_line(const char *fmt, ...)
{
    AUTO(buf_free) struct buf line = { 0 };
    char text[2048];
    va_list values;

    va_start(values, fmt);
    vsnprintf(text, sizeof(text), fmt, values);
    va_end(values);
    buf_printf(&line, "%.23sZ ", format_time(clock_wall_ns()).text);
    escape_line(&line, span_of(text));
    buf_add_char(&line, '\n');
    io_write_all(STDERR_FILENO, line.data, line.len);
}

void log_error(const struct error *err)
{
    log_line("error: %s%s%s", err->text, err->remedy[0] ? ". " : "", err->remedy);
}
