/* getaddrinfo on a thread for each look-up: it alone follows nsswitch, and so a VPN's split DNS. */
#include "runner/gateway/lookup.h"

#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"

enum {
    MAX_THREADS = 1024, /* abandoned look-ups live on, so connections do not bound them */
    STACK_BYTES = 512 * 1024,
};

static atomic_int thread_count;

struct lookup {
    int answer_fd;
    char name[HOST_SIZE];
};

static void *resolve(void *lookup)
{
    static const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    AUTO(mem_drop) struct lookup *l = lookup;
    struct addrinfo *list = NULL;
    struct lookup_answer answer = { .failure = getaddrinfo(l->name, NULL, &hints, &list) };
    uint16_t port;

    for (struct addrinfo *a = list; a && answer.count < LOOKUP_MAX_ADDRESSES; a = a->ai_next)
        answer.count += ip_from_socket(a->ai_addr, &answer.addresses[answer.count], &port);
    if (list)
        freeaddrinfo(list);
    io_write_all(l->answer_fd, &answer, sizeof(answer));
    close(l->answer_fd);
    thread_count--;
    return NULL;
}

int lookup_start(const char *name)
{
    pthread_attr_t attributes;
    pthread_t thread;
    int ends[2];

    if (thread_count >= MAX_THREADS)
        return -EAGAIN;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    struct lookup *l = mem_alloc(sizeof(*l));

    l->answer_fd = ends[1];
    snprintf(l->name, sizeof(l->name), "%s", name);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    thread_count++;
    int errnum = pthread_create(&thread, &attributes, resolve, l);

    pthread_attr_destroy(&attributes);
    if (errnum == 0)
        return ends[0];
    thread_count--;
    free(l);
    close(ends[0]);
    close(ends[1]);
    return -errnum;
}
