/* The order is the broker's, and is trusted. The code and the inputs in it are a tenant's. */
#include "broker/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/acceptance.h"
#include "broker/artifacts.h"
#include "broker/usage.h"
#include "replay/contents.h"
#include "runner/box/box.h"
#include "runner/endpoint.h"
#include "store/broker/inputs.h"
#include "store/json.h"

enum {
    MAX_ORDER_BYTES = 256 << 20,
    BOX_PAUSE_MS = 20,
    BOX_PATIENCE_MS = 120000,
    HIGH_DESCRIPTOR = 511,
};

/* The watcher outlives every function here. */
static int cancel_fd = -1;
static atomic_bool reported;

static int stage_input(const struct work *w, struct stage *stage, const char *path,
                       const json_t *input, struct error *err)
{
    AUTO(fd_drop) int from = input_file_open(w->store, member_text(input, "id"), err);
    AUTO(fd_drop) int to = from < 0 ? from : stage_create(stage, path, err);
    char hex[HASH_HEX_SIZE];
    struct content_ref copied;

    if (to < 0)
        return to;
    int rc = contents_copy_file(from, to, &copied);

    if (rc < 0)
        return error_set(err, rc, "put %s in the workspace", path);
    if (strcmp(hex_encode(copied.sha256.bytes, HASH_BYTES, hex), member_text(input, "sha256")) != 0)
        return error_fail(err, EBADMSG, "input %s is no longer what was uploaded",
                          member_text(input, "id"));
    return 0;
}

int work_stage_inputs(const struct work *w, struct stage *stage, const char *prefix,
                      struct error *err)
{
    const json_t *input;
    size_t index;

    json_array_foreach(json_object_get(json_object_get(w->order, "details"), "inputs"), index,
                       input)
    {
        AUTO(mem_drop) char *path = mem_printf("%s%s", prefix, member_text(input, "name"));
        int rc = stage_input(w, stage, path, input, err);

        if (rc < 0)
            return rc;
    }
    return 0;
}

/* The caller releases `details`. */
static struct run_request request_for(const struct work *w, const char *step, const char *id)
{
    json_t *facts = json_copy(json_object_get(w->order, "details"));
    struct run_request request = RUN_REQUEST_INIT;

    json_set_bytes(facts, "step", span_of(step));
    request.store = w->store;
    request.environment = environ;
    request.id = id;
    request.principal = member_text(w->order, "principal");
    request.labels = json_object_get(w->order, "labels");
    request.details = json_pack("{so}", "broker", facts);
    request.traceparent = member_text(w->order, "traceparent"); /* never the broker's own */
    request.cancel_fd = w->cancel_fd;
    return request;
}

int work_run_step(const struct work *w, const char *name, struct stage *stage, const char *id,
                  const char *parent, struct error *err)
{
    const json_t *definition = json_object_get(json_object_get(w->order, "runtime"), name);
    struct run_request request = request_for(w, name, id);
    AUTO(step_free) struct step step = { 0 };
    struct run_outcome outcome;
    int rc = step_prepare(definition, stage, &step, err);

    request.policy = &step.policy;
    request.argv = step.argv.items;
    request.parent = parent;
    if (rc == 0 && json_object_get(w->order, "pods"))
        rc = work_run_in_pod(w, request, &step.policy, err);
    else if (rc == 0)
        rc = run_job(&request, &outcome, err);
    json_decref(request.details);
    return rc;
}

static int put_inputs(const struct work *w, const struct box_caller *caller, struct stage *stage,
                      struct error *err)
{
    const json_t *facts = json_object_get(w->order, "details");
    const json_t *inputs = json_object_get(facts, "inputs");
    int rc = json_array_size(inputs) ? stage_open(stage, err) : 0;

    if (rc == 0)
        rc = work_stage_inputs(w, stage, "", err);
    for (size_t i = 0; i < json_array_size(inputs) && rc == 0; i++) {
        const char *name = member_text(json_array_get(inputs, i), "name");
        AUTO(mem_drop) char *path = mem_printf("%s/%s", stage->path, name);

        rc = box_put(caller, member_text(facts, "box"), path, name, NULL, err);
    }
    return rc;
}

static int run_in_box(const struct work *w, struct stage *stage, json_t *report, struct error *err)
{
    const json_t *facts = json_object_get(w->order, "details");
    struct run_request request = request_for(w, "run", member_text(w->order, "id"));
    struct box_caller caller = { w->store, member_text(facts, "tenant"), request.principal };
    char *argv[] = { "sh", "-c", (char *)member_text(w->order, "code"), NULL };
    struct run_outcome outcome;
    int rc = put_inputs(w, &caller, stage, err);

    request.argv = argv;
    if (rc == 0)
        rc = box_exec(&caller, member_text(facts, "box"), &request, &outcome, err);
    json_decref(request.details);
    if (rc == -EBUSY || rc == -ENOENT)
        json_set_bytes(report, "refusal",
                       span_of(rc == -EBUSY ? "its box is paused or busy" : "its box is gone"));
    if (rc == 0 && outcome.status == RUN_CANCELLED && !endpoint_ready(w->cancel_fd, POLLIN))
        json_set_bytes(report, "reason", span_of("its box was stopped or deleted"));
    if (rc == -ECANCELED)
        json_set_bytes(report, "status", span_of("cancelled"));
    return rc == -ECANCELED ? 0 : rc;
}

/* A box that has lost its client takes a few seconds at most to end the command and seal its tape.
 */
