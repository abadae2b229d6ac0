#!/usr/bin/env bats
# Each export format, read by a program other than sandtape.
# shellcheck disable=SC2154 # bats sets stderr

load common
load review

@test "jsonl and csv hold every event" {
    id=$(sample busy)
    same "$(sandtape export last --format jsonl | jq -c "select(.run_id == \"$id\") | del(.run_id)")" "$(events .)"
    sandtape export last -o run.csv
    same "$(sqlite3 :memory: '.import --csv run.csv t' 'SELECT seq, kind, path FROM t')" \
        "$(events '"\(.seq)|\(.kind)|\(.path // "")"')"
    same "$(sqlite3 :memory: '.import --csv run.csv t' "SELECT program FROM t WHERE kind = 'file.rename'")" /usr/bin/python3
}

@test "OCSF events say who did what, and what was blocked" {
    sample gapped
    sandtape export last --format ocsf >events.jsonl
    same "$(jq -r 'select(.file.name == "payments.csv") | [.type_uid, .actor.user.name, .actor.process.cmd_line, .file.hashes[0].value] | @csv' events.jsonl)" \
        "100102,\"tester\",\"python3 report.py\",\"$(echo tx1,120 | sha256sum | cut -c1-64)\""
    same "$(jq -r 'select(.disposition_id == 2) | .query.hostname // .unmapped.syscall' events.jsonl | uniq)" $'unshare\nevil.example.net'
    same "$(jq -r 'select(.class_uid == 4002) | "\(.type_uid) \(.http_response.code)"' events.jsonl)" "400203 200"
    contains "$(jq -r .activity_name events.jsonl)" record.gap
}

@test "OCSF output passes the schemas" {
    schemas=${OCSF_SCHEMAS:-$ROOT/../shared/schemas/ocsf-1.8.0/derived}
    [ -d "$schemas" ] || skip "OCSF_SCHEMAS does not name a folder of OCSF 1.8.0 JSON schemas"
    sample gapped
    sample hostile
    record -- bash -c 'mkdir d; echo x >d/f; chmod 600 d/f; ln d/f h; ln -s h s; mv h g; rm -r d
        sleep 9 & kill $!; echo x >/dev/udp/127.0.0.1/9; echo x >/dev/tcp/127.0.0.1/9; true'
    found | xargs -n1 "$SANDTAPE" export --format ocsf >events.jsonl
    python3 - "$schemas" <<'EOF'
import json, sys, jsonschema
names = {1001: "file", 1007: "process", 4001: "network", 4002: "http", 4003: "dns"}
checkers = {uid: jsonschema.Draft202012Validator(json.load(open(f"{sys.argv[1]}/{name}_activity.schema.json")))
            for uid, name in names.items()}
events = [json.loads(line) for line in open("events.jsonl", encoding="utf-8")]
for event in events:
    checkers[event["class_uid"]].validate(event)
assert {event["class_uid"] for event in events} == set(names)
assert not checkers[1007].is_valid(events[0] | {"type_uid": 1})
EOF
}

@test "openssl verifies the DSSE signature, by the commands in the docs" {
    sample busy
    sed -n '/^sandtape export last --format in-toto/,/^openssl/p' "$ROOT/docs/export.md" >check.sh
    same "$(PATH=$(dirname "$SANDTAPE"):$PATH bash -e check.sh)" "Signature Verified Successfully"
    same "$(jq -r '.subject[] | select(.name == "report.csv").digest.sha256' statement.json)" "$(echo total,120 | sha256sum | cut -c1-64)"
    jq -e '._type == "https://in-toto.io/Statement/v1" and (.predicate | .monitor.type and .monitoredProcess.hostID
        and .monitoredProcess.event == "sh job.sh" and (.monitorLog | any(.fileAccess[]; .name == "payments.csv")
        and any(.network[]; .host == "api.example.com") and any(.process[]; .argv[0] == "curl")))' statement.json
    sed -i s/report.csv/report.tsv/ signed
    run -1 openssl pkeyutl -verify -pubin -inkey key.pub -rawin -in signed -sigfile signature
    sample busy abandon
    run -1 sandtape export last --format in-toto
    contains "$output" "will not attest"
}

@test "the trace has a slice for each program, and slices on a track do not overlap" {
    sample busy
    sandtape export last -o run.trace.json
    jq -e 'keys_unsorted[0] == "traceEvents" and all(.traceEvents[]; .ph and .name and .pid and .tid and .ts >= 0)
        and any(.traceEvents[]; .ph == "C" and .args.anon_bytes == 3145728)' run.trace.json
    same "$(jq -r '[.traceEvents[] | select(.ph == "X" and .cat == "process")] | group_by(.tid)[] |
        if .[0].ts + .[0].dur <= .[1].ts + 0.001 then .[1].args.command else "overlap" end' run.trace.json)" \
        $'sh job.sh\npython3 report.py\ncurl https://api.example.com/rates\n/work/tool --fast'
}

