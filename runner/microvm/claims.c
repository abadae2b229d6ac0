/* A guest can add no key of its own choosing to what is sealed. */
#include "runner/microvm/claims.h"

#include <signal.h>

#include "base/clock.h"
#include "base/mem.h"
#include "recorder/answers.h"
#include "runner/microvm/wire.h"
#include "store/json.h"

enum {
    MAX_EXIT_CODE = 255
};

static json_t *load(struct span text)
{
    return text.len > WIRE_MAX_JSON_BYTES ? NULL : json_loadb(text.data, text.len, 0, NULL);
}

void claims_format_start(const struct run_start *start, struct buf *out)
{
    AUTO(json_drop)
    json_t *object = json_pack("{sbsIsO}", "ebpf", strcmp(start->sensor, "ebpf") == 0, "now_ns",
                               (json_int_t)clock_monotonic_ns(), "limits",
                               json_object_get(start->details, "limits"));

    json_write(out, object, false);
}

bool claims_read_start(struct span text, struct claimed_start *out)
{
    AUTO(json_drop) json_t *object = load(text);
    json_int_t now_ns, value;
    const char *enforced_by;
    json_t *limits;
    int ebpf;

    if (json_unpack(object, "{sbsIso}", "ebpf", &ebpf, "now_ns", &now_ns, "limits", &limits) < 0 ||
        now_ns < 0)
        return false;
    *out = (struct claimed_start){ ebpf, now_ns, json_object() };
    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        if (json_unpack(json_object_get(limits, policy_limit_name(kind)), "{sIss}", "value", &value,
                        "enforced_by", &enforced_by) == 0)
            json_object_set_new(out->limits, policy_limit_name(kind),
                                json_pack("{sIss}", "value", value, "enforced_by", enforced_by));
    return true;
}

static json_t *format_tally(const struct answers_report *r)
{
    return json_pack("[IIIIo]", (json_int_t)r->served, (json_int_t)r->missed_clocks,
                     (json_int_t)r->missed, (json_int_t)r->moved_ids,
                     json_from_bytes(span_of(r->first_missed)));
}

static bool read_tally(json_t *tally, struct answers_report *out)
{
    json_int_t served, clocks, missed, moved;
    const char *first;

    if (json_unpack(tally, "[IIIIs]", &served, &clocks, &missed, &moved, &first) < 0 ||
        (served | clocks | missed | moved) < 0)
        return false;
    *out = (struct answers_report){ served, clocks, missed, moved, "" };
    snprintf(out->first_missed, sizeof(out->first_missed), "%s", first);
    return true;
}

void claims_format_end(const struct run_end *end, const struct job_ending *ending,
                       const struct answers *answers, struct buf *out)
{
    AUTO(json_drop) json_t *object = run_end_to_json(end);
    AUTO(buf_free) struct buf owners = { 0 };
    json_t *details = json_object_get(object, "details");

    /* The one long part goes after the JSON, which can then be held to a small size. */
    json_get_list(details, "owners", &owners);
    json_object_del(details, "owners");
    json_object_del(details, "owners_b64");
    if (answers)
        json_object_set_new(object, "tally", format_tally(answers_report(answers)));
    json_object_set_new(object, "broke_limit", json_boolean(ending->broke_limit));
    json_object_set_new(object, "interrupted_by_key", json_boolean(ending->interrupted_by_key));
    json_write(out, object, false);
    buf_add_char(out, '\0');
    buf_add_span(out, buf_span(&owners));
}

static json_t *known_details(const json_t *claimed)
{
    const json_t *hit = json_object_get(claimed, "limits_hit");
    json_t *names = json_array();

    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        for (size_t i = 0; i < MIN(json_array_size(hit), LIMIT_KINDS); i++)
            if (span_is(span_of(json_string_value(json_array_get(hit, i))),
                        policy_limit_name(kind)))
                json_array_append_new(names, json_string(policy_limit_name(kind)));
    return json_pack("{sIso}", "peak_pids",
                     json_integer_value(json_object_get(claimed, "peak_pids")), "limits_hit",
                     names);
}

static bool owners_are_sound(struct span owners)
{
    struct span item;

    if (owners.len && owners.data[owners.len - 1])
        return false;
    while (span_split(&owners, '\0', &item))
        if (item.len < strlen("0:0 /a"))
            return false;
    return true;
}

bool claims_read_end(struct span text, struct run_end *end, struct job_ending *ending,
                     struct answers *answers)
{
    struct span owners = text;
    AUTO(json_drop) json_t *object = span_split(&owners, '\0', &text) ? load(text) : NULL;
    AUTO(run_end_free) struct run_end claimed = { 0 };

    if (!run_end_from_json(object, &claimed) || claimed.status == RUN_INTERRUPTED ||
        claimed.exit_code < -1 || claimed.exit_code > MAX_EXIT_CODE || claimed.signal < 0 ||
        claimed.signal >= NSIG || (claimed.exit_code < 0) != (claimed.signal > 0) ||
        claimed.peak_memory_bytes < 0 || !owners_are_sound(owners) ||
        (answers && !read_tally(json_object_get(object, "tally"), answers_tally(answers))))
        return false;
    *end = claimed;
    end->details = known_details(claimed.details);
    if (owners.len)
        json_set_list(end->details, "owners", owners);
    if (json_is_true(json_object_get(claimed.details, "owners_cut")))
        json_object_set_new(end->details, "owners_cut", json_true());
    ending->broke_limit = json_is_true(json_object_get(object, "broke_limit"));
    ending->interrupted_by_key = json_is_true(json_object_get(object, "interrupted_by_key"));
    return true;
}
