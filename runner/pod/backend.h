/*
 * The broker's side of a run in a pod. The pod is a guest, and as little trusted: the gateway, the
 * secrets, the tape and the key stay here.
 *
 * Whoever makes pods gets a letter on the desk, with `run`, `job`, `timeout_ms`, `memory_bytes`,
 * `disk_bytes`, `workspace_bytes`, `millicpus` and a socket. It removes the pod when that socket
 * closes, and until then sends on it:
 *     {pod}                    facts to seal, with the port, once a worker has claimed the run
 *     {fault, out_of_memory}   a phrase for the tenant, once the pod has failed
 */
#pragma once

#include "runner/backend.h"

/* The `backend_context` of a run. */
struct pod_request {
    int desk_fd;
    int cancel_fd; /* as the run's; `open` then fails with -ECANCELED */
    const char *run, *job;
    int64_t silence_ms;
    char refusal[256]; /* for the tenant, if `open` fails; with -EHOSTDOWN it is the whole error */
};

extern const struct backend_ops pod_backend;
