/* The user who asked for this command. store.h declares the calls that lend that user's rights. */
#pragma once

#include "store/store.h"

/* Fails under sudo if the invoking user's rights cannot be taken. The caller frees the texts. */
int owner_find(struct store_owner *owner, struct error *err);
