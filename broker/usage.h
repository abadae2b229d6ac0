/* What a run has used so far, sealed or not. */
#pragma once

#include "store/tape.h"

/* Of an unsealed run, by its latest sample; that costs no more than its last seconds' events. */
int64_t usage_cpu_ms(struct tape *t);
