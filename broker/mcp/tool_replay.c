/* The `replay` tool. A tape narrows the default sandbox, and the operator's policy narrows that. */
#include "broker/mcp/worker.h"
#include "broker/reference.h"
#include "replay/rerun/verdict.h"

static void narrow(struct policy *replay, const struct policy *server)
{
    for (int kind = 0; kind < LIMIT_KINDS; kind++) {
        const struct limit *most = &server->limits[kind];
        struct limit *limit = &replay->limits[kind];

        if (most->value && (!limit->value || limit->value > most->value))
            limit->value = most->value;
        limit->asked |= most->asked;
    }
    for (size_t i = 0; i < server->no_content.count; i++)
        if (!strlist_has(&replay->no_content, server->no_content.items[i]))
            strlist_add(&replay->no_content, server->no_content.items[i]);
}

static int perform(const struct tool_call *call, struct original_run *original,
                   const struct replacements *with, struct verdict *out, struct error *err)
{
    const struct policy *policy = call->options->policy;
    AUTO(trail_free) struct trail trail = { 0 };
    AUTO(stage_drop) struct stage *stage = NULL;
    AUTO(json_drop) json_t *details = json_pack("{s:O}", "mcp", call->client);
    const struct stage_options options = {
        .store = call->store,
        .labels = call->options->labels,
        .details = details,
        .max_timeout_ms = (int64_t)policy->limits[LIMIT_TIMEOUT].value,
        .cancel_fd = call->cancel_fd,
        .own_process = true,
    };
    struct performance performance;
    int rc = trail_load(original->tape, &trail, err);

    narrow(&original->policy, policy);
    mcp_worker_say(call, "rebuilding the job's files");
    if (rc < 0 ||
        (rc = stage_new(original, &(struct rebuild_options){ .with = with }, &stage, err)) < 0)
        return rc;
    mcp_worker_say(call, "replaying");
    if ((rc = stage_replay(stage, &options, &performance, err)) < 0)
        return rc;
    return verdict_reach(&(struct judging){ call->store, original, &trail, with }, &performance,
                         out, err);
}

static int replay(struct tool_call *call, struct error *err)
{
    const struct policy *policy = call->options->policy;
    const struct replacements none = { 0 };
    const struct original_options options = { .with = &none, .allow_root = policy->user_root };
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(original_run_free) struct original_run original = { 0 };
    AUTO(verdict_free) struct verdict verdict = { 0 };
    int rc = reference_open(call->store, tool_text(call, "run"), &t, err);

    if (rc < 0)
        return rc;
    if (policy->isolation != ISOLATION_NAMESPACE)
        return error_fail(err, EPERM,
                          "a replay runs in a namespace sandbox, and the operator's policy demands "
                          "a microVM");
    mcp_worker_say(call, "verifying the tape");
    rc = original_load(t, &options, &original, err);
    if (rc == 0 && original.lacks_inputs)
        verdict_without_running(&original, &verdict);
    else if (rc < 0 || (rc = perform(call, &original, &none, &verdict, err)) < 0)
        return error_wrap(err, rc, "replay %s", tape_start(t)->id);
    call->result = verdict_json(&verdict, t);
    return 0;
}

const struct tool tool_replay = {
    .name = "replay",
    .title = "Replay a run",
    .description =
        "Run a recorded job again on its recorded files, clock, random bytes and network "
        "replies; nothing is contacted. The `verdict` is reproduced (also for a failure "
        "that happens again), diverged or inconclusive. The replay is a run too.",
    .arguments = (const struct tool_argument[]){ TOOL_RUN_ARGUMENT, { 0 } },
    .output = "verdict:string original:object replay:object? first_difference:object? "
              "cause:string? reasons:array differences:array",
    .starts_job = true,
    .call = replay,
};
