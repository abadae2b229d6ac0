/* Makes up for what an overlay cannot do, above all for an ordinary user. */
#pragma once

#include "runner/namespace/scratch.h"
#include "runner/namespace/view.h"

/*
 * Before the layers are written: where a writable mount's source cannot be a lower layer, or when
 * `forced`, puts a private copy in its place. Adds a sentence to `notes` for each.
 */
int workspace_copy_sources(struct view *v, const struct scratch *scratch, bool forced,
                           struct strlist *notes, struct error *err);
/* After them: copies into the upper layer what an ordinary user's overlay would copy up wrongly. */
int workspace_copy_ahead(const struct view *v, const struct scratch *scratch, struct strlist *notes,
                         struct error *err);
