#!/usr/bin/env bats
# Declared secrets never reach the store; what only looks like one is masked. Values are made up.
# sensors: both
# shellcheck disable=SC2016,SC2030,SC2031 # jobs expand their own variables; tests export theirs

load common

setup() {
    common_setup
    export KEY='kP9/vQ2+mX7 zL4"wN8&rT5=yB3'
}

# search_store GREP_ARGUMENT...: in every file of the store, as it is and decompressed.
search_store() {
    "$TOOLS/store_text" "$SANDTAPE_HOME" >"$BATS_TEST_TMPDIR/text" || return 2
    grep -roaF "$@" "$BATS_TEST_TMPDIR/text" "$SANDTAPE_HOME"
}

# no_trace [TEXT...]: neither these nor parts of the secret are in the store.
no_trace() {
    local part status=0 patterns=()
    for part in kP9/vQ2 vQ2+mX7 vQ2%2BmX7 'wN8&rT5' wN8%26rT5 "$@"; do
        patterns+=(-e "$part")
    done
    search_store "${patterns[@]}" || status=$?
    ((status == 1))
}

everywhere() {
    printf 'token=%s\n' "$KEY" >input.txt
    cat >job.py <<'PY'
import base64, json, os, subprocess, sys, urllib.parse
key = os.environ["KEY"]
url = "http://localhost:1/?k=" + urllib.parse.quote(key, safe="")
subprocess.run(["true", key, url], check=True)
print(key, json.dumps(key), base64.b64encode(b"me:" + key.encode()).decode())
print(key, file=sys.stderr)
open("out.txt", "w").write(open("input.txt").read() + sys.stdin.read())
open(urllib.parse.quote_plus(key), "w").close()
os.symlink(key, "link")
PY
    record "$@" --label "note=$KEY" --env "COPY=$KEY" -- python3 job.py "$KEY" <<<"$KEY"
}

@test "a declared secret is nowhere in the store" {
    run -0 everywhere --secret KEY
    contains "$output" "$KEY"
    no_trace "$(printf 'me:%s' "$KEY" | base64 | cut -c5-30)"
    sandtape verify last
    same "$(sandtape cat last out.txt | wc -c)" $((2 * ${#KEY} + 8))
    contains "$(sandtape cat last out.txt)" token=REDACTED_KEY_
    for kind in process.exec file.read file.write file.symlink io.stdin io.stdout io.stderr; do
        contains "$(events 'select(.redacted) | .kind')" "$kind"
    done
}

@test "undeclared, the same search finds it" {
    run -0 everywhere --env KEY
    search_store -e "token=$KEY"
    search_store -e "$(printf 'me:%s' "$KEY" | base64)"
    same "$(events 'select(.redacted)')" ""
}

@test "a secret is redacted however its writes are split" {
    cat >job.py <<'PY'
import os, time
key = os.environ["KEY"].encode()
with open("bytes", "wb", buffering=0) as f:
    for i in range(len(key)):
        f.write(key[i:i + 1])
        os.write(1, key[i:i + 1])
        os.write(2, b".")
        time.sleep(0.005)
for part in key[:14], key[14:]:
    with open("halves", "ab") as f:
        f.write(part)
with open("large", "wb") as f:
    for power in range(12, 22):
        f.seek(2 ** power - 5)
        f.write(key)
PY
    record --secret KEY -- python3 job.py >/dev/null 2>&1
    no_trace
    same "$(sandtape output last)" "$(sandtape cat last bytes)"
    same "$(sandtape cat last halves)" "$(sandtape cat last bytes)"
    same "$(sandtape cat last large | grep -ao REDACTED_KEY_ | wc -l)" 10
}

@test "a secret typed at a terminal, and its echo, are redacted" {
    python3 - "$SANDTAPE" "$TEST_SENSOR" <<'PY'
import os, pty, sys
pid, fd = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], ["sandtape", "run", "--quiet", "--timeout", "30", "--sensor", sys.argv[2],
                           "--secret", "KEY", "--", "sh", "-c", 'printf ">"; read -r x; [ "$x" = "$KEY" ]'])
while os.read(fd, 1) != b">":
    pass
for byte in os.environ["KEY"].encode() + b"\r":
    os.write(fd, bytes([byte]))
    os.read(fd, 10)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
PY
    no_trace
    contains "$(sandtape output last)" REDACTED_KEY_
}

@test "a key of several lines is redacted when wrapped, quoted or numbered" {
    KEY=$(openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256)
    record --secret KEY -- sh -c 'echo "$KEY" | cat -n; echo "$KEY" | base64; jq -n env.KEY' >/dev/null
    no_trace "$(sed -n 3p <<<"$KEY" | cut -c1-20)" "$(base64 <<<"$KEY" | sed -n 3p | cut -c1-20)"
}

@test "the journal of a killed recorder holds no secret" {
    "$SANDTAPE" run --sensor "$TEST_SENSOR" --secret KEY -- \
        sh -c 'echo "$KEY" >f; echo "$KEY ready"; exec sleep 60' >/dev/null 2>&1 3>&- &
    local pid=$!
    eventually sh -c '"$0" output last | grep ready' "$SANDTAPE"
    kill -KILL "$pid"
    wait "$pid" || true
    run ! grep -rlaF vQ2+mX7 "$SANDTAPE_HOME"
    no_trace
}

@test "a system file that an earlier run stored is redacted all the same" {
    record -- cat /usr/share/common-licenses/GPL-3 >/dev/null
    KEY='TERMS AND CONDITIONS' record --secret KEY -- cat /usr/share/common-licenses/GPL-3 >/dev/null
    same "$(events .redacted --kind file.read --path '*/GPL-3')" true
}

@test "with a host, the job sees only a placeholder" {
    run -0 record --secret KEY@api.test --env KEY --env "COPY=$KEY" -- \
        sh -c 'echo "$KEY"; echo "$COPY"; echo "$1"; cat /proc/*/environ /proc/*/cmdline 2>&1 | tr "\0" " "' - "$KEY"
    lacks "$output" vQ2
    [[ ${lines[0]} == REDACTED_KEY_* && ${#lines[0]} == "${#KEY}" ]]
    same "${lines[1]} ${lines[2]}" "${lines[0]} ${lines[0]}"
    no_trace
}

@test "a secret that cannot be protected stops the run" {
    KEY=1234 run -125 record --secret KEY -- echo started
    contains "$output" "secret KEY is too short"
    lacks "$output" started
    run -125 record --secret MISSING -- true
    contains "$output" "export MISSING"
    run -125 record --secret "KEY=$KEY" -- true
    lacks "$output" vQ2
}

@test "token shapes are masked on display while the stored bytes stay exact" {
    local body=0123456789abcdefghijABCDEFGHIJ012345
    record --label "t=ghp_$body" --env "T=ghp_$body" -- \
        sh -c 'echo "$T" | tee f; /bin/true -H "Authorization: Bearer $1"' "ghp_$body" "ghp_$body" >/dev/null
    for command in "show last" "show last --json" "events last" "events last --json" ls "ls --json" "policy suggest last"; do
        # shellcheck disable=SC2086 # several words
        run -0 sandtape $command
        lacks "$output" "$body"
    done
    for shown in "$(sandtape events last --json)" "$(sandtape export last --format ocsf)" \
        "$(sandtape query --json 'SELECT command FROM processes')"; do
        lacks "$shown" "$body"
        contains "$shown" 'Bearer ****'
    done
    same "$(sandtape output last)" "ghp_$body"
    same "$(sandtape cat last f)" "ghp_$body"
}
