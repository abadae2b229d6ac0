/* The `run` tool. A caller supplies a command and data, and can only narrow the policy. */
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/io.h"
#include "base/mem.h"
#include "broker/mcp/job.h"
#include "broker/mcp/worker.h"
#include "broker/stage.h"
#include "runner/box/box.h"
#include "runner/environment.h"
#include "store/summary.h"

#define SHELL "/bin/sh"
/* The job itself copies, so that no link in the workspace is followed on the host. */
#define COPY_THEN_RUN "cp -R --remove-destination \"$0\"/. . || exit 125; exec /bin/sh -c \"$1\""

enum {
    MAX_COMMAND_BYTES = 100 * 1024, /* the kernel takes 128 KiB in one argument */
    MAX_FILES = 1000,
    MAX_LABELS = 64,
    MAX_LABEL_BYTES = 4096,
};

static void job_free(struct mcp_job *job)
{
    for (size_t i = 0; i < job->file_count; i++)
        buf_free(&job->files[i].bytes);
    free(job->files);
    json_decref(job->request.labels);
    json_decref(job->request.details);
    fd_drop(&job->request.stdio[STDIN_FILENO]);
}

static int read_file(const json_t *item, struct job_file *file, struct error *err)
{
    struct span text = json_span(json_object_get(item, "content"));
    struct span encoded = json_span(json_object_get(item, "content_b64"));
    AUTO(buf_free) struct buf joined = { 0 };

    file->path = json_string_value(json_object_get(item, "path"));
    file->mode = json_is_true(json_object_get(item, "executable")) ? 0755 : 0644;
    if (span_starts(span_of(file->path), "./"))
        file->path += 2;
    const char *fault = stage_path_fault(span_of(file->path));

    if (fault)
        return error_fail(err, EINVAL, "the file name '%.200s' %s", file->path, fault);
    if (!text.data == !encoded.data)
        return error_fail(err, EINVAL, "%s needs either `content` or `content_b64`", file->path);
    buf_add_span(&file->bytes, text);
    for (struct span line; encoded.data && span_split(&encoded, '\n', &line);)
        buf_add(&joined, line.data, line.len - span_ends(line, "\r"));
    if (joined.len && !base64_decode(&file->bytes, buf_span(&joined)))
        return error_fail(err, EINVAL, "`content_b64` of %s is not base64", file->path);
    return 0;
}

static int read_files(struct mcp_job *job, struct error *err)
{
    const json_t *list = json_object_get(job->call->arguments, "files");
    int rc = 0;

    for (size_t i = 0; i < json_array_size(list) && rc == 0; i++)
        rc = read_file(json_array_get(list, i), ARRAY_PUSH(job->files, job->file_count), err);
    return rc;
}

static int read_labels(struct mcp_job *job, struct error *err)
{
    json_t *labels = job->request.labels = json_copy(job->call->options->labels), *value;
    const char *key;

    json_object_foreach(json_object_get(job->call->arguments, "labels"), key, value)
    {
        struct span text = json_span(value);

        if (!*key || strchr(key, '=') || strlen(text.data) < text.len ||
            strlen(key) + text.len >= MAX_LABEL_BYTES)
            return error_fail(err, EINVAL,
                              "the label '%.64s' needs a name without '=', no NUL, and fewer than "
                              "%d bytes",
                              key, MAX_LABEL_BYTES);
        if (json_object_get(labels, key) && !json_equal(json_object_get(labels, key), value))
            return error_fail(err, EPERM, "the label '%.64s' is set by the operator", key);
        json_object_set(labels, key, value);
    }
    return 0;
}

static int narrow_timeout(const struct tool_call *call, struct error *err)
{
    struct limit *limit = &call->options->policy->limits[LIMIT_TIMEOUT];
    uint64_t asked_ms = (uint64_t)tool_integer(call, "timeout_seconds", 0) * 1000;
    AUTO(buf_free) struct buf allowed = { 0 };

    if (limit->value && asked_ms > limit->value) {
        policy_format_limit(LIMIT_TIMEOUT, limit->value, &allowed);
        return error_fail(err, EPERM, "`timeout_seconds` is beyond the operator's limit of %s",
                          buf_text(&allowed));
    }
    if (asked_ms)
        *limit = (struct limit){ asked_ms, true };
    return 0;
}

static int open_input(struct mcp_job *job, struct error *err)
{
    struct span text = json_span(json_object_get(job->call->arguments, "stdin"));

    if (!text.len)
        return 0;
    int fd = job->request.stdio[STDIN_FILENO] = memfd_create("stdin", MFD_CLOEXEC);
    int rc = fd < 0 ? error_code(errno) : io_write_all(fd, text.data, text.len);

    if (rc == 0 && lseek(fd, 0, SEEK_SET) < 0)
        rc = error_code(errno);
    return rc < 0 ? error_set(err, rc, "hold the job's standard input") : 0;
}

static int stage_files(const struct mcp_job *job, struct stage *stage, struct error *err)
{
    mode_t mask = umask(022);
    int rc = stage_open(stage, err);

    for (size_t i = 0; i < job->file_count && rc == 0; i++) {
        const struct job_file *file = &job->files[i];

        rc = stage_put(stage, file->path, buf_span(&file->bytes), err);
        if (rc == 0 && fchmodat(stage->fd, file->path, file->mode, 0) < 0)
            rc = error_set(err, errno, "set the mode of %s", file->path);
    }
    umask(mask);
    return rc;
}

