/* Runs a step in a pod. What a pod cannot give a job is refused, and never run here instead. */
#include "base/mem.h"
#include "broker/worker.h"
#include "runner/pod/backend.h"
#include "store/json.h"

static const char *lack_of_pods(const struct policy *p)
{
    if (p->isolation == ISOLATION_MICROVM)
        return "a microVM";
    if (p->image)
        return "an image of the broker's store";
    return p->sensor == SENSOR_EBPF ? "the eBPF sensor" : NULL;
}

/* A pod has to have a size. */
static void bound(struct limit *limit, int64_t otherwise)
{
    if (!limit->asked || !limit->value)
        *limit = (struct limit){ (uint64_t)otherwise, true };
}

int work_run_in_pod(const struct work *w, struct run_request request, struct policy *policy,
                    struct error *err)
{
    const json_t *settings = json_object_get(w->order, "pods");
    struct pod_request pod = { .desk_fd = WORKER_DESK_FD,
                               .cancel_fd = w->cancel_fd,
                               .run = request.id,
                               .job = member_text(w->order, "id"),
                               .silence_ms = member_int(settings, "silence_ms") };
    bool is_check = strcmp(pod.run, pod.job) != 0;
    const char *lack = lack_of_pods(policy);
    struct run_outcome outcome;

    bound(&policy->limits[LIMIT_MEMORY], member_int(settings, "memory_bytes"));
    bound(&policy->limits[LIMIT_DISK], member_int(settings, "disk_bytes"));
    request.backend = &pod_backend;
    request.backend_context = &pod;
    if (lack)
        snprintf(pod.refusal, sizeof(pod.refusal),
                 "its policy asks for %s, which a pod does not have", lack);
    int rc = lack ? 0 : run_job(&request, &outcome, err);

    if (rc == -ECANCELED && !is_check)
        json_set_bytes(w->report, "status", span_of("cancelled"));
    if (pod.refusal[0]) {
        AUTO(mem_drop)
        char *reason = mem_printf("%s%s", is_check ? "its check did not run: " : "", pod.refusal);

        json_set_bytes(w->report, "reason", span_of(reason));
    }
    /* The reason says all there is to say of these. */
    return rc == -ECANCELED || rc == -EHOSTDOWN ? 0 : rc;
}
