#!/usr/bin/env bats
# The broker as deploy/kubernetes ships it, on two real nodes. The tests build on one another.

load cluster

setup_file() {
    cd "$SHARED" || return
    start_witness
    deploy
}

teardown_file() {
    kill "$(<"$SHARED/witness.pid")"
}

@test "a job runs in a pod, whose worker has no capability, token or writable root" {
    id=$(start_job first 'sleep 600')
    wait_for "the job to run" was_witnessed first
    pod=$(worker_of "$id" | jq -r .metadata.name)
    run -0 kubectl -n sandtape-jobs exec "$pod" -- sh -c '
        grep -E "^(Uid|CapPrm|NoNewPrivs)" /proc/1/status | xargs
        find /dev -type b \( -readable -o -writable \)
        find / -xdev \( -type f -perm /6000 -o -type d -writable \) ! -path /scratch 2>/dev/null
        ls /run/secrets 2>/dev/null; true'
    same "$output" 'Uid: 7411 7411 7411 7411 CapPrm: 0000000000000000 NoNewPrivs: 1'
    echo "$id" >"$SHARED/first"
    kube "/apis/batch/v1/namespaces/sandtape-jobs/jobs/sandtape-$id" >"$SHARED/job.json"
}

@test "cancelling it deletes the Job and seals the tape" {
    id=$(<"$SHARED/first")
    api "/jobs/$id/cancel" -X POST
    same "$(outcome "$id" '[.status, .stdout, .citation != null]')" '["cancelled","seen\n",true]'
    wait_for "the Job to go" no_workers
}

@test "the broker's account can make that Job, but none that reaches further" {
    create() {
        jq ".metadata = {name: \"other\"} | del(.spec.selector, .spec.template.metadata) |
            .spec.template.spec |= ($1)" "$SHARED/job.json" |
            kube '/apis/batch/v1/namespaces/sandtape-jobs/jobs?dryRun=All' -d @- \
                -H 'Content-Type: application/json' \
                -H 'Impersonate-User: system:serviceaccount:sandtape:sandtape'
    }
    create .
    for change in '.containers[0].image = "localhost/pause:1"' '.hostPID = true' \
        '.containers[0].securityContext |= (.runAsUser = 0 | .runAsNonRoot = false)' \
        '.securityContext.supplementalGroups = [6]' '.automountServiceAccountToken = true' \
        '.volumes += [{name: "node", hostPath: {path: "/"}}]'; do
        run ! create "$change"
        contains "$output" 'denied request: a worker'
    done
}

@test "a job that passes its time or its memory ends as such" {
    add_runtime brief '[limits]' 'memory = 128M' 'timeout = 2s'
    late=$(submit 'sleep 600' 'runtime: "brief"')
    large=$(submit 'tail /dev/zero' 'runtime: "bash"')
    same "$(outcome "$late" .status)" timeout
    same "$(outcome "$large" .status)" out_of_memory
}