play() {
    python3 -c 'import os, pty, sys; sys.exit(pty.spawn(sys.argv[1:]) and 1)' \
        env ASCIINEMA_CONFIG_HOME="$WORK/asciinema" asciinema play --speed 100 "$1" </dev/null
}

@test "asciinema plays the cast, without queries, titles or tokens" {
    sample busy
    sandtape export last -o busy.cast
    contains "$(play busy.cast)" $'allocated warning\r\n120'
    same "$(jq -c 'arrays[2]' busy.cast | paste -sd' ')" '"allocated " "warning\r\n" "120\r\n"'
    sample hostile
    sandtape export last -o hostile.cast
    played=$(play hostile.cast)
    contains "$played" "café"
    contains "$played" 'ghp_****'
    lacks "$played" $'\e'
}

@test "no format carries a token or a raw control sequence" {
    sample hostile
    for format in jsonl csv ocsf perfetto asciicast html in-toto; do
        sandtape export last --format $format >out
        if [ $format = in-toto ]; then
            jq -r .payload out | base64 -d | jq . >statement && mv statement out
        fi
        iconv -f UTF-8 -t UTF-8 out >/dev/null
        [[ $format == csv || $format == html ]] || jq . out >/dev/null
        contains "$(cat out)" '****************'
        lacks "$(cat out)" ghp_0123
        lacks "$(cat out)" $'\e'
    done
}

@test "an altered tape is refused, but its page says what is wrong" {
    id=$(sample busy)
    sqlite3 "$(tape_of "$id")" "UPDATE run SET principal = 'nobody'"
    echo kept >out.csv
    run -1 sandtape export last -o out.csv
    same "$(cat out.csv*)" kept
    run -0 sandtape export last --format jsonl --force
    run -0 sandtape export last --format html
    contains "$output" "This record was altered"
    lacks "$output" "Sealed and intact"
    run -2 sandtape export last --format ocfs
    contains "$output" "Did you mean"
    run -1 sandtape export last --format html -o "$(tape_of "$id")"
    run -1 sandtape export last --format html -o /dev/full
    contains "$output" "No space left"
}

# rendered FILE: the document as Chromium has it once it has loaded.
rendered() {
    local browser flags=()
    browser=$(command -v chromium || command -v chromium-browser)
    ((EUID != 0)) || flags=(--no-sandbox)
    HOME=$BATS_TEST_TMPDIR timeout 120 "$browser" --headless --disable-gpu --disable-quic --no-first-run \
        --disable-background-networking --disable-component-update --disable-sync "${flags[@]}" \
        --user-data-dir="$BATS_TEST_TMPDIR/browser" --dump-dom "file://$1" 2>/dev/null
}

@test "in Chromium, markup in names, arguments, labels, diffs and output is only text" {
    markup="'\"><img src=x onerror=document.title='PWNED'><svg onload=document.title='PWNED'>"
    script="</pre></td></code></style></title><script>document.title='PWNED'</script><!--"
    echo before >"$markup"
    # shellcheck disable=SC2016 # for the job's shell
    record --label "note=$markup" -- sh -c 'cat "$1"; echo "$2" | tee "$1" "gone$1"; rm "gone$1"; echo x >>"$1"' sh "$markup" "$script"
    sandtape export last -o page.html
    grep -q "default-src 'none'" page.html
    # Without its policy, so that the escaping alone is on trial.
    sed /Content-Security-Policy/d page.html >bare.html
    dom=$(rendered "$PWD/bare.html")
    contains "$dom" "<title>Run $(found) "
    contains "$dom" "+ &lt;/pre&gt;&lt;/td&gt;&lt;/code&gt;&lt;/style&gt;&lt;/title&gt;&lt;script&gt;"
    contains "$dom" "<code>'\"&gt;&lt;img src=x"
    for part in "Sealed and intact" "- before" 'class="lane"' "<polyline" 'id="network"' "Written and removed" "<footer>"; do
        contains "$dom" "$part"
    done
    python3 - <<EOF
import html.parser, sys
class Check(html.parser.HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "img", "link", "iframe"), tag
        for name, value in attributes:
            assert not name.startswith("on") and name != "src" and (name != "href" or value[0] == "#"), name
Check().feed(open("page.html", encoding="utf-8").read())
EOF
}
