/* The first cause that applies is given: a pod that is evicted is also killed, and also fails. */
#include "broker/kubernetes/trouble.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/span.h"
#include "broker/kubernetes/client.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* `source` has a `reason`, which is one word, and a `message`. */
static struct trouble because(bool final, const char *phrase, const json_t *source)
{
    const char *reason = text_at(source, "reason");
    int len = (int)MIN(strspn(reason, LETTERS), 60);
    struct trouble t = { .final = final, .detail = text_at(source, "message") };

    snprintf(t.phrase, sizeof(t.phrase), len ? "%s (%.*s)" : "%s", phrase, len, reason);
    return t;
}

static bool is(const json_t *object, const char *path, const char *text)
{
    return strcmp(text_at(object, path), text) == 0;
}

static const json_t *condition(const json_t *object, const char *type, const char *status)
{
    const json_t *item;
    size_t index;

    json_array_foreach(object_at(object, "status.conditions"), index, item)
    {
        if (is(item, "type", type) && is(item, "status", status))
            return item;
    }
    return NULL;
}

static struct trouble of_waiting(const json_t *waiting)
{
    static const struct {
        const char *reason, *phrase;
        bool final;
    } known[] = {
        { "ContainerCreating", "its pod was still being created", false },
        { "ErrImagePull", "the worker's image could not be pulled", false },
        { "ImagePullBackOff", "the worker's image could not be pulled", false },
        { "ErrImageNeverPull", "the worker's image is not on the node", true },
        { "InvalidImageName", "the name of the worker's image is malformed", true },
        { "CreateContainerConfigError", "its container could not be created", true },
    };

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (is(waiting, "reason", known[i].reason))
            return because(known[i].final, known[i].phrase, waiting);
    return because(false, "its container could not be created", waiting);
}

static struct trouble of_ended(const json_t *ended)
{
    char phrase[80];

    if (is(ended, "reason", "StartError") || is(ended, "reason", "ContainerCannotRun"))
        return because(true, "its worker could not be started", ended);
    snprintf(phrase, sizeof(phrase), "its worker ended with status %d",
             (int)json_integer_value(object_at(ended, "exitCode")));
    struct trouble t = because(true, phrase, NULL);

    t.detail = text_at(ended, "message");
    return t;
}

static struct trouble of_eviction(const json_t *source)
{
    struct trouble t = because(true, "its pod was evicted", source);

    t.evicted = true;
    return t;
}

struct trouble trouble_of(const json_t *job, const json_t *pod)
{
    const json_t *status = object_at(pod, "status");
    const json_t *ended = object_at(status, "containerStatuses.0.state.terminated");
    const json_t *waiting = object_at(status, "containerStatuses.0.state.waiting");
    const json_t *failed =
        condition(job, "Failed", "True") ?: condition(job, "FailureTarget", "True");
    const json_t *found;

    if (is(status, "reason", "Evicted"))
        return of_eviction(status);
    if ((found = condition(pod, "DisruptionTarget", "True")))
        return of_eviction(found);
    if (is(failed, "reason", "DeadlineExceeded"))
        return because(true, "its Job passed its deadline", failed);
    if (is(ended, "reason", "OOMKilled"))
        return (struct trouble){ true, true, false, "its pod ran out of memory (OOMKilled)", "" };
    if (*text_at(pod, "metadata.deletionTimestamp"))
        return because(true, "its pod was deleted", NULL);
    if (is(status, "phase", "Failed") && (*text_at(status, "reason") || !ended))
        return because(true, "its node refused or ended its pod", status);
    if (ended)
        return of_ended(ended);
    if (waiting)
        return of_waiting(waiting);
    if ((found = condition(pod, "PodScheduled", "False")))
        return because(false, "no node could take its pod", found);
    /* With a pod, its own status follows and says more. */
    if (failed && !pod)
        return because(true, "its Job failed", failed);
    return (struct trouble){ .detail = "" };
}
