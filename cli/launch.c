/* Flags come from the user who starts sandtape. */
#include "cli/launch.h"

#include "base/escape.h"
#include "base/mem.h"
#include "runner/policy/keys.h"

enum {
    MAX_LABELS = 256,
    MAX_LABEL_BYTES = 4096,
};

static bool is_named(const struct cli_flag *flag, const char *name)
{
    return strcmp(flag->name, name) == 0;
}

static bool is_policy_flag(const struct cli_flag *flag)
{
#define POLICY_FLAG(name, value, help) name,
    static const char *const names[] = { POLICY_FLAGS };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (is_named(flag, names[i]))
            return true;
    return false;
}

int launch_read_policy(const struct cli_args *args, struct policy *policy, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; i < args->flag_count && rc == 0; i++)
        if (is_named(&args->flags[i], "policy"))
            rc = policy_load(policy, args->flags[i].value, err);
    for (size_t i = 0; i < args->flag_count && rc == 0; i++) {
        const struct cli_flag *flag = &args->flags[i];

        if (is_policy_flag(flag))
            rc = policy_set_flag(policy, flag->name, flag->value, err);
    }
    return rc < 0 ? rc : policy_validate(policy, err);
}

int launch_read_labels(const struct cli_args *args, json_t *labels, struct error *err)
{
    for (size_t i = 0; i < args->flag_count; i++) {
        if (!is_named(&args->flags[i], "label"))
            continue;
        const char *label = args->flags[i].value;
        size_t key_len = strcspn(label, "=");

        if (strlen(label) > MAX_LABEL_BYTES)
            return cli_usage_error(err, "--label: a label may have at most %d bytes",
                                   MAX_LABEL_BYTES);
        if (key_len == 0 || !label[key_len])
            return cli_usage_error(err, "--label: '%s' is not of the form KEY=VALUE", label);
        if (!utf8_valid(span_of(label)))
            return cli_usage_error(err, "--label: '%s' is not UTF-8 text", label);
        json_object_setn_new(labels, label, key_len, json_string(label + key_len + 1));
        if (json_object_size(labels) > MAX_LABELS)
            return cli_usage_error(err, "--label: a run may have at most %d labels", MAX_LABELS);
    }
    return 0;
}
