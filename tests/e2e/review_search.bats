#!/usr/bin/env bats
# The catalog, the filters of `ls`, and `query`.
# shellcheck disable=SC2154 # bats sets stderr

load common
load review

@test "each filter of ls finds its runs and no others" {
    office
    same "$(found --read payments.csv)" "$RECONCILE $SUMMARISE"
    same "$(found --read '/work/*.csv' --principal 'fin*')" "$RECONCILE $ARCHIVE"
    same "$(found --read payments.csv --read ledger-2025.csv)" ""
    same "$(found --wrote ./report.csv)" "$RECONCILE"
    same "$(found --wrote /tmp/send)" "$SUMMARISE"
    same "$(found --touched '/work/ledger-*' --touched python3)" "$ARCHIVE"
    same "$(found --touched report.csv)" "$RECONCILE"
    same "$(found --touched payments.csv)" "$RECONCILE $SUMMARISE"
    same "$(found --exec python3 --limit 2)" "$CHART $ARCHIVE"
    same "$(found --host '*.Example.ORG')" "$SUMMARISE"
    same "$(found --host drop.example.net)" "$SUMMARISE"
    same "$(found --host 192.0.2.7)" "$RECONCILE $SUMMARISE"
    same "$(found --denied)" "$SUMMARISE $BUILD"
    same "$(found --failed)" "$CHART"
    same "$(found --hash "$(echo allocated,200 | sha256sum | cut -c1-64 | tr a-f A-F)")" "$RECONCILE"
    started=$(sandtape show "$CHART" --json | jq -r .started)
    same "$(found --since "$started")" "$CHART $BUILD $ARCHIVE"
    same "$(found --until "$started")" "$RECONCILE $SUMMARISE $CHART"
    same "$(found --since "$started" --until "${started:0:10}" | cut -d' ' -f1)" "$CHART"
}

@test "labels and versions that did not last can be searched for" {
    first=$(sample busy 0 T-1)
    second=$(sample busy 0 'T-[2]')
    same "$(found --label 'ticket=T-[2]')" "$second"
    same "$(found --label ticket)" "$first $second"
    same "$(found --label tick)" ""
    echo draft >draft
    same "$(found --hash draft --wrote report.csv)" "$first $second"
    same "$(found --read missing.ini)" ""
}

@test "a bad filter is wrong usage" {
    for flags in --hash=abc --since=soon --read= --limit=0 '--since 1h --until 2h'; do
        # shellcheck disable=SC2086 # split on purpose
        run -2 sandtape ls $flags
    done
    run -0 sandtape ls --read x
    [ ! -e "$SANDTAPE_HOME" ]
}

@test "fifty runs at once all reach the ledger and the catalog" {
    seq 50 | xargs -P50 -I{} "$TOOLS/sample_tape" busy 0 {} >/dev/null
    same "$(sandtape ls --json --read payments.csv | jq -r .labels.ticket | sort -n)" "$(seq 50)"
    same "$(sandtape verify --all --json | jq -c '[.counts.intact, .ledger.entries, .ledger.problems]')" '[50,100,[]]'
}

@test "runs add themselves to the catalog as they end, eight at a time, and a reader adds the rest" {
    "$TOOLS/sample_store" many 19
    same "$(sqlite3 -readonly "$SANDTAPE_HOME/catalog.db" 'SELECT count(*) FROM run')" 16
    same "$(sandtape ls --json | wc -l)" 19
}

@test "a run can be found while it runs, and after it has crashed" {
    start_live
    same "$(sandtape ls --wrote early.txt --json | jq -r .status)" running
    kill -9 "$LIVE_PID"
    end_live || true
    same "$(sandtape ls --wrote early.txt --json | jq -c '[.status, .changed]')" '["interrupted",1]'
    same "$(sandtape query --csv 'SELECT status FROM run')" $'status\ninterrupted'
}

@test "a damaged tape is reported and the search goes on" {
    office
    cut_short "$RECONCILE"
    sqlite3 "$(tape_of "$CHART")" "UPDATE run SET principal = 'nobody'"
    for command in 'ls --read payments.csv' reindex 'ls --read payments.csv'; do
        # shellcheck disable=SC2086 # split on purpose
        run -0 --separate-stderr sandtape $command
        contains "$stderr" "run $RECONCILE is left out"
        contains "$stderr" "run $CHART is left out: it was altered"
    done
    contains "$output" "$SUMMARISE"
    run -0 --separate-stderr sandtape query --csv 'SELECT count(*) AS n FROM run'
    same "$output" $'n\n3'
    contains "$stderr" "$RECONCILE"
}

@test "a catalog that is lost, corrupt or falsified is rebuilt" {
    office
    sandtape ls
    rm "$SANDTAPE_HOME"/catalog.db*
    same "$(found --read payments.csv)" "$RECONCILE $SUMMARISE"
    rm -f "$SANDTAPE_HOME"/catalog.db-*
    yes | head -c 50000 >"$SANDTAPE_HOME/catalog.db"
    same "$(found --read payments.csv)" "$RECONCILE $SUMMARISE"
    sqlite3 "$SANDTAPE_HOME/catalog.db" 'DELETE FROM catalog_postings'
    same "$(found --read payments.csv)" ""
    same "$(sandtape reindex)" "Indexed 5 runs."
    same "$(found --read payments.csv)" "$RECONCILE $SUMMARISE"
}

