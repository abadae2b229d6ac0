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

@test "output streams live, and cancelling ends a job or its wait and deletes its Job" {
    serve_cluster
    id=$(submit 'echo began; exec sleep 300')
    api "/jobs/$id/events" -N >stream 3>&- &
    follower=$!
    eventually grep -q '"text":"began' stream
    pods '"hold"'
    waiter=$(held)
    same "$(api "/jobs/$waiter/cancel?wait=50" -X POST | jq -c '[.status, .reason, .citation]')" \
        '["cancelled","cancelled by acme/alice",null]'
    eventually has_jobs "$id"
    same "$(api "/jobs/$id/cancel?wait=50" -X POST | jq -c '[.status, .reason, .complete]')" \
        '["cancelled","cancelled by acme/alice",true]'
    wait "$follower"
    eventually has_jobs
}

@test "a policy's limits size the pod and hold the job, as do a tenant's quotas" {
    printf '%s\n' '[limits]' 'memory = 64M' 'cpus = 0.5' 'disk = 1G' 'timeout = 1s' \
        '[paths]' 'hide = /etc/debian_version' >small.ini
    sandtape runtime add small --file job.sh --policy small.ini --grant acme -- sh job.sh
    sandtape tenant set rival --cpu-budget 100ms
    serve_cluster
    spinner=$(TOKEN=$RIVAL submit 'while :; do :; done')
    id=$(submit 'exec sleep 300' 'runtime: "small"')
    same "$(result "$id" '[.status, .complete]')" '["timeout",true]'
    same "$(jq -c '.spec.template.spec.containers[0].resources.limits | [.cpu, .memory]' "$id.json")" \
        '["500m","320Mi"]'
    same "$(sandtape show "$id" --json | jq -c '.start_details | [.limits.cpus, .limits.memory.value, any(.sandbox.hidden[]; . == "/etc/debian_version")]')" \
        '[{"value":500,"enforced_by":"pod"},67108864,true]'
    same "$(TOKEN=$RIVAL ending "$spinner")" "cancelled: its tenant's CPU budget ran out"
}

@test "what a pod cannot have or do is refused, and nothing runs beside the broker" {
    runtime boxed --boxes
    printf '%s\n' '[sandbox]' 'isolation = microvm' >vm.ini
    sandtape runtime add vm --file job.sh --policy vm.ini --grant acme -- sh job.sh
    serve_cluster
    refused 403 forbidden /boxes -d '{"name": "b", "runtime": "boxed"}'
    contains "$(jq -r .detail body)" 'keeps no boxes'
    same "$(ending "$(submit true 'runtime: "vm"')")" \
        'failed: its policy asks for a microVM, which a pod does not have'
    run ! grep POST requests

    cluster set '{"scratch": "/missing"}'
    head -c 12000000 /dev/zero >large
    same "$(ending "$(submit true "input_ids: [\"$(upload large @large)\"]")")" \
        "failed: its worker could not set the job up; the broker's log has the cause"
    grep -q 'make scratch space' log
    same "$(sandtape ls --json)" ''
}

@test "a pod that is evicted, killed for memory, deleted or lost leaves a sealed tape that says so" {
    serve_cluster 'silence = 8s'
    lost=$(running)
    on "$lost" signal '"name": "SIGSTOP"'
    evicted=$(running)
    on "$evicted" kill '"status": {"phase": "Failed", "reason": "Evicted", "message": "inner words"}'
    starved=$(running)
    on "$starved" kill '"status": {"phase": "Failed",
        "containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]}'
    deleted=$(running)
    on "$deleted" delete

    same "$(ending "$evicted")" 'interrupted: its pod was evicted (Evicted)'
    same "$(ending "$starved")" 'out_of_memory: its pod ran out of memory (OOMKilled)'
    [[ $(ending "$deleted") =~ ^interrupted:\ its\ (Job|pod)\ was\ deleted$ ]]
    same "$(ending "$lost")" 'interrupted: its worker fell silent: the node or the network was lost'
    same "$(result "$lost" .stdout)" began
    sealed_with_gap "$lost" 'its worker fell silent: the node or the network was lost'
    sealed_with_gap "$evicted" 'its pod was evicted (Evicted)'
    grep -q 'evicted (Evicted): inner words' log
    eventually has_jobs
    same "$(grep -c POST requests)" 4
}

