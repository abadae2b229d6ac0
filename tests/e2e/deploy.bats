#!/usr/bin/env bats
# What deploy/ ships, as far as that needs no cluster, and the backup that docs/deploy.md describes.

load broker

@test "systemd finds no fault in the unit" {
    command -v systemd-analyze >/dev/null || skip "needs systemd-analyze"
    sed "s|^ExecStart=sandtape |ExecStart=$SANDTAPE |" "$ROOT/deploy/sandtape.service" >sandtape.service
    run -0 systemd-analyze verify --man=no "$WORK/sandtape.service"
    lacks "$output" sandtape.service
}

@test "the manifests name the image of this version" {
    same "$(sed -n 's/^ *newTag: /sandtape /p' "$ROOT/deploy/kubernetes/kustomization.yaml")" \
        "$(sandtape --version)"
}

@test "a copy of a frozen broker's store restores its tapes, tokens and queue" {
    serve 'workers = 1'
    sealed=$(submit 'echo kept')
    citation=$(result "$sealed" .citation)
    running=$(submit 'echo begun; sleep 600')
    waiting=$(submit 'echo later')
    eventually has_printed "$running" begun
    sandtape checkpoint >older

    kill -STOP "$BROKER"
    mapfile -t workers < <(pgrep --parent "$BROKER")
    kill -STOP "${workers[@]}"
    cp -a "$SANDTAPE_HOME" backup
    kill -CONT "$BROKER" "${workers[@]}"
    api "/jobs/$running/cancel?wait=50" -X POST
    same "$(result "$waiting" .status)" exited
    sandtape checkpoint >newer
    crash

    export SANDTAPE_HOME=$WORK/backup
    run -3 sandtape verify --all --checkpoint older --json
    same "$(jq -c '.counts | with_entries(select(.value > 0))' <<<"$output")" '{"intact":1,"interrupted":1}'
    run -1 sandtape verify --all --checkpoint newer
    serve
    same "$(result "$citation" .stdout)" kept
    same "$(result "$running" .status)" interrupted
    same "$(result "$waiting" .stdout)" later
    sandtape replay "$sealed"
}
