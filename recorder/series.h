/*
 * Recording one long job as a series of records that each stand alone. At a cut the recorder ends
 * one record as it would a run, and starts the next knowing nothing of the files: "original" then
 * means "as at the cut". The job's first process only starts the others, and is not recorded.
 */
#pragma once

#include "recorder/recorder.h"
#include "store/tree.h"

enum {
    SERIES_UNCHANGED = -EALREADY
};

/* How the files at the last cut differ from those at the job's start. */
struct recorder_series {
    /* An O_PATH descriptor of a stand-in for the name, a negative errno, or SERIES_UNCHANGED. */
    int (*open)(void *context, struct span path);
    /* Appends the paths of all that the folder held; false if it was as at the start. */
    bool (*list)(void *context, struct span folder, struct strlist *paths);
    void *context;
};

/*
 * Stop the job's processes first. Keeps the last versions and makes the closing check; from then
 * until recorder_cut_end, nothing is recorded and the recorder may not be synced.
 */
void recorder_cut_begin(struct recorder *r);
void recorder_cut_end(struct recorder *r);
/* What the events since the last cut say of the files. Valid within a cut, or once finished. */
const struct tree *recorder_tree(const struct recorder *r);
