#!/usr/bin/env bats
# The broker's jobs: results, artifacts, checks, approvals, streams and crashes.
# sensors: both

load broker

reconcile() {
    jq -n --rawfile code "$1" --arg orders "$orders" --arg payments "$payments" \
        '{runtime: "reconcile", code: $code, input_ids: [$orders, $payments]}' |
        api '/jobs?wait=50' -d @-
}

add_reconcile() {
    sandtape runtime add reconcile --file main.py --policy sensor.ini --grant acme \
        --check 'python3 check.py' --check-with "$EXAMPLES/broker/check.py" -- python3 main.py
}

@test "a reconciliation that merely sums the payments fails its check, and the second passes" {
    add_reconcile
    serve
    orders=$(upload orders.csv "@$EXAMPLES/reconcile/orders.csv")
    payments=$(upload payments.csv "@$EXAMPLES/reconcile/payments.csv")

    reconcile "$EXAMPLES/broker/naive.py" >first
    same "$(jq -c '[.status, .exit_code, .stdout, .check.verdict, .check.stdout]' first)" \
        '["exited",0,"allocated  650.00\n","failed","wrong: allocated, shortfalls, duplicates, unmatched\n"]'
    reconcile "$EXAMPLES/reconcile/reconcile.py" >second
    same "$(jq -r .check.verdict second)" passed
    api "$(jq -r '.artifacts[0].url' second)" >report.json
    same "$(jq -r .allocated report.json)" 500.00

    citation=$(jq -r .citation second)
    check=$(jq -r .check.citation second)
    same "$(sandtape show "$check" --json | jq -r .parent)" "$citation"
    same "$(jq -r 'select(.kind == "check") | "\(.run) \(.verdict) \(.check)"' \
        "$SANDTAPE_HOME/ledger.jsonl" | tail -1)" "$(jq -r .id second) passed $check"
    refused 404 not-found "/jobs/$check/tape"
    sandtape verify --all

    api "/jobs/$citation/tape" >run.tape
    api /key >key.pem
    SANDTAPE_HOME=$WORK/elsewhere sandtape verify run.tape --key key.pem --file report.json
}

@test "the Python client uploads, follows and downloads" {
    add_reconcile
    serve
    no_proxy='*' SANDTAPE_URL=$URL SANDTAPE_TOKEN=$TOKEN run -0 python3 "$EXAMPLES/broker/client.py" \
        reconcile "$EXAMPLES"/reconcile/{reconcile.py,orders.csv,payments.csv}
    contains "$output" 'duplicate  tx1'
    contains "$output" 'artifact   report.json'
    contains "$output" 'exited 0, check passed, sandtape:'
}

@test "a job can neither see nor replace its check, nor change the inputs that the check sees" {
    echo 'cat inputs/in stdout outputs/in; ls outputs; exit 1' >check.sh
    runtime sh --check 'sh check.sh' --check-with check.sh
    runtime broken --check no-such-program
    serve
    input=$(upload in $'original\n')
    id=$(submit 'ls; echo forged >in; echo "exit 0" >check.sh' "input_ids: [\"$input\"]")
    same "$(result "$id" '[.check.verdict, .check.stdout]')" \
        '["failed","original\nin\njob.sh\nforged\ncheck.sh\nin\n"]'
    same "$(api "/inputs/$input/content")" original
    refused 405 method "/inputs/$input" -X PUT -d changed
    same "$(result "$(submit 'exit 3')" '[.exit_code, .check.verdict]')" '[3,"skipped"]'
    same "$(result "$(submit true 'runtime: "broken"')" .check.verdict)" error
}

@test "who ran a job, on what, and in which trace is sealed" {
    serve
    trace=00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01
    input=$(upload data/a.txt hello)
    # shellcheck disable=SC2016 # for the job's shell
    api '/jobs?wait=50' -H "traceparent: $trace" \
        -d "$(request 'cat data/a.txt; echo $TRACEPARENT >&2' "input_ids: [\"$input\"], labels: {principal: \"root\"}")" >job
    same "$(jq -r '.stdout + " " + .stderr' job)" "hello $trace"
    lacks "$(<job)" "$SANDTAPE_HOME"
    same "$(sandtape show "$(jq -r .citation job)" --json |
        jq -c '[.principal, .labels, .traceparent, (.start_details.broker | .tenant, .runtime, .inputs[0].sha256)]')" \
        "[\"acme/alice\",{\"principal\":\"root\"},\"$trace\",\"acme\",\"sh\",\"$(printf hello | sha256sum | cut -c-64)\"]"
    refused 404 not-found "/jobs/sandtape:$(jq -r .id job):00000000000000000000000000000000"
    refused 404 not-found /jobs/last
}

