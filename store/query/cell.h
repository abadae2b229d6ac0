/* Values as the cells of a table, in SQL and in CSV. */
#pragma once

#include "base/buf.h"
#include "store/event.h"

bool cell_is_number(enum event_field field);
/* Appends a value that is no number: text as it is, a hash in hex, a list as masked JSON. */
void cell_text(struct buf *out, const struct event_value *value);

/*
 * Appends untrusted text as a CSV field. Control characters are escaped, and an apostrophe goes in
 * front of what a spreadsheet would take for a formula.
 */
void cell_csv(struct buf *out, struct span text);
