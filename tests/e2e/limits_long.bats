#!/usr/bin/env bats
# The limits of docs/limits.md that take minutes or gigabytes to reach. `make test-limits` runs them.
# shellcheck disable=SC2016 # the dollars are for the jobs

load network
load limits
load microvm

# capped_online [FLAGS] <PROGRAM
capped_online() {
    { echo 'from client import *' && cat; } >job.py
    in_lab XDG_CACHE_HOME="$XDG_CACHE_HOME" "${CAPS[@]}" "$SANDTAPE" run --quiet --ca "$LAB/ca.pem" "$@" \
        -- python3 -B job.py </dev/null
}

# Opens that many connections to the server that echoes, and prints how many of them answer.
HOLD='
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
def answering(count):
    address, held = socket.getaddrinfo("api.test", 7002, socket.AF_INET)[0][4], []
    for _ in range(count):
        try:
            peer = connect(*address)
            peer.sendall(b"\0\n")
            if peer.recv(2):
                held.append(peer)
        except ConnectionError:
            pass
    print(len(held))
'

@test "a query's memory" {
    cap 2048 60
    capped_run -- true
    blobs() {
        echo "SELECT length(max($(yes 'randomblob(6e7),' | head -"$1" | xargs) '')) AS n"
    }
    same "$(capped query --json "$(blobs 15)")" '{"n":60000000}'
    beyond 'memory limit of 1 GiB' query "$(blobs 22)"
}

@test "64 GiB of holes are kept, and one more is a gap" {
    cap 512 600
    capped_run --disk 200G -- sh -c 'truncate -s 64G fits; sleep 1; truncate -s 1G more'
    same "$(events '[.reason, (.path | test("more$"))]' --kind record.gap | sort -u)" \
        '["the run'\''s files have more than 64 GiB of holes",true]'
    same "$(events .size --kind file.write --path '*/fits')" $((64 << 30))
}

@test "inputs for replay" {
    draw() {
        capped_run -- python3 -c "import os
for _ in range($1 * 16): os.getrandom(65536)"
    }
    cap 1536 300
    draw 500
    contains "$(capped replay last)" reproduced
    cap 512 300
    draw 513
    same "$(result .replayable)" false
    cap 1536 300
    run -3 capped replay last
    contains "$output" '512 MiB'
}

@test "the gateway's connections" {
    ulimit -n 8192
    cap 1024 30 # each connection sets aside 128 KiB for either side
    same "$(capped_online --allow api.test:7002 <<<"$HOLD"$'\nanswering(2049)')" 2048
    same "$(events .rule --kind net.connect | grep -c 'connection limit')" 1
}

@test "a guest's connections" {
    ulimit -n 8192
    cap 8192 600
    make_guest
    same "$(capped_online "${MICROVM[@]}" --allow api.test:7002 <<<"$HOLD"$'\nanswering(1025)')" 1024
    same "$(events .rule --kind net.connect | grep -c 'connection limit')" 1
}

@test "a TLS handshake that is never finished" {
    run -0 capped_online --timeout 2m --allow web.test <<'JOB'
peer = connect("web.test", 443)
peer.settimeout(None)
peer.sendall(b"\x16\x03\x01\x02\x00\x01")
print(drain(peer))
JOB
    same "$output" "b'<reset>'"
    contains "$(sandtape events last --kind net --json)" 'did not finish its TLS handshake'
}

@test "a guest that falls silent, never closes, or never gets ready" {
    cap 8192 600
    make_guest
    for act in mute linger dawdle; do
        SANDTAPE_GUEST_INIT=$TOOLS/guest_init timeout -s KILL 400 "${CAPS[@]}" "$SANDTAPE" run \
            --json --timeout 90s "${MICROVM[@]}" -- "$act" </dev/null >"../$act" 2>/dev/null 3>&- &
        runs+=($!)
    done
    wait "${runs[@]}" || true
    ended() {
        same "$(jq -r .status "../$1")" interrupted
        same "$(sandtape events "$(jq -r .id "../$1")" --kind record.gap --json | jq -r .reason)" "$2"
    }
    ended mute 'the guest hung: it was silent for a minute'
    ended linger 'the job had ended, but the guest did not finish its record in time'
    ended dawdle 'the guest was not ready within 5 minutes'
}

# Left to itself, the resolver would go on for longer than the job may.
@test "a name that is never resolved, and a server that never accepts" {
    in_lab RES_OPTIONS='timeout:30 attempts:5' "${CAPS[@]}" "$SANDTAPE" run --quiet --timeout 100s \
        --allow silent.test:7002 --allow api.test:7003 -- bash -c '
            cat </dev/tcp/silent.test/7002 & cat </dev/tcp/api.test/7003; wait' </dev/null
    same "$(events 'select(.host) | [.host, .result]' --kind net.connect | sort)" \
        $'["api.test","ETIMEDOUT"]\n["silent.test","EHOSTUNREACH"]'
}

# These tapes hold no shell, so a replay that gets as far as its job diverges.
@test "the inputs that a replay loads" {
    cap 2560 120
    "$TOOLS/awkward_tape" inputs 16
    run -1 capped replay last
    contains "$output" diverged
    "$TOOLS/awkward_tape" inputs 17
    beyond 'larger than 1 GiB' replay last
    "$TOOLS/awkward_tape" one_input $(((64 << 20) + 1))
    beyond 'more than 64 MiB of inputs' replay last
}

@test "very many paths for a replay to start from" {
    cap 6144 600
    for shape in 'long_names 4000' 'names 4194400'; do
        "$TOOLS/awkward_tape" "${shape% *}" "${shape#* }"
        beyond '4,194,304 paths of 8192 bytes each, and 512 MiB' replay last
    done
}
