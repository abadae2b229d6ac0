/* The caller's standard input and keyboard, recorded on the host and passed to a guest. */
#pragma once

#include "runner/microvm/order.h"
#include "runner/microvm/tunnel.h"

struct host_input;

/* Fills in the streams and the terminal's modes. */
void host_input_describe(const struct backend_job *job, struct order_facts *facts);

struct host_input_spec {
    const int *caller;       /* three descriptors */
    const uint32_t *streams; /* three of enum order_stream */
    struct loop *loop;
    struct redactor *redactor;
    frame_sender *send;
    void *context;
};

int host_input_start(const struct host_input_spec *spec, struct host_input **out,
                     struct error *err);
void host_input_free(struct host_input *in); /* accepts NULL; gives input and terminal back */

/* Takes FRAME_TAKEN or FRAME_RAW; false if it makes no sense. */
bool host_input_take(struct host_input *in, const struct frame *f);

bool host_input_has_terminal(const struct host_input *in);
void host_input_update(void *in);               /* follows the terminal's size and foreground */
void host_input_release(struct host_input *in); /* until the next update */
int host_input_key_signal(const struct host_input *in); /* that the last key stands for, or 0 */
