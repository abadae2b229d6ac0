#!/usr/bin/env bats
# Searching and erasing what real jobs did.
# sensors: both

load common
load review

@test "an input that was read through a hard link is found by its content" {
    mkdir data
    echo 'tx1,A101,120' >data/payments.csv
    ln data/payments.csv innocent.txt
    record -- true
    record -- cat innocent.txt
    before=$(found --limit 1)
    rm innocent.txt
    record -- sh -c 'ln data/payments.csv alias && cat alias'
    same "$(found --read payments.csv --until "$(sandtape show "$before" --json | jq -r .started)")" ""
    same "$(found --hash data/payments.csv)" "$before $(found --limit 1)"
}

@test "an input that was read through a symbolic link is found by both names" {
    mkdir v2 other
    touch v2/{rates,fees,taxes,plain}.csv
    ln -s v2/rates.csv latest.csv
    ln -s v2 current
    ln -s ../v2/taxes.csv other/taxes.csv
    ln -s v2/plain.csv unused.csv
    for mode in replay audit; do
        record --record $mode -- cat latest.csv ./current//fees.csv v2/../other/taxes.csv other/../v2/plain.csv
        same "$(events '.name // empty' --kind file.read --path '*.csv')" \
            "$(printf '%s\n' "$WORK"/{latest.csv,current/fees.csv,other/taxes.csv})"
    done
    same "$(found --read latest.csv --read rates.csv --read current --read other/taxes.csv)" "$(found)"
    same "$(found --read unused.csv)" ""
    contains "$(sandtape events last --path latest.csv)" 'rates.csv via latest.csv'
}

@test "a real run is found by its program and output, and its data can be erased" {
    echo 'Jo Example 4111' >customers.csv
    record -- sh -c 'sort customers.csv >tmp && echo end >>tmp && mv tmp sorted.csv && cat sorted.csv'
    id=$(found)
    same "$(found --exec sh --exec sort --wrote sorted.csv --principal "$(id -un)")" "$id"
    grep -rqaF 'Jo Example' "$SANDTAPE_HOME"
    sandtape erase last --containing 'Jo Example' --reason 'request 1'
    run -1 grep -rlaF 'Jo Example' "$SANDTAPE_HOME"
    contains "$(sandtape erase last --replay --reason 'request 1')" replay.inputs
    same "$(findings)" "$id erased"
    sandtape prune last --reason 'test over'
    same "$(sqlite3 "$SANDTAPE_HOME/shared.db" 'SELECT count(*) FROM chunks')" 0
    record -- sort customers.csv
    run -0 sandtape verify --all
}

@test "exports span every event of a run, and the page leaves out a name service that is not there" {
    record -- python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect_ex("/run/nscd/socket")'
    sandtape export last --format perfetto |
        jq -e '(.traceEvents? // .) | map(select(.ph == "X") | .ts + .dur) | .[0] + 0.001 >= max'
    contains "$(sandtape export last --format html)" 'made no use of the network'
}
