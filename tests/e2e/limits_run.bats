#!/usr/bin/env bats
# The limits of docs/limits.md that real jobs meet: in recording, in reading their tapes, in boxes
# and in the broker.
# shellcheck disable=SC2016 # the dollars are for the jobs

load broker
load limits

setup() {
    common_setup
}

teardown() {
    "$SANDTAPE" box ls --json | jq -r .name | xargs -rn1 "$SANDTAPE" box rm
    broker_teardown
}

@test "counts and names that you type" {
    beyond '1 and 100000' replay last --repeat 100001
    beyond 'no run' replay last --repeat 100000
    capped mcp --jobs 64 </dev/null
    beyond '1 and 64' mcp --jobs 65
    capped box create "$(letters 64)"
    beyond '64' box create "$(letters 65)"

    letters 1048575 >a
    letters 1 >b
    capped runtime add fits --file job --with a --with b -- true
    letters 2 >b
    beyond '1 MiB' runtime add more --file job --with a --with b -- true
}

@test "a command in the plain tables" {
    tables() {
        capped query --run last --json "SELECT $1 FROM processes ORDER BY process" | jq -sc 'map(.[])'
    }
    capped_run -- true "$(letters $((32768 - 6)))"
    same "$(tables "length(command), command LIKE '% ...'")" '[32767,0]'
    capped_run -- sh -c '(:); :' "$(letters 32768)"
    same "$(tables "length(command) / 10, command LIKE '% ...'")" '[3277,1,26,1]'
    same "$(events '.argv[3] | length' --kind process.exec)" 32768
}

@test "the writers of one version" {
    capped_run -- sh -c 'exec >shared; for n in $(seq 4200); do (echo); done'
    same "$(events '.writers | length' --kind file.write --path '*/shared' | sort -n | tail -1)" 4096
}

@test "a backtrace" {
    for n in {1..80}; do echo "void f$((n + 1))(void); void f$n(void) { f$((n + 1))(); }"; done >deep.c
    echo 'void f81(void) { __builtin_trap(); } int main(void) { f1(); }' >>deep.c
    gcc -o deep deep.c
    run -132 capped_run -- ./deep
    same "$(events '.frames | [length, last]' --kind process.crash)" '[65,"(more frames follow)"]'
}

@test "a package's metadata" {
    cat >job.py <<'END'
import os
def put(path, head, filler, tail, size):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    open(path, "w").write(head + filler * (size - len(head + tail)) + tail)
for name, more in ("fits", 0), ("beyond", 20):
    put(f"{name}.dist-info/METADATA", f"Name: {name}\nX: ", "x", "\nVersion: 1\n", (64 << 10) + more)
    put(f"node_modules/{name}/package.json", f'{{"name": "{name}",', " ", '"version": "1"}', (4 << 20) + more)
    put(f"{name}/var/lib/dpkg/status", f"Package: {name}\nX: ", "x",
        "\nStatus: install ok installed\nVersion: 1\n", (32 << 20) + more)
END
    capped_run -- python3 job.py
    same "$(events 'select(.version) | "\(.manager) \(.name)"' --kind package.install | sort | xargs)" \
        'dpkg fits npm fits pip fits'
}

@test "more than 64 GiB of holes" {
    capped_run -- truncate -s 65G hollow
    contains "$(events .reason --kind record.gap)" '64 GiB of holes'
}

@test "content and patches in JSON" {
    capped_run -- sh -c 'yes $(printf %0999d 0) | head -c 67108865 >beyond; head -c 67108864 beyond >fits
        head -c 16000000 fits >patched; head -c 16777216 fits >named'
    contains "$(capped cat last fits --json | tail -c 40)" '"content_truncated":false'
    contains "$(capped cat last beyond --json | tail -c 40)" '"content_truncated":true'
    same "$(capped diff last --json patched named | jq -sc 'map(.patch | type)')" '["null","string"]'
}

@test "a report's lists and diffs, and the differences of a comparison" {
    capped_run -- true
    other=$(sandtape show last --json | jq -r .id)
    capped_run -- sh -c 'seq 501 >a; seq 200000 >b; for n in $(seq 1000); do (: >"f$n"); done
        echo first; seq 100000; echo last' >/dev/null
    capped export last --format html >page
    for words in '>502 more not shown' '>5 more not shown' 'too large to show' first last; do
        grep -qF "$words" page
    done
    same "$(grep -cxE '2|50000|99999' page)" 2
    same "$(capped compare "$other" last --json |
        jq -c '[.counts.files, (.differences | map(select(.aspect == "files")) | length)]')" '[1002,200]'
}

@test "a box's depth and queue" {
    dig() {
        capped box exec b --quiet -- python3 -c "
import os
for _ in range($1): os.makedirs('d', exist_ok=True); os.chdir('d')"
    }
    capped box create b --empty --sensor "$TEST_SENSOR"
    dig 1023
    run ! dig 1024
    contains "$output" '1,024 deep'

    capped box create q --empty --sensor "$TEST_SENSOR"
    capped box exec q --quiet -- sh -c 'echo began; sleep 300' >began 2>&1 3>&- &
    eventually test -s began
    waiting=($!)
    for _ in {1..129}; do
        capped box exec q --quiet -- true >>refusals 2>&1 3>&- &
        waiting+=($!)
    done
    eventually grep -q '128 commands are waiting' refusals
    sandtape box stop q
    wait "${waiting[@]}" || true
    same "$(grep -c '128 commands are waiting' refusals)" 1
}

@test "MCP's pictures, boxes and waiting calls" {
    SANDTAPE=$SANDTAPE TEST_SENSOR=$TEST_SENSOR "${CAPS[@]}" python3 -B "$ROOT/tests/e2e/mcp/tools.py" limits
}

@test "a job's artifacts, and the reason for a denial" {
    broker_setup
    runtime typed --artifact-types txt
    runtime asked --approval
    approver=$(sandtape token create acme bob --role approve)
    serve
    cap_broker
    listed() {
        result "$(submit "$1" 'runtime: "typed"')" \
            '[(.artifacts, .rejected_artifacts | length), .artifacts_truncated]'
    }
    same "$(listed 'touch $(seq -f %g.txt 1000) $(seq -f %g.bin 100)')" '[1000,100,false]'
    same "$(listed 'touch $(seq -f %g.txt 1001)')" '[1000,0,true]'
    same "$(listed 'touch $(seq -f %g.bin 101) z.txt')" '[1,100,true]'

    id=$(submit true 'runtime: "asked"')
    TOKEN=$approver refused 422 invalid "/jobs/$id/deny" -d "{\"reason\": \"$(letters 501)\"}"
    same "$(TOKEN=$approver code "/jobs/$id/deny" -d "{\"reason\": \"$(letters 500)\"}")" 200
}
