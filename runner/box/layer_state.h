/* What the files behind layer.h share. */
#pragma once

#include "base/map.h"
#include "recorder/jobfs.h"
#include "runner/box/layer.h"

enum {
    LAYER_MAX_DEPTH = 1024
};

/* Enough of a live file's status to notice a change. */
struct layer_stamp {
    int64_t inode, mode, size, mtime_ns, ctime_ns, links;
};

/* With neither a number nor `deleted`, it only leads to what is below it. */
struct layer_node {
    uint64_t number;
    bool deleted;
    bool visited; /* by the save at hand */
    struct layer_stamp stamp;
    struct map children; /* by name */
};

struct layer {
    int fd;
    struct layer_node root;
    uint64_t last_number, bytes;
    struct jobfs jobfs; /* of the sandbox as it started */
    struct recorder_series series;
};

struct layer_name {
    char text[24];
};

/* A visitor's negative result ends the walk. Each folder comes before what it holds. */
typedef int layer_visit_fn(void *context, const char *path, struct layer_node *node);

struct layer_name layer_name(uint64_t number);
struct layer_stamp layer_stamp(const struct stat *st);
struct layer_node *layer_child(struct layer_node *parent, struct span name); /* makes it */
struct layer_node *layer_reach(struct layer *l, struct span path);           /* likewise */
void layer_node_free(void *node);
/* `leave` may be NULL. */
int layer_walk(struct layer *l, layer_visit_fn *enter, layer_visit_fn *leave, void *context);
int layer_write_index(struct layer *l, int folder_fd);

/* Turns an O_PATH descriptor into a new one for layer_clone. */
int layer_open_source(int path_fd, const struct stat *st);
/* Makes `name` like the file behind `from_fd`, but for its mode and time. */
int layer_clone(int from_fd, const struct stat *st, int dir_fd, const char *name);
int layer_set_attributes(int dir_fd, const char *name, const struct stat *st);
/* Only root's own store can; in any other, all that a box saved is the job's user's. */
void layer_keep_owner(int dir_fd, const char *name, const struct stat *st);
