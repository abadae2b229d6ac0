/* A job's terminal at any event. Seeking is done in slices, so that a viewer stays responsive. */
#pragma once

#include "replay/screen.h"
#include "store/tape.h"

struct playback;

/* `t` must outlive it. */
struct playback *playback_new(struct tape *t);
void playback_free(struct playback *p);

/* Offer each event of the tape once, in order. */
void playback_note(struct playback *p, const struct event *e);
/* The size of the screen for a run that had no terminal. */
void playback_fit(struct playback *p, int rows, int columns);

/* Works towards the screen just after `seq` until a CLOCK_MONOTONIC time; true once it is there. */
bool playback_seek(struct playback *p, uint64_t seq, int64_t deadline_ns);
/* The screen that the last finished seek gave, or a later one. Valid until the next seek. */
const struct screen *playback_screen(const struct playback *p);
/* Whether that screen was built from only the latest part of a long output. */
bool playback_is_partial(const struct playback *p);

/* The first event after `seq`, or the last one before it, that changes the screen; 0 for none. */
uint64_t playback_after(const struct playback *p, uint64_t seq);
uint64_t playback_before(const struct playback *p, uint64_t seq);
