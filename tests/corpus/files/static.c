/* Prints what differs from run to run. With `crash` or `race`, it does that too. */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static _Atomic unsigned long order;

static void *race(void *number)
{
    for (int i = 0; i < 20000; i++) {
        order = order * 31 + (uintptr_t)number;
        if (i % 100 == 0)
            sched_yield();
    }
    return NULL;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t threads[4];
    struct timespec now;
    unsigned chance, given;

    if (getrandom(&chance, sizeof(chance), 0) < 0 || clock_gettime(CLOCK_REALTIME, &now) < 0)
        return 1;
    memcpy(&given, (const void *)getauxval(AT_RANDOM), sizeof(given));
    printf("%x %x %ld.%09ld %d %p\n", chance, given, time(NULL), now.tv_nsec, getpid(),
           (void *)&now);
    if (strcmp(mode, "crash") == 0) {
        for (unsigned step = 0; step <= chance % 10; step++)
            printf("step %u\n", step);
        fflush(stdout);
        *(volatile char *)(uintptr_t)(chance % 4096) = 0;
    }
    if (strcmp(mode, "race") == 0) {
        for (uintptr_t i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, race, (void *)i);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
        printf("%lx\n", order);
    }
    return 0;
}
