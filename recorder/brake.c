/* Freezes the job's cgroup at the ring's high-water mark, and thaws it when the ring is low. */
#include "recorder/brake.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "recorder/sensor.h"

enum {
    LOW_WATER_BYTES = WIRE_HIGH_WATER_BYTES / 4,
    FROZEN_POLL_MS = 2,
    BRAKE_NICE = -15,
};

static void *watch(void *argument)
{
    struct brake *b = argument;
    struct pollfd sources[] = { { b->stop_fd, POLLIN, 0 }, { b->alarms_fd, POLLIN, 0 } };

    /* It must get a CPU at once while the job has them all. Without leave, it does its best. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), BRAKE_NICE);
    while (poll(sources, 2, -1) < 0 || !sources[0].revents) {
        ring_discard_all(&b->alarms);
        /* If the freeze fails, records are dropped, and counted. */
        io_write_all(b->freeze_fd, "1", 1);
        while (ring_waiting_bytes(b->records) > LOW_WATER_BYTES &&
               poll(sources, 1, FROZEN_POLL_MS) <= 0)
            ;
        __atomic_store_n(&b->state->alarmed, 0, __ATOMIC_RELEASE);
        io_write_all(b->freeze_fd, "0", 1);
    }
    return NULL;
}

static void release(struct brake *b)
{
    ring_unmap(&b->alarms);
    fd_drop(&b->freeze_fd);
    fd_drop(&b->stop_fd);
}

int brake_start(struct brake *b, const struct ring *records, struct wire_state *state,
                int alarms_fd, int cgroup_fd, struct error *err)
{
    *b = (struct brake){ .records = records, .state = state, .alarms_fd = alarms_fd };
    b->stop_fd = eventfd(0, EFD_CLOEXEC);
    b->freeze_fd = openat(cgroup_fd, "cgroup.freeze", O_WRONLY | O_CLOEXEC);

    int rc = b->stop_fd < 0 || b->freeze_fd < 0 ? error_set(err, errno, "open the job's freezer")
                                                : ring_map(&b->alarms, alarms_fd, WIRE_PAGE, err);

    if (rc == 0) {
        ring_discard_all(&b->alarms);
        rc = sensor_thread(&b->thread, watch, b, err);
    }
    b->running = rc == 0;
    if (rc < 0)
        release(b);
    return rc;
}

void brake_stop(struct brake *b)
{
    if (!b->running)
        return;
    eventfd_write(b->stop_fd, 1);
    pthread_join(b->thread, NULL);
    b->running = false;
    release(b);
}
