/* It has a thread of its own, since stopping a box, or removing one that has expired, takes long.
 */
#include "broker/box_meter.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/mem.h"
#include "base/thread.h"
#include "broker/log.h"
#include "broker/runtime.h"
#include "broker/usage.h"
#include "runner/box/notices.h"
#include "store/broker/accounts.h"
#include "store/broker/box_charges.h"
#include "store/broker/jobs.h"
#include "store/json.h"

enum {
    ROUND_MS = 1000
};

struct box_meter {
    struct store *store;
    struct broker_db *db;
    int64_t measured_seq;
    int quit_fd;
    pthread_t thread;
};

/* A notice is kept for as long as its tape may grow. A job's tape is charged with the job. */
static int charge_tape(struct box_meter *m, const struct box_caller *owner, const char *id,
                       struct error *err)
{
    AUTO(job_free) struct job job = { 0 };
    AUTO(tape_drop) struct tape *tape = NULL;
    int rc = job_find(m->db, owner->scope, id, &job, err);

    if (rc == 0 && (rc = tape_open(m->store, id, &tape, err)) == 0)
        rc = box_charge_tape(m->db, owner->scope, id, usage_cpu_ms(tape), err);
    else if (rc == -ENOENT || rc == -EBADMSG)
        rc = box_charge_tape(m->db, owner->scope, id, 0, err);
    if (rc >= 0 && (!tape || tape_end(tape)->status != RUN_RUNNING))
        notice_remove(owner, id);
    return MIN(rc, 0);
}

static int64_t bytes_of(const json_t *boxes)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < json_array_size(boxes); i++)
        bytes += member_int(json_array_get(boxes, i), "bytes");
    return bytes;
}

static const char *reason_to_stop(const struct tenant *t)
{
    if (t->disabled)
        return "its tenant was disabled";
    if (t->cpu_budget_ms && t->period_cpu_ms > t->cpu_budget_ms)
        return "its tenant's CPU budget ran out";
    if (t->storage_quota && t->storage_bytes > t->storage_quota)
        return "its tenant's storage quota ran out";
    return NULL;
}

static void stop_boxes(const struct box_caller *owner, const json_t *boxes, const char *reason)
{
    for (size_t i = 0; i < json_array_size(boxes); i++) {
        const json_t *box = json_array_get(boxes, i);
        struct error err = { 0 };

        if (strcmp(member_text(box, "state"), "running") != 0)
            continue;
        int rc = box_stop(owner, member_text(box, "name"), &err);

        if (rc == 0)
            log_line("box %s of %s: stopped: %s", member_text(box, "name"), owner->scope, reason);
        else if (rc != -ENOENT)
            log_error(&err);
    }
}

static int attend_tenant(struct box_meter *m, struct tenant *t, struct error *err)
{
    const struct box_caller owner = { m->store, t->name, NULL };
    AUTO(strlist_free) struct strlist tapes = { 0 };
    AUTO(json_drop) json_t *boxes = NULL;
    AUTO(json_drop) json_t *snapshots = NULL;
    int rc = box_list(&owner, &boxes, err);

    if (rc < 0 || (rc = box_list_snapshots(&owner, &snapshots, err)) < 0)
        return rc;
    rc = box_charge_files(m->db, t->name, bytes_of(boxes) + bytes_of(snapshots), err);
    notice_list(&owner, &tapes);
    for (size_t i = 0; i < tapes.count && rc == 0; i++)
        rc = charge_tape(m, &owner, tapes.items[i], err);
    if (rc < 0 || !json_array_size(boxes) || (rc = tenant_get(m->db, t->name, t, err)) < 0)
        return rc;
    /* The scheduler first cancels the running jobs, which then say why. */
    if (reason_to_stop(t) && !t->running)
        stop_boxes(&owner, boxes, reason_to_stop(t));
    return 0;
}

static void make_round(struct box_meter *m)
{
    AUTO(tenant_list_free) struct tenant_list tenants = { 0 };
    struct error err = { 0 };

    if (box_charges_remeasure(m->db, &m->measured_seq, &err) < 0 ||
        tenant_list(m->db, &tenants, &err) < 0)
        log_error(&err);
    for (size_t i = 0; i < tenants.count; i++)
        if (attend_tenant(m, &tenants.items[i], &err) < 0)
            log_error(&err);
}

static void *make_rounds(void *meter)
{
    struct box_meter *m = meter;

    do
        make_round(m);
    while (poll(&(struct pollfd){ .fd = m->quit_fd, .events = POLLIN }, 1, ROUND_MS) <= 0);
    return NULL;
}

static void release(struct box_meter *m)
{
    broker_db_free(m->db);
    fd_drop(&m->quit_fd);
    free(m);
}

int box_meter_start(struct store *store, struct box_meter **out, struct error *err)
{
    struct box_meter *m = mem_alloc(sizeof(*m));

    m->store = store;
    m->quit_fd = eventfd(0, EFD_CLOEXEC);
    int failure = m->quit_fd < 0 ? errno : 0;
    int rc = broker_db_open(store, &m->db, err);

    if (rc == 0 && (failure || (failure = thread_start(&m->thread, make_rounds, m))))
        rc = error_set(err, failure, "start to meter boxes");
    if (rc < 0)
        release(m);
    else
        *out = m;
    return rc;
}

void box_meter_free(struct box_meter *m)
{
    if (!m)
        return;
    eventfd_write(m->quit_fd, 1);
    pthread_join(m->thread, NULL);
    release(m);
}
