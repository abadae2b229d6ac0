/* Reads a BPF ring buffer: a consumer page, a producer page, then the data, mapped to wrap round.
 */
#include "recorder/ring.h"

#include <linux/bpf.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "bpf/wire.h"

enum {
    MAX_RECORD_BYTES = 32768,
};

static size_t mapped_bytes(size_t size)
{
    return WIRE_PAGE + size + MIN(size, MAX_RECORD_BYTES);
}

int ring_map(struct ring *ring, int map_fd, size_t size, struct error *err)
{
    void *consumer = mmap(NULL, WIRE_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);

    if (consumer == MAP_FAILED)
        return error_set(err, errno, "map the sensor's ring");
    char *rest = mmap(NULL, mapped_bytes(size), PROT_READ, MAP_SHARED, map_fd, WIRE_PAGE);

    if (rest == MAP_FAILED) {
        int rc = error_set(err, errno, "map the sensor's ring");

        munmap(consumer, WIRE_PAGE);
        return rc;
    }
    madvise(consumer, WIRE_PAGE, MADV_DONTFORK);
    madvise(rest, mapped_bytes(size), MADV_DONTFORK);
    *ring = (struct ring){ consumer, (const uint64_t *)rest, rest + WIRE_PAGE, size };
    return 0;
}

void ring_unmap(struct ring *ring)
{
    if (!ring->consumer)
        return;
    munmap(ring->consumer, WIRE_PAGE);
    munmap((void *)ring->producer, mapped_bytes(ring->size));
    *ring = (struct ring){ 0 };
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

bool ring_peek(const struct ring *ring, uint64_t end, struct span *record)
{
    if (*ring->consumer >= end)
        return false;
    const char *at = ring->data + (*ring->consumer & (ring->size - 1));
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
