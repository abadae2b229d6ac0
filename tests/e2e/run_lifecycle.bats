#!/usr/bin/env bats
# Signals, a killed recorder, a full disk and a clock that steps.
# sensors: both
# shellcheck disable=SC2016 # the job expands its own variables

load common

result() {
    sandtape show last --json | jq -rc "$1"
}

# start SCRIPT: runs a job in the background, and returns once it has printed "ready".
start() {
    env --default-signal "$SANDTAPE" run -q --sensor "$TEST_SENSOR" "${@:2}" -- sh -c "$1" >../out 3>&- &
    RECORDER=$!
    eventually grep -q ready ../out
}

finishes_with() {
    local status=0
    wait "$RECORDER" || status=$?
    RECORDER=
    same $status "$1"
}

teardown() {
    [[ -z ${RECORDER-} ]] || kill -KILL "$RECORDER" || true
}

is_gone() {
    ! pgrep -f "^sleep $1\$"
}

@test "a signal to sandtape reaches the job, and the run is sealed as cancelled" {
    for signal in TERM INT HUP; do
        start "trap 'echo got $signal; exit 3' $signal; echo ready; sleep 60 & wait"
        kill -$signal "$RECORDER"
        finishes_with 3
        same "$(result '[.status, .complete, .stdout]')" "[\"cancelled\",true,\"ready\\ngot $signal\\n\"]"
        rm ../out
    done
}

@test "a job that ignores SIGTERM is killed after a grace period" {
    start 'trap "" TERM; echo ready; sleep 60'
    kill "$RECORDER"
    finishes_with 137
    same "$(result .status)" cancelled
}

@test "SIGUSR1 is passed on without cancelling" {
    start 'trap "exit 0" USR1; echo ready; sleep 60 & wait'
    kill -USR1 "$RECORDER"
    finishes_with 0
    same "$(result .status)" exited
}

@test "what the job leaves running ends with it" {
    record -- sh -c "setsid sleep 61.$$ & sleep 61.$$ &"
    is_gone "61.$$"
}

@test "a process that is ended as it starts a program or opens a file to read leaves no gap" {
    for _ in 1 2 3 4 5 6 7 8; do
        record --record audit -- sh -c '
            for _ in 1 2 3; do while :; do /bin/true </etc/passwd; done & done; /bin/true; /bin/true'
    done
    sandtape verify --all
}

@test "the deadline holds while sandtape itself is stopped" {
    start 'echo ready; sleep 60' --timeout 2
    kill -STOP "$RECORDER"
    eventually sandtape verify last
    finishes_with 124
}

@test "when the recorder is killed the job ends, nothing is left, and the tape is interrupted" {
    local mounts
    mounts=$(wc -l </proc/self/mountinfo)
    start "echo data >f; setsid sleep 62.$$ & echo ready; wait"
    eventually eval 'sandtape output last | grep -q ready'
    eventually pgrep -f "^sleep 62.$$"
    local cgroups=sandtape-job-$RECORDER-
    kill -KILL "$RECORDER"
    finishes_with 137
    eventually is_gone "62.$$"
    same "$(wc -l </proc/self/mountinfo)" "$mounts"
    same "$(result '[.status, .complete, .citation]')" '["interrupted",false,null]'
    same "$(sandtape cat last f)" data
    run -3 sandtape verify last
    swept() {
        record -- true
        [[ -z $(find /sys/fs/cgroup -name "$cgroups*" -print -quit 2>/dev/null) ]]
    }
    eventually swept
}

@test "a recorder that is killed while its job waits to open a file dies, and so does the job" {
    start "touch f; sleep 64.$$ & echo ready; while :; do : <f; done"
    eventually pgrep -f "^sleep 64.$$"
    # The deadlock is rare, so check too that the channel to init is the first to be released.
    same "$(find "/proc/$RECORDER/fd" -mindepth 1 -printf '%f %l\n' | grep -E 'socket|fanotify' |
        sort -n | tail -1 | grep -cE '^[0-9]{3,} socket')" 1
    kill -STOP "$RECORDER"
    eventually grep -q 'State:.T' "/proc/$RECORDER/status"
    kill -KILL "$RECORDER"
    eventually is_gone "64.$$"
    finishes_with 137
}

@test "when the store's disk fills the job ends, with one message and a readable tape" {
    local private=(unshare --mount)
    ((EUID == 0)) || private=(unshare --mount --map-current-user --keep-caps)
    mkdir ../small
    run -0 "${private[@]}" bash -c '
        mount -t tmpfs -o size=8M,mode=700 none ../small || exit
        export SANDTAPE_HOME=${PWD%/*}/small/store
        setpriv --ambient-caps -all "$0" run --sensor "$1" --record audit -- \
            sh -c "echo early; sleep 1.5; head -c 30M /dev/urandom >f; sleep 63.$2" 2>../stderr
        echo "exit $?"
        "$0" show last --json | jq -c "[.status, .stdout]"
        "$0" verify last >/dev/null
        echo "verify $?"' "$SANDTAPE" "$TEST_SENSOR" $$
    same "$output" $'early\nexit 125\n["interrupted","early\\n"]\nverify 3'
    same "$(grep -c '^sandtape: ' ../stderr)" 1
    grep -qiE 'no space|full' ../stderr
    is_gone "63.$$"
}

@test "event order and duration hold when the wall clock steps back" {
    local library
    library=$(compgen -G '/usr/lib/*/faketime/libfaketimeMT.so.1') || skip "needs libfaketime"
    # The library shifts CPU clocks too, so the step ends at the true time.
    echo +2d >../clock
    mkfifo ../go
    ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=$library FAKETIME_TIMESTAMP_FILE=$WORK/../clock \
        FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 \
        "$SANDTAPE" run -q --sensor "$TEST_SENSOR" -- sh -c 'mkdir a; echo ready; read -r _; mkdir b' \
        0<>../go >../out 3>&- &
    RECORDER=$!
    eventually grep -q ready ../out
    echo +0 >../clock
    echo >../go
    finishes_with 0
    events .time | sort -c
    same "$(events .path --kind dir.create | xargs basename -a | xargs)" "a b"
    same "$(result '.duration_ms | . >= 0 and . < 60000')" true
    sandtape verify last
}
