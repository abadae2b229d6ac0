/*
 * A box's files as they were at its last cut, as far as they differ from what a fresh sandbox
 * shows. The recorder takes its originals from here, a restart its files, and a snapshot its
 * content.
 *
 * In its folder, each changed name has a stand-in, named by a number and never changed, with the
 * name's type, mode, time and content. `index` lists "NUMBER PATH", each ended by a NUL, folders
 * before what they hold; the number 0 is a deletion.
 */
#pragma once

#include "recorder/series.h"

struct layer;

/* Takes `folder_fd`. A folder without an index is an empty layer. */
int layer_open(int folder_fd, struct layer **out, struct error *err);
void layer_free(struct layer *l); /* accepts NULL */

/* For the recorder, once layer_restore has been called. */
const struct recorder_series *layer_series(struct layer *l);

/* Writes the files into a sandbox whose job has not started. `target` must outlive its use here. */
int layer_restore(struct layer *l, const struct recorder_target *target, struct error *err);
/* With the job stopped: takes in what has changed. `changes` is the recorder's tree. */
int layer_save(struct layer *l, const struct tree *changes, struct error *err);

/* Fills the empty folder `to_fd` with the same layer, sharing the content. */
int layer_copy(struct layer *l, int to_fd, struct error *err);
uint64_t layer_bytes(const struct layer *l);