static int await_box(const struct work *w, struct tape *tape, struct error *err)
{
    bool in_box = json_object_get(json_object_get(w->order, "details"), "box");
    int rc = 0;

    for (int waited_ms = 0;
         in_box && rc >= 0 && tape_end(tape)->status == RUN_RUNNING && waited_ms < BOX_PATIENCE_MS;
         waited_ms += BOX_PAUSE_MS) {
        usleep(BOX_PAUSE_MS * 1000);
        rc = tape_refresh(tape, err);
    }
    return MIN(rc, 0);
}

static int run_code(const struct work *w, struct stage *stage, json_t *report, struct error *err)
{
    bool in_box = json_object_get(json_object_get(w->order, "details"), "box");

    /* It was accepted under another launcher. */
    if (in_box && json_object_get(w->order, "pods")) {
        json_set_bytes(report, "reason", span_of(NO_BOXES_WITH_PODS));
        return 0;
    }
    if (in_box)
        return run_in_box(w, stage, report, err);
    const char *file = member_text(json_object_get(w->order, "runtime"), "file");
    int rc = stage_open(stage, err);

    if (rc == 0)
        rc = stage_put(stage, file, span_of(member_text(w->order, "code")), err);
    if (rc == 0)
        rc = work_stage_inputs(w, stage, "", err);
    return rc < 0 ? rc : work_run_step(w, "run", stage, member_text(w->order, "id"), NULL, err);
}

/* All of the report comes from the tape, so it can be made again after a crash. */
static int fill_report(const struct work *w, json_t *report, struct error *err)
{
    const json_t *runtime = json_object_get(w->order, "runtime");
    AUTO(tape_drop) struct tape *tape = NULL;
    int rc = tape_open(w->store, member_text(w->order, "id"), &tape, err);

    if (rc < 0 || (rc = await_box(w, tape, err)) < 0)
        return rc == -ENOENT ? 0 : rc;
    const struct run_end *end = tape_end(tape);

    json_set_bytes(report, "status",
                   span_of(run_status_name(tape_citation(tape) ? end->status : RUN_INTERRUPTED)));
    json_set_bytes(report, "citation", span_of(tape_citation(tape)));
    if (end->exit_code >= 0)
        json_set_int(report, "exit_code", end->exit_code);
    json_set_int(report, "cpu_ms", usage_cpu_ms(tape));
    if (end->status != RUN_CANCELLED)
        json_object_set(report, "reason",
                        json_object_get(json_object_get(end->details, "pod"), "fault"));
    rc = tape_citation(tape) ? artifacts_collect(tape, runtime, report, err) : 0;
    if (rc == 0 && json_object_get(runtime, "check"))
        rc = acceptance_check(w, tape, report, err);
    return rc;
}

static void *watch_broker(void *unused)
{
    char byte;
    ssize_t len;

    while ((len = read(STDIN_FILENO, &byte, 1)) > 0 || (len < 0 && errno == EINTR))
        if (len > 0)
            eventfd_write(cancel_fd, 1);
    if (!reported)
        kill(getpid(), SIGKILL);
    return unused;
}

/* Returns 0 without an order if the broker has gone. */
static int read_order(json_t **out, struct error *err)
{
    char digits[WORKER_LENGTH_DIGITS + 1] = "";
    int64_t len;

    if (io_read_full(STDIN_FILENO, digits, WORKER_LENGTH_DIGITS) <= 0)
        return 0;
    if (parse_integer(digits, 2, MAX_ORDER_BYTES, &len, NULL) < 0)
        return error_fail(err, EINVAL, "only `sandtape serve` starts this command");
    AUTO(mem_drop) char *text = mem_alloc(len);

    if (io_read_full(STDIN_FILENO, text, len) == len)
        *out = json_loadb(text, len, 0, NULL);
    return 0;
}

/* Once there are threads, the kernel takes 10 ms or more to enlarge the table for the sandbox. */
static void enlarge_descriptor_table(void)
{
    int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);

    fd_drop(&fd);
}

static int start_watcher(struct error *err)
{
    pthread_t thread = 0;

    enlarge_descriptor_table();
    cancel_fd = eventfd(0, EFD_CLOEXEC);
    int failure = cancel_fd < 0 ? errno : pthread_create(&thread, NULL, watch_broker, NULL);

    if (failure)
        return error_set(err, failure, "watch the broker");
    pthread_detach(thread);
    return 0;
}

static void note_error(json_t *report, const struct error *err)
{
    AUTO(mem_drop)
    char *text = mem_printf("%s%s%s", err->text, *err->remedy ? ". " : "", err->remedy);

    if (!json_object_get(report, "error"))
        json_set_bytes(report, "error", span_of(text));
}

int worker_main(struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    AUTO(json_drop) json_t *order = NULL;
    AUTO(json_drop) json_t *report = json_object();
    AUTO(stage_close) struct stage stage = { 0 }; /* removed after the report, as nobody waits */
    AUTO(buf_free) struct buf line = { 0 };
    struct error failure = { 0 };

    fcntl(WORKER_LOCK_FD, F_SETFD, FD_CLOEXEC);
    fcntl(WORKER_DESK_FD, F_SETFD, FD_CLOEXEC);
    int rc = store_open(true, &store, err);

    if (rc < 0 || (rc = read_order(&order, err)) < 0 || !order || (rc = start_watcher(err)) < 0)
        return rc;
    const struct work w = { store, order, cancel_fd, report };

    if (json_object_get(order, "code") && run_code(&w, &stage, report, &failure) < 0)
        note_error(report, &failure);
    if (fill_report(&w, report, &failure) < 0)
        note_error(report, &failure);
    json_write(&line, report, false);
    buf_add_char(&line, '\n');
    reported = true;
    io_write_all(STDIN_FILENO, line.data, line.len);
    return 0;
}
