/* sandtape replay --until: says what one moment of a run was, and opens a shell on it. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/path.h"
#include "cli/files.h"
#include "cli/replay.h"
#include "replay/rerun/moment.h"
#include "store/json.h"

static int choose_seq(const struct replay_session *s, uint64_t *seq, struct error *err)
{
    const char *until = cli_value(s->args, "until");

    *seq = tape_event_count(s->run.tape);
    if (until && strcasecmp(until, "failure") == 0)
        return moment_of_failure(&s->trail, seq, err);
    return files_seq(s->args, "until", s->run.tape, seq, err);
}

static int fetch_environment(struct replay_session *s, struct moment *m, struct error *err)
{
    AUTO(stage_drop) struct stage *start = NULL;

    if (!m->environment_unknown || !m->stream ||
        (s->original.lacks_inputs && !cli_has(s->args, "anyway")))
        return 0;
    int rc = replay_stage(s, 0, &start, err);

    if (rc < 0)
        return rc;
    if (print_is_terminal(stderr))
        fputs("Replaying up to that command, to learn its environment...\n", stderr);
    return moment_fetch_environment(&s->original, start, &s->options, m, err);
}

static void say_variables(FILE *out, const struct replay_session *s, const struct moment *m)
{
    AUTO(buf_free) struct buf changed = { 0 };

    for (size_t i = 0; i < m->environment.count; i++) {
        const char *variable = m->environment.items[i];

        if (!strlist_has(&s->original.environment, variable))
            buf_printf(&changed, "%s%.*s",
                       changed.len ? ", " : "that command's; it differs from the job's in ",
                       (int)strcspn(variable, "="), variable);
    }
    replay_say(out, "variables",
               m->environment_unknown ? "the job's own: no replay got as far as that command"
               : changed.len          ? changed.data
                                      : "as the job started with");
}

static void say_moment(FILE *out, const struct replay_session *s, const struct moment *m)
{
    AUTO(mem_drop) char *process = mem_printf("%u: %.300s", m->pid, m->command ?: "");

    fprintf(out, "%sRun %s, ", print_color(out, COLOR_BOLD), tape_start(s->run.tape)->id);
    fprintf(out, m->seq ? "just after event %" PRIu64 : "at its start", m->seq);
    fprintf(out, "%s\n", print_color(out, COLOR_NONE));
    if (m->event)
        replay_say(out, "event", m->event);
    if (m->command)
        replay_say(out, "process", process);
    replay_say(out, "folder", m->cwd);
    say_variables(out, s, m);
    for (size_t i = 0; i < s->original.doubts.count; i++)
        replay_say(out, "beware", s->original.doubts.items[i]);
}

static void print_moment(const struct replay_session *s, const struct moment *m)
{
    AUTO(json_drop) json_t *result = json_pack("{ss}", "id", tape_start(s->run.tape)->id);
    AUTO(buf_free) struct buf variables = { 0 };

    for (size_t i = 0; i < m->environment.count; i++)
        buf_add(&variables, m->environment.items[i], strlen(m->environment.items[i]) + 1);
    json_set_int(result, "seq", (int64_t)m->seq);
    json_set_int(result, "pid", m->pid);
    json_set_masked(result, "command", span_of(m->command));
    json_set_bytes(result, "cwd", span_of(m->cwd));
    json_set_masked_list(result, "environment", buf_span(&variables));
    json_object_set_new(result, "environment_exact", json_boolean(!m->environment_unknown));
    print_json(result, true);
}

static int open_shell(struct replay_session *s, struct moment *m, struct error *err)
{
    static char *const bash[] = { "/bin/bash", "--norc", NULL }, *const sh[] = { "/bin/sh", NULL };
    AUTO(mem_drop) char *prompt = mem_printf("[event %" PRIu64 "] $ ", m->seq);
    AUTO(stage_drop) struct stage *stage = NULL;
    struct run_outcome outcome;
    int rc = replay_stage(s, m->seq, &stage, err);

    if (rc < 0)
        return rc;
    /* The job may have removed it. */
    while (strcmp(m->cwd, "/") != 0 && !stage_has_folder(stage, m->cwd))
        m->cwd[path_parent(span_of(m->cwd)).len] = '\0';
    say_moment(stderr, s, m);
    replay_say(stderr, "files",
               "from the tape, with this machine's programs. Those that the job never read are "
               "missing or hold zeros. Changes stay in the sandbox.");
    policy_put_variable(&m->environment, "PS1", prompt);
    if (getenv("TERM") && isatty(STDOUT_FILENO))
        policy_put_variable(&m->environment, "TERM", getenv("TERM"));
    struct stage_visit visit = { access(bash[0], X_OK) == 0 ? bash : sh, m->environment.items,
                                 m->cwd };

    if (s->args->word_count > 1)
        visit.argv = s->args->words + 1;
    json_set_int(json_object_get(s->options.details, "replay"), "shell_at", (int64_t)m->seq);
    rc = stage_visit(stage, &s->options, &visit, &outcome, err);
    return rc < 0 ? rc : outcome.exit_status;
}

int replay_until(struct replay_session *s, struct error *err)
{
    AUTO(moment_free) struct moment moment = { 0 };
    uint64_t seq;

    if (s->original.policy.isolation == ISOLATION_MICROVM) {
        error_format(err, 0, "--until and --shell do not work in a microVM");
        error_remedy(err,
                     "To let the job's programs run on this kernel, add --isolation namespace.");
        return -ENOTSUP;
    }
    int rc = choose_seq(s, &seq, err);

    if (rc < 0 || (rc = moment_load(&s->original, &s->trail, seq, &moment, err)) < 0 ||
        (rc = fetch_environment(s, &moment, err)) < 0)
        return rc;
    if (cli_has(s->args, "shell"))
        return open_shell(s, &moment, err);
    if (cli_has(s->args, "json")) {
        print_moment(s, &moment);
    } else {
        say_moment(stdout, s, &moment);
        puts("Add --shell to look around there.");
    }
    return 0;
}
