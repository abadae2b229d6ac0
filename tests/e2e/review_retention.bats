#!/usr/bin/env bats
# `prune`, `hold` and `erase`, and the collection of shared content.

load common
load review

# absent TEXT: it is in no file of the store. Short content is stored uncompressed.
absent() {
    run -1 grep -rlaF "$1" "$SANDTAPE_HOME"
}

present() {
    grep -rqaF "$1" "$SANDTAPE_HOME"
}

@test "prune by age has a dry run, leaves tombstones, and leaves no other trace" {
    office
    sandtape checkpoint >note
    cutoff=$(sandtape show "$CHART" --json | jq -r .started)
    same "$(sandtape prune --older-than "$cutoff" --dry-run --json | jq -r '.removed[].id')" "$RECONCILE"$'\n'"$SUMMARISE"
    same "$(findings)" "$BUILD gaps"
    present paste.example.org
    sandtape prune --older-than "$cutoff" --reason 'policy 4'
    absent paste.example.org
    absent summarise.sh
    same "$(found)" "$CHART $BUILD $ARCHIVE"
    run -3 sandtape verify --all --checkpoint note
    contains "$output" "pruned  $SUMMARISE  by $(id -un) on"
    contains "$output" ": policy 4"
    run -1 sandtape verify "$SUMMARISE"
    contains "$output" "policy 4"
}

@test "prune by size takes the oldest, but no run that is held or running" {
    office
    start_live
    sandtape hold "$SUMMARISE" --reason 'incident 42'
    sandtape reindex
    same "$(found --held)" "$SUMMARISE"
    same "$(sandtape hold --json | jq -r .reason)" "incident 42"
    total=$(sandtape prune --unused --dry-run --json | jq .remaining_bytes)
    sandtape prune --max-size $((total - 1)) --dry-run --json | jq -e "[.removed[].id] == [\"$RECONCILE\"]"
    run -0 sandtape prune --max-size 0
    contains "$output" "shared content was not collected"
    same "$(found)" "$SUMMARISE $LIVE"
    end_live
    run -1 sandtape prune "$LIVE" "$SUMMARISE" --reason x
    contains "$output" "is held, so nothing was removed"
    sandtape hold "$SUMMARISE" --release --reason closed
    sandtape prune last --reason x
    same "$(sandtape show last --json | jq -r .id)" "$SUMMARISE"
    sandtape prune last --reason x
    run -0 sandtape verify --all
}

@test "prune needs a rule, and removal needs a reason" {
    office
    run -2 sandtape prune
    run -2 sandtape prune --older-than soon
    run -2 sandtape prune last
    run -2 sandtape hold last --reason ' '
    run -2 sandtape erase last --output
    run -2 sandtape erase last --reason x
    cp "$(tape_of "$CHART")" copy.tape
    run -1 sandtape prune ./copy.tape --reason x
    same "$(findings)" "$BUILD gaps"
}

@test "pruning does not cover up a tape that was damaged or lost" {
    office
    cut_short "$RECONCILE"
    rm "$(tape_of "$CHART")"
    sandtape prune --older-than 0s
    contains "$(findings)" "$RECONCILE altered"
    contains "$(findings)" "$CHART removed"
    sandtape prune "$RECONCILE" "$CHART" --reason 'disk failure'
    run -0 sandtape verify --all
    contains "$output" "disk failure (its tape had been altered)"
    contains "$output" "disk failure (its tape was missing by then)"
}

@test "shared content goes with the last tape that needs it" {
    first=$(sample busy)
    second=$(sample busy abandon)
    sandtape prune "$first" --reason x
    same "$(sandtape cat "$second" /usr/lib/libc.so.6)" "a library"
    sandtape prune "$second" --dry-run --json | jq -e '.shared_freed_bytes > 0'
    present "a library"
    sandtape prune "$second" --reason x
    absent "a library"
}

