/*
 * All that the job made comes from its sealed tape, as plain files below names of our choosing, so
 * it can neither replace the check nor shadow what the check loads.
 */
#include "broker/acceptance.h"

#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "broker/artifacts.h"
#include "broker/usage.h"
#include "replay/contents.h"
#include "store/json.h"
#include "store/ledger/ledger.h"

enum {
    FIRST_STATUS_OF_SHELL = 126 /* from here on: it could not be run, or a signal ended it */
};

const char *const acceptance_names[] = { "inputs", "outputs", "stdout", "stderr", NULL };

static int write_piece(void *fd, const void *data, size_t len)
{
    AUTO(mem_drop) char *zeros = data ? NULL : mem_alloc(len);

    return io_write_all(*(int *)fd, data ? data : zeros, len);
}

static int stage_stream(struct stage *stage, const char *name, struct tape *job,
                        enum event_kind kind, struct error *err)
{
    AUTO(fd_drop) int fd = stage_create(stage, name, err);
    int rc = fd < 0 ? fd : tape_output(job, EVENT_BIT(kind), write_piece, &fd, NULL);

    return rc < 0 ? error_set(err, rc, "copy the job's %s", name) : 0;
}

static int stage_artifacts(struct stage *stage, struct tape *job, const json_t *artifacts,
                           struct error *err)
{
    const json_t *artifact;
    size_t index;

    json_array_foreach(artifacts, index, artifact)
    {
        AUTO(mem_drop) char *path = mem_printf("outputs/%s", member_text(artifact, "path"));
        AUTO(fd_drop) int fd = stage_create(stage, path, err);
        struct content_ref content;

        artifact_content(artifact, &content);
        int rc = fd < 0 ? fd : contents_write(job, &content, fd, true, err);

        if (rc < 0)
            return rc;
    }
    return 0;
}

static int run_check(const struct work *w, struct tape *job, const json_t *report,
                     struct error *err)
{
    AUTO(stage_close) struct stage stage = { 0 };
    int rc = stage_open(&stage, err);

    if (rc == 0 &&
        (mkdirat(stage.fd, "inputs", 0755) < 0 || mkdirat(stage.fd, "outputs", 0755) < 0))
        rc = error_set(err, errno, "make the check's folders");
    if (rc == 0)
        rc = work_stage_inputs(w, &stage, "inputs/", err);
    if (rc == 0)
        rc = stage_artifacts(&stage, job, json_object_get(report, "artifacts"), err);
    if (rc == 0)
        rc = stage_stream(&stage, "stdout", job, EV_IO_STDOUT, err);
    if (rc == 0)
        rc = stage_stream(&stage, "stderr", job, EV_IO_STDERR, err);
    if (rc < 0)
        return rc;
    return work_run_step(w, "check", &stage, member_text(w->order, "check_id"), tape_citation(job),
                         err);
}

static const char *verdict_of(const struct run_end *end)
{
    if (end->status != RUN_EXITED || end->exit_code >= FIRST_STATUS_OF_SHELL)
        return "error";
    return end->exit_code == 0 ? "passed" : "failed";
}

static void describe(struct tape *tape, json_t *check, json_t *report)
{
    const struct run_end *end = tape_end(tape);

    json_set_bytes(check, "verdict", span_of(verdict_of(end)));
    json_set_bytes(check, "id", span_of(tape_start(tape)->id));
    json_set_bytes(check, "citation", span_of(tape_citation(tape)));
    if (end->exit_code >= 0)
        json_set_int(check, "exit_code", end->exit_code);
    json_set_int(report, "cpu_ms", member_int(report, "cpu_ms") + usage_cpu_ms(tape));
}

int acceptance_check(const struct work *w, struct tape *job, json_t *report, struct error *err)
{
    bool succeeded = tape_citation(job) && !run_failed(tape_end(job));
    json_t *check = json_pack("{ss sn sn sn}", "verdict", succeeded ? "error" : "skipped", "id",
                              "citation", "exit_code");
    const char *id = member_text(w->order, "check_id");
    AUTO(tape_drop) struct tape *tape = NULL;
    int rc = 0;

    json_object_set_new(report, "check", check);
    if (!succeeded)
        return 0;
    if (tape_open(w->store, id, &tape, NULL) == -ENOENT) {
        rc = run_check(w, job, report, err);
        tape_open(w->store, id, &tape, NULL);
    }
    if (tape)
        describe(tape, check, report);
    int noted = ledger_add(w->store, "check", tape_start(job)->id,
                           json_pack("{sO sO}", "verdict", json_object_get(check, "verdict"),
                                     "check", json_object_get(check, "citation")),
                           rc < 0 ? NULL : err);

    rc = rc < 0 ? rc : noted;
    return rc < 0 ? error_wrap(err, rc, "check the job") : 0;
}
