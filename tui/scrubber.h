/* The run from start to end: how busy it was, its failures and denials, and the time cursor. */
#pragma once

#include "tui/draw.h"
#include "tui/run.h"

enum {
    SCRUBBER_ROWS = 2,
    SCRUBBER_LEGEND_COLUMNS = 20,
};

/* The part of an area that stands for time. Charts use it too, so that they line up. */
static inline struct rect scrubber_track(struct rect area)
{
    return (struct rect){ area.top, area.left + 1, area.rows,
                          area.columns - 1 - SCRUBBER_LEGEND_COLUMNS };
}

/* A bar of 0 to 8 eighths of a row. */
const char *scrubber_bar(int eighths);

void scrubber_draw(const struct run *r, struct rect area);
void scrubber_click(struct run *r, struct rect area, int column);
/* Moves to the nearest column on that side that has an event. */
void scrubber_step(struct run *r, struct rect area, int direction);
