/*
 * Once a second, charges each tenant for its boxes' files and for what they do outside its jobs,
 * and stops the boxes of one that is over a limit or disabled.
 */
#pragma once

#include "store/store.h"

struct box_meter;

int box_meter_start(struct store *store, struct box_meter **out, struct error *err);
void box_meter_free(struct box_meter *m); /* accepts NULL */
