#!/usr/bin/env bats
# A pod's connections, made by the gateway beside the broker. All of it runs in the lab.
# shellcheck disable=SC2016,SC2034 # the dollars are for the job's shell, and INSIDE for the helpers

load kubernetes
load ../lab/lab

setup_file() {
    ((EUID != 0)) || lab_start "$BATS_FILE_TMPDIR/lab"
}

teardown_file() {
    ((EUID != 0)) || lab_stop
}

setup() {
    needs_root "a worker's sandbox is not made within the lab's user namespace"
    unset "${!HTTP@}" "${!http@}" {ALL,NO}_PROXY {all,no}_proxy
    INSIDE=(nsenter --target "$LAB_PID" --net --mount "--wd=$BATS_TEST_TMPDIR/work")
    cluster_setup
}

@test "a pod reaches allowed hosts through the broker, and no Job or tape holds a secret" {
    local value=real-value-7f3a9c1e5b2d8046
    printf '%s\n' '[network]' 'allow = api.test' "ca = $LAB/ca.pem" \
        '[secrets]' 'secret = KEY@api.test' 'secret = HELD' >online.ini
    sandtape runtime add online --file job.sh --policy online.ini --grant acme -- sh job.sh
    KEY=$value HELD=held-value-1c9e7a5f3b1d0864 serve_cluster
    id=$(submit 'curl -s -H "X-Key: $KEY" -o echo https://api.test/echo http://web.test/
        echo "$KEY $HELD" >both; echo "$KEY" | cut -c1-4; echo "$HELD" | cut -c1-4' 'runtime: "online"')
    result "$id" .stdout >printed
    [[ $(sed -n 1p printed) != real && $(sed -n 2p printed) == held ]]
    contains "$(cat "$LAB/origin.log")" "$value"
    lacks "$(sandtape cat "$id" echo)$(sandtape cat "$id" both)$(cat "$id.json")" -value-
    same "$(events '[.url, .status]' --kind net.http)" '["https://api.test/echo",200]'
    same "$(events 'select(.verdict == "denied") | .host' --kind net | uniq)" web.test
    sandtape verify "$id"
}
