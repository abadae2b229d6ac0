/* Parses and formats sizes, durations and times. */
#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/span.h"

#define NS_PER_MINUTE (60 * NS_PER_S)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

struct unit {
    const char *names; /* separated by spaces */
    uint64_t scale;
};

static const struct unit size_units[] = {
    { "b byte bytes", 1 },
    { "k kb ki kib", UINT64_C(1) << 10 },
    { "m mb mi mib", UINT64_C(1) << 20 },
    { "g gb gi gib", UINT64_C(1) << 30 },
    { "t tb ti tib", UINT64_C(1) << 40 },
    { 0 },
};

static const struct unit time_units[] = {
    { "ms", NS_PER_MS },
    { "s sec secs second seconds", NS_PER_S },
    { "m min mins minute minutes", NS_PER_MINUTE },
    { "h hr hrs hour hours", NS_PER_HOUR },
    { "d day days", NS_PER_DAY },
    { "w week weeks", 7 * NS_PER_DAY },
    { 0 },
};

static const char *skip_spaces(const char *at)
{
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

static uint64_t unit_scale(const struct unit *units, const char *word, size_t len)
{
    for (; units->names; units++)
        for (struct span rest = span_of(units->names), name; span_split(&rest, ' ', &name);)
            if (name.len == len && strncasecmp(name.data, word, len) == 0)
                return units->scale;
    return 0;
}

/* Takes one number and its unit off `*at`. Without a unit the scale is `bare`, unless that is 0. */
static int take_amount(const char **at, const struct unit *units, uint64_t bare, int64_t *out)
{
    const char *p = skip_spaces(*at);
    unsigned __int128 digits = 0, divisor = 1;
    size_t count = 0, len = 0;

    for (bool fraction = false; isdigit((unsigned char)*p) || (*p == '.' && !fraction); p++) {
        if (*p == '.') {
            fraction = true;
            continue;
        }
        if (++count > 22)
            return -ERANGE;
        digits = digits * 10 + (unsigned)(*p - '0');
        divisor *= fraction ? 10 : 1;
    }
    for (p = skip_spaces(p); isalpha((unsigned char)p[len]);)
        len++;
    uint64_t scale = len ? unit_scale(units, p, len) : bare;

    if (count == 0 || scale == 0)
        return -EINVAL;
    if (digits * scale / divisor > INT64_MAX)
        return -ERANGE;
    *out = (int64_t)(digits * scale / divisor);
    *at = skip_spaces(p + len);
    return 0;
}

int parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    const char *at = text;
    int64_t value = 0;
    int rc = take_amount(&at, size_units, 1, &value);

    if (rc == -ERANGE)
        return error_fail(err, rc, "the size '%s' is too large", text);
    if (rc < 0 || *at)
        return error_fail(err, EINVAL, "'%s' is not a size such as 512M, 512MiB or 1.5g", text);
    *bytes = (uint64_t)value;
    return 0;
}

static int take_duration(const char *at, uint64_t bare, int64_t *ns)
{
    int64_t total = 0, part = 0;

    do {
        int rc = take_amount(&at, time_units, bare, &part);

        if (rc < 0)
            return rc;
        if (__builtin_add_overflow(total, part, &total))
            return -ERANGE;
        bare = 0;
    } while (*at);
    *ns = total;
    return 0;
}

int parse_duration(const char *text, int64_t *ns, struct error *err)
{
    bool has_unit = false;

    for (const char *at = text; *at; at++)
        has_unit = has_unit || isalpha((unsigned char)*at);
    int rc = take_duration(text, has_unit ? 0 : NS_PER_S, ns);

    if (rc == -ERANGE)
        return error_fail(err, rc, "the duration '%s' is too long", text);
    if (rc < 0)
        return error_fail(err, rc, "'%s' is not a duration such as 90, 90s, 5m or 1h30m", text);
    return 0;
}

