/*
 * The reading side of a BPF ring buffer. libbpf's reader runs until the ring is empty, which a
 * busy job never lets happen; this one stops at a position taken beforehand.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/span.h"

/* A zeroed ring is unmapped. */
struct ring {
    uint64_t *consumer;
    const uint64_t *producer;
    const char *window; /* onto the data: to map all of it would cost each run milliseconds */
    uint64_t window_start;
    size_t size;
    int map_fd; /* the caller's */
};

int ring_map(struct ring *ring, int map_fd, size_t size, struct error *err);
void ring_unmap(struct ring *ring);

uint64_t ring_end(const struct ring *ring);
/* Any thread may ask. */
uint64_t ring_waiting_bytes(const struct ring *ring);

/* The next record before `end`, valid until ring_advance; false when there is none. */
bool ring_peek(struct ring *ring, uint64_t end, struct span *record);
void ring_advance(struct ring *ring, struct span record);
void ring_discard_all(struct ring *ring);
