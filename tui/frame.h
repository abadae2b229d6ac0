/* What surrounds a view: the title, the tabs, the banner, the scrubber and the bottom line. */
#pragma once

#include "tui/ui.h"

/* Draws everything, and shows it. */
void frame_draw(struct ui *ui);
/* The tab whose name is at a column of the tab bar; elsewhere, the one that is open. */
enum tab frame_tab_at(const struct ui *ui, int column);
