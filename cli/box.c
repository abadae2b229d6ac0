/* Opens the store for the `box` commands, and reports their runs. */
#include "cli/box.h"

#include <fcntl.h>
#include <signal.h>

#include "base/mem.h"
#include "cli/launch.h"
#include "cli/report.h"
#include "store/json.h"

int box_caller_open(bool create, struct box_caller *out, struct error *err)
{
    /* Otherwise the next file opened would be taken for a standard stream. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return error_set(err, errno, "open /dev/null");
    return store_open(create, &out->store, err);
}

void box_caller_close(struct box_caller *caller)
{
    store_drop(&caller->store);
}

int box_for_each(const struct cli_args *args, box_action_fn *act, struct error *err)
{
    AUTO(box_caller_close) struct box_caller caller = { 0 };
    int rc = box_caller_open(false, &caller, err);

    for (size_t i = 0; rc == 0 && i < args->word_count; i++)
        rc = act(&caller, args->words[i], err);
    return rc;
}

int box_report(const struct cli_args *args, struct store *store, const char *id, struct error *err)
{
    AUTO(tape_drop) struct tape *tape = NULL;
    AUTO(summary_free) struct summary summary = { 0 };
    AUTO(json_drop) json_t *result = NULL;
    int rc = tape_open(store, id, &tape, err);

    if (rc < 0 || (rc = summary_load(tape, &summary, err)) < 0)
        return rc;
    if (!cli_has(args, "json"))
        report_brief(stderr, &summary, false);
    else if ((rc = summary_result(&summary, &result, err)) == 0)
        print_json(result, true);
    return rc;
}

int box_run_command(const struct cli_args *args, char *const *argv, struct error *err)
{
    AUTO(box_caller_close) struct box_caller caller = { 0 };
    AUTO(json_drop) json_t *labels = json_object();
    AUTO(policy_free) struct policy policy = { 0 };
    bool json = cli_has(args, "json"), quiet = cli_has(args, "quiet") && !json;
    struct run_outcome outcome;

    policy_init(&policy);
    int rc = launch_read_policy(args, &policy, err);

    if (rc < 0 || (rc = launch_read_labels(args, labels, err)) < 0 ||
        (rc = box_caller_open(false, &caller, err)) < 0)
        return rc;
    const struct run_request request = {
        .policy = &policy,
        .argv = argv,
        .environment = environ,
        .labels = labels,
        .stdio = { STDIN_FILENO, json ? -1 : STDOUT_FILENO, json ? -1 : STDERR_FILENO },
        .allow_terminal = !json,
        .own_process = true,
        .cancel_fd = -1,
    };

    rc = box_exec(&caller, args->words[0], &request, &outcome, err);
    if (outcome.ending.mid_line && (!quiet || rc < 0))
        fputc('\n', stderr);
    if (!quiet && (outcome.citation[0] || (json && outcome.id[0]))) {
        int reported = box_report(args, caller.store, outcome.id, rc < 0 ? NULL : err);

        rc = rc < 0 ? rc : reported;
    }
    /* A shell abandons a loop or script only if Ctrl-C reaches it and kills its command. */
    if (rc == 0 && outcome.ending.interrupted_by_key && fflush(NULL) == 0)
        kill(0, SIGINT);
    return rc < 0 ? rc : outcome.exit_status;
}
