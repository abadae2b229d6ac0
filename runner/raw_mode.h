/* Raw mode on the caller's terminal, undone even if this process crashes. One terminal at a time.
 */
#pragma once

#include <stdbool.h>

/* With `keep_output`, newlines are still translated, for other programs that write there. */
void raw_mode_enter(int fd, bool keep_output);
/* Leaves alone modes that somebody else has set meanwhile. Does nothing unless entered. */
void raw_mode_leave(void);
bool raw_mode_active(void);
