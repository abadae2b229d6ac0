#!/usr/bin/env bats
# verify, held against the independent verifier of docs/examples, and tapes that are not right.
# shellcheck disable=SC2030,SC2031 # each test sets TAPE for itself

load common

sample() {
    TAPE=$("$TOOLS/sample_tape" "$@" </dev/null)
}

# independent TAPE [FLAGS]
independent() {
    /usr/bin/python3 "$ROOT/docs/examples/verify_tape.py" "$1" "$SANDTAPE_HOME/key.pub" "${@:2}"
}

# both STATUS TAPE: the two verifiers agree. `output` is sandtape's.
both() {
    run "-$1" independent "$2"
    run "-$1" sandtape verify "$2"
}

# tampered SQL WHERE
tampered() {
    cp "$TAPE" changed.tape
    sqlite3 changed.tape "$1"
    both 1 changed.tape
    contains "$output" "$2"
}

@test "the verifier written from the format's page agrees on a real run" {
    head -c 200000 /dev/urandom >noise
    record -- sh -c 'cat noise noise >twice; truncate -s 1M twice; mv twice "aé"; python3 -c 1; ls' >/dev/null
    TAPE=$(sandtape show last --json | jq -r .tape)
    citation=$(sandtape show last --json | jq -r .citation)
    run -0 independent "$TAPE" --events
    same "${lines[-1]}" "complete $citation"
    same "$(head -n -1 <<<"$output" | cut -d' ' -f1,4-)" "$(sandtape events last --json | python3 -c '
import base64, json, sys
for e in map(json.loads, sys.stdin):
    path = base64.b64decode(e["path_b64"]) if "path_b64" in e else e.get("path", "").encode()
    print(e["seq"], e.get("process", 0), e.get("pid", 0), path.hex())')"
    run -0 sandtape verify "$citation"
    contains "$output" 'is sealed, intact and complete'
}

@test "the example verifier passes a strict type check" {
    mypy --strict --cache-dir=/dev/null --follow-imports=skip --ignore-missing-imports \
        "$ROOT/docs/examples/verify_tape.py"
}

@test "openssl checks the seal, and the format's page has the real columns" {
    sample busy
    sqlite3 "$TAPE" "SELECT writefile('seal', seal), writefile('signature', signature) FROM manifest"
    openssl pkeyutl -verify -pubin -inkey "$SANDTAPE_HOME/key.pub" -rawin -in seal -sigfile signature
    same "$(openssl pkey -in "$SANDTAPE_HOME/key.pem" -pubout)" "$(<"$SANDTAPE_HOME/key.pub")"
    sqlite3 "$TAPE" "SELECT '| \`' || m.name || '\` | ' || group_concat(c.name, ', ') || ' |'
        FROM sqlite_schema m, pragma_table_info(m.name) c WHERE m.type = 'table' GROUP BY m.name" >rows
    same "$(grep -cFf rows "$ROOT/docs/format.md")" "$(wc -l <rows)"
}

@test "gaps, a missing seal and a strange key each have their status" {
    sample gapped
    both 3 "$TAPE"
    contains "$output" 'has gaps'
    sample hostile
    both 3 "$TAPE"
    sample busy abandon
    both 3 "$TAPE"
    contains "$output" 'never sealed'
    SANDTAPE_HOME=$PWD/other sample busy
    rm "$SANDTAPE_HOME"/shared.db*
    both 4 "$TAPE"
    contains "$output" 'not trusted'
    same "$(sandtape verify "$TAPE" --json | jq -c '[.ok, .verdict, .intact, .trusted, .shared_missing]')" \
        '[false,"untrusted",true,false,1]'
    run -0 sandtape verify "$TAPE" --key other/key.pub
    sed 's/$/\r/' other/key.pub >crlf.pub
    run -0 sandtape verify "$TAPE" --key crlf.pub
    run -0 sandtape verify "$TAPE" --key "$(sandtape show "$TAPE" --json | jq -r .key)"
    sample busy
    run -4 sandtape verify last --key other/key.pub
    run -2 sandtape verify last --key other/key.pem
    contains "$output" 'is not an Ed25519 public key'
}

