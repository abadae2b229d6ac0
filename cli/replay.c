/* sandtape replay: runs a tape again, once or many times, and gives the verdict. */
#include "cli/replay.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/run_wait.h"
#include "store/json.h"

enum {
    MAX_REPEATS = 100000
};

static void session_free(struct replay_session *s)
{
    json_decref(s->options.details);
    trail_free(&s->trail);
    original_run_free(&s->original);
    replacements_free(&s->with);
    store_free(s->options.store);
    run_close(&s->run);
}

static int read_numbers(struct replay_session *s, int64_t *repeats, struct error *err)
{
    const struct cli_args *args = s->args;
    bool investigates = cli_has(args, "until") || cli_has(args, "shell");
    int64_t timeout_ns = 0;

    if (args->word_count > 1 && !cli_has(args, "shell"))
        return cli_usage_error(err, "name one RUN; a COMMAND goes with --shell");
    if (investigates && cli_has(args, "repeat"))
        return cli_usage_error(err, "--repeat does not go with --until or --shell");
    if (cli_has(args, "shell") && cli_has(args, "json"))
        return cli_usage_error(err, "--json does not go with --shell");
    if (cli_has(args, "user") && strcmp(cli_value(args, "user"), "root") != 0)
        return cli_usage_error(err, "--user takes only 'root'");
    if (cli_has(args, "repeat") &&
        parse_integer(cli_value(args, "repeat"), 1, MAX_REPEATS, repeats, err) < 0) {
        error_prepend(err, "--repeat");
        return CLI_WRONG_USAGE;
    }
    if (cli_has(args, "timeout") &&
        parse_duration(cli_value(args, "timeout"), &timeout_ns, err) < 0) {
        error_prepend(err, "--timeout");
        return CLI_WRONG_USAGE;
    }
    s->options.timeout_ms = timeout_ns / NS_PER_MS + (timeout_ns % NS_PER_MS > 0);
    return 0;
}

/* What was replaced is sealed into the replay's own tape. */
static int read_replacements(struct replay_session *s, struct error *err)
{
    json_t *replaced = json_array();

    s->options.details = json_pack("{s{so}}", "replay", "replaced", replaced);
    for (size_t i = 0; i < s->args->flag_count; i++) {
        if (strcmp(s->args->flags[i].name, "with") != 0)
            continue;
        int rc = replacements_add(&s->with, s->run.tape, s->args->flags[i].value, err);

        if (rc < 0) {
            error_prepend(err, "--with");
            return rc == -EINVAL ? CLI_WRONG_USAGE : rc;
        }
        json_array_append_new(replaced,
                              json_from_bytes(span_of(s->with.items[s->with.count - 1].path)));
    }
    return 0;
}

static int read_isolation(struct replay_session *s, struct error *err)
{
    const char *isolation = cli_value(s->args, "isolation");
    struct policy *policy = &s->original.policy;

    if (isolation && policy_set_flag(policy, "isolation", isolation, err) < 0)
        return CLI_WRONG_USAGE;
    policy->allow_emulation |= cli_has(s->args, "allow-emulation");
    return 0;
}

static int open_session(struct replay_session *s, struct error *err)
{
    AUTO(progress_end) struct progress progress = { .label = "Verifying" };
    const struct original_options options = { &s->with, cli_has(s->args, "user"), progress_update,
                                              &progress };
    int rc = run_tidy_process(err);

    if (rc < 0 || (rc = run_open(s->args->words[0], &s->run, err)) < 0 ||
        (rc = read_replacements(s, err)) < 0)
        return rc;
    if ((rc = original_load(s->run.tape, &options, &s->original, err)) < 0 ||
        (rc = trail_load(s->run.tape, &s->trail, err)) < 0)
        return error_wrap(err, rc, "cannot replay %s", tape_start(s->run.tape)->id);
    rc = read_isolation(s, err);
    return rc < 0 ? rc : store_open(true, &s->options.store, err);
}

int replay_stage(struct replay_session *s, uint64_t seq, struct stage **out, struct error *err)
{
    AUTO(progress_end) struct progress progress = { .label = "Rebuilding the job's files" };
    const struct rebuild_options options = {
        .seq = seq, .with = &s->with, .progress = progress_update, .context = &progress
    };

    return stage_new(&s->original, &options, out, err);
}

struct tally {
    int64_t done, counts[VERDICT_INCONCLUSIVE + 1];
    struct verdict worst; /* the first of the worst kind */
    json_t *replays;
};

static void tally_free(struct tally *t)
{
    verdict_free(&t->worst);
    json_decref(t->replays);
}

static int severity(enum verdict_kind kind)
{
    return kind == VERDICT_DIVERGED ? 2 : kind == VERDICT_INCONCLUSIVE;
}

static void count_verdict(struct tally *t, struct verdict *v)
{
    t->counts[v->kind]++;
    json_array_append_new(t->replays,
                          json_pack("{ss ss}", "id", v->id, "verdict", verdict_name(v->kind)));
    if (t->done++ && severity(v->kind) <= severity(t->worst.kind))
        return;
    verdict_free(&t->worst);
    t->worst = *v;
    *v = (struct verdict){ 0 };
}

