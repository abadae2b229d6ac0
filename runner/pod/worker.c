/* It has no store and no key, and does not outlive its connection. The job dies with it. */
#include "runner/pod/worker.h"

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "base/mem.h"
#include "runner/microvm/guest_job.h"
#include "runner/namespace/scratch.h"
#include "runner/namespace/walk.h"
#include "runner/pod/cargo.h"
#include "runner/pod/dial.h"
#include "runner/pod/place.h"
#include "runner/pod/system_files.h"

/* Other threads use these until the process ends. */
static struct guest_job guest;
static struct scratch scratch;
static char *workspace;
static atomic_bool has_reported;
static sem_t hung_up;

static void on_hung_up(void *unused)
{
    static const char text[] = "sandtape: the broker closed the connection, so the job was ended\n";

    (void)unused;
    if (!has_reported && !guest.finished) {
        io_write_all(STDERR_FILENO, text, strlen(text));
        _exit(1);
    }
    sem_post(&hung_up);
    for (;;)
        pause();
}

/* The first process of a container ignores a signal for which it has no handler. */
static void on_terminate(int signal)
{
    _exit(guest.finished ? 0 : 128 + signal);
}

static int connect_to_broker(struct error *err)
{
    const char *address = getenv(POD_BROKER_VARIABLE), *run = getenv(POD_RUN_VARIABLE);
    struct hash token;

    if (!address || !run_id_valid(span_of(run)) ||
        !hex_decode(span_of(getenv(POD_TOKEN_VARIABLE)), &token, sizeof(token)))
        return error_fail(err, EINVAL, "only a Job that `sandtape serve` made starts this command");
    sem_init(&hung_up, 0, 0);
    return pod_dial(address, run, &token, on_hung_up, err);
}

static int check_version(struct error *err)
{
    struct frame f;

    while (!uplink_next(guest.uplink, &f))
        uplink_receive(guest.uplink);
    if (f.type == FRAME_HELLO && f.id == WIRE_VERSION && span_is(f.body, SANDTAPE_VERSION))
        return 0;
    error_format(err, 0, "the image has sandtape %s, and the broker is %.*s", SANDTAPE_VERSION,
                 SPAN_ARG(f.body));
    error_remedy(err, "Build both from the same source.");
    return -EPROTO;
}

static int fetch_job(struct error *err)
{
    struct order *order = &guest.order;
    int rc = scratch_create(NULL, &scratch, err);

    if (rc < 0)
        return rc;
    workspace = mem_printf("%s/work", scratch.path);
    umask(0);
    AUTO(fd_drop) int fd = mkdir(workspace, 0755) < 0 ? -1 : open(workspace, OPEN_FOLDER);

    if (fd < 0)
        return error_set(err, errno, "make the workspace %s", workspace);
    if ((rc = cargo_receive(guest.uplink, fd, err)) < 0 ||
        (rc = guest_job_fetch(guest.uplink, order, err)) < 0)
        return rc;
    umask(order->facts.umask);
    order->owner.uid = geteuid();
    order->owner.gid = getegid();
    order->job.workspace_source = workspace;
    order->job.has_container = true;
    return 0;
}

static void describe_place(void)
{
    AUTO(run_start_free) struct run_start start = { .details = json_object() };
    AUTO(buf_free) struct buf text = { 0 };

    namespace_backend.describe(guest.backend, &start);
    place_format(start.details, &text);
    uplink_send(guest.uplink, FRAME_PLACE, 0, buf_span(&text));
}

static int carry_out(struct error *err)
{
    int rc = check_version(err);

    if (rc < 0 || (rc = fetch_job(err)) < 0 || (rc = guest_job_open(&guest, err)) < 0)
        return rc;
    describe_place();
    return guest_job_run(&guest, err);
}

int pod_main(struct error *err)
{
    /* Kubernetes will not set this for a privileged container. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(err, errno, "give up new privileges");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTERM, on_terminate);
    if ((guest.port_fd = connect_to_broker(err)) < 0)
        return guest.port_fd;
    guest.uplink = uplink_new(guest.port_fd);
    system_files_recall_by_hash(guest.uplink);
    int rc = carry_out(err);

    has_reported = true;
    if (rc < 0)
        uplink_send_error(guest.uplink, rc, err);
    if (guest.backend)
        namespace_backend.dismantle(guest.backend);
    scratch_remove(&scratch);
    /* To close first could reset the connection, and lose its last bytes. */
    TEMP_FAILURE_RETRY(sem_wait(&hung_up));
    return rc;
}
