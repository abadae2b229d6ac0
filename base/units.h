/* Sizes, durations, times, errors and signals, as people type and read them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * Parsers ignore letter case and surrounding spaces. They fail with -EINVAL or -ERANGE, and a
 * message that quotes the text and shows valid forms.
 */

/* 4096, 512M, 512MB, 512MiB, 1.5g. Every unit is a power of 1024. */
int parse_size(const char *text, uint64_t *bytes, struct error *err);
/* 90 (seconds), 250ms, 1.5s, 5m, 2h, 7d, 2w, 1h30m. */
int parse_duration(const char *text, int64_t *ns, struct error *err);
/*
 * RFC 3339; 2026-12-25 or "2026-12-25 14:30" (UTC); or a duration with its unit, counted back from
 * `now_ns`. Gives nanoseconds since the Unix epoch.
 */
int parse_time(const char *text, int64_t now_ns, int64_t *ns, struct error *err);
/* A whole number from `min` to `max`. */
int parse_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct error *err);

/* Short text, returned by value: printf("%s", format_size(n).text). */
struct unit_text {
    char text[40];
};

struct unit_text format_size(uint64_t bytes);  /* 512 B, 1.5 KiB, 120 MiB */
struct unit_text format_count(uint64_t count); /* 1,234,567 */
struct unit_text format_duration(int64_t ns);  /* 0.4 ms, 12 ms, 1.25 s, 3m 05s, 2h 10m */
struct unit_text format_time(int64_t ns);      /* 2026-12-25T03:17:35.000000000Z */
struct unit_text format_date(int64_t ns);      /* 2026-12-25 03:17:35, in UTC */
struct unit_text format_age(int64_t ns);       /* just now, 5m ago, 3d ago */
struct unit_text format_errno(int errnum);     /* ok for 0, ENOENT, E4095 */
struct unit_text format_signal(int signal);    /* SIGSEGV, SIGRTMIN+2, SIG99 */
