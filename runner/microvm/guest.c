/* Nothing here is freed or taken down: the host kills the machine once it has the result. */
#include "runner/microvm/guest.h"

#include <signal.h>

#include "base/mem.h"
#include "runner/microvm/guest_boot.h"
#include "runner/microvm/guest_job.h"

int guest_take_order(struct uplink *uplink, struct order *out, struct error *err)
{
    int rc = guest_job_fetch(uplink, out, err);

    return rc < 0 ? rc : guest_settle(out, err);
}

static int open_job(struct guest_job *g, struct error *err)
{
    struct backend_job *job = &g->order.job;

    if (g->order.facts.has_root) {
        job->root.folder = GUEST_SHARE;
        job->root.verbatim = true;
        job->workspace_source = mem_printf(GUEST_SHARE "%s", job->workspace);
    }
    return guest_job_open(g, err);
}

int guest_main(struct error *err)
{
    static struct guest_job g;
    int rc;

    if (getpid() != 1 || access("/libraries", F_OK) < 0)
        return error_fail(err, EINVAL, "only a microVM's kernel starts this");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if ((g.port_fd = guest_boot(err)) < 0)
        return g.port_fd;
    g.uplink = uplink_new(g.port_fd);
    if ((rc = guest_take_order(g.uplink, &g.order, err)) < 0 || (rc = open_job(&g, err)) < 0 ||
        (rc = guest_job_run(&g, err)) < 0)
        uplink_send_error(g.uplink, rc, err);
    for (;;)
        pause();
}
