/* What is done to a run as a whole: a shell, a replay, a comparison, the citation. */
#pragma once

#include "tui/ui.h"

/* `t` is the open run's tape, or that of the run selected in the list. False for other actions. */
bool commands_act(struct ui *ui, struct tape *t, enum action action);
bool commands_have(enum action action);
