/* Turns keys and clicks into actions, and does those that the view in front leaves. */
#pragma once

#include "tui/display.h"
#include "tui/ui.h"

void control_input(struct ui *ui, struct input input);
/* Tries a jump again that was waiting for the index or the search. */
void control_resume(struct ui *ui);
