/* The background process that keeps one box: its sandbox, recorder, gateway and tapes. */
#pragma once

#include "base/error.h"

#define BOX_KEEPER_COMMAND "keep-box"

enum {
    BOX_KEEPER_CLIENT_FD = 3 /* its first client, who started it */
};

/* Returns at once in the calling process, whose child goes on until the box stops. */
int box_keeper_main(const char *name, const char *scope, struct error *err);
