/* sandtape mcp: reads the operator's policy once, then serves a client over stdio. */
#include "broker/mcp/mcp.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/launch.h"
#include "cli/run_wait.h"
#include "runner/policy/explain.h"
#include "runner/policy/keys.h"
#include "store/json.h"

/* Nobody sits by to interrupt a job that hangs. */
#define DEFAULT_TIMEOUT "10m"

enum {
    DEFAULT_JOBS = 4
};

#define POLICY_FLAG(name, value, help) { name, value, help, 0 },
/* clang-format off */
static const struct cli_option options[] = {
    { "policy", "FILE", "the policy for every job; other flags add to it", 0 },
    POLICY_FLAGS
    { "no-workspace", NULL, "give each job an empty folder instead", 0 },
    { "label", "K=V", "seal a label into every tape", 0 },
    { "jobs", "N", "runs at once, by default 4; further ones wait", 0 },
    { 0 },
};
/* clang-format on */

/* A desktop client starts its servers in / or at home, which nobody means to hand to a model. */
static int choose_workspace(const struct cli_args *args, const struct store *store,
                            struct policy *policy, struct error *err)
{
    if (cli_has(args, "no-workspace") && policy->workspace)
        return cli_usage_error(err, "--no-workspace contradicts the workspace %s",
                               policy->workspace);
    if (cli_has(args, "no-workspace"))
        return 0;
    AUTO(mem_drop) char *folder = realpath(policy->workspace ?: ".", NULL);

    if (!folder)
        return error_set(err, errno, "open the workspace %s", policy->workspace ?: ".");
    AUTO(mem_drop) char *home = realpath(store_owner(store)->home ?: "/", NULL);

    if (!policy->workspace && path_within(span_of(home ?: "/"), span_of(folder), NULL)) {
        files_note("started in %s, so each job gets an empty folder; --workspace names one",
                   folder);
        return 0;
    }
    free(policy->workspace);
    policy->workspace = TAKE(folder);
    return 0;
}

static void note_warnings(const struct policy *policy)
{
    AUTO(explanation_free) struct explanation explanation = { 0 };

    policy_explain(policy, &explanation);
    for (size_t i = 0; i < explanation.warnings.count; i++)
        files_note("%s", explanation.warnings.items[i]);
    if (isatty(STDIN_FILENO))
        files_note("waiting for an MCP client's messages on standard input; Ctrl-D ends it");
}

static int read_policy(const struct cli_args *args, struct policy *policy, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    int rc = policy_set_flag(policy, "timeout", DEFAULT_TIMEOUT, err);

    if (rc < 0 || (rc = launch_read_policy(args, policy, err)) < 0 ||
        (rc = store_open(true, &store, err)) < 0)
        return rc;
    return choose_workspace(args, store, policy, err);
}

static int run_mcp(const struct cli_args *args, struct error *err)
{
    AUTO(policy_free) struct policy policy = { 0 };
    AUTO(json_drop) json_t *labels = json_object();
    int64_t jobs = DEFAULT_JOBS;

    if (cli_has(args, "jobs") &&
        parse_integer(cli_value(args, "jobs"), 1, MCP_MAX_JOBS, &jobs, err) < 0) {
        error_prepend(err, "--jobs");
        return CLI_WRONG_USAGE;
    }
    policy_init(&policy);
    int rc = run_tidy_process(err);

    if (rc < 0 || (rc = launch_read_labels(args, labels, err)) < 0 ||
        (rc = read_policy(args, &policy, err)) < 0)
        return rc;
    note_warnings(&policy);
    return mcp_serve(&(struct mcp_options){ &policy, labels, (unsigned)jobs }, err);
}

static const struct cli_command command = {
    .name = "mcp",
    .usage = "[--policy FILE] [FLAGS]",
    .summary = "Serve an agent over the Model Context Protocol, on stdio",
    .details =
        "The agent gets tools to run commands, and to inspect, verify and replay runs. Every\n"
        "job is held to the policy given here, which no call can widen. The timeout "
        "is\n" DEFAULT_TIMEOUT
        " unless you set one, and nothing is ever applied to the workspace.\n"
        "\n"
        "In a client's configuration:\n"
        "  {\"mcpServers\": {\"sandtape\": {\"command\": \"sandtape\",\n"
        "                               \"args\": [\"mcp\", \"--workspace\", "
        "\"/srv/project\"]}}}\n",
    .group = GROUP_SERVE,
    .options = options,
    .run = run_mcp,
};

CLI_COMMAND(command);
