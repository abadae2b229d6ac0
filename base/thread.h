/* Threads that leave the process's signals to the main one. */
#pragma once

#include <pthread.h>

/* As pthread_create, with all signals but SIGSEGV blocked in the new thread. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