@test "a changed event is found, and its block named" {
    sample crowded
    both 0 "$TAPE"
    second=$(sqlite3 "$TAPE" 'SELECT first_seq FROM blocks LIMIT 1 OFFSET 1')
    at="WHERE first_seq = $second"
    tampered "UPDATE blocks SET data = CAST(substr(data, 1, 99) || iif(substr(data, 100, 1) = x'41', 'B', 'A') || substr(data, 101) AS BLOB) $at" "block of events $second to"
    tampered "UPDATE blocks SET kinds = 2 $at" "block of events $second to"
    tampered "UPDATE blocks SET chain = zeroblob(32) $at" "block of events $second to"
    tampered "DELETE FROM blocks $at" "events $second to"
    run -1 sandtape events changed.tape --json
    contains "${lines[-1]}" "the block with event $second is missing"
    tampered "DELETE FROM blocks WHERE first_seq >= $second" "has $((second - 1)) events, but 12002 were sealed"
}

@test "changed content is found, and its file named" {
    sample busy
    report="WHERE data = CAST('total,120' || char(10) AS BLOB)"
    tampered "UPDATE chunks SET data = CAST('total,999' || char(10) AS BLOB) $report" 'event 10 (file.write /work/report.tmp)'
    tampered "DELETE FROM chunks $report" 'is missing from the tape'
    tampered 'UPDATE chunks SET size = 65535 WHERE size = 65536' /work/big.log
    tampered 'UPDATE contents SET list = CAST(substr(list, 37, 36) || substr(list, 1, 36) || substr(list, 73) AS BLOB)' /work/big.log
    tampered "INSERT INTO chunks VALUES (zeroblob(32), 1, x'41')" 'chunk 0000000000000000'
    tampered "INSERT INTO tombstones VALUES ('{}')" 'tombstone 1'
    tampered "UPDATE chunks SET data = CAST('999' || char(10) AS BLOB) WHERE size = 4" 'io.stdout'
    run -1 sandtape output changed.tape
    contains "$output" 'is altered'
    lacks "$output" $'999\n'
}

@test "erased content keeps the seal, for both verifiers" {
    sample busy
    sandtape erase last payments.csv --reason 'request 118'
    both 0 "$TAPE"
    contains "$output" 'request 118'
    tampered 'DELETE FROM tombstones' /work/payments.csv
}

@test "a changed row of any plain table is found, and named" {
    sample busy
    tampered "UPDATE run SET principal = 'mallory'" "table run: principal is 'mallory', but the record gives 'tester'"
    tampered "UPDATE processes SET command = 'ls' WHERE process = 2" 'table processes, row with process 2: command'
    tampered "DELETE FROM files WHERE path LIKE '%payments%'" "path '/work/payments.csv': this row was removed"
    tampered "INSERT INTO changes (path) VALUES ('/z')" "table changes, row with path '/z': this row was added"
    tampered "UPDATE connections SET host = CAST(host AS BLOB)" 'table connections, row with seq 23: host is the blob'
    tampered 'DELETE FROM denials' 'table denials, row with seq 19'
    tampered 'UPDATE usage SET cpu_us = cpu_us + 0.5' 'table usage'
    tampered 'UPDATE packages SET version = NULL' 'version is NULL'
    tampered "UPDATE notices SET run_id = 'x'" 'table notices'
    tampered 'INSERT INTO run SELECT * FROM run' 'table run: this row was added'
}

