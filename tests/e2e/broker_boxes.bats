#!/usr/bin/env bats
# Boxes through the broker: their routes, quotas and crashes.
# shellcheck disable=SC2016 # the dollars are for the shell in the box

load broker

setup() {
    broker_setup
    runtime desk --boxes
}

teardown() {
    local owner name
    for owner in "$TOKEN" "$RIVAL"; do
        for name in $(TOKEN=$owner api /boxes | jq -r '.boxes[]?.name'); do
            TOKEN=$owner api "/boxes/$name" -X DELETE
        done
    done
    broker_teardown
}

make_box() {
    api /boxes --fail -d "{\"name\": \"$1\", \"runtime\": \"desk\"}" >/dev/null
}

# start_in BOX COMMAND [MORE_JSON]: prints the job's ID.
start_in() {
    api "/boxes/$1/exec" -d "$(jq -nc --arg command "$2" "{\$command, ${3-}}")" | jq -er .id
}

exec_in() {
    result "$(start_in "$@")"
}

# holds PATH JQ_CONDITION
holds() {
    sleep 0.1
    api "$1" | jq -e "$2"
}

@test "a box keeps files and processes between commands, each of which is a job" {
    serve '[limits]' 'tenant-boxes = 1' '[expiry]' 'boxes = 2m'
    refused 403 forbidden /boxes -d '{"name": "a", "runtime": "sh"}'
    refused 422 invalid /boxes -d '{"name": "../a", "runtime": "desk"}'
    same "$(code /boxes -d '{"name": "a", "runtime": "desk"}')" 201
    refused 409 conflict /boxes -d '{"name": "b", "runtime": "desk"}'
    exec_in a 'sleep 600 >/dev/null 2>&1 & echo $! >pid' "input_ids: [\"$(upload in/x kept)\"]" >first
    same "$(jq -c '[.status, .box, .artifacts[].path]' first)" '["exited","a","pid"]'
    exec_in a 'kill -0 $(cat pid) && cat in/x | tee copy' 'idempotency_key: "k"' >second
    same "$(api "$(jq -r '.artifacts[0].url' second)")" kept
    same "$(sandtape show "$(jq -r .citation second)" --json | jq -c '[.principal, .start_details.broker.box]')" \
        '["acme/alice","a"]'

    same "$(api /boxes/a/pause -X POST | jq -r .state)" paused
    refused 409 conflict /boxes/a/exec -d '{"command": "true"}'
    same "$(start_in a 'kill -0 $(cat pid) && cat in/x | tee copy' 'idempotency_key: "k"')" "$(jq -r .id second)"
    same "$(api /boxes/a/resume -X POST | jq -r .state)" running
    same "$(code /boxes/a/snapshot -d '{"name": "s"}') $(code /boxes/a -X DELETE)" '201 204'
    same "$(code /boxes -d '{"name": "b", "runtime": "desk", "from": "s"}')" 201
    same "$(exec_in b 'cat copy' | jq -r .stdout)" kept
    same "$(api /boxes | jq -c '[.boxes[].name]') $(api /snapshots | jq -c '[.snapshots[].name]')" '["b"] ["s"]'
    id=$(start_in b 'echo begun; sleep 600')
    eventually has_printed "$id" begun
    same "$(code /boxes/b -X DELETE)" 204
    same "$(result "$id" '[.status, .reason]')" '["cancelled","its box was stopped or deleted"]'
}

@test "files go in and out of a box as runs, and each tenant has its own boxes and tapes" {
    printf '[secrets]\nsecret = KEY\n' | cat sensor.ini - >secret.ini
    runtime desk --boxes --artifact-size 1M --policy secret.ini
    KEY=hush-hush-hush-1234 serve
    make_box a
    TOKEN=$RIVAL make_box a
    head -c 300000 /dev/urandom >data
    api /boxes/a/files/in/my%20data -T data >put
    api "$(jq -r .tape put)" >put.tape
    sandtape cat put.tape 'in/my data' | cmp - data
    exec_in a 'cp "in/my data" /tmp/copy; : >empty; truncate -s 2M large; echo "key $KEY" >key; sleep 600 &'
    same "$(api /boxes/a/files/key | grep -v hush | cut -c-4)" 'key '
    api /boxes/a/files//tmp/copy | cmp - data
    contains "$(header Content-Disposition)" 'attachment; filename="copy"'
    citation=$(header Sandtape-Citation)
    same "$(sandtape show "$citation" --json | jq -r .principal)" acme/alice
    same "$(code /boxes/a/files/empty) $(wc -c <body)" '200 0'
    refused 404 not-found /boxes/a/files/missing
    for path in in large /proc/self/status in%2F..%2Fempty; do
        refused 422 invalid "/boxes/a/files/$path"
    done
    refused 422 invalid /boxes/a/files//usr/bin/new -T data
    contains "$(<body)" 'Read-only file system'
    same "$(ls "$SANDTAPE_HOME/broker/inputs")" ''

    TOKEN=$RIVAL refused 404 not-found /boxes/a/files//tmp/copy
    TOKEN=$RIVAL refused 404 not-found "/tapes/$citation"
    same "$(code "/tapes/$citation")" 200
    same "$(sandtape box ls --json)" ''
    refused 404 not-found "/tapes/$(record --json --label box=a -- true | jq -r .id)"
    sandtape runtime revoke desk acme
    refused 403 forbidden /boxes/a/files/empty
}

