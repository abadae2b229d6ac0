/* Reads a run's events once, then narrows each part of its sealed policy. */
#include "runner/policy/suggest.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "runner/policy/keys.h"
#include "runner/policy/suggest_network.h"
#include "store/mask.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

enum {
    BLOCK_BYTES = 4096,
    MAX_DENIED_SHOWN = 50,
    MAX_HOSTS = 2000, /* each is compared with all before it */
};

/* A second run differs, so each limit is a multiple of what was measured, and at least `floor`. */
static const struct margin {
    enum limit_kind kind;
    uint64_t factor;
    uint64_t floor;
} margins[] = {
    { LIMIT_TIMEOUT, 3, 10000 }, { LIMIT_MEMORY, 2, 64 * MIB }, { LIMIT_PIDS, 2, 32 },
    { LIMIT_DISK, 2, 16 * MIB }, { LIMIT_OUTPUT, 2, 64 * KIB }, { LIMIT_UPLOAD, 2, 64 * KIB },
};

struct survey {
    struct policy policy; /* the run's, until it is narrowed */
    const struct run_start *start;
    struct traffic traffic;
    uint64_t used[LIMIT_KINDS];
    bool hit[LIMIT_KINDS];
    uint64_t alive, written_bytes, gaps;
    struct map sizes;          /* the largest that each written file was */
    struct strlist real_reads; /* each `read` path with its links resolved */
    bool *read_used;
    struct map secret_uses; /* NAME@HOST */
    struct buf notes;
};

static PRINTF_LIKE(2, 3) void note(struct survey *s, const char *fmt, ...)
{
    char text[1024];
    va_list args;

    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    mask_bytes(text, strlen(text));
    buf_add_text(&s->notes, "; ");
    escape_line(&s->notes, span_of(text));
    buf_add_char(&s->notes, '\n');
}

static void raise_to(struct survey *s, enum limit_kind kind, int64_t amount)
{
    s->used[kind] = MAX(s->used[kind], (uint64_t)MAX(amount, 0));
}

static void add_path(struct survey *s, struct span path)
{
    for (size_t i = 0; i < s->policy.read.count && path.len; i++)
        s->read_used[i] |= path_within(path, span_of(s->policy.read.items[i]), NULL) ||
                           path_within(path, span_of(s->real_reads.items[i]), NULL);
}

/* Samples of disk use miss files that came and went, so count those too. */
static void add_written(struct survey *s, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH);
    uint64_t size = event_int(e, FIELD_SIZE), *largest = map_get(&s->sizes, path);

    if (!largest) {
        largest = mem_alloc(sizeof(*largest));
        map_put(&s->sizes, path, largest);
        s->written_bytes += BLOCK_BYTES;
    }
    s->written_bytes += MAX(size, *largest) - *largest;
    *largest = MAX(size, *largest);
}

static void add_secret_use(struct survey *s, const struct event *e)
{
    AUTO(mem_drop)
    char *key = mem_printf("%.*s@%.*s", SPAN_ARG(event_bytes(e, FIELD_NAME)),
                           SPAN_ARG(event_bytes(e, FIELD_HOST)));

    map_put(&s->secret_uses, span_of(key), s);
}

static void add_event(struct survey *s, const struct event *e)
{
    add_path(s, event_bytes(e, FIELD_PATH));
    add_path(s, event_bytes(e, FIELD_CWD));
    traffic_add(&s->traffic, e);
    switch (e->kind) {
    case EV_PROCESS_START:
        raise_to(s, LIMIT_PIDS, (int64_t)++s->alive);
        break;
    case EV_PROCESS_EXIT:
        s->alive -= s->alive > 0;
        raise_to(s, LIMIT_MEMORY, event_int(e, FIELD_PEAK_MEMORY_BYTES));
        break;
    case EV_USAGE:
        raise_to(s, LIMIT_PIDS, event_int(e, FIELD_PROCESSES));
        raise_to(s, LIMIT_DISK, event_int(e, FIELD_DISK_BYTES));
        break;
    case EV_FILE_WRITE:
    case EV_FILE_ORIGINAL:
    case EV_DIR_CREATE:
        add_written(s, e);
        break;
    case EV_IO_STDOUT:
    case EV_IO_STDERR:
        s->used[LIMIT_OUTPUT] += event_int(e, FIELD_SIZE);
        break;
    case EV_LIMIT_HIT:
        for (int kind = 0; kind < LIMIT_KINDS; kind++)
            s->hit[kind] |= span_is(event_bytes(e, FIELD_LIMIT), policy_limit_name(kind));
        break;
    case EV_SECRET_USE:
        add_secret_use(s, e);
        break;
    default:
        s->gaps += e->kind == EV_RECORD_GAP;
    }
}