@test "a changed run field, seal or schema is found" {
    sample busy
    for member in principal labels.ticket traceparent policy image parent details.x 'argv[0]'; do
        tampered "UPDATE manifest SET start_json = json_set(start_json, '$.$member', 'x')" 'the start record'
    done
    tampered "UPDATE manifest SET end_json = json_set(end_json, '$.exit_code', 1)" 'the end record'
    tampered "UPDATE manifest SET seal = replace(seal, 'events 36', 'events 35')" 'does not match its signature'
    tampered 'UPDATE manifest SET signature = NULL' 'does not match its signature'
    tampered 'UPDATE manifest SET seal = NULL' 'malformed'
    tampered 'CREATE VIEW clean AS SELECT 1' 'foreign view, clean'
    tampered 'CREATE INDEX quick ON files (reads)' 'foreign index, quick'
    tampered 'ALTER TABLE files RENAME COLUMN reads TO x' 'table files is missing or redefined'
    tampered 'DROP TABLE denials; CREATE VIEW denials AS WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT * FROM n' 'table denials is missing'
    # Without its seal, a tape must not pass for one that was merely interrupted.
    cp "$TAPE" stripped.tape
    sqlite3 stripped.tape 'UPDATE manifest SET end_json = NULL, seal = NULL, signature = NULL'
    run -1 sandtape verify stripped.tape
}

@test "a citation with a wrong digest is refused" {
    sample busy
    citation=$(sandtape show last --json | jq -r .citation)
    wrong=${citation%????????}00000000
    for command in verify show events; do
        run -1 sandtape $command "$wrong"
        contains "$output" 'the citation does not match'
    done
    run -1 --separate-stderr sandtape verify "$wrong" --json
    same "$(jq -c '[.ok, .verdict]' <<<"$output")" '[false,"unreadable"]'
}

@test "--file passes for what the run produced, and for nothing else" {
    sample busy
    echo total,120 >final
    run -0 sandtape verify last --file final
    contains "$output" 'left at /work/report.csv'
    run -0 sandtape verify last --file - <<<draft
    contains "$output" 'later replaced or removed'
    run -0 sandtape verify last --file - <<<'allocated 120'
    contains "$output" 'standard output'
    for text in total,121 tx1,120; do
        run -1 sandtape verify last --json --file - <<<"$text"
        same "$(jq -c '[.ok, .verdict, .intact, .file.produced]' <<<"$output")" '[false,"not_produced",true,false]'
    done
    run -1 sandtape verify last --file absent
    contains "$output" 'read absent: No such file'
}

# refused FILE MESSAGE: by every command, with one message.
refused() {
    for command in verify show events output; do
        run -1 timeout 20 "$SANDTAPE" $command "$1"
        contains "${lines[0]}" "$2"
        ((${#lines[@]} <= 2))
    done
}

@test "cut, foreign and newer tapes each get one clear message" {
    sample busy
    head -c 30000 "$TAPE" >cut.tape
    refused cut.tape 'is cut short: it has 30,000 of its'
    head -c 40 "$TAPE" >cut.tape
    refused cut.tape 'is cut short'
    : >empty.tape
    refused empty.tape 'is empty'
    echo 'hello, world' >text.tape
    refused text.tape 'is not a tape'
    sqlite3 other.tape 'CREATE TABLE run (x)'
    refused other.tape 'an SQLite database, but not a tape'
    cp "$TAPE" newer.tape
    sqlite3 newer.tape 'PRAGMA user_version = 2'
    refused newer.tape 'of format 2, and this sandtape reads up to format 1'
    mkfifo pipe.tape
    refused pipe.tape 'a pipe or a device'
    refused absent.tape 'No such file'
}

@test "what salvage makes of a cut tape is read by every command, and never taken for complete" {
    sample busy
    head -c -5000 "$TAPE" >cut.tape
    refused cut.tape 'is cut short'
    contains "$output" 'sandtape salvage'
    run -0 sandtape salvage cut.tape -o rest.tape
    contains "$output" 'only the hash of the content is left'
    both 3 rest.tape
    same "$(sandtape events rest.tape --json | jq -r .kind)" "$(events .kind)"$'\nrecord.gap'
    same "$(sandtape show rest.tape --json | jq -c '[.status, .complete]')" '["interrupted",false]'
    run -1 sandtape salvage cut.tape -o rest.tape
    contains "$output" 'File exists'
    run -1 sandtape salvage "$SANDTAPE" -o none.tape
    contains "$output" 'no start record'
    [[ ! -e none.tape ]]
}
