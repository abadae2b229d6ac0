#!/usr/bin/env bats
# Standard input, output and error through pipes, files and sockets.
# sensors: both
# shellcheck disable=SC2016,SC2094 # the job expands its own variables; cmp only reads

load common

@test "megabytes pass through a pipe or a file unchanged, and are all on the tape" {
    head -c 3000000 /dev/urandom >../data
    record -- cat <../data | cmp - ../data
    sandtape output last | cmp - ../data
    # shellcheck disable=SC2002 # a pipe is the point
    cat ../data | record -- cat | cmp - ../data
    same "$(events .size --kind io.stdin | jq -sc '[add, last]')" '[3000000,0]'
}

@test "output is timed, and follows what the job did before it" {
    record -- sh -c 'mkdir a; echo one; sleep 0.3; mkdir b; echo two >&2'
    same "$(events 'select(.kind | test("dir.create|io.std[oe]")) | .kind' | xargs)" \
        "dir.create io.stdout dir.create io.stderr"
    same "$(events .time --kind io.stdout,io.stderr | sort -u | wc -l)" 2
}

@test "a burst of small writes is few events" {
    record -- sh -c 'i=0; while [ $i -lt 2000 ]; do echo $i; i=$((i + 1)); done' >../out
    same "$(cat ../out)" "$(seq 0 1999)"
    (($(events .seq --kind io.stdout | wc -l) < 500))
}

@test "a reader that goes away gives the job SIGPIPE" {
    record -- yes | head -1 >../out
    same "${PIPESTATUS[0]} $(cat ../out)" "141 y"
    sandtape verify last
}

@test "output that cannot be written is an error, and is on the tape" {
    run -125 bash -c '"$@" >/dev/full' - "$SANDTAPE" run -q --sensor "$TEST_SENSOR" -- echo kept
    contains "$output" "No space left on device"
    same "$(sandtape output last)" kept
}

@test "the job can open its streams by name" {
    same "$(echo in | record -- sh -c 'cat /dev/stdin >/dev/stdout; echo e >/dev/stderr' 2>&1 | sort)" \
        $'e\nin'
}

@test "input that the job never reads does not hang the run" {
    mkfifo ../silent
    timeout 30 "$SANDTAPE" run -q --sensor "$TEST_SENSOR" -- true 0<>../silent
    timeout 30 "$SANDTAPE" run -q --sensor "$TEST_SENSOR" -- true </dev/zero
}

@test "a loop keeps the input that its jobs did not read" {
    take_turns() {
        while read -r line; do
            record -- sh -c 'read -r next; echo "$0$next"' "$line"
            record -- true
        done
    }
    printf '%s\n' a b c d >../lines
    same "$(take_turns <../lines)" $'ab\ncd'
    same "$(printf '%s\n' a b c d | take_turns)" $'ab\ncd'
}

@test "the caller's input resumes exactly where the job stopped reading" {
    head -c 600000 /dev/urandom >../data
    take() {
        record -- dd bs="$1" count=1 iflag=fullblock status=none
        cat
    }
    for size in 1 4096 4097 100001; do
        take $size < <(cat ../data) | cmp - ../data
    done
    take 400001 <../data | cmp - ../data
}

@test "a socket serves as input and output" {
    same "$(python3 - "$SANDTAPE" run -q --sensor "$TEST_SENSOR" -- sh -c 'read -r x; echo "<$x>"' <<'END'
import socket, subprocess, sys
ours, theirs = socket.socketpair()
ours.sendall(b"one\ntwo\n")
subprocess.run(sys.argv[1:], stdin=theirs, stdout=theirs, check=True)
print(ours.recv(99), theirs.recv(99))
END
    )" "b'<one>\n' b'two\n'"
}

@test "the tape is sealed before a slow reader has taken the output, and none is lost" {
    record -- head -c 100000 /dev/zero | {
        eventually sandtape verify last
        wc -c
    } >../count
    same "$(cat ../count)" 100000
}
