/* Reads a BPF ring buffer: a consumer page, a producer page, then the data twice over. */
#include "recorder/ring.h"

#include <linux/bpf.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/mem.h"
#include "bpf/wire.h"

enum {
    MAX_RECORD_BYTES = 32768,
    STEP_BYTES = 256 << 10,
    WINDOW_BYTES = STEP_BYTES + MAX_RECORD_BYTES,
};

static void *map_part(const struct ring *ring, size_t offset, size_t size, int rights)
{
    void *part = mmap(NULL, size, rights, MAP_SHARED, ring->map_fd, (off_t)offset);

    if (part == MAP_FAILED)
        return NULL;
    madvise(part, size, MADV_DONTFORK);
    return part;
}

static void unmap_part(const void *part, size_t size)
{
    if (part)
        munmap((void *)part, size);
}

int ring_map(struct ring *ring, int map_fd, size_t size, struct error *err)
{
    *ring = (struct ring){ .size = size, .map_fd = map_fd };
    ring->consumer = map_part(ring, 0, WIRE_PAGE, PROT_READ | PROT_WRITE);
    ring->producer = map_part(ring, WIRE_PAGE, WIRE_PAGE, PROT_READ);
    if (ring->consumer && ring->producer)
        return 0;
    int rc = error_set(err, errno, "map the sensor's ring");

    ring_unmap(ring);
    return rc;
}

void ring_unmap(struct ring *ring)
{
    unmap_part(ring->consumer, WIRE_PAGE);
    unmap_part(ring->producer, WIRE_PAGE);
    unmap_part(ring->window, WINDOW_BYTES);
    *ring = (struct ring){ 0 };
}

static const char *look_at(struct ring *ring, uint64_t position)
{
    uint64_t start = position - position % STEP_BYTES;

    if (!ring->window || ring->window_start != start) {
        unmap_part(ring->window, WINDOW_BYTES);
        ring->window = mem_checked(
            map_part(ring, 2 * WIRE_PAGE + start % ring->size, WINDOW_BYTES, PROT_READ));
        ring->window_start = start;
    }
    return ring->window + (position - start);
}

uint64_t ring_end(const struct ring *ring)
{
    return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

uint64_t ring_waiting_bytes(const struct ring *ring)
{
    uint64_t start = __atomic_load_n(ring->consumer, __ATOMIC_ACQUIRE);

    return ring_end(ring) - start;
}

bool ring_peek(struct ring *ring, uint64_t end, struct span *record)
{
    if (*ring->consumer >= end)
        return false;
    const char *at = look_at(ring, *ring->consumer);
    uint32_t len;

    /* Its producer is still copying it, in a program that cannot block. */
    while ((len = __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE)) & BPF_RINGBUF_BUSY_BIT)
        sched_yield();
    *record = span_from(at + BPF_RINGBUF_HDR_SZ, len);
    return true;
}

void ring_advance(struct ring *ring, struct span record)
{
    uint64_t next = *ring->consumer + roundup(BPF_RINGBUF_HDR_SZ + record.len, 8);

    __atomic_store_n(ring->consumer, next, __ATOMIC_RELEASE);
}

void ring_discard_all(struct ring *ring)
{
    __atomic_store_n(ring->consumer, ring_end(ring), __ATOMIC_RELEASE);
}
