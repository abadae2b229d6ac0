/* Spares a pod from sending the files of its image that the broker's store has already. */
#pragma once

#include "runner/microvm/uplink.h"

/* Gives the uplink's sink a cache that lasts as long as the process. */
void system_files_recall_by_hash(struct uplink *u);