static int survey_run(struct survey *s, struct tape *t, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    const struct run_end *end = tape_end(t);
    struct event e;

    s->read_used = mem_alloc(s->policy.read.count * sizeof(bool));
    for (size_t i = 0; i < s->policy.read.count; i++) {
        AUTO(mem_drop) char *real = realpath(s->policy.read.items[i], NULL);

        strlist_add(&s->real_reads, real ? real : s->policy.read.items[i]);
    }
    int rc = tape_events(t, 1, &cursor, err);

    while (rc >= 0 && (rc = tape_next(cursor, &e, err)) > 0)
        add_event(s, &e);
    raise_to(s, LIMIT_TIMEOUT, end->duration_ns / NS_PER_MS);
    raise_to(s, LIMIT_MEMORY, end->peak_memory_bytes);
    raise_to(s, LIMIT_PIDS, json_integer_value(json_object_get(end->details, "peak_pids")));
    raise_to(s, LIMIT_DISK, (int64_t)s->written_bytes);
    raise_to(s, LIMIT_UPLOAD, (int64_t)s->traffic.sent_bytes);
    return rc;
}

/* Up to a whole number of the largest unit of which it holds several. */
static uint64_t round_limit(enum limit_kind kind, uint64_t amount)
{
    uint64_t step = 8;

    if (kind == LIMIT_TIMEOUT)
        step = amount > 120000 ? 60000 : 5000;
    else if (kind != LIMIT_PIDS)
        step = amount > 4096 * MIB ? 1024 * MIB
               : amount > 32 * MIB ? 16 * MIB
               : amount > MIB      ? MIB
                                   : 64 * KIB;
    return (amount + step - 1) / step * step;
}

static void narrow_limits(struct survey *s)
{
    for (const struct margin *m = margins; m < margins + COUNT_OF(margins); m++) {
        struct limit *limit = &s->policy.limits[m->kind];
        uint64_t used = MIN(s->used[m->kind], UINT64_MAX / 8);
        uint64_t fitting = round_limit(m->kind, MAX(used * m->factor, m->floor));

        if (s->hit[m->kind])
            note(s,
                 "The run hit its %s limit, so what it needs is unknown: that limit is unchanged.",
                 policy_limit_name(m->kind));
        else if ((!limit->value || fitting < limit->value) &&
                 (m->kind != LIMIT_UPLOAD || map_count(&s->traffic.endpoints)))
            *limit = (struct limit){ .value = fitting, .asked = true };
    }
}

static void narrow_reads(struct survey *s)
{
    struct strlist kept = { 0 };

    for (size_t i = 0; i < s->policy.read.count; i++) {
        if (s->read_used[i])
            strlist_add(&kept, s->policy.read.items[i]);
        else
            note(s, "Left out, as no file there was opened: read = %s", s->policy.read.items[i]);
    }
    strlist_free(&s->policy.read);
    s->policy.read = kept;
}

/* A policy gets shared, and a placeholder is of no use in the next run. */
static void narrow_variables(struct survey *s)
{
    for (size_t i = 0; i < s->policy.env.count; i++) {
        char *entry = s->policy.env.items[i];
        AUTO(mem_drop) char *copy = mem_strdup(entry);

        if (strchr(entry, '=') && (mask_bytes(copy, strlen(copy)) || strstr(entry, "REDACTED"))) {
            entry[strcspn(entry, "=")] = '\0';
            note(s, "%s held a credential, so it is now taken from your variable of that name.",
                 entry);
        }
    }
}

static void keep_used_hosts(const struct survey *s, const struct policy_secret *old,
                            struct policy *narrow)
{
    AUTO(mem_drop) char *prefix = mem_printf("%s@", old->name);
    struct host_pattern pattern;

    for (struct map_iter it = { 0 }; map_next(&s->secret_uses, &it);) {
        for (size_t i = 0; i < old->hosts.count && span_starts(it.key, prefix); i++) {
            AUTO(buf_free) struct buf text = { 0 };
            struct host_pattern used;

            if (host_pattern_parse(old->hosts.items[i], &pattern, NULL) < 0 ||
                !host_pattern_matches(&pattern, it.key.data + strlen(prefix), 0) ||
                host_pattern_parse(it.key.data + strlen(prefix), &used, NULL) < 0)
                continue;
            used.first_port = pattern.first_port;
            used.last_port = pattern.last_port;
            buf_add_text(&text, prefix);
            host_pattern_format(&used, &text);
            policy_set_flag(narrow, "secret", text.data, NULL);
        }
    }
}