@test "a pod that never starts ends its job with the cause, and its RuntimeClass is never dropped" {
    serve_cluster 'start-timeout = 10s' 'runtime-class = gvisor'
    pods '{"event": "pods is forbidden: RuntimeClass \"gvisor\" not found"}'
    classless=$(held)
    pods '{"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False",
        "reason": "Unschedulable", "message": "0/2 nodes are available"}]}'
    unscheduled=$(held)
    pods "$(waiting ImagePullBackOff)"
    unpulled=$(held)
    pods '{"phase": "Running"}'
    unheard=$(held)
    pods "$(waiting ErrImageNeverPull)"
    same "$(ending "$(held)")" "failed: the worker's image is not on the node (ErrImageNeverPull)"

    late='failed: it did not start within 10 s:'
    same "$(ending "$classless")" "$late the cluster refused its pod's RuntimeClass"
    same "$(ending "$unscheduled")" "$late no node could take its pod (Unschedulable)"
    same "$(ending "$unpulled")" "$late the worker's image could not be pulled (ImagePullBackOff)"
    same "$(ending "$unheard")" "$late its worker could not reach the broker"
    grep -q '0/2 nodes are available' log
    eventually has_jobs
    same "$(grep -c POST requests)" 5
    same "$(sandtape ls --json)" ''
}

@test "a pod that is evicted before it begins is made again, but not for ever" {
    serve_cluster
    pods '"hold"'
    id=$(held)
    pods '"run"'
    on "$id" status '"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}'
    same "$(result "$id" '[.status, .stdout]')" '["exited","ran\n"]'

    pods '{"phase": "Failed", "reason": "Evicted"}'
    id=$(submit true)
    same "$(ending "$id")" 'failed: its pod was evicted (Evicted)'
    same "$(grep -c "$id is made again" log)" 3
    eventually has_jobs
}

@test "throttling, errors and a lost reply are waited out with one Job, and a refusal is not" {
    serve_cluster
    refusals '[429, "slow down", {"Retry-After": "2"}], [500, "etcd", {}], [0, "", {}]'
    id=$(submit 'echo ran')
    same "$(result "$id" '[.status, .stdout]')" '["exited","ran\n"]'
    jq -se 'map(select(.method == "POST").time) | length >= 4 and .[1] - .[0] >= 1.99' requests
    same "$(sandtape ls --json | wc -l)" 1

    refusals '[403, "jobs.batch is forbidden: inner words", {}]'
    same "$(ending "$(submit true)")" 'failed: the cluster refused its Job (HTTP 403)'
    grep -q 'forbidden: inner words' log
    eventually has_jobs
}

@test "the API token is read again as it rotates, and the server must prove its name" {
    pods "$(waiting InvalidImageName)"
    cp api.token own.token
    API_TOKEN=own.token serve_cluster
    echo second >api.token
    same "$(ending "$(submit true)")" 'failed: the cluster refused its Job (HTTP 401)'
    printf 'second\r\n' >own.token
    contains "$(ending "$(submit true)")" InvalidImageName
    broker_teardown

    certificate other
    for wrong in API_CA=other.crt API_HOST=localhost; do
        : >requests
        declare "${wrong?}"
        serve_cluster
        same "$(ending "$(submit true)")" "failed: the certificate of the cluster's API is not trusted"
        broker_teardown
        run ! grep POST requests
        unset API_CA API_HOST BROKER
    done
}

