#!/usr/bin/env bats
# Every version must open, verify and replay what format 1 left in tests/format1/.
# When one of these fails, mend the reader. The files there stay as they are.
# sensors: both

load common

setup() {
    common_setup
    cp -R "$ROOT"/tests/format1/. .
}

# kept NAME FIELD: a run's citation (2), or its output in base64 (3).
kept() {
    awk -v name="$1" -v field="$2" '$1 == name { print $field }' runs.txt
}

# replays RUN NAME: the output has random bytes and a clock reading, which only the tape can give.
replays() {
    same "$(sandtape replay "$1" --json | jq -r .verdict)" reproduced
    same "$(sandtape output last | base64 -w0)" "$(kept "$2" 3)"
}

@test "a packed tape of format 1 opens, verifies, imports and replays in a new store" {
    same "$(sandtape events packed.tape --json | jq -c '[.seq, .time, .kind, .result, .pid, .path, .to, .sha256]')" \
        "$(<events.jsonl)"
    same "$(sandtape cat packed.tape /srv/system/rates.csv)" EUR,1.08
    run -4 sandtape verify packed.tape
    kept ebpf 3 | base64 -d | sandtape verify packed.tape --key packed.pub --file -
    /usr/bin/python3 "$ROOT/docs/examples/verify_tape.py" packed.tape packed.pub
    sandtape trust add packed.pub
    sandtape import packed.tape
    replays "$(kept ebpf 2)" ebpf
}

@test "a store of format 1 verifies without its private key, and is searched and replayed" {
    export SANDTAPE_HOME=$WORK/store
    run -0 sandtape verify --all --checkpoint checkpoint.txt
    contains "$output" '4: 2 intact, 1 erased, 1 pruned'
    same "$(sandtape ls --read latest.csv --json | jq -r .labels.name | xargs)" 'erased ptrace ebpf'
    same "$(sandtape ls --held --json | jq -r .citation)" "$(kept ebpf 2)"
    run -3 sandtape replay "$(kept erased 2)"
    for name in ebpf ptrace; do
        same "$(sandtape cat "$(kept $name 2)" report.txt | base64 -w0)" "$(kept $name 3)"
        replays "$(kept $name 2)" $name
    done
}

@test "another key.pub does not pass for the store's" {
    sandtape trust key >store/key.pub
    SANDTAPE_HOME=$WORK/store run -1 sandtape verify --all
    contains "$output" "not signed by this store's key"
}
