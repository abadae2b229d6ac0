/*
 * The layers of the job's overlays. For mount number N, the stage (a tmpfs) holds the additions
 * in tN and the masks in mN, and the scratch folder holds uN and wN, the overlay's upper and work
 * folders. Empty places share one overlay, named x, and are its folders N.
 */
#pragma once

#include "runner/namespace/view.h"

#define LAYER_NAME_SIZE 24

/* Gives `name`. Safe in a forked child. */
const char *layers_name(char name[LAYER_NAME_SIZE], char layer, const struct view *v, size_t mount);
int layers_fill_stage(const struct view *v, int stage_fd, struct error *err);
int layers_fill_scratch(const struct view *v, int scratch_fd, struct error *err);
