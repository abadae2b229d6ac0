/* It walks the table of keys, so a key that is added later must be equal to pass. */
#include "runner/policy/compare.h"

#include "base/cleanup.h"
#include "runner/policy/keys.h"
#include "runner/policy/network.h"

static bool is_subset(const struct strlist *part, const struct strlist *whole)
{
    for (size_t i = 0; i < part->count; i++)
        if (!strlist_has(whole, part->items[i]))
            return false;
    return true;
}

static bool key_within(const struct policy_key *key, const struct policy *p,
                       const struct policy *bound)
{
    AUTO(strlist_free) struct strlist has = { 0 }, may = { 0 };
    bool grants = key->offset == offsetof(struct policy, read) || key->type == KEY_VARIABLES ||
                  key->type == KEY_SECRETS || key->type == KEY_FOLDER;

    policy_key_get(p, key, &has);
    policy_key_get(bound, key, &may);
    if (grants)
        return is_subset(&has, &may);
    return is_subset(&may, &has) && (policy_key_is_list(key) || is_subset(&has, &may));
}

static bool network_within(const struct network_rules *rules, const struct network_rules *bound)
{
    AUTO(buf_free) struct buf has = { 0 }, may = { 0 };

    network_rules_format(rules, &has);
    network_rules_format(bound, &may);
    return network_rules_offline(rules) || span_equal(buf_span(&has), buf_span(&may));
}

const char *policy_excess(const struct policy *p, const struct policy *bound)
{
    for (int kind = 0; kind < LIMIT_KINDS; kind++) {
        uint64_t has = p->limits[kind].value, may = bound->limits[kind].value;

        if (may && (!has || has > may))
            return policy_limit_name(kind);
    }
    for (const struct policy_key *key = policy_keys; key->name; key++)
        if (key->type != KEY_LIMIT && key->type != KEY_SENSOR && !key_within(key, p, bound))
            return key->name;
    return network_within(p->network, bound->network) ? NULL : "network";
}