@test "memory that sampling cannot see is held by the pod's limit" {
    # The kernel may kill the worker too, or the job alone.
    for _ in 1 2 3; do
        id=$(submit "python3 -c 'import os
file = os.memfd_create(\"unmapped\")
for _ in range(1024): os.write(file, bytes(1 << 20))'" 'runtime: "bash"')
        same "$(outcome "$id" .status)" out_of_memory
    done
}

@test "a job whose pod is evicted ends as interrupted, and is not run again" {
    id=$(start_job evicted 'sleep 600')
    wait_for "the job to run" was_witnessed evicted
    pod=$(worker_of "$id" | jq -r .metadata.name)
    kube "$WORKERS/$pod/eviction" -H 'Content-Type: application/json' \
        -d "{\"apiVersion\": \"policy/v1\", \"kind\": \"Eviction\", \"metadata\": {\"name\": \"$pod\"}}"
    same "$(outcome "$id" .status)" interrupted
    contains "$(result "$id" .reason)" evicted
    wait_for "the Job to go" no_workers
    same "$(was_witnessed evicted)" evicted
}

# never_starts SETTING REASON LOGGED
# A second broker, outside the cluster but with the same account, whose pods cannot start.
never_starts() {
    kubectl -n sandtape create token sandtape >api.token
    sandtape tenant add acme
    sandtape runtime add sh --file job.sh --grant acme -- sh job.sh
    TOKEN=$(sandtape token create acme alice)
    serve 'launcher = kubernetes' '[kubernetes]' "api = $API" "api-ca = $CLUSTER/api.crt" \
        'api-token = api.token' 'namespace = sandtape-jobs' "image = $IMAGE" \
        "worker-listen = $CONTROL:7412" "worker-address = $CONTROL:7412" \
        "start-timeout = 10s" "$1"
    id=$(submit true)
    same "$(outcome "$id" .status)" failed
    contains "$(result "$id" .reason)" "$2"
    contains "$(<log)" "$3"
    wait_for "the Job to go" no_workers
}

@test "a pod that fits no node fails with the scheduler's reason" {
    never_starts 'pod-memory = 4096G' 'no node could take its pod' 'Insufficient memory'
}

@test "a RuntimeClass that the cluster lacks fails the job, and is not dropped" {
    never_starts 'runtime-class = gvisor' RuntimeClass 'RuntimeClass "gvisor" not found'
}

broker_cpu_ms() {
    kubectl -n sandtape exec sandtape-0 -- cat /proc/1/stat | awk '{ print ($14 + $15 + $16 + $17) * 10 }'
}

@test "the time that the broker adds to a plain Job" {
    rounds=${ROUNDS:-7} before=$(broker_cpu_ms)
    python3 "$BATS_TEST_DIRNAME/timing.py" "$URL" "$SHARED/tls.crt" "$TOKEN" "$API" \
        "$CLUSTER/api.crt" "$(cut -d' ' -f3 "$CLUSTER/admin.header")" "$IMAGE" "$rounds" >report
    echo "It used $((($(broker_cpu_ms) - before) / rounds)) ms of CPU for each job." >>report
    say <report
}

# start_jobs FROM TO [CODE]: notes each in the file `jobs`.
start_jobs() {
    for n in $(seq "$1" "$2"); do
        echo "$n $(start_job "$n" "${3-}")" >>"$SHARED/jobs"
    done
}

id_of() {
    sed -n "s/^$1 //p" "$SHARED/jobs"
}

all_end() {
    while read -r _ id; do outcome "$id" .status; done <"$SHARED/jobs" >statuses
}

@test "jobs 1 to 30: the broker is killed while some run, some start and some wait" {
    start_jobs 1 12
    start_jobs 13 14 'sleep 600'
    start_jobs 15 20
    wait_for "job 13 to run" was_witnessed 13
    wait_for "job 14 to run" was_witnessed 14
    start_jobs 21 30
    on_node node1 ctr -n k8s.io tasks kill --signal KILL \
        "$(broker_pod | jq -r '.status.containerStatuses[0].containerID | sub(".*/"; "")')"
    wait_for "the broker to return" broker_is_up 1
    all_end
    same "$(result "$(id_of 13)" .status) $(result "$(id_of 14)" .status)" 'interrupted interrupted'
    # Only the six that were under way can have been harmed.
    (($(grep -cx exited statuses) >= 24))
    wait_for "the orphans to go" no_workers
}

is_unreachable() {
    kube "/api/v1/nodes/$1" | jq -e 'any(.spec.taints[]?; .key == "node.kubernetes.io/unreachable")'
}

@test "jobs 31 to 50: a node is killed while some run on it" {
    kubectl cordon node1
    start_jobs 31 32 'sleep 600'
    wait_for "job 31 to run" was_witnessed 31
    wait_for "job 32 to run" was_witnessed 32
    kubectl uncordon node1
    start_jobs 33 46
    wait_for "job 33 to run" was_witnessed 33
    kill -KILL "$(node_init node2)"
    all_end
    same "$(result "$(id_of 31)" .status) $(result "$(id_of 32)" .status)" 'interrupted interrupted'
    wait_for "the cluster to give up node2" is_unreachable node2
    start_jobs 47 50
    all_end
    same "$(tail -n 4 statuses | xargs)" 'exited exited exited exited'
}

@test "each of the 50 is accounted for, none ran twice, and both nodes ran some" {
    cd "$SHARED"
    while read -r n id; do
        result "$id" "{n: $n, id, status, reason, exit_code, citation, stdout,
                       ran: $(witnessed | grep -cx "$n")}"
    done <"$SHARED/jobs" >results
    audit 'select(.objectRef.subresource == "binding" and .responseStatus.code == 201) |
        {(.objectRef.name[9:25]): .requestObject.target.name}' | jq -s add >nodes
    jq -sr --slurpfile nodes nodes 'map("\(.status) on \($nodes[0][.id])") | group_by(.)[] |
        "\(length) \(.[0])"' results | tee summary | say

    same "$(jq -s 'map(.id) | unique | length' results)" 50
    same "$(jq -c 'select(
        (.status == "exited" and .ran == 1 and .exit_code == 0 and .stdout == "seen\n" and .citation) or
        (.status == "interrupted" and .ran <= 1 and .reason) or
        (.status == "failed" and .ran == 0 and .reason) | not)' results)" ''
    # Each fault may cost the six jobs that were under way, and no more.
    (($(grep -c '"exited"' results) >= 38))
    grep 'exited on node1' summary
    grep 'exited on node2' summary
}

@test "verify --all finds nothing altered or missing" {
    run -3 --separate-stderr in_broker verify --all --json
    echo "$output" >verdict
    jq -c '.counts | with_entries(select(.value > 0))' verdict | say
    same "$(jq -c '[(.counts | del(.intact, .interrupted, .gaps) | add), .ledger.problems]' verdict)" '[0,[]]'

    # Every job that ran has a tape, and only one that lost its worker or broker is less than intact.
    in_broker query --json 'SELECT run_id FROM run' | jq -r .run_id >taped
    same "$(jq -r 'select(.ran > 0).id' "$SHARED/results" | grep -vxFf taped)" ''
    for id in $(jq -r '.findings[].id' verdict); do
        result "$id" .status | grep -Ex 'interrupted|out_of_memory'
    done
}

@test "a tape from the cluster replays here, without the cluster's network" {
    id=$(id_of 50)
    in_broker pack "$id" -o /tmp/run.tape
    kubectl -n sandtape exec sandtape-0 -- cat /tmp/run.tape >run.tape
    api /key >broker.pub
    sandtape verify run.tape --key broker.pub
    sandtape replay run.tape
    same "$(was_witnessed 50)" 50
}

@test "the broker used each right that it has, and was refused nothing" {
    account='select(.user.username == "system:serviceaccount:sandtape:sandtape")'
    same "$(audit "$account"' | select(.responseStatus.code == 403) | .requestURI')" ''
    same "$(audit "$account"' | "\(.verb) \(.objectRef.resource)"' | sort -u)" \
        "$(kube /apis/rbac.authorization.k8s.io/v1/namespaces/sandtape-jobs/roles/sandtape |
            jq -r '.rules[] | "\(.verbs[]) \(.resources[])"' | sort)"
}

@test "a broker whose pod is replaced keeps its store and its key" {
    api /key >before
    kubectl -n sandtape delete pod sandtape-0
    wait_for "the new broker" broker_is_up 0
    same "$(api /key)" "$(<before)"
    same "$(outcome "$(start_job last)" .status)" exited
}