static int run_in_sandbox(struct mcp_job *job, struct error *err)
{
    AUTO(stage_close) struct stage stage = { 0 };
    struct policy *policy = job->call->options->policy;
    struct run_request request = job->request;
    int rc = job->file_count || !policy->workspace ? stage_files(job, &stage, err) : 0;
    char *const copying[] = { SHELL, "-c", COPY_THEN_RUN, stage.path, request.argv[2], NULL };

    if (rc < 0)
        return rc;
    if (!policy->workspace) {
        stage_assign(&stage, policy);
    } else if (job->file_count) {
        strlist_add(&policy->read, stage.path);
        request.argv = copying;
    }
    /* Paths count from the top of the workspace, wherever the server was started. */
    if (chdir("/") < 0)
        return error_set(err, errno, "leave the current folder");
    return run_job(&request, &job->outcome, err);
}

static void say_stage(void *context, enum run_stage stage, const struct job_ending *ending)
{
    const struct mcp_job *job = context;

    (void)ending;
    if (stage == STAGE_RUNNING || stage == STAGE_SEALING)
        mcp_worker_say(job->call, "%s %s", stage == STAGE_RUNNING ? "running" : "sealing",
                       job->request.id);
}

static int describe(struct tool_call *call, const char *id, struct error *err)
{
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(summary_free) struct summary summary = { 0 };
    int rc = tape_open(call->store, id, &t, err);

    if (rc < 0 || (rc = summary_load(t, &summary, err)) < 0)
        return rc;
    return summary_result(&summary, &call->result, err);
}

static int run(struct tool_call *call, struct error *err)
{
    char *const argv[] = { SHELL, "-c", (char *)tool_text(call, "command"), NULL };
    const char *box = tool_text(call, "box");
    char id[RUN_ID_LEN + 1];
    AUTO(job_free) struct mcp_job job = { .call = call };

    run_id_make(id);
    job.request = (struct run_request){
        .store = call->store,
        .policy = call->options->policy,
        .argv = argv,
        .environment = environ,
        .id = id,
        .details = json_pack("{s:O}", "mcp", call->client),
        .traceparent = traceparent_valid(call->traceparent) ? call->traceparent : NULL,
        .stdio = { -1, -1, -1 },
        .own_process = true,
        .cancel_fd = call->cancel_fd,
        .on_stage = say_stage,
        .context = &job,
    };
    if (!argv[2][strspn(argv[2], " \t\r\n")])
        return error_fail(err, EINVAL, "`command` is empty");
    int rc = read_files(&job, err);

    if (rc < 0 || (rc = read_labels(&job, err)) < 0 || (rc = narrow_timeout(call, err)) < 0 ||
        (rc = open_input(&job, err)) < 0)
        return rc;
    mcp_worker_say(call, "preparing the sandbox");
    rc = box && *box ? mcp_job_run_in_box(&job, box, err) : run_in_sandbox(&job, err);
    if (rc < 0 && job.outcome.id[0])
        describe(call, job.outcome.id, NULL);
    return rc < 0 ? rc : describe(call, job.outcome.id, err);
}

static const struct tool_argument file_members[] = {
    { "path", TOOL_TEXT, .required = true, .max = STAGE_MAX_PATH,
      .help = "Relative to the workspace; folders on the way are made." },
    { "content", TOOL_BYTES, .help = "The file's text." },
    { "content_b64", TOOL_BYTES, .help = "Or its bytes, in base64." },
    { "executable", TOOL_SWITCH, .help = "Let it be run as a program." },
    { 0 },
};

static const struct tool_argument arguments[] = {
    { "command", TOOL_TEXT, .required = true, .max = MAX_COMMAND_BYTES,
      .help = "A line or a script for /bin/sh, which starts in the workspace." },
    { "files", TOOL_LIST, .max = MAX_FILES, .members = file_members,
      .help = "Files to put in the job's view of the workspace first." },
    { "box", TOOL_TEXT, .max = BOX_NAME_MAX,
      .help = "Run in the box of this name, which is made on first use. Its files and background "
              "processes last from one call to the next." },
    { "stdin", TOOL_BYTES, .help = "The job's standard input; by default it is empty." },
    { "timeout_seconds", TOOL_INTEGER, .min = 1, .max = INT32_MAX,
      .help = "End the job sooner than the operator's limit would." },
    { "labels", TOOL_MAP, .max = MAX_LABELS,
      .help = "Names and values to seal into the tape, such as a ticket." },
    { 0 },
};

const struct tool tool_run = {
    .name = "run",
    .title = "Run a command in a recorded sandbox",
    .description =
        "Run a shell command in a sandbox and record all that it does. The result has "
        "its `status` and `exit_code`, the first 64 KiB of `stdout` and `stderr`, the "
        "files in `changes`, and a `citation`. Without `box` each call starts afresh. It changes "
        "nothing on the host: read what it wrote with read_file. A command that fails "
        "is still a result, so check `exit_code`.",
    .arguments = arguments,
    .output = TOOL_RESULT_OBJECT,
    .starts_job = true,
    .call = run,
};
