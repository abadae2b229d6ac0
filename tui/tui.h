/* The terminal interface, as the commands start it. */
#pragma once

#include <stdint.h>

#include "store/store.h"

struct tui_play {
    double speed;
    int64_t idle_ns; /* longer pauses are cut to this; 0 keeps them */
    uint32_t from_seq;
    bool paused;
};

#define TUI_PLAY_DEFAULTS \
    { \
        .speed = 1, .idle_ns = INT64_C(2000000000) \
    }
#define TUI_MIN_SPEED (1.0 / 16)
#define TUI_MAX_SPEED 1024.0

bool tui_has_terminal(void);

/*
 * Each returns when the viewer quits, with the terminal as it was. If a signal ends the session,
 * or background work cannot be stopped at once, the process ends instead.
 */
int tui_browse(struct store *store, const char *run /* or NULL */, struct error *err);
int tui_play(struct store *store, const char *run, const struct tui_play *options,
             struct error *err);