/* Takes `lead` (unless 0) and then exactly `width` digits. */
static bool take_digits(const char **at, char lead, int width, int *out)
{
    const char *p = *at;
    int value = 0;

    if (lead && *p++ != lead)
        return false;
    for (; width > 0; width--, p++) {
        if (!isdigit((unsigned char)*p))
            return false;
        value = value * 10 + (*p - '0');
    }
    *at = p;
    *out = value;
    return true;
}

/* Takes HH:MM[:SS[.FRACTION]][ZONE] and gives its distance from midnight in UTC. */
static bool take_clock(const char **at, int64_t *ns)
{
    int hour, minute, second = 0, digit;

    if (!take_digits(at, 0, 2, &hour) || !take_digits(at, ':', 2, &minute))
        return false;
    take_digits(at, ':', 2, &second);
    if (hour > 23 || minute > 59 || second > 60)
        return false;
    *ns = hour * NS_PER_HOUR + minute * NS_PER_MINUTE + second * NS_PER_S;
    for (int64_t scale = NS_PER_S / 10, lead = '.'; take_digits(at, (char)lead, 1, &digit);
         scale /= 10, lead = 0)
        *ns += digit * scale;
    *at = skip_spaces(*at);
    char sign = **at;

    if (sign == 'z' || sign == 'Z')
        ++*at;
    if (sign != '+' && sign != '-')
        return true;
    if (!take_digits(at, sign, 2, &hour) ||
        !(take_digits(at, ':', 2, &minute) || take_digits(at, 0, 2, &minute)))
        return false;
    *ns += (sign == '+' ? -1 : 1) * (hour * NS_PER_HOUR + minute * NS_PER_MINUTE);
    return hour < 24 && minute < 60;
}

static bool take_date(const char *at, int64_t *ns)
{
    int year, month, day;
    int64_t clock_ns = 0;

    if (!take_digits(&at, 0, 4, &year) || !take_digits(&at, '-', 2, &month) ||
        !take_digits(&at, '-', 2, &day) || year < 1700 || year > 2250)
        return false;
    struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    time_t midnight = timegm(&date);

    if (date.tm_mon != month - 1 || date.tm_mday != day)
        return false;
    at = skip_spaces(at + (*at == 't' || *at == 'T'));
    if (*at && !take_clock(&at, &clock_ns))
        return false;
    *ns = midnight * NS_PER_S + clock_ns;
    return !*skip_spaces(at);
}

int parse_time(const char *text, int64_t now_ns, int64_t *ns, struct error *err)
{
    int64_t value;

    if (take_date(skip_spaces(text), &value))
        *ns = value;
    else if (take_duration(text, 0, &value) == 0)
        *ns = now_ns - value;
    else
        return error_fail(
            err, EINVAL, "'%s' is not a time such as 2026-12-25, 2026-12-25T14:30:00Z or 2h", text);
    return 0;
}

int parse_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct error *err)
{
    char *end;

    errno = 0;
    long long value = strtoll(text, &end, 10);

    if (end == text || *skip_spaces(end))
        return error_fail(err, EINVAL, "'%s' is not a whole number", text);
    if (errno || value < min || value > max)
        return error_fail(err, ERANGE, "%s is not between %" PRId64 " and %" PRId64, text, min,
                          max);
    *out = value;
    return 0;
}

#define UNIT_TEXT(...) \
    ({ \
        struct unit_text made_; \
        snprintf(made_.text, sizeof(made_.text), __VA_ARGS__); \
        made_; \
    })

struct unit_text format_size(uint64_t bytes)
{
    static const char letters[] = "KMGTPE";
    double value = (double)bytes / 1024;
    size_t unit = 0;

    if (bytes < 1024)
        return UNIT_TEXT("%" PRIu64 " B", bytes);
    for (; value >= 1023.5; unit++)
        value /= 1024;
    bool whole = value >= 99.95 || value == (double)(uint64_t)value;

