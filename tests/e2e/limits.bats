#!/usr/bin/env bats
# The limits of docs/limits.md on what is parsed, and on crafted tapes.

load broker
load limits

setup() {
    common_setup
}

@test "policies and secrets" {
    "$TOOLS/limits" policy
}

@test "tapes, diffs and the ledger" {
    "$TOOLS/limits" tape
}

@test "the gateway" {
    "$TOOLS/limits" gateway
}

@test "a guest" {
    "$TOOLS/limits" guest
}

@test "images" {
    "$TOOLS/limits" image
}

@test "a box's transfers" {
    "$TOOLS/limits" box
}

@test "MCP" {
    "$TOOLS/limits" mcp
}

@test "a job's submission" {
    "$TOOLS/limits" broker
}

@test "the broker's requests" {
    broker_setup
    serve
    cap_broker
    # edge PATH FITS BEYOND WORDS: each of the two is a file for the body.
    edge() {
        lacks "$(api "$1" --data-binary "@$2")" "$4"
        contains "$(api "$1" --data-binary "@$3")" "$4"
    }
    edge /jobs <(letters 1048576 ' ') <(letters 1048577 ' ') '1 MiB'
    edge /jobs <(letters 8 '[') <(letters 9 '[') '8 deep'
    edge /jobs <(echo "[$(seq -s, 4096)]") <(echo "[$(seq -s, 4097)]") '4,096 values'
    same "$(code /health -H "X: $(letters 32000)")" 200
    contains "$(api /health -H "X: $(letters 32768)")" '32 KiB'
    same "$(code '/jobs?limit=200')" 200
    contains "$(api '/jobs?limit=201')" 200
    same "$(code '/jobs/none?wait=600')" 404
    contains "$(api '/jobs/none?wait=601')" 600
}

@test "labels, reasons, checkpoints and queries" {
    read -ra labels < <(printf -- '--label=%s=v ' {1..255}; echo)
    record "${labels[@]}" --label "k=$(letters 4094)" -- true
    beyond '256 labels' run "${labels[@]}" --label a=v --label b=v -- true
    beyond '4096 bytes' run --label "k=$(letters 4095)" -- true

    beyond '1000 bytes' hold last --reason "$(letters 1001)"
    capped hold last --reason "$(letters 1000)"

    sandtape checkpoint >note
    room=$((65536 - $(wc -c <note)))
    letters $room '\n' >>note
    capped verify --all --checkpoint note
    echo >>note
    beyond '64 KiB' verify --all --checkpoint note

    { printf 'SELECT 1'; letters $((1048576 - 8)) ' '; } >sql
    capped query - <sql
    echo >>sql
    beyond '1 MiB' query - <sql
    capped query 'SELECT length(randomblob(64 << 20))' >/dev/null
    beyond '64 MiB' query 'SELECT length(randomblob((64 << 20) + 1))'
    rows='WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n LIMIT'
    capped query "$rows 100000" >/dev/null
    beyond '100,000 rows' query "$rows 100001"
}

@test "a tape whose start record would take gigabytes to parse is refused" {
    "$TOOLS/awkward_tape" chain 1
    cp "$SANDTAPE_HOME"/tapes/*.tape bomb.tape
    chmod u+w bomb.tape
    sqlite3 bomb.tape "UPDATE manifest SET start_json = printf('[%s0]',
        replace(hex(zeroblob(4000000)), '00', '{},'))"
    beyond '2,000,000 values' show bomb.tape
}

@test "a file of very many short lines is named in a diff, and not compared" {
    letters 10000000 '\n' >lines
    record -- sh -c 'echo more >>lines'
    contains "$(capped diff last)" '# Large files a/lines and b/lines differ'
}

@test "a path past 16 KiB is a gap, and what lies above it is recorded" {
    record -- python3 -c '
import os
for depth in range(90):
    open("file", "w").close()
    os.mkdir("d" * 200)
    os.chdir("d" * 200)'
    contains "$(events .reason --kind record.gap)" 'longer than 16 KiB'
    same "$(capped query --run last --json 'SELECT max(length(path)) BETWEEN 16000 AND 16384 AS ok
        FROM changes')" '{"ok":1}'
    run -3 capped verify last
}

@test "processes that all share one pipe, and very many hosts" {
    "$TOOLS/awkward_tape" crowd 300
    capped why last out >/dev/null
    "$TOOLS/awkward_tape" crowd 20000
    beyond '1,000,000 links' why last out

    "$TOOLS/awkward_tape" hosts 2001
    contains "$(capped policy suggest last --include-denied 2>&1)" '2,000 hosts'
    "$TOOLS/awkward_tape" hosts 2000
    contains "$(capped policy suggest last --include-denied)" 'h2000.test'
}

# The tape holds no shell, so a replay that gets as far as its job diverges.
@test "a path that a replay starts from" {
    "$TOOLS/awkward_tape" one_name 8192
    beyond diverged replay last
    "$TOOLS/awkward_tape" one_name 8193
    beyond 'paths of 8192 bytes' replay last
}

@test "a report's requests" {
    "$TOOLS/awkward_tape" hosts 501
    capped export last --format html >page
    grep -F '>1 more not shown' page | grep -qF 'events --kind net.http'
}

@test "a large folder that is renamed often, and folders that renames put 50,000 deep" {
    "${CAPS[@]}" "$TOOLS/awkward_tape" moves 100000
    "${CAPS[@]}" "$TOOLS/awkward_tape" nest 50000
    capped verify last
    capped diff last >/dev/null
}
