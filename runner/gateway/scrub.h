/* Takes secrets out of a body as it streams past, through gzip and across WebSocket frames. */
#pragma once

#include "recorder/replace.h"

enum scrub_format {
    SCRUB_PLAIN,
    SCRUB_DEFLATED, /* gzip or zlib in, plain bytes out */
    SCRUB_FRAMES,   /* WebSocket frames in, the same frames out with their masks zeroed */
};

struct scrubber;

/* With a NULL `secrets` nothing is replaced. */
struct scrubber *scrubber_new(const struct replacer *secrets, enum scrub_format format,
                              replace_output_fn *output, void *context);
void scrubber_free(struct scrubber *s); /* accepts NULL; drops what was held back */

/* Each gives false when compressed input is damaged or cut short. */
bool scrubber_write(struct scrubber *s, struct span bytes);
bool scrubber_end(struct scrubber *s);