    return UNIT_TEXT("%.*f %ciB", whole ? 0 : 1, value, letters[unit]);
}

struct unit_text format_count(uint64_t count)
{
    struct unit_text digits = UNIT_TEXT("%" PRIu64, count), out = { 0 };
    size_t len = strlen(digits.text);

    for (size_t i = 0, at = 0; i < len; i++) {
        if (i && (len - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits.text[i];
    }
    return out;
}

struct unit_text format_duration(int64_t ns)
{
    ns = MAX(ns, 0);
    if (ns < 10 * NS_PER_MS && ns % NS_PER_MS)
        return UNIT_TEXT("%.1f ms", (double)ns / NS_PER_MS);
    if (ns < NS_PER_S)
        return UNIT_TEXT("%d ms", (int)(ns / NS_PER_MS));
    if (ns < NS_PER_MINUTE)
        return UNIT_TEXT("%.*f s", ns % NS_PER_S ? 2 : 0, (double)ns / NS_PER_S);
    if (ns < NS_PER_HOUR)
        return UNIT_TEXT("%dm %02ds", (int)(ns / NS_PER_MINUTE), (int)(ns / NS_PER_S % 60));
    if (ns < 2 * NS_PER_DAY)
        return UNIT_TEXT("%dh %02dm", (int)(ns / NS_PER_HOUR), (int)(ns / NS_PER_MINUTE % 60));
    return UNIT_TEXT("%dd %02dh", (int)(ns / NS_PER_DAY), (int)(ns / NS_PER_HOUR % 24));
}

/* Events come by the million, and mostly within the second of the one before. */
struct unit_text format_time(int64_t ns)
{
    static __thread struct unit_text last;
    static __thread time_t last_second;
    int64_t fraction = ns % NS_PER_S;
    time_t second = ns / NS_PER_S - (fraction < 0);
    struct tm date;

    if (second != last_second || !last.text[0]) {
        gmtime_r(&second, &date);
        strftime(last.text, sizeof(last.text), "%Y-%m-%dT%H:%M:%S.000000000Z", &date);
        last_second = second;
    }
    struct unit_text out = last;

    fraction += fraction < 0 ? NS_PER_S : 0;
    for (size_t at = 28; fraction; at--, fraction /= 10)
        out.text[at] = (char)('0' + fraction % 10);
    return out;
}

struct unit_text format_date(int64_t ns)
{
    struct unit_text out = format_time(ns);

    out.text[10] = ' ';
    out.text[19] = '\0';
    return out;
}

struct unit_text format_age(int64_t ns)
{
    if (ns < 5 * NS_PER_S)
        return UNIT_TEXT("just now");
    if (ns < NS_PER_MINUTE)
        return UNIT_TEXT("%ds ago", (int)(ns / NS_PER_S));
    if (ns < NS_PER_HOUR)
        return UNIT_TEXT("%dm ago", (int)(ns / NS_PER_MINUTE));
    if (ns < 2 * NS_PER_DAY)
        return UNIT_TEXT("%dh ago", (int)(ns / NS_PER_HOUR));
    return UNIT_TEXT("%dd ago", (int)(ns / NS_PER_DAY));
}

struct unit_text format_errno(int errnum)
{
    const char *name = errnum ? strerrorname_np(errnum) : "ok";
    struct unit_text out = { 0 };

    if (!name)
        return UNIT_TEXT("E%d", errnum);
    memcpy(out.text, name, strlen(name));
    return out;
}

struct unit_text format_signal(int signal)
{
    const char *name = signal > 0 ? sigabbrev_np(signal) : NULL;

    if (name)
        return UNIT_TEXT("SIG%s", name);
    if (signal >= SIGRTMIN && signal <= SIGRTMAX)
        return UNIT_TEXT("SIGRTMIN+%d", signal - SIGRTMIN);
    return UNIT_TEXT("SIG%d", signal);
}
