/* A policy file's bytes, made into plain text. */
#pragma once

#include "base/buf.h"

enum {
    POLICY_MAX_BYTES = 1024 * 1024
};

/* Undoes what editors add: UTF-16, byte order marks, other line ends and no-break spaces. */
int policy_text_tidy(struct span text, struct buf *out, struct error *err);
