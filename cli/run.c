/* sandtape run: turns flags into a request, runs it, and reports. */
#include "runner/run.h"

#include <signal.h>

#include "base/mem.h"
#include "cli/command.h"
#include "cli/files.h"
#include "cli/launch.h"
#include "cli/print.h"
#include "cli/report.h"
#include "cli/run_wait.h"
#include "replay/apply.h"
#include "runner/policy/keys.h"
#include "store/json.h"

#define POLICY_FLAG(name, value, help) { name, value, help, 0 },
/* clang-format off */
static const struct cli_option options[] = {
    { "policy", "FILE", "start from this policy; other flags add to it", 0 },
    POLICY_FLAGS
    { "label", "K=V", "seal a label into the tape", 0 },
    { "apply", NULL, "if the job succeeds, bring its changes into the workspace", 0 },
    { "json", NULL, "print only the result object, with the job's output in it", 0 },
    { "quiet", NULL, "print no summary", 'q' },
    { 0 },
};
/* clang-format on */

static int apply_changes(struct store *store, struct tape *tape, const struct policy *policy,
                         bool quiet, struct error *err)
{
    AUTO(apply_drop) struct apply *apply = NULL;
    struct apply_options where = { .workspace = policy->workspace ? policy->workspace : "." };
    int rc = apply_prepare(store, tape, &where, &apply, err);

    if (rc == 0)
        rc = apply_commit(apply, err);
    if (rc == 0 && !quiet)
        files_note_remarks(apply_plan(apply));
    return rc;
}

static int print_result(const struct summary *summary, bool asked_to_apply, bool applied,
                        struct error *err)
{
    AUTO(json_drop) json_t *result = NULL;
    int rc = summary_result(summary, &result, err);

    if (rc < 0)
        return rc;
    if (asked_to_apply)
        json_object_set_new(result, "applied", json_boolean(applied));
    print_json(result, true);
    return 0;
}

static int report(const struct cli_args *args, struct tape *tape, bool applied, struct error *err)
{
    AUTO(summary_free) struct summary summary = { 0 };
    bool json = cli_has(args, "json");

    if (!json && cli_has(args, "quiet"))
        return 0;
    int rc = summary_load(tape, &summary, err);

    if (rc == 0 && json)
        return print_result(&summary, cli_has(args, "apply"), applied, err);
    if (rc == 0)
        report_brief(stderr, &summary, applied);
    return rc;
}

/* All that follows the seal. A conflict is reported after the summary, which has the citation. */
static int conclude(const struct cli_args *args, const struct run_request *request,
                    const struct run_outcome *outcome, struct error *err)
{
    bool apply = cli_has(args, "apply") && outcome->status == RUN_EXITED && !outcome->exit_status;
    bool quiet = cli_has(args, "quiet");
    AUTO(tape_drop) struct tape *tape = NULL;

    if (!apply && !cli_has(args, "json") && quiet)
        return 0;
    int rc = tape_open(request->store, outcome->id, &tape, err);

    if (rc < 0)
        return rc;
    int applied = apply ? apply_changes(request->store, tape, request->policy, quiet, err) : 0;

    rc = report(args, tape, apply && applied == 0, applied < 0 ? NULL : err);
    return applied < 0 ? applied : rc;
}

/* A shell abandons a loop or script only if Ctrl-C reaches it and kills its command. */
static void pass_interrupt_on(void)
{
    fflush(NULL);
    kill(0, SIGINT);
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO(policy_free) struct policy policy = { 0 };
    AUTO(json_drop) json_t *labels = json_object();
    AUTO(store_drop) struct store *store = NULL;
    bool capture = cli_has(args, "json");
    struct run_wait wait = { 0 };
    struct run_outcome outcome;

    policy_init(&policy);
    int rc = run_tidy_process(err);

    if (rc == 0)
        rc = launch_read_policy(args, &policy, err);
    if (rc == 0)
        rc = launch_read_labels(args, labels, err);
    if (rc == 0)
        rc = store_open(true, &store, err);
    if (rc < 0)
        return rc;
    const struct run_request request = {
        .store = store,
        .policy = &policy,
        .argv = args->words,
        .environment = environ,
        .labels = labels,
        .stdio = { STDIN_FILENO, capture ? -1 : STDOUT_FILENO, capture ? -1 : STDERR_FILENO },
        .allow_terminal = !capture,
        .own_process = true,
        .cancel_fd = -1,
        .on_stage = cli_has(args, "quiet") ? NULL : run_wait_stage,
        .context = &wait,
    };

    rc = run_job(&request, &outcome, err);
    if (request.on_stage ? wait.mid_line : rc < 0 && outcome.ending.mid_line)
        fputc('\n', stderr);
    /* A program that asked for the result object gets one for an interrupted tape too. */
    if (rc < 0 && capture && outcome.id[0])
        conclude(args, &request, &outcome, NULL);
    if (rc == 0)
        rc = conclude(args, &request, &outcome, err);
    if (rc == 0 && outcome.ending.interrupted_by_key)
        pass_interrupt_on();
    return rc < 0 ? rc : outcome.exit_status;
}

static const struct cli_command command = {
    .name = "run",
    .usage = "[FLAGS] -- COMMAND...",
    .summary = "Run a job in a sandbox and record it",
    .details = "The job sees the system's programs and a private view of the workspace; the real\n"
               "one changes only with --apply or `sandtape apply`. Home folders, credentials and\n"
               "the network are out of its reach. A limit of `none` lifts the default.\n"
               "\n"
               "The exit status is the job's; 128+N for signal N; 124 for a timeout; 125 if\n"
               "sandtape failed or --apply met a conflict; 126 and 127 as in a shell.\n"
               "\n"
               "Examples:\n"
               "  sandtape run -- make test\n"
               "  sandtape run --timeout 5m --memory 2G --label ticket=42 -- python3 job.py\n"
               "  sandtape run --allow index.example --allow files.example --apply -- \\\n"
               "      .venv/bin/pip install requests\n",
    .group = GROUP_RECORD,
    .options = options,
    .min_words = 1,
    .max_words = -1,
    .takes_command = true,
    .failure_status = RUN_EXIT_FAILURE,
    .usage_status = RUN_EXIT_FAILURE,
    .run = run,
};
CLI_COMMAND(command);
