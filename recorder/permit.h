/* A fanotify group whose events wait for an answer, each with a descriptor and a thread's ID. */
#pragma once

#include <fcntl.h>
#include <sys/fanotify.h>

#include "base/error.h"
#include "base/io.h"

/* Returns the group's descriptor. */
static inline int permit_group(struct error *err)
{
    int fd = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE |
                               FAN_UNLIMITED_MARKS | FAN_REPORT_TID,
                           O_RDONLY | O_LARGEFILE | O_CLOEXEC | O_NONBLOCK | O_NOATIME);

    return fd < 0 ? error_set(err, errno, "start fanotify") : fd;
}

/* This fails only if the thread was killed. */
static inline void permit_allow(int group_fd, const struct fanotify_event_metadata *event)
{
    struct fanotify_response response = { event->fd, FAN_ALLOW };

    io_write_all(group_fd, &response, sizeof(response));
}