/* The job may still want the variable set, so it keeps the placeholder that it had. */
static void keep_placeholder(struct survey *s, const char *name)
{
    struct span rest = buf_span(&s->start->environment), entry, key;

    while (span_split(&rest, '\0', &entry)) {
        if (span_split(&entry, '=', &key) && span_is(key, name)) {
            AUTO(mem_drop) char *value = mem_dup(entry.data, entry.len);

            policy_put_variable(&s->policy.env, name, value);
        }
    }
    note(s, "The secret %s was never sent, so only its placeholder remains.", name);
}

static void narrow_secrets(struct survey *s)
{
    AUTO(policy_free)
    struct policy old = { .secrets = TAKE(s->policy.secrets),
                          .secret_count = s->policy.secret_count };

    s->policy.secret_count = 0;
    for (size_t i = 0; i < old.secret_count; i++) {
        size_t kept = s->policy.secret_count;

        if (old.secrets[i].hosts.count == 0)
            policy_set_flag(&s->policy, "secret", old.secrets[i].name, NULL);
        keep_used_hosts(s, &old.secrets[i], &s->policy);
        if (s->policy.secret_count == kept)
            keep_placeholder(s, old.secrets[i].name);
    }
}

static void narrow_network(struct survey *s, bool include_denied)
{
    struct network_rules *rules = traffic_rules(&s->traffic, s->policy.network);
    size_t shown = 0;

    network_rules_free(s->policy.network);
    s->policy.network = rules;
    if (map_count(&s->traffic.denied) && !include_denied)
        note(s, "The run was refused these hosts; --include-denied would allow them:");
    for (struct map_iter it = { 0 }; map_next(&s->traffic.denied, &it);) {
        if (include_denied)
            network_rules_set(rules, NULL, "allow", it.key.data, NULL);
        else if (shown++ < MAX_DENIED_SHOWN)
            note(s, "  allow = %s", it.key.data);
    }
    if (shown > MAX_DENIED_SHOWN)
        note(s, "  and %zu more", shown - MAX_DENIED_SHOWN);
}

static void describe_run(struct survey *s, struct tape *t)
{
    note(s, "The tightest policy for %s.", tape_citation(t) ? tape_citation(t) : s->start->id);
    note(s, "It took %s, %s of memory and %s of disk; the limits leave room above that.",
         format_duration(tape_end(t)->duration_ns).text, format_size(s->used[LIMIT_MEMORY]).text,
         format_size(s->used[LIMIT_DISK]).text);
    if (!tape_citation(t) || s->gaps)
        note(s, "Its record is %s, so it may need more than this.",
             tape_citation(t) ? "incomplete" : "unfinished");
}

static void survey_free(struct survey *s)
{
    policy_free(&s->policy);
    traffic_free(&s->traffic);
    map_clear(&s->sizes, free);
    map_clear(&s->secret_uses, NULL);
    strlist_free(&s->real_reads);
    free(s->read_used);
    buf_free(&s->notes);
}

static bool has_too_many_hosts(const struct traffic *t, bool include_denied)
{
    return map_count(&t->endpoints) > MAX_HOSTS || map_count(&t->names) > MAX_HOSTS ||
           map_count(&t->private_peers) > MAX_HOSTS ||
           (include_denied && map_count(&t->denied) > MAX_HOSTS);
}

int policy_suggest(struct tape *t, bool include_denied, struct buf *out, struct error *err)
{
    AUTO(survey_free) struct survey s = { .start = tape_start(t) };
    AUTO(buf_free) struct buf text = { 0 };

    policy_init(&s.policy);
    int rc = policy_parse(&s.policy, span_of(s.start->policy), "the run's policy", err);

    if (rc == 0)
        rc = survey_run(&s, t, err);
    if (rc < 0)
        return rc;
    if (has_too_many_hosts(&s.traffic, include_denied))
        return error_fail(err, E2BIG, "the run tried more than %s hosts, too many to list",
                          format_count(MAX_HOSTS).text);
    describe_run(&s, t);
    narrow_limits(&s);
    narrow_reads(&s);
    narrow_variables(&s);
    narrow_secrets(&s);
    narrow_network(&s, include_denied);
    policy_format(&s.policy, &text);
    buf_printf(out, "%s\n", buf_text(&s.notes));
    escape_text(out, buf_span(&text));
    return 0;
}
