/*
 * The host's side of a guest's sink. It lets through only well-formed events of the kinds that a
 * guest can witness, hashes all content itself, and reads system files from the share on its own.
 */
#pragma once

#include "recorder/redact.h"
#include "runner/microvm/tunnel.h"

struct intake;

struct intake_spec {
    struct sink *sink;
    struct redactor *redactor;   /* for the job's output */
    uint64_t output_limit_bytes; /* 0 for none */
    int64_t clock_offset_ns;     /* from the guest's monotonic clock to ours */
    int root_fd;                 /* of the share, or -1 */
    uid_t uid;                   /* the job's, on the host */
    frame_sender *send;
    void *context;
};

struct intake *intake_new(const struct intake_spec *spec);
void intake_free(struct intake *in); /* accepts NULL; the sink must still be there */

/*
 * For a guest with a system of its own. The store keeps that system's files as it does the host's,
 * up to about `budget_bytes` (0 for no limit), and the guest asks for them by their hashes.
 */
void intake_take_system_files(struct intake *in, uint64_t budget_bytes);

/* Takes FRAME_EVENT to FRAME_OUTPUT. Returns NULL, or what is wrong with the frame. */
const char *intake_take(struct intake *in, const struct frame *f);
