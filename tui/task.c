/* See task.h. */
#include "tui/task.h"

#include <malloc.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"

enum {
    PATIENCE_MS = 12,
};

struct task {
    const struct task_ops *ops;
    void *state;
    struct store *store;
    char *path;
    struct error err;
    int rc;
    /* Under the lock. */
    struct tape *tape;
    bool ended, abandoned;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_ended = PTHREAD_COND_INITIALIZER;
static _Atomic unsigned running, endings;

static void destroy(struct task *task)
{
    if (task->ops->release)
        task->ops->release(task->state);
    free(task->state);
    free(task->path);
    free(task);
}

/* Shows the tape to task_free, or hides it again. Returns whether the work is still wanted. */
static bool publish(struct task *task, struct tape *tape)
{
    pthread_mutex_lock(&lock);
    bool wanted = !task->abandoned;

    task->tape = tape;
    pthread_mutex_unlock(&lock);
    return wanted;
}

static void end(struct task *task)
{
    pthread_mutex_lock(&lock);
    bool abandoned = task->abandoned;

    task->ended = true;
    endings++;
    pthread_cond_broadcast(&one_ended);
    pthread_mutex_unlock(&lock);
    if (abandoned)
        destroy(task);
    malloc_trim(0); /* what the work needed is not kept for the next */
    running--;
}

static void *work(void *argument)
{
    struct task *task = argument;
    struct tape *tape = NULL;

    task->rc = task->path ? tape_open(task->store, task->path, &tape, &task->err) : 0;
    if (task->rc == 0) {
        if (publish(task, tape))
            task->rc = task->ops->run(task->state, tape, &task->err);
        publish(task, NULL);
        tape_drop(&tape);
    }
    end(task);
    return NULL;
}

static void wait_briefly(const struct task *task)
{
    int64_t until_ns = clock_monotonic_ns() + PATIENCE_MS * NS_PER_MS;
    struct timespec until = { until_ns / NS_PER_S, until_ns % NS_PER_S };

    pthread_mutex_lock(&lock);
    while (!task->ended && pthread_cond_clockwait(&one_ended, &lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    pthread_mutex_unlock(&lock);
}

struct task *task_start(struct store *store, const char *run, const struct task_ops *ops,
                        void *state)
{
    struct task *task = mem_alloc(sizeof(*task));
    pthread_t thread;

    *task = (struct task){
        .ops = ops, .state = state, .store = store, .path = run ? mem_strdup(run) : NULL
    };
    running++;
    int rc = thread_start(&thread, work, task);

    if (rc == 0) {
        pthread_detach(thread);
        wait_briefly(task);
    } else {
        task->rc = error_set(&task->err, rc, "start a thread");
        task->ended = true;
        running--;
    }
    return task;
}

void *task_result(struct task *task, const char **failure)
{
    pthread_mutex_lock(&lock);
    bool ended = task->ended;

    pthread_mutex_unlock(&lock);
    *failure = ended && task->rc < 0 ? task->err.text : NULL;
    return ended ? task->state : NULL;
}

void task_free(struct task *task)
{
    if (!task)
        return;
    pthread_mutex_lock(&lock);
    bool ended = task->ended;

    task->abandoned = true;
    if (task->tape)
        tape_interrupt(task->tape);
    pthread_mutex_unlock(&lock);
    if (ended)
        destroy(task);
}

bool task_any_running(void)
{
    return running > 0;
}

unsigned task_endings(void)
{
    return endings;
}
