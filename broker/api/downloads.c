/* What a job left, read from its tape by a feed. */
#include "base/mem.h"
#include "broker/api/routes.h"
#include "broker/artifacts.h"
#include "replay/contents.h"
#include "store/summary.h"

#define NO_TAPE "the job never ran, or the operator has pruned its tape"

static void reading_free(void *reading)
{
    job_free(&((struct reading *)reading)->job);
    free(reading);
}

void reading_start(struct call *c, const struct reading *how,
                   int (*write)(struct feed *f, void *reading, struct error *err))
{
    struct reading *r = (struct reading *)mem_dup(how, sizeof(*how));

    r->store = c->api->store;
    r->job = c->job;
    c->job = (struct job){ 0 };
    reply_feed(c->request, &(struct feed_source){ write, reading_free, r });
}

static bool has_ended(struct call *c)
{
    if (c->job.phase != PHASE_ENDED)
        reply_problem(c->request, PROBLEM_CONFLICT, "job %s has not ended: it is %s", c->job.id,
                      c->job.status);
    return c->job.phase == PHASE_ENDED;
}

static int write_artifact(struct feed *f, void *reading, struct error *err)
{
    struct reading *r = reading;
    AUTO(tape_drop) struct tape *tape = NULL;
    struct content_ref content;
    int rc = tape_open(r->store, r->job.id, &tape, err);

    if (rc < 0)
        return rc == -ENOENT ? feed_problem(f, PROBLEM_GONE, NO_TAPE) : rc;
    artifact_content(r->artifact, &content);
    if (contents_absence(tape, &content))
        return feed_problem(f, PROBLEM_GONE, "the operator has erased it from the tape");
    rc = feed_begin(f, 200, member_text(r->artifact, "content_type"), content.size);
    return rc < 0 ? rc : contents_stream(tape, &content, feed_write, f, err);
}

/* The path only picks from the list that was checked: it never reaches a file system. */
void get_job_artifact(struct call *c)
{
    json_t *artifact;
    size_t index;

    if (!has_ended(c))
        return;
    json_array_foreach(json_object_get(c->job.report, "artifacts"), index, artifact)
    {
        if (strcmp(member_text(artifact, "path"), c->rest) == 0) {
            call_attach(c, c->rest);
            reading_start(c, &(struct reading){ .artifact = artifact }, write_artifact);
            return;
        }
    }
    reply_problem(c->request, PROBLEM_NOT_FOUND, "job %s has no artifact '%.200s'", c->job.id,
                  c->rest);
}

static int write_tape(struct feed *f, void *reading, struct error *err)
{
    struct reading *r = reading;
    AUTO(fd_drop) int fd = broker_tape_file(r->store, r->job.id, err);

    if (fd < 0)
        return fd == -ENOENT ? feed_problem(f, PROBLEM_GONE, NO_TAPE) : fd;
    return feed_file(f, fd, "application/vnd.sqlite3", err);
}

void get_job_tape(struct call *c)
{
    AUTO(mem_drop) char *name = mem_printf("%s.tape", c->job.id);

    if (!has_ended(c))
        return;
    call_attach(c, name);
    reading_start(c, &(struct reading){ 0 }, write_tape);
}

static int write_output_piece(void *feed, const void *data, size_t len)
{
    AUTO(mem_drop) char *zeros = data ? NULL : mem_alloc(len);

    return feed_write(feed, data ? data : zeros, len);
}

static int write_output(struct feed *f, void *reading, struct error *err)
{
    struct reading *r = reading;
    AUTO(tape_drop) struct tape *tape = NULL;
    AUTO(buf_free) struct buf first = { 0 };
    struct summary_counts counts;
    int rc = tape_open(r->store, r->job.id, &tape, err);

    if (rc < 0 || (rc = summary_counts(tape, &counts, err)) < 0 ||
        (rc = tape_output_read(tape, r->kinds, 1, &first, err)) < 0) {
        if (rc == -ENODATA)
            return feed_problem(f, PROBLEM_GONE, "it was not kept, or the operator has erased it");
        return rc == -ENOENT ? feed_problem(f, PROBLEM_GONE, NO_TAPE) : rc;
    }
    rc =
        feed_begin(f, 200, "application/octet-stream",
                   r->kinds == EVENT_BIT(EV_IO_STDOUT) ? counts.stdout_bytes : counts.stderr_bytes);
    return rc < 0 ? rc : tape_output(tape, r->kinds, write_output_piece, f, err);
}

void get_job_output(struct call *c)
{
    const char *stream = call_parameter(c, "stream") ?: "stdout";
    enum event_kind kind = strcmp(stream, "stdout") == 0 ? EV_IO_STDOUT : EV_IO_STDERR;

    if (!list_has("stdout,stderr", stream)) {
        reply_problem(c->request, PROBLEM_MALFORMED, "stream: it is stdout or stderr");
    } else if (has_ended(c)) {
        call_attach(c, stream);
        reading_start(c, &(struct reading){ .kinds = EVENT_BIT(kind) }, write_output);
    }
}
