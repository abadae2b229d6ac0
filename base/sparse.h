/* Copies a file's content, sharing its blocks where the file system can, and keeping its holes. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * `to_fd` is an empty file, and ends up `size` long. What is really copied is taken off
 * `room_bytes`, if that is given: -ENOSPC when it does not suffice.
 */
int sparse_copy(int from_fd, int to_fd, off_t size, uint64_t *room_bytes);