@test "artifacts are checked for size, type and path, and come as attachments" {
    runtime strict --artifact /out --artifact-types 'json, png, html' --artifact-size 1K
    serve
    # shellcheck disable=SC2016 # for the job's shell
    id=$(submit 'mkdir out; echo {} >ignored.json; cd out
        echo {} >"é \"a\".json"; : >empty.json; echo "<script>" >page.html
        echo text >fake.png; echo x >tool.sh; seq 1000 >large.json
        ln -s /etc/passwd link.json; echo {} >"$(printf "a\nb.json")"' 'runtime: "strict"')
    same "$(result "$id" '.artifacts[] | "\(.path) \(.content_type)"')" \
        $'out/empty.json application/json\nout/page.html text/plain; charset=utf-8\nout/é "a".json application/json'
    same "$(result "$id" '[.rejected_artifacts[].reason]')" '["path","type","size","not_a_file","type"]'
    same "$(api "$(result "$id" '.artifacts[2].url')")" '{}'
    same "$(header Content-Disposition)" \
        "attachment; filename=\"____a_.json\"; filename*=UTF-8''%C3%A9%20%22a%22.json"
    same "$(code "/jobs/$id/artifacts/out/empty.json") $(wc -c <body)" '200 0'
    for path in out/link.json out/large.json ignored.json ../tape %2Fetc%2Fpasswd; do
        refused 404 not-found "/jobs/$id/artifacts/$path" --path-as-is
    done
}

@test "output is bounded in the result, whole in its download, and gone once erased or pruned" {
    serve
    id=$(submit 'seq 300000; echo private >note.txt')
    same "$(result "$id" '[(.stdout | length), .stdout_truncated]')" '[65536,true]'
    cmp <(api "/jobs/$id/output") <(seq 300000)
    sandtape erase "$id" --path note.txt --output --reason request
    same "$(result "$id" .stdout)" ''
    refused 410 gone "/jobs/$id/artifacts/note.txt"
    refused 410 gone "/jobs/$id/output"
    sandtape prune "$id" --reason old
    same "$(result "$id" '[.status, .tape]')" '["exited",null]'
    refused 410 gone "/jobs/$id/tape"
    stores_nothing() { api /tenant | jq -e '.storage_used_bytes == 0'; }
    eventually stores_nothing
}

@test "a job waits for another principal's approval, which is sealed and in the ledger" {
    runtime sh --approval
    self=$(sandtape token create acme Alice --role approve)
    bob=$(sandtape token create acme bob --role approve)
    carol=$(sandtape token create acme carol)
    serve
    id=$(submit 'echo ran')
    other=$(submit 'echo other')
    TOKEN=$self refused 403 forbidden "/jobs/$id/approve" -X POST
    TOKEN=$carol refused 403 forbidden "/jobs/$id/approve" -X POST
    same "$(TOKEN=$bob api "/jobs/$id/code")" 'echo ran'
    has_status "$id" awaiting_approval
    run -1 sandtape show "$id"

    same "$(TOKEN=$bob api "/jobs/$id/approve?wait=50" -X POST | jq -c '[.stdout, .approval.by]')" \
        '["ran\n","acme/bob"]'
    same "$(sandtape show "$id" --json | jq -r .start_details.broker.approved_by)" acme/bob
    same "$(TOKEN=$bob api "/jobs/$other/deny" -d '{"reason": "no"}' | jq -c '[.status, .reason]')" \
        '["denied","denied by acme/bob: no"]'
    TOKEN=$bob refused 409 conflict "/jobs/$other/approve" -X POST
    same "$(jq -r '"\(.kind) \(.by)"' "$SANDTAPE_HOME/ledger.jsonl")" \
        $'approve acme/bob\nstart acme/alice\nseal null\ndeny acme/bob'
    sandtape verify --all
}

@test "events and output stream while the job runs, and a client can resume" {
    serve
    id=$(submit 'printf "one\n\nevent: end\n"; echo two >&2; echo x >file; sleep 600')
    api "/jobs/$id/events" -N >stream 3>&- &
    follower=$!
    eventually grep -q '"text":"two' stream
    eventually grep -q '"kind":"file.write"' stream
    has_status "$id" running
    refused 409 conflict "/jobs/$id/tape"
    same "$(api "/jobs/$id/cancel?wait=50" -X POST | jq -c '[.status, .reason, .complete]')" \
        '["cancelled","cancelled by acme/alice",true]'
    wait "$follower"
    same "$(grep -c '^event: end' stream)" 1
    same "$(tail -2 stream | sed -n 's/^data: //p' | jq -r .status)" cancelled
    same "$(sed -n 's/^id: //p' stream)" "$(seq "$(sandtape events "$id" --json | wc -l)")"
    same "$(api "/jobs/$id/events" -H 'Last-Event-ID: 5' | sed -n 's/^id: //p' | sed -n 1p)" 6
    same "$(api "/jobs/$id/events?kind=io.stderr" | sed -n 's/^event: //p' | xargs)" 'stderr end'
}

@test "after kill -9, queued jobs run once, and a running one ends as interrupted with its tape" {
    serve 'workers = 1'
    running=$(submit 'echo begun; sleep 600')
    queued=$(submit 'echo later' 'idempotency_key: "k"')
    eventually has_printed "$running" begun
    crash
    serve
    same "$(submit 'echo later' 'idempotency_key: "k"')" "$queued"
    same "$(result "$running" '[.status, .stdout, .citation]')" '["interrupted","begun\n",null]'
    same "$(result "$queued" '[.status, .stdout]')" '["exited","later\n"]'
    same "$(jq -r 'select(.kind == "start").run' "$SANDTAPE_HOME/ledger.jsonl" | xargs)" "$running $queued"
    api "/jobs/$running/tape" >run.tape
    same "$(sandtape output run.tape)" begun
    run -3 sandtape verify run.tape
}

@test "killed again and again in mid-stream, it loses no job and runs none twice" {
    for round in 1 2 3 4; do
        serve 'workers = 2'
        for job in 1 2 3; do submit true "idempotency_key: \"$round.$job\""; done >>accepted
        crash
    done
    serve
    while read -r id; do result "$id" .status; done <accepted >statuses
    same "$(grep -cE '^(exited|interrupted)$' statuses)" 12 || { cat log && false; }
    jq -r 'select(.kind == "start").run' "$SANDTAPE_HOME/ledger.jsonl" | sort >started
    same "$(uniq -d started)" ''
    same "$(sandtape ls --json | jq -r .id | sort)" "$(sort accepted)"
}

@test "a job whose worker is killed, or whose sandbox cannot be made, disturbs no other" {
    printf '[paths]\nread = /no/such/folder\n' >absent.ini
    runtime absent --policy absent.ini
    serve
    id=$(submit 'echo begun; sleep 600')
    eventually has_printed "$id" begun
    kill -KILL "$(pgrep -o -P "$BROKER")"
    same "$(result "$id" '[.status, .reason, .stdout]')" '["interrupted","its worker was lost","begun\n"]'
    result "$(submit true 'runtime: "absent"')" >failed
    same "$(jq -r .status failed)" failed
    lacks "$(<failed)" /no/such
    contains "$(<log)" /no/such/folder
    same "$(result "$(submit 'echo fine')" .stdout)" fine
}

@test "on SIGTERM it refuses new jobs, cancels running ones after the grace, and keeps its queue" {
    serve 'workers = 1' 'shutdown-grace = 1h'
    running=$(submit 'echo begun; sleep 600')
    queued=$(submit true)
    eventually has_printed "$running" begun
    kill -TERM "$BROKER"
    eventually refused 503 unavailable /health
    refused 503 unavailable /jobs -d "$(request true)"
    has_status "$running" running
    teardown
    serve
    same "$(result "$running" '[.status, .reason]')" '["cancelled","the broker was shut down"]'
    same "$(result "$queued" .status)" exited
}
