/* The pod is a little larger than the job's limits, so that the worker can say which was hit. */
#include "broker/kubernetes/manifest.h"

#include <sys/param.h>

#include "base/clock.h"
#include "broker/runtime.h"
#include "runner/pod/worker.h"

#define SCRATCH "/scratch"
#define MIB (INT64_C(1) << 20)
#define SPARE_MEMORY_BYTES (256 * MIB) /* for the recorder */
#define SPARE_DISK_BYTES (256 * MIB)
#define LARGEST_BYTES (INT64_C(1) << 50)

enum {
    SPARE_S = 600, /* to bring the inputs in, and the last of the recording out */
    TERMINATION_S = 5,
    WORKER_ID = 7411,
};

/*
 * The worker is not root, and so has no capability even in a privileged container. That is asked
 * for only so that /proc is not masked and no seccomp profile applies: the sandbox needs both.
 */
static json_t *security_context(void)
{
    return json_pack("{sb sb si si sb}", "privileged", true, "runAsNonRoot", true, "runAsUser",
                     WORKER_ID, "runAsGroup", WORKER_ID, "readOnlyRootFilesystem", true);
}

static json_t *bytes_quantity(int64_t bytes)
{
    return json_sprintf("%jdMi", (intmax_t)((bytes + MIB - 1) / MIB));
}

static json_t *cpu_quantity(int64_t millicpus)
{
    return json_sprintf("%jdm", (intmax_t)millicpus);
}

static json_t *resources(const struct kubernetes_settings *s, const json_t *wish)
{
    int64_t millicpus = member_int(wish, "millicpus") ?: s->millicpus;
    int64_t memory = MIN(member_int(wish, "memory_bytes"), LARGEST_BYTES) + SPARE_MEMORY_BYTES;
    int64_t workspace = member_int(wish, "workspace_bytes");
    int64_t disk =
        MIN(member_int(wish, "disk_bytes"), LARGEST_BYTES) + workspace + SPARE_DISK_BYTES;

    return json_pack("{s{so so so} s{so so so}}", "limits", "cpu", cpu_quantity(millicpus),
                     "memory", bytes_quantity(memory), "ephemeral-storage", bytes_quantity(disk),
                     "requests", "cpu", cpu_quantity(MIN(s->request_millicpus, millicpus)),
                     "memory", bytes_quantity(MIN(s->request_memory_bytes ?: memory, memory)),
                     "ephemeral-storage", bytes_quantity(workspace + SPARE_DISK_BYTES));
}

static json_t *variable(const char *name, const char *value)
{
    return json_pack("{ss ss}", "name", name, "value", value);
}

static json_t *container(const struct kubernetes_settings *s, const json_t *wish,
                         const struct hash *token)
{
    char hex[HASH_HEX_SIZE];
    json_t *variables = json_pack("[oooo]", variable(POD_BROKER_VARIABLE, s->worker_address),
                                  variable(POD_RUN_VARIABLE, member_text(wish, "run")),
                                  variable(POD_TOKEN_VARIABLE, hex_encode(token, HASH_BYTES, hex)),
                                  variable("SANDTAPE_SCRATCH", SCRATCH));

    return json_pack("{ss ss ss s[ss] so so so s[{ss ss}] ss}", "name", "worker", "image", s->image,
                     "imagePullPolicy", s->pull_policy, "command", "sandtape", POD_COMMAND, "env",
                     variables, "resources", resources(s, wish), "securityContext",
                     security_context(), "volumeMounts", "name", "scratch", "mountPath", SCRATCH,
                     "terminationMessagePolicy", "FallbackToLogsOnError");
}

/* Only the name of the broker is ever resolved in a pod. */
static const char *dns_policy(const struct kubernetes_settings *s)
{
    const char *address = s->worker_address;

    return address[0] == '[' || !address[strspn(address, "0123456789.:")] ? "Default"
                                                                          : "ClusterFirst";
}

static json_t *pod_spec(const struct kubernetes_settings *s, const json_t *wish,
                        const struct hash *token)
{
    json_t *spec =
        json_pack("{ss ss sb sb si s[o] s[{ss s{}}]}", "restartPolicy", "Never", "dnsPolicy",
                  dns_policy(s), "automountServiceAccountToken", false, "enableServiceLinks", false,
                  "terminationGracePeriodSeconds", TERMINATION_S, "containers",
                  container(s, wish, token), "volumes", "name", "scratch", "emptyDir");

    if (s->runtime_class)
        json_object_set_new(spec, "runtimeClassName", json_string(s->runtime_class));
    return spec;
}

static json_t *labels(const char *store, const json_t *wish)
{
    return json_pack("{ss ss ss ss ss}", "app.kubernetes.io/name", "sandtape",
                     "app.kubernetes.io/component", "worker", LABEL_STORE, store, LABEL_JOB,
                     member_text(wish, "job"), LABEL_RUN, member_text(wish, "run"));
}

json_t *manifest_for(const struct kubernetes_settings *s, const char *store, const json_t *wish,
                     const struct hash *token)
{
    json_int_t deadline_s =
        MIN(s->start_timeout_ns / NS_PER_S + member_int(wish, "timeout_ms") / 1000 + SPARE_S,
            INT32_MAX);

    return json_pack(
        "{ss ss s{so so} s{si sI sI s{s{so} so}}}", "apiVersion", "batch/v1", "kind", "Job",
        "metadata", "name", json_sprintf(JOB_PREFIX "%s", member_text(wish, "run")), "labels",
        labels(store, wish), "spec", "backoffLimit", 0, "activeDeadlineSeconds", deadline_s,
        "ttlSecondsAfterFinished", (json_int_t)((s->ttl_ns + NS_PER_S - 1) / NS_PER_S), "template",
        "metadata", "labels", labels(store, wish), "spec", pod_spec(s, wish, token));
}
