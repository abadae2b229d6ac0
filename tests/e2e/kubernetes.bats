#!/usr/bin/env bats
# Jobs in pods: what stays the same, and what the cluster can do to them.

load kubernetes

@test "a job runs in a pod with its inputs, is checked in another, and its tape replays here" {
    runtime checked --check 'cmp outputs/sub/copy inputs/sub/data && echo fine'
    serve_cluster 'runtime-class = kata'
    head -c 1500000 /dev/urandom >data
    input=$(upload sub/data @data)
    id=$(submit 'cp sub/data sub/copy; date +%N; echo oops >&2' "runtime: \"checked\", input_ids: [\"$input\"]")
    result "$id" >job
    same "$(jq -c '[.status, .reason, .exit_code, .complete, .replayable, .stderr, .check.verdict, .check.stdout]' job)" \
        '["exited",null,0,true,true,"oops\n","passed","fine\n"]'
    api "/jobs/$id/artifacts/sub/copy" | cmp - data
    sandtape verify --all
    sandtape replay "$(jq -r .citation job)"
    same "$(sandtape show "$id" --json | jq -c '[.principal, .start_details.pod.job, .start_details.pod.runtime_class]')" \
        "[\"acme/alice\",\"sandtape-$id\",\"kata\"]"

    check=$(jq -r .check.id job)
    for run in "$id" "$check"; do
        same "$(jq -c '.spec | [.backoffLimit, .activeDeadlineSeconds > 0, .ttlSecondsAfterFinished,
            (.template.spec | .restartPolicy, .automountServiceAccountToken, .runtimeClassName,
             .containers[0].resources.limits.memory)]' "$run.json")" '[0,true,600,"Never",false,"kata","1280Mi"]'
        run ! grep -rqa "$(token_of "$run")" "$SANDTAPE_HOME" log
    done
    [[ $(token_of "$id") != "$(token_of "$check")" ]]
    eventually has_jobs
}
