/* This process's signals, turned into bytes on a pipe while one run lasts. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum {
    SIGNAL_FROM_TERMINAL = 0x80 /* added to the signal's number */
};

/* Returns the pipe, which does not block. A signal that is ignored, as under nohup, stays so. */
int signals_catch(struct error *err);
void signals_release(void); /* harmless unless caught */

/* Stops this process, or its whole group, as Ctrl-Z would. Returns once it is continued. */
void signals_suspend(bool whole_group);
