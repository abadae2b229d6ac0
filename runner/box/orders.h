/* What the keeper of a box and the helper in it say to each other, one packet at a time. */
#pragma once

#include <stdint.h>

enum {
    ORDERS_FD = 1, /* the helper's end of the socket */
    /* With an order to start: the words, then standard input, output and error. */
    ORDER_FDS = 4,
};

enum order_kind {
    /* The words are the arguments and then the environment, each ended by a NUL. */
    ORDER_EXEC,
    ORDER_UNPACK, /* a parcel from standard input, at the first word; the second is its name */
    ORDER_PACK,   /* the first word, to standard output */
    ORDER_SIGNAL, /* for the process group of the command */
};

struct order {
    int32_t kind;
    int32_t value; /* the count of arguments, or the signal */
};

enum answer_kind {
    ANSWER_READY,   /* the helper's process ID */
    ANSWER_STARTED, /* 0, or the errno of the fork */
    ANSWER_ENDED,   /* a wait status */
};

struct order_answer {
    int32_t kind;
    int32_t value;
};