@test "a box that burns CPU between commands is charged, recorded and stopped" {
    serve
    make_box a
    exec_in a 'echo kept >f; while :; do :; done &' >job
    sandtape tenant set acme --cpu-budget "$(($(jq .usage.cpu_ms job) + 200))ms"
    eventually holds /boxes/a '.state == "stopped"'
    api "/tapes/$(api /boxes/a | jq -r .last)" >background.tape
    sandtape show background.tape --json | jq -e '.argv[1] == "background" and .usage.cpu_ms >= 190'
    refused 429 cpu-budget /boxes/a/exec -d '{"command": "true"}'
    refused 429 cpu-budget /boxes/a/files/f
    refused 429 cpu-budget /boxes -d '{"name": "b", "runtime": "desk"}'
    TOKEN=$RIVAL holds /tenant '.cpu_used_ms == 0'
    sandtape tenant set acme --cpu-budget 1h
    same "$(api /boxes/a/files/f)" kept
}

@test "a box's files, snapshots and tapes count as storage until they are removed" {
    sandtape tenant set acme --storage 10M
    serve
    make_box a
    exec_in a 'yes | head -c 4M >text'
    api /boxes/a/files/text --fail -o text
    api /boxes/a/snapshot --fail -d '{"name": "s"}'
    eventually holds /tenant '.storage_used_bytes > 8 * 1048576'
    refused 507 storage-quota /boxes/a/snapshot -d '{"name": "t"}'
    refused 507 storage-quota /boxes/a/files/more -T text
    exec_in a 'cp text more'
    eventually holds /boxes/a '.state == "stopped"'
    refused 507 storage-quota /boxes/a/exec -d '{"command": "true"}'
    same "$(code /boxes/a -X DELETE) $(code /snapshots/s -X DELETE)" '204 204'
    eventually holds /tenant ".storage_used_bytes == $(cat "$SANDTAPE_HOME"/tapes/*.tape | wc -c)"
    rm "$SANDTAPE_HOME"/tapes/*.tape
    eventually holds /tenant '.storage_used_bytes == 0'
}

@test "after kill -9, a box's command ends as interrupted with its tape, and the next ones run in order" {
    serve
    make_box a
    running=$(start_in a 'trap "echo 1 >>order; sleep 1; exit" HUP; echo begun; while :; do sleep 600 & wait; done')
    second=$(start_in a 'echo 2 >>order')
    third=$(start_in a 'echo 3 >>order; cat order')
    eventually has_printed "$running" begun
    has_status "$second" queued
    crash
    serve
    same "$(result "$running" '[.status, .reason, .stdout]')" \
        '["interrupted","the broker stopped while it ran","begun\n"]'
    api "/jobs/$running/tape" >run.tape
    sandtape verify run.tape
    same "$(result "$third" .stdout | xargs)" '1 2 3'
}

@test "headless Chromium's screenshot comes out as an artifact" {
    command -v chromium >/dev/null || skip "needs Chromium"
    serve
    make_box a
    api /boxes/a/files/page.html --fail -T - <<<'<body style="background:#f00">'
    exec_in a 'chromium --headless --no-sandbox --window-size=320,200 --screenshot=shot.png page.html' >job
    same "$(jq -c '.artifacts[] | [.path, .content_type]' job)" '["shot.png","image/png"]'
    api "$(jq -r '.artifacts[0].url' job)" >shot.png
    same "$(od -An -tu1 -j16 -N8 shot.png | xargs)" '0 0 1 64 0 0 0 200'
    sandtape verify "$(jq -r .citation job)" --file shot.png
}
