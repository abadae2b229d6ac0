#!/usr/bin/env bats
# What keeps tenants apart: tokens, grants, keys, quotas and the queue.
# shellcheck disable=SC2030,SC2031 # setup gives each test its own tokens

load broker

# Each operation of the OpenAPI document that needs a token, as "METHOD PATH".
operations() {
    api /openapi.json | jq -r '.paths | to_entries[] | .key as $path | .value | to_entries[] |
        select(.value.security != []) | "\(.key | ascii_upcase) \($path)"'
}

@test "every route is tried with another tenant's token, and with none" {
    runtime guarded --approval
    runtime sh --boxes
    RIVAL=$(sandtape token create rival boss --role approve)
    serve
    input=$(upload secret.txt classified)
    ended=$(submit 'cat secret.txt | tee out.txt' "input_ids: [\"$input\"], idempotency_key: \"k\"")
    waiting=$(submit 'echo classified' 'runtime: "guarded"')
    same "$(result "$ended" .stdout)" classified
    api /boxes --fail -d '{"name": "classified", "runtime": "sh"}'
    api /boxes/classified/snapshot --fail -d '{"name": "classified"}'
    tried=0
    while read -r method pattern; do
        for job in "$ended" "$waiting"; do
            path=${pattern/\/jobs\/\{id\}//jobs/$job}
            path=${path/\{id\}/$input}
            path=${path/\{path\}/out.txt}
            path=${path/\{name\}/classified}
            status=$(TOKEN=$RIVAL code "$path" -X "$method")
            if [[ $pattern == *'{'* ]]; then
                same "$method $pattern $status" "$method $pattern 404"
            else
                run -1 grep -E "acme|classified|$input|$ended|$waiting" body
            fi
        done
        same "$method $pattern $(TOKEN=stk_none code "$path" -X "$method")" "$method $pattern 401"
        tried=$((tried + 1))
    done < <(operations)
    ((tried >= 30))
    TOKEN=$RIVAL refused 404 not-found /boxes -d '{"name": "b", "runtime": "sh", "from": "classified"}'
    same "$(code /snapshots/classified -X DELETE) $(code /boxes/classified -X DELETE)" '204 204'
    has_status "$waiting" awaiting_approval
    same "$(api "/inputs/$input/content")" classified

    TOKEN=$RIVAL
    refused 422 invalid /jobs -d "$(request true "input_ids: [\"$input\"]")"
    refused 400 malformed "/jobs?cursor=$ended"
    [[ $(submit true 'idempotency_key: "k"') != "$ended" ]]
}

@test "tokens are kept hashed, have roles, and end at once when revoked, expired or disabled" {
    reader=$(sandtape token create acme auditor --role read)
    monitor=$(sandtape token create prometheus --role monitor)
    brief=$(sandtape token create acme temp --expires 1ms)
    runtime sh --approval
    serve
    run -1 grep -r "${TOKEN##*_}" "$SANDTAPE_HOME"
    id=$(submit true)
    same "$(TOKEN=$reader code "/jobs/$id")" 200
    TOKEN=$reader refused 403 forbidden "/jobs/$id/cancel" -X POST
    TOKEN=$monitor refused 403 forbidden /jobs
    contains "$(TOKEN=$monitor api /metrics)" 'sandtape_jobs{tenant="acme",status="awaiting_approval"} 1'
    TOKEN=$brief refused 401 unauthenticated /jobs
    contains "$(header WWW-Authenticate)" invalid_token

    TOKEN=$reader api "/jobs/$id/events" -N >stream 3>&- &
    follower=$!
    eventually grep -q awaiting_approval stream
    sandtape token revoke "$reader"
    TOKEN=$reader refused 401 unauthenticated /jobs
    wait "$follower"
    contains "$(sandtape token ls | grep auditor)" revoked
    sandtape tenant set acme --disable
    refused 401 unauthenticated /jobs
    sandtape tenant set acme --enable
    same "$(code /jobs)" 200
}

@test "a caller names only a granted runtime, and supplies no flags" {
    printf '[limits]\ntimeout = 200ms\n' >short.ini
    sandtape runtime add short --file job.sh --policy short.ini -- sh job.sh
    serve
    refused 403 forbidden /jobs -d "$(request true 'runtime: "short"')"
    for member in 'image: "x"' 'read: ["/"]' 'timeout: 600' 'principal: "root"' 'labels: {a: 1}'; do
        refused 422 invalid /jobs -d "$(request true "$member")"
    done
    for name in ../x /x a//b a%0Ab; do refused 422 invalid "/inputs?name=$name" -d x; done
    refused 422 invalid /jobs -d "$(request true "input_ids: [\"$(upload job.sh/x x)\"]")"
    sandtape runtime grant short acme
    same "$(api /runtimes | jq -c '[.runtimes[].name]')" '["sh","short"]'
    same "$(result "$(submit 'sleep 600' 'runtime: "short"')" .status)" timeout
}

@test "a tenant does not learn which files the host has" {
    touch present
    serve
    same "$(result "$(submit "cat $WORK/present")" '[.exit_code, .hidden]')" '[1,[]]'
}

@test "one idempotency key gives one job, also from many clients at once" {
    serve
    request 'echo once' 'labels: {a: "1", b: "2"}' >request.json
    urls=()
    for i in {1..19}; do urls+=("$URL/jobs" -o "reply.$i"); done
    api /jobs -Z --parallel-immediate --no-progress-meter -H 'Idempotency-Key: "k 1"' -d @request.json \
        -w '%{http_code}\n' "${urls[@]}" -o reply.20 >statuses
    same "$(sort statuses | uniq -c | xargs)" '19 200 1 201'
    id=$(jq -r .id reply.* | sort -u)
    same "$(submit 'echo once' 'labels: {b: "2", a: "1"}, idempotency_key: "k 1", input_ids: []')" "$id"
    same "$(header Idempotent-Replayed)" true
    refused 422 idempotency-key-reused /jobs -d "$(request 'echo twice' 'idempotency_key: "k 1"')"
    refused 422 invalid /jobs -H 'Idempotency-Key: a' -d "$(request true 'idempotency_key: "b"')"
    same "$(api /jobs | jq '.jobs | length')" 1
}

@test "the queue is bounded and fair, and a tenant runs only so many at once" {
    sandtape tenant set acme --concurrency 1 --queue 3
    serve 'workers = 1' '[limits]' 'queue = 3'
    blocker=$(submit 'sleep 600')
    for name in a1 a2 a3; do last=$(submit true "labels: {n: \"$name\"}"); done
    refused 429 queue-full /jobs -d "$(request true)"
    (($(header Retry-After) >= 1))
    TOKEN=$RIVAL submit true 'labels: {n: "r1"}'
    TOKEN=$RIVAL refused 429 queue-full /jobs -d "$(request true)"
    api "/jobs/$blocker/cancel" -X POST
    result "$last"
    same "$(sandtape ls --json | jq -sr 'sort_by(.started)[].labels.n // empty' | xargs)" 'r1 a1 a2 a3'

    teardown
    serve 'workers = 4'
    submit 'sleep 600'
    second=$(submit true)
    same "$(TOKEN=$RIVAL result "$(TOKEN=$RIVAL submit true)" .status)" exited
    has_status "$second" queued
    sandtape runtime revoke sh acme
    sandtape tenant set acme --concurrency 2
    same "$(result "$second" .reason)" 'its runtime is no longer granted'
}

@test "a CPU budget stops a running job and refuses further ones" {
    sandtape tenant set acme --cpu-budget 200ms
    serve
    same "$(result "$(submit 'while :; do :; done')" '[.status, .reason]')" \
        "[\"cancelled\",\"its tenant's CPU budget ran out\"]"
    refused 429 cpu-budget /jobs -d "$(request true)"
    (($(header Retry-After) > 80000))
    sandtape tenant set acme --cpu-period 1ms
    same "$(result "$(submit true)" .status)" exited
}

@test "a storage quota counts inputs and tapes" {
    sandtape tenant set acme --storage 2M
    head -c 1500000 /dev/urandom >large
    serve
    input=$(upload large @large)
    refused 507 storage-quota '/inputs?name=more' --data-binary @large
    refused 507 storage-quota '/inputs?name=more' --data-binary @large -H 'Transfer-Encoding: chunked'
    same "$(code "/inputs/$input" -X DELETE)" 204
    same "$(ls "$SANDTAPE_HOME/broker/inputs")" ''
    same "$(result "$(submit 'head -c 3000000 /dev/urandom >x; sleep 600')" .reason)" \
        "its tenant's storage quota ran out"
    refused 507 storage-quota /jobs -d "$(request true)"
}

@test "abandoned jobs and inputs expire" {
    runtime guarded --approval
    sandtape tenant set acme --concurrency 1
    serve '[expiry]' 'queued = 2s' 'approval = 3s' 'inputs = 2s'
    submit 'sleep 600'
    input=$(upload a a)
    unapproved=$(submit true "runtime: \"guarded\", input_ids: [\"$input\"]")
    refused 409 conflict "/inputs/$input" -X DELETE
    same "$(result "$(submit true)" '[.status, .started]')" '["expired",null]'
    same "$(result "$unapproved" .reason)" 'nobody approved it in time'
    eventually refused 404 not-found "/inputs/$input"
}

@test "lists come in pages that new jobs do not shift" {
    runtime sh --approval
    serve
    for _ in 1 2 3 4 5; do submit true; done | tac >ids
    api '/jobs?limit=3' >first
    api "/jobs/$(submit true)/cancel" -X POST
    api "/jobs?limit=3&cursor=$(jq -r .next first)" >second
    same "$(jq -r '.jobs[].id' first second)" "$(<ids)"
    same "$(jq .next second)" null
    same "$(api '/jobs?status=cancelled' | jq '.jobs | length')" 1
    refused 400 malformed '/jobs?status=done'
    refused 400 malformed '/jobs?limt=3'
}