@test "erase removes every version of a file, and verify tells it from tampering" {
    id=$(sample busy)
    citation=$(sandtape show last --json | jq -r .citation)
    cp "$(tape_of "$id")" before.tape
    sandtape erase last report.csv --dry-run
    present "total,120"
    sandtape erase last report.csv big.log ./payments.csv --reason 'request 118'
    absent "total,120"
    absent "tx1,120"
    absent "line 00000"
    same "$(sqlite3 "$(tape_of "$id")" 'PRAGMA freelist_count')" 0
    same "$(sandtape output last)" "allocated 120"
    run -1 sandtape cat last report.csv
    contains "$output" erased
    run -0 sandtape verify "$citation"
    contains "$output" "request 118"
    same "$(findings)" "$id erased"
    run -1 sandtape erase last report.csv --reason again
    contains "$(sandtape export last --format html)" "request 118"

    cp "$(tape_of "$id")" erased.tape
    for sql in "UPDATE tombstones SET entry = replace(entry, '118', '119')" 'DELETE FROM tombstones' \
        "DELETE FROM chunks WHERE instr(data, CAST('warning' AS BLOB))"; do
        cp erased.tape "$(tape_of "$id")"
        sqlite3 "$(tape_of "$id")" "$sql"
        run -1 sandtape verify "$id"
    done
    run -1 sandtape erase "$id" --output --reason 'cover-up'
    contains "$output" "was altered"
    cp before.tape "$(tape_of "$id")"
    same "$(findings)" "$id replaced"
}

@test "erase --all finds content by text or hash, and leaves a held run alone" {
    office
    crashed=$(sample busy abandon)
    sandtape hold "$CHART" --reason 'incident 42'
    run -1 sandtape erase --all --containing A102 --containing 'line 0000004096' --reason 'request 7'
    contains "$output" "not erased from $CHART: it is held"
    same "$(grep -rlaF A102 "$SANDTAPE_HOME")" "$(tape_of "$CHART")"
    absent "line 00000"
    run -3 sandtape verify "$crashed"
    sandtape hold "$CHART" --release --reason closed
    printf 'tx1,A101,120\ntx2,A102,80\n' >payments.csv
    sandtape erase --all --hash payments.csv --reason 'request 7'
    absent A102
    same "$(found --hash payments.csv)" "$RECONCILE $SUMMARISE $CHART"
    same "$(findings | cut -d' ' -f2 | paste -sd' ')" "erased erased erased gaps interrupted"
}

@test "erasing shared content marks every run that used it, unless one is held" {
    first=$(sample busy)
    second=$(sample busy)
    sandtape hold "$second" --reason x
    run -1 sandtape erase "$first" /usr/lib/libc.so.6 --reason licence
    same "$(findings)" ""
    present "a library"
    sandtape hold "$second" --release --reason x
    sandtape erase "$first" /usr/lib/libc.so.6 old.txt --reason licence
    absent "a library"
    same "$(findings)" "$first erased"$'\n'"$second erased"
    same "$(sandtape cat "$second" old.txt --at 7)" old
}

@test "a piece that other content has too stays, and erase says so" {
    head -c 65536 /dev/zero | tr '\0' a >first
    { cat first; echo tail; } >second
    record -- cksum first second
    run -0 sandtape erase last second --reason x
    contains "$output" "Parts of it stay"
    sandtape cat last first | cmp - first
    run -0 sandtape erase last first --reason x
    lacks "$output" "Parts of it stay"
    run -0 sandtape verify last
}

@test "on a full disk, runs can still be searched and pruned" {
    unshare -rm true || skip "needs a mount namespace"
    mkdir disk
    # shellcheck disable=SC2016 # for the inner shell
    run -3 unshare -rm sh -ec 'mount -t tmpfs -o size=4M tmpfs disk
        export SANDTAPE_HOME=$PWD/disk/store
        "$1" office
        "$0" ls >/dev/null
        rm disk/store/catalog.db-shm
        cat /dev/zero >disk/filler || true
        "$0" ls --read ledger-2025.csv
        "$0" prune --max-size 150K
        "$0" verify --all' "$SANDTAPE" "$TOOLS/sample_store"
    contains "$output" archive.py
    contains "$output" "1 intact, 3 pruned, 1 with gaps"
}