@test "a store on read-only media can be searched and verified" {
    office
    unshare -rm true || skip "needs a mount namespace"
    # shellcheck disable=SC2016 # for the inner shell
    run -3 unshare -rm sh -ec 'mount --bind -o ro "$SANDTAPE_HOME" "$SANDTAPE_HOME"
        "$0" ls --read ledger-2025.csv; "$0" verify --all' "$SANDTAPE"
    contains "$output" archive.py
    contains "$output" "4 intact, 1 with gaps"
}

@test "one query gives the same on a tape, in stock sqlite3 and over all runs" {
    id=$(sample busy)
    for table in run processes files changes connections denials usage packages notices; do
        sql="SELECT * FROM $table ORDER BY 2"
        expected=$(sqlite3 -json -readonly "$(tape_of "$id")" "$sql" | jq -c '.[]')
        [ -n "$expected" ]
        same "$(sandtape query --json "$sql" | jq -c .)" "$expected"
        same "$(sandtape query --json --run "$id" "$sql" | jq -c .)" "$expected"
    done
}

@test "the events table has the events, in query and through the extension" {
    id=$(sample busy)
    same "$(sandtape query --run last --json 'SELECT seq, time, kind, result, pid, path, sha256 FROM events' | jq -c .)" \
        "$(events '{seq, time, kind, result, pid, path, sha256}')"
    sql="SELECT group_concat(seq) AS n FROM events WHERE kind IN ('process.exec', 'file.rename') AND seq > 2 AND seq <= 23"
    expected=$(events 'select((.kind == "process.exec" or .kind == "file.rename") and .seq > 2 and .seq <= 23).seq' | sort)
    same "$(sandtape query --run last --json "$sql" | jq -r .n | tr , '\n' | sort)" "$expected"
    same "$(sqlite3 -readonly "$(tape_of "$id")" ".load $ROOT/build/sandtape" "$sql" | tr , '\n' | sort)" "$expected"
    same "$(sqlite3 :memory: ".load $ROOT/build/sandtape" "SELECT argv ->> 1 FROM events('${id:0:6}') WHERE seq = 2")" job.sh
    same "$(sandtape query --csv "SELECT j.value FROM run, events(run.run_id) e, json_each(e.argv) j WHERE e.seq = 2")" $'value\nsh\njob.sh'
    run -1 sandtape query 'SELECT * FROM events'
    contains "$output" "pass --run"
}

@test "a query cannot write, attach or load" {
    id=$(sample busy)
    before=$(sha256sum "$(tape_of "$id")")
    for sql in 'DELETE FROM files' 'DROP TABLE run' "ATTACH 'x.db' AS x" "VACUUM INTO 'x.db'" \
        'CREATE TEMP TABLE t(a)' 'PRAGMA journal_mode = OFF' "SELECT load_extension('x')" \
        "UPDATE sqlite_master SET sql = ''" 'SELECT 1; DELETE FROM run' 'BEGIN EXCLUSIVE'; do
        run -1 sandtape query "$sql"
        run -1 sandtape query --run last "$sql"
    done
    run -1 sandtape query 'DELETE FROM catalog_runs'
    contains "$output" read-only
    same "$(ls)$(sha256sum "$(tape_of "$id")")$(found)" "$before$id"
}

@test "a query cannot run for ever, in many steps or in one" {
    run -1 sandtape query --timeout 100ms 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n'
    contains "$output" "time limit of 100 ms"
    run -1 sandtape query --timeout 100ms "SELECT instr(hex(zeroblob(4000000)), hex(zeroblob(2000000)) || 'x')"
    contains "$output" "time limit"
}

@test "a bad query gets SQLite's message and its position" {
    run -1 sandtape query - <<<$'SELECT path\r\nFROM files WHERE raeds > 0'
    same "${lines[0]}" "sandtape: no such column: raeds, at line 2, column 18"
    same "${lines[2]}" "                   ^"
    run -1 sandtape query 'SELECT * FORM run'
    contains "$output" 'near "FORM": syntax error, at line 1, column 10'
    same "$(printf '\xef\xbb\xbfSELECT 1 AS a; -- done\r\n' | sandtape query --json -)" '{"a":1}'
}

@test "query output neutralises formulas, and keeps control sequences and tokens back" {
    same "$(sandtape query --csv "SELECT '=cmd|x' AS '+a', -1 AS n, NULL AS n, 'a,\"b' AS t, x'00ff' AS b")" \
        $'\'+a,n,n_2,t,b\n\'=cmd|x,-1,,"a,""b",00ff'
    sample hostile
    for style in --csv --json --timeout=9; do
        run -0 sandtape query "$style" --run last 'SELECT path, argv, host FROM events'
        lacks "$output" $'\e'
        lacks "$output" ghp_0123
        contains "$output" '****************'
    done
    same "$(sandtape query --json 'SELECT path FROM changes' | jq -r .path_b64 | base64 -d | head -c 10)" $'/work/a\nb\xff'
}

# Ages, days and the name of whoever runs the test differ from the page.
steady() {
    sed -E 's/just now|[0-9]+[smh] ago/AGE/; s/by [^ ]+ on [0-9-]+/by USER/; s/ +/ /g'
}

@test "the ten audit questions get the answers that their page shows" {
    office
    printf 'tx1,A101,120\ntx2,A102,80\n' >payments.csv
    awk '/^```console/ { n++; inside = 1; next } /^```/ { inside = 0 } !inside { next }
         /^[$>] / { print substr($0, 3) >(n ".sh"); next } { print >(n ".out") }' "$ROOT/docs/audit.md"
    same "$(find . -name '*.sh' | wc -l)" 10
    for n in $(seq 10); do
        same "$(PATH=$(dirname "$SANDTAPE"):$PATH sh "$n.sh" 2>&1 | steady)" "$(steady <"$n.out")"
    done
}
