/* sandtape box create. */
#include "base/units.h"
#include "cli/box.h"
#include "cli/launch.h"
#include "runner/policy/keys.h"
#include "store/json.h"

#define POLICY_FLAG(name, value, help) { name, value, help, 0 },
/* clang-format off */
static const struct cli_option options[] = {
    { "from", "SNAPSHOT", "start with this snapshot's files", 0 },
    { "expire", "DURATION", "remove the box once unused for this long, or `never`; 24h", 0 },
    { "empty", NULL, "give it an empty /workspace instead of a folder of yours", 0 },
    { "label", "K=V", "seal a label into each of its tapes", 0 },
    { "policy", "FILE", "start from this policy; other flags add to it", 0 },
    POLICY_FLAGS
    { 0 },
};
/* clang-format on */

static bool sets_policy(const struct cli_args *args)
{
    for (size_t i = 0; i < args->flag_count; i++)
        if (strcmp(args->flags[i].name, "from") != 0 && strcmp(args->flags[i].name, "label") != 0 &&
            strcmp(args->flags[i].name, "expire") != 0)
            return true;
    return false;
}

static int read_expiry(const char *text, int64_t *ns, struct error *err)
{
    struct error cause;

    if (text && strcasecmp(text, "never") == 0)
        *ns = -1;
    else if (text && parse_duration(text, ns, &cause) < 0)
        return cli_usage_error(err, "--expire: %s", cause.text);
    else if (text && *ns == 0)
        return cli_usage_error(err, "--expire: give a time above 0, or `never`");
    return 0;
}

static int create(const struct cli_args *args, struct error *err)
{
    AUTO(box_caller_close) struct box_caller caller = { 0 };
    AUTO(policy_free) struct policy policy = { 0 };
    AUTO(json_drop) json_t *labels = json_object();
    struct box_spec spec = { .from = cli_value(args, "from"),
                             .empty_workspace = cli_has(args, "empty"),
                             .environment = environ,
                             .labels = labels };

    if (spec.from && (spec.empty_workspace || cli_has(args, "workspace") ||
                      cli_has(args, "image") || cli_has(args, "user")))
        return cli_usage_error(err, "--from: the snapshot sets the workspace, image and user");
    if (spec.empty_workspace && cli_has(args, "workspace"))
        return cli_usage_error(err, "--empty and --workspace exclude each other");
    if (span_is(span_of(cli_value(args, "record")), "replay"))
        return cli_usage_error(err,
                               "--record: a box's runs cannot be replayed; use `sandtape run`");
    policy_init(&policy);
    spec.policy = !spec.from || sets_policy(args) ? &policy : NULL;

    int rc = read_expiry(cli_value(args, "expire"), &spec.expire_ns, err);

    if (rc < 0 || (rc = launch_read_policy(args, &policy, err)) < 0 ||
        (rc = launch_read_labels(args, labels, err)) < 0 ||
        (rc = box_caller_open(true, &caller, err)) < 0)
        return rc;
    return box_create(&caller, args->words[0], &spec, err);
}

static const struct cli_command command = {
    .name = "box create",
    .usage = "NAME [--from SNAPSHOT] [FLAGS]",
    .summary = "Make a sandbox in which files and processes last between commands",
    .details =
        "The flags of `run` set its policy for good. Limits hold for the box as a whole, but\n"
        "--timeout and --output for each command. With --from and no such flag, it has\n"
        "the snapshot's policy.\n"
        "\n"
        "Examples:\n"
        "  sandtape box create dev --memory 2G --expire 8h\n"
        "  sandtape box create retry --from before-upgrade\n",
    .group = GROUP_SERVE,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = create,
};
CLI_COMMAND(command);