@test "what happens while a watch has expired is found by listing again" {
    serve_cluster
    pods '"hold"'
    broken=$(held)
    gone=$(held)
    on "$gone" status "\"status\": $(waiting ErrImagePull)"
    eventually grep -q "$gone waits" log
    cluster set '{"frozen": true}'
    on "$broken" status "\"status\": $(waiting InvalidImageName)"
    on "$gone" delete
    has_status "$broken" running
    cluster expire
    contains "$(ending "$broken")" InvalidImageName
    contains "$(ending "$gone")" 'was deleted'
    run ! grep 'error: follow' log
}

@test "a restarted broker takes over Jobs that had not begun, and deletes the rest of its own" {
    serve_cluster
    begun=$(running)
    pods '"hold"'
    early=$(held)
    weary=$(held)
    store=$(jq -r '.metadata.labels["sandtape/store"]' "$early.json")
    crash
    on "$early" start
    on "$weary" kill '"status": {"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"exitCode": 1}}}]}'
    for run in 0000000000000000:"$store" 1111111111111111:another; do
        on "${run%:*}" plant "\"labels\": {\"sandtape/store\": \"${run#*:}\",
            \"sandtape/run\": \"${run%:*}\", \"sandtape/job\": \"${run%:*}\"}"
    done
    pods '"run"'
    serve_cluster

    same "$(ending "$begun")" 'interrupted: the broker stopped while it ran'
    same "$(result "$begun" .stdout)" began
    same "$(result "$early" .stdout) $(result "$weary" .stdout)" 'ran ran'
    grep -q "$early is taken over" log
    grep -q "$weary is made again" log
    lacks "$(cat log)" "$early is made again"
    eventually has_jobs 1111111111111111
    run -1 worker "$begun" "$(token_of "$begun")"
    contains "$output" 'the token has been used'
    same "$(sandtape ls --json | wc -l)" 3
}

@test "a token opens its own run, once" {
    serve_cluster
    pods '"hold"'
    id=$(held 'echo began; exec sleep 300')
    other=$(held)
    run -1 worker "$other" "$(token_of "$id")"
    contains "$output" 'does not know this token'
    same "$(rogue "$id" none "$(printf '%064d' 7)")" refused
    TOKEN=$(token_of "$id") refused 401 unauthenticated "/jobs/$id"
    run ! curl -sk --noproxy '*' "https://127.0.0.1:$WORKER_PORT/"

    on "$id" start
    await_output "$id"
    run -1 worker "$id" "$(token_of "$id")"
    contains "$output" 'the token has been used'
    has_status "$id" running
    api "/jobs/$id/cancel?wait=50" -X POST >/dev/null
    same "$(rogue "$id" none)" S
    on "$other" start
    same "$(result "$other" .stdout)" ran
}

@test "a worker that breaks the protocol is cut off, and can forge nothing of the broker's" {
    printf '%s\n' '[limits]' 'timeout = 1ms' >brief.ini
    sandtape runtime add brief --file job.sh --policy brief.ini --grant acme -- sh job.sh
    serve_cluster
    pods '"hold"'
    endless=$(held true 'runtime: "brief"')
    rogue "$endless" stay &
    stayer=$!

    while read -r trick fault; do
        id=$(held)
        same "$(rogue "$id" "$trick")" A
        same "$(result "$id" '"\(.status): \(.reason): \(.stdout)"')" "interrupted: the guest sent $fault: before"
        sealed_with_gap "$id" "the guest sent $fault"
    done <<'END'
noise bytes that are no frame of at most 8 MiB
witness an event that only the host can witness
result a malformed result
END
    id=$(held)
    rogue "$id" place
    same "$(ending "$id")" 'failed: the guest sent a malformed description of its place'

    id=$(held)
    rogue "$id" forge
    same "$(ending "$id")" 'exited: null'
    sandtape show "$id" --json >shown
    same "$(jq -c '.start_details | [.kernel, .broker.tenant]' shown)" '["claimed","acme"]'
    lacks "$(cat shown)" forged

    wait "$stayer"
    same "$(ending "$endless")" 'timeout: its worker did not end the job in time'
    eventually has_jobs
}
