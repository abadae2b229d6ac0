/*
 * What host and guest say to each other over one virtio port or connection. A frame is its type, an
 * ID and its body's length, each a little-endian uint32_t, and then the body. Both ends are the
 * same program, so fixed bodies are plain structs. To the host, every byte from the guest is
 * untrusted.
 */
#pragma once

#include <sys/ioctl.h>

#include "base/buf.h"
#include "store/event.h"

enum {
    WIRE_VERSION = 1,
    WIRE_HEAD_BYTES = 12,
    WIRE_MAX_BODY_BYTES = 8 << 20,
    WIRE_MAX_JSON_BYTES = 64 << 10, /* from the guest */
    WIRE_MAX_CONTENTS = 64,         /* open at once */
    WIRE_PIECE_BYTES = 256 << 10,
    WIRE_MAX_HOLE_BYTES = 64 << 20, /* in one frame */
    WIRE_HEARTBEAT_MS = 1000,
};

/* The comments give the meaning of the ID, then the body. */
enum frame_type {
    /* From the guest. */
    FRAME_HELLO = 1, /* WIRE_VERSION */
    FRAME_READY,     /* -; JSON: the job waits just before its exec */
    FRAME_FAILED,    /* errno; the error's text, a NUL, its remedy */
    FRAME_HEARTBEAT,
    FRAME_EVENT,   /* -; see wire_add_event */
    FRAME_BEGIN,   /* content; uint32_t content_keep */
    FRAME_WRITE,   /* content; bytes */
    FRAME_HOLE,    /* content; uint64_t length */
    FRAME_KEEP,    /* content. Answered with a wire_content */
    FRAME_ABANDON, /* content */
    FRAME_RECALL,  /* content_keep; wire_file, then the path. Answered likewise, or with nothing */
                   /* A guest that is apart from the host sends the file's hash instead. */
    FRAME_OUTPUT,  /* 1 or 2; bytes */
    FRAME_TAKEN,   /* wire_input; uint32_t bytes of the last FRAME_INPUT that were read */
    FRAME_RAW,     /* The job has taken a shared terminal over */
    FRAME_SUSPEND, /* The job has stopped. Answered with nothing once it may go on */
    FRAME_CONNECT, /* tunnel; gateway_call */
    FRAME_ENDED,   /* The job's processes are gone */
    FRAME_RESULT,  /* -; JSON. The last */

    /* Either way; see tunnel.h. */
    FRAME_DATA,   /* tunnel; bytes */
    FRAME_CREDIT, /* tunnel; uint32_t bytes */
    FRAME_CLOSE,  /* tunnel */
    FRAME_RESET,  /* tunnel */

    /* From the host. */
    FRAME_ORDER, /* whether this is its last piece; see order.h */
    FRAME_START,
    FRAME_ANSWER,
    FRAME_INPUT,  /* wire_input; bytes, or none at the end */
    FRAME_FLOW,   /* 1 or 2; uint32_t wire_flow */
    FRAME_RESIZE, /* -; struct winsize */
    FRAME_SIGNAL, /* as runner/signals.h writes it */

    /* Only with a guest that is apart from the host; see runner/pod/. */
    FRAME_FILE,  /* to it: st_mode, or 0 after the last; a path. FRAME_WRITE brings the bytes */
    FRAME_PLACE, /* from it: -; JSON */
    FRAME_TYPES,
};

enum wire_input {
    INPUT_PIPE,
    INPUT_KEYS,
    WIRE_INPUTS,
};

enum wire_flow {
    FLOW_OPEN,
    FLOW_PAUSED,
    FLOW_CLOSED,
};

struct wire_content {
    struct hash sha256;
    uint64_t size;
    uint32_t kept;
    uint32_t redacted;
};

/* The start of the recorder's key for a system file. */
struct wire_file {
    int64_t inode, size, mtime_ns, ctime_ns;
};

_Static_assert(sizeof(struct wire_content) == 48 && sizeof(struct wire_file) == 32, "no padding");

struct frame {
    uint32_t type;
    uint32_t id;
    struct span body;
};

#define WIRE_BODY(lvalue) span_from(&(lvalue), sizeof(lvalue))
#define WIRE_EMPTY span_from("", 0)

void wire_add(struct buf *out, enum frame_type type, uint32_t id, struct span body);
/* Takes a frame off `rest`: 1; 0 if it is not all there yet; -EBADMSG if it cannot be one. */
int wire_take(struct span *rest, struct frame *out);
/* Copies a body that must have exactly this size. */
bool wire_read(const struct frame *f, void *out, size_t size);

/*
 * Appends an event's body: int64_t time; uint32_t kind, result, process, pid and count; then for
 * each field its uint32_t number, and an int64_t value or a uint32_t length and the bytes.
 */
void wire_add_event(struct buf *out, const struct event *e);
/* False unless the event is well formed in every field. It borrows from `body`. */
bool wire_read_event(struct span body, struct event *out);

/* Removes the first `len` bytes. */
void wire_consume(struct buf *b, size_t len);
