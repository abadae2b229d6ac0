/* Reads limits, and writes them so that they read back exactly. */
#include "runner/policy/amounts.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"

enum {
    MAX_PIDS = 4 * 1024 * 1024, /* the kernel's */
    MAX_CPUS = 4096,
    MIN_MEMORY_BYTES = 1024 * 1024,
};

struct unit {
    const char *suffix;
    uint64_t size;
};

static const struct unit byte_units[] = {
    { "T", UINT64_C(1) << 40 }, { "G", 1 << 30 }, { "M", 1 << 20 }, { "K", 1 << 10 }, { "", 1 },
};
static const struct unit time_units[] = {
    { "h", 3600000 },
    { "m", 60000 },
    { "s", 1000 },
    { "ms", 1 },
};

static int parse_cpus(const char *text, uint64_t *thousandths, struct error *err)
{
    char *end;
    double cpus = strtod(text, &end);

    if (end == text || *end || text[strspn(text, "0123456789. ")] || cpus > MAX_CPUS ||
        (cpus > 0 && cpus < 0.01))
        return error_fail(err, EINVAL,
                          "'%s' is not a number of CPUs from 0.01 to %d, such as 2 or 0.5", text,
                          MAX_CPUS);
    *thousandths = (uint64_t)llround(cpus * 1000);
    return 0;
}

static int parse_amount(enum limit_kind kind, const char *text, uint64_t *out, struct error *err)
{
    int64_t number = 0;
    int rc;

    switch (kind) {
    case LIMIT_TIMEOUT:
        rc = parse_duration(text, &number, err);
        *out = number / NS_PER_MS + (number % NS_PER_MS != 0);
        return rc;
    case LIMIT_PIDS:
        rc = parse_integer(text, 0, MAX_PIDS, &number, err);
        *out = number;
        return rc;
    case LIMIT_CPUS:
        return parse_cpus(text, out, err);
    default:
        return parse_size(text, out, err);
    }
}

int limit_parse(enum limit_kind kind, const char *text, struct limit *out, struct error *err)
{
    uint64_t value = 0;

    if (strcasecmp(text, "default") == 0) {
        *out = (struct limit){ .value = policy_default_limit(kind) };
        return 0;
    }
    if (strcasecmp(text, "none") != 0 && strcasecmp(text, "unlimited") != 0) {
        int rc = parse_amount(kind, text, &value, err);

        if (rc < 0)
            return rc;
        if (value == 0)
            return error_fail(err, EINVAL,
                              "0 could mean nothing or no limit; write an amount, or none");
        if (kind == LIMIT_MEMORY && value < MIN_MEMORY_BYTES)
            return error_fail(err, EINVAL,
                              "no job starts in %" PRIu64 " bytes; add a unit, as in 512M", value);
    }
    *out = (struct limit){ .value = value, .asked = true };
    return 0;
}

void policy_format_limit(enum limit_kind kind, uint64_t value, struct buf *out)
{
    const struct unit *unit = kind == LIMIT_TIMEOUT ? time_units : byte_units;

    while (value % unit->size)
        unit++;
    if (value == 0)
        buf_add_text(out, "none");
    else if (kind == LIMIT_CPUS)
        buf_printf(out, "%.7g", (double)value / 1000);
    else if (kind == LIMIT_PIDS)
        buf_printf(out, "%" PRIu64, value);
    else
        buf_printf(out, "%" PRIu64 "%s", value / unit->size, unit->suffix);
}