static int replay_all(struct replay_session *s, int64_t repeats, struct tally *tally,
                      struct error *err)
{
    const struct judging judging = { s->options.store, &s->original, &s->trail, &s->with };
    AUTO(stage_drop) struct stage *stage = NULL;
    struct performance performance = { 0 };
    int rc = replay_stage(s, 0, &stage, err);

    while (rc == 0 && tally->done < repeats && !performance.interrupted) {
        AUTO(verdict_free) struct verdict verdict = { 0 };
        AUTO(mem_drop) char *words = mem_printf("Replaying %s", tape_start(s->run.tape)->id);
        struct run_wait wait = { 0 };

        run_wait_start(&wait, words);
        rc = stage_replay(stage, &s->options, &performance, err);
        if (rc == 0)
            rc = verdict_reach(&judging, &performance, &verdict, err);
        run_wait_stop(&wait);
        if (rc < 0)
            break;
        if (repeats > 1 && !cli_has(s->args, "json"))
            replay_report_line(&verdict, tally->done + 1, repeats);
        count_verdict(tally, &verdict);
    }
    return rc;
}

static void print_verdict(const struct replay_session *s, const struct tally *t)
{
    AUTO(json_drop) json_t *result = verdict_json(&t->worst, s->run.tape);

    if (cli_has(s->args, "repeat")) {
        json_t *counts = json_object();

        for (enum verdict_kind kind = 0; kind <= VERDICT_INCONCLUSIVE; kind += kind ? 2 : 1)
            json_set_int(counts, verdict_name(kind), t->counts[kind]);
        json_object_set_new(result, "counts", counts);
        json_object_set(result, "replays", t->replays);
    }
    print_json(result, true);
}

static void say_verdict(const struct replay_session *s, const struct tally *t)
{
    if (t->done > 1)
        printf("\n%" PRId64 " of %" PRId64 " replays reproduced the run, %" PRId64
               " diverged and %" PRId64 " were inconclusive.\n\n",
               t->counts[VERDICT_REPRODUCED], t->done, t->counts[VERDICT_DIVERGED],
               t->counts[VERDICT_INCONCLUSIVE]);
    replay_report(s, &t->worst);
}

static int run_replay(const struct cli_args *args, struct error *err)
{
    AUTO(session_free)
    struct replay_session s = { .args = args, .options = { .cancel_fd = -1, .own_process = true } };
    AUTO(tally_free) struct tally tally = { .replays = json_array() };
    int64_t repeats = 1;
    int rc = read_numbers(&s, &repeats, err);

    if (rc < 0 || (rc = open_session(&s, err)) < 0)
        return rc;
    if (cli_has(args, "until") || cli_has(args, "shell"))
        return replay_until(&s, err);
    if (s.original.lacks_inputs && !cli_has(args, "anyway"))
        verdict_without_running(&s.original, &tally.worst);
    else if ((rc = replay_all(&s, repeats, &tally, err)) < 0)
        return error_wrap(err, rc, "replay %s", tape_start(s.run.tape)->id);
    (cli_has(args, "json") ? print_verdict : say_verdict)(&s, &tally);
    return (int)tally.worst.kind;
}

static const struct cli_option options[] = {
    { "with", "PATH=FILE", "give the job FILE in the place of its PATH; repeatable", 0 },
    { "repeat", "N", "replay N times, and count the verdicts", 0 },
    { "until", "SEQ", "the moment just after this event, or `failure`", 0 },
    { "shell", NULL, "open a shell, or run COMMAND, on the files of that moment", 0 },
    { "timeout", "TIME", "end a replay after this long (default: 20s and ten times the run)", 0 },
    { "anyway", NULL, "run even if the tape lacks inputs; it stays inconclusive", 0 },
    { "user", "root", "let a job that was root in its sandbox be so again", 0 },
    { "isolation", "KIND", "namespace or microvm (default: as it was recorded)", 0 },
    { "allow-emulation", NULL, "let a microVM run without KVM", 0 },
    { "json", NULL, "print the verdict as one object", 0 },
    { 0 },
};

static const struct cli_command replay_command = {
    .name = "replay",
    .usage =
        "RUN [--with PATH=FILE] [--repeat N] | RUN --until SEQ|failure [--shell [-- COMMAND...]]",
    .summary = "Run a tape again on its recorded inputs, and say where it differs",
    .details = "The files, clock, random bytes, input and network replies all come from the tape;\n"
               "nothing is contacted and the workspace is not read. The replay is recorded too.\n"
               "\n"
               "Exit status:\n"
               "  0    reproduced, also when what it reproduced is a failure\n"
               "  1    diverged\n"
               "  3    inconclusive, for a reason that it names\n"
               "  125  could not start, as for a tape that is cut or altered\n"
               "\n"
               "Examples:\n"
               "  sandtape replay last\n"
               "  sandtape replay last --with job.py=./job.py\n"
               "  sandtape replay failure.tape --until failure --shell\n",
    .group = GROUP_REPLAY,
    .options = options,
    .min_words = 1,
    .max_words = -1,
    .failure_status = RUN_EXIT_FAILURE,
    .run = run_replay,
};

CLI_COMMAND(replay_command);
