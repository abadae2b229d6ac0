/* How two runs differed before they began, and in what the clock and chance gave them. */
#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "replay/rerun/differences.h"
#include "store/json.h"

static void compare_text(struct differences *out, enum aspect aspect, const char *subject,
                         const char *a, const char *b)
{
    struct difference *d = NULL;

    out->checked[aspect] += a != NULL;
    if (!a != !b || (a && strcmp(a, b) != 0))
        d = differences_add(out, aspect, subject, a, b);
    if (d)
        d->position = out->totals[aspect];
}

static void compare_maps(struct differences *out, enum aspect aspect, struct map maps[2])
{
    for (struct map_iter it = { 0 }; map_next(&maps[0], &it);)
        compare_text(out, aspect, it.key.data, it.value, map_get(&maps[1], it.key));
    for (struct map_iter it = { 0 }; map_next(&maps[1], &it);)
        if (!map_get(&maps[0], it.key))
            compare_text(out, aspect, it.key.data, NULL, it.value);
    map_clear(&maps[0], free);
    map_clear(&maps[1], free);
}

static void put(struct map *m, const char *name, const char *text)
{
    if (text)
        free(map_put(m, span_of(name), mem_strdup(text)));
}

/* A key that a policy gives several times has its values joined. */
static void put_policy(struct map *m, struct span text)
{
    struct span section = span_of(""), line, key;

    while (span_split(&text, '\n', &line)) {
        if (span_starts(line, "["))
            section = line;
        if (span_starts(line, "[") || !span_split(&line, '=', &key) || !line.len)
            continue;
        struct span skipped;

        span_take(&line, span_starts(line, " default ; ") ? strlen(" default ; ") : 1, &skipped);
        AUTO(mem_drop)
        char *name = mem_printf("policy %.*s %.*s", SPAN_ARG(section),
                                (int)key.len - span_ends(key, " "), key.data);
        const char *before = map_get(m, span_of(name));

        free(
            map_put(m, span_of(name),
                    mem_printf("%.4000s%s%.*s", before ?: "", before ? ", " : "", SPAN_ARG(line))));
    }
}

static struct map setting_of(const struct run_start *start)
{
    static const char *const details[] = { "cwd", "kernel", "machine" };
    AUTO(buf_free) struct buf command = { 0 };
    struct map m = { 0 };

    escape_argv(&command, buf_span(&start->argv));
    put(&m, "command", buf_text(&command));
    put(&m, "workspace", start->workspace);
    put(&m, "principal", start->principal);
    put(&m, "host", start->hostname);
    put(&m, "image", start->image);
    put(&m, "terminal", start->terminal ? "yes" : "no");
    for (size_t i = 0; i < COUNT_OF(details); i++)
        put(&m, details[i], json_string_value(json_object_get(start->details, details[i])));
    put_policy(&m, span_of(start->policy));
    return m;
}

/* Each value is kept with its name, which may be what marks it for masking. */
static struct map variables_of(const struct run_start *start)
{
    struct span rest = buf_span(&start->environment), variable, name;
    struct map m = { 0 };

    while (span_split(&rest, '\0', &variable)) {
        char *whole = mem_dup(variable.data, variable.len);

        if (span_split(&variable, '=', &name))
            whole = map_put(&m, name, whole);
        free(whole);
    }
    return m;
}

static void compare_chance(const struct trail *a, const struct trail *b, struct differences *out)
{
    char *clocks[2], *chance[2];

    for (size_t side = 0; side < 2; side++) {
        const struct trail *t = side ? b : a;

        clocks[side] =
            mem_printf("%s readings, in a run started %s", format_count(t->clock_readings).text,
                       format_date(tape_start(t->tape)->started_ns).text);
        chance[side] = mem_printf("%s bytes, summing to %02x%02x%02x%02x",
                                  format_count(t->random_bytes).text, t->chance.bytes[0],
                                  t->chance.bytes[1], t->chance.bytes[2], t->chance.bytes[3]);
    }
    if (!hash_equal(&a->clocks, &b->clocks))
        differences_add(out, ASPECT_CHANCE, "clock", clocks[0], clocks[1]);
    if (!hash_equal(&a->chance, &b->chance))
        differences_add(out, ASPECT_CHANCE, "random bytes", chance[0], chance[1]);
    for (size_t side = 0; side < 2; side++) {
        free(clocks[side]);
        free(chance[side]);
    }
}

void differences_add_setting(const struct trail *a, const struct trail *b, struct differences *out)
{
    const struct run_start *first = tape_start(a->tape), *second = tape_start(b->tape);

    compare_maps(out, ASPECT_SETTING, (struct map[]){ setting_of(first), setting_of(second) });
    compare_maps(out, ASPECT_ENVIRONMENT,
                 (struct map[]){ variables_of(first), variables_of(second) });
    compare_chance(a, b, out);
}
