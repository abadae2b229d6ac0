/* Makes real files from a tape's nodes, never through a symbolic link. For checkout and apply. */
#pragma once

#include "store/tape.h"
#include "store/tree.h"

/* Opens the folder that holds the relative `path`, as O_PATH, and points `name` at its last name.
 */
int place_open_parent(int root_fd, const char *path, const char **name);
/* Makes the missing folders of a relative path, all but its last name. */
int place_make_parents(int root_fd, const char *path);
/* Gives the file at `from` the further name `to`. */
int place_link(int root_fd, const char *from, int folder_fd, const char *to);
/* Changes a folder's mode, and leaves it the set-group-ID bit that it inherited, if any. */
int place_set_folder_mode(int root_fd, const char *path, uint32_t mode);

/* Files, folders, symbolic links and named pipes: no devices and no sockets. */
bool place_can_make(const struct tree_node *node);
/* Its permission bits, without set-ID bits. */
uint32_t place_mode(const struct tree_node *node);
struct timespec place_time(int64_t ns);
/* Gives an open file the node's mode and time. */
int place_finish(int fd, const struct tree_node *node);

/*
 * Makes anything but a folder, under a name that is free. A file's content comes from `source_fd`,
 * or from the tape if that is -1. On failure the name stays free; -ESTALE means that the source
 * does not hold the node's content.
 */
int place_node(struct tape *t, int folder_fd, const char *name, const struct tree_node *node,
               int source_fd, struct error *err);
/*
 * Whether the open regular file holds the node's content. Where the tape has no true hash, as for
 * a file with a declared secret in it, the size and modification time decide.
 */
bool place_holds(int fd, const struct tree_node *node);
/* Opens a regular file for reading, and anything else not at all: -EINVAL. */
int place_open_file(int root_fd, const char *path);
