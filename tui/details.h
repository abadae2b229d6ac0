/* All that there is to say of one event, as lines of a document. */
#pragma once

#include "tui/ui.h"

/* What matters most, for the pane beside a list. */
void details_preview(struct buf *out, struct run *r, uint32_t seq);
void details_title(struct buf *out, struct run *r, uint32_t seq);
/* Opens the event in the pager, or a file's event among that file's versions. */
void details_open(struct ui *ui, uint32_t seq);
/* The frames of a process that crashed; nothing for any other. */
void details_backtrace(struct buf *out, struct run *r, uint32_t process);
