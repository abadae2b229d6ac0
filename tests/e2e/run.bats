#!/usr/bin/env bats
# `sandtape run`: exit statuses, environment, the result, bad input, sudo and the demo.
# sensors: both
# shellcheck disable=SC2016,SC2154 # the job expands its own variables; bats sets $stderr

load common

result() {
    sandtape show last --json | jq -rc "$1"
}

@test "the job's output and exit status come through, and the workspace stays as it was" {
    run -7 --separate-stderr record -- sh -c 'echo out; echo err >&2; echo x >made; exit 7'
    same "$output" out
    same "$stderr" err
    same "$(ls)" ""
    same "$(result '[.status, .exit_code, .complete]')" '["exited",7,true]'
    same "$(sandtape output last)" out
    same "$(sandtape output last --stderr)" err
}

@test "a signal gives 128+N" {
    run -143 record -- sh -c 'kill -TERM $$'
    same "$(result '[.status, .exit_code]')" '["signaled",null]'
}

@test "a command that is missing gives 127, and one that cannot be run 126" {
    run -127 record -- no-such-program
    same "$output" "sandtape: no-such-program: command not found"
    touch plain
    run -126 record -- ./plain
    same "$output" "sandtape: ./plain: Permission denied"
    same "$(result .stderr)" "$output"
}

@test "the summary ends with a citation that verifies" {
    run -0 --separate-stderr sandtape run --sensor "$TEST_SENSOR" -- sh -c 'echo 1 >report.csv'
    same "$output" ""
    contains "$stderr" report.csv
    contains "$stderr" "$(result .sensor)"
    sandtape verify "$(grep -o 'sandtape:[0-9a-z]*:[0-9a-f]*' <<<"$stderr")"
}

@test "the summary starts on a line of its own" {
    run -0 sandtape run --sensor "$TEST_SENSOR" -- printf unfinished
    same "${lines[0]}" unfinished
    run -0 --separate-stderr sandtape run --sensor "$TEST_SENSOR" -- printf unfinished
    same "$output" unfinished
}

@test "--json prints the result object and nothing else" {
    run -3 --separate-stderr sandtape run --json --sensor "$TEST_SENSOR" --label a=b=c --label n= \
        -- sh -c 'cat; echo err >&2; echo 1234 >f; exit 3' <<<in
    same "$stderr" ""
    same "$(jq -c '[.schema, .exit_code, .stdout, .stderr, .labels, .changes[0].size]' <<<"$output")" \
        '[1,3,"in\n","err\n",{"a":"b=c","n":""},5]'
    same "$(jq -r .principal <<<"$output")" "$(result .principal)"
    sandtape verify "$(jq -r .citation <<<"$output")"
}

@test "the environment starts clean, and --env adds to it" {
    AWS_SECRET=s WANTED=w TZ=UTC run -0 record --env WANTED --env SET=a=b --env UNSET -- env
    lacks "$output" AWS_SECRET
    lacks "$output" SANDTAPE_HOME
    lacks "$output" UNSET
    for line in WANTED=w SET=a=b TZ=UTC "PATH=$PATH" "PWD=$WORK"; do
        grep -qxF "$line" <<<"$output"
    done
}

@test "a valid TRACEPARENT is sealed and passed on, and another is dropped" {
    local parent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01
    same "$(TRACEPARENT=$parent record -- printenv TRACEPARENT)" $parent
    same "$(result .traceparent)" $parent
    TRACEPARENT=${parent^^} run -1 record -- printenv TRACEPARENT
    same "$(result .traceparent)" null
}

@test "the job starts here if that is within --workspace, and otherwise at its top" {
    mkdir -p project/sub other
    same "$(cd project/sub && record --workspace .. -- pwd)" "$WORK/project/sub"
    same "$(cd other && record --workspace ../project -- pwd)" "$WORK/project"
}

@test "the job keeps the caller's limit on open files" {
    same "$(ulimit -Sn 512 && record -- sh -c 'ulimit -Sn')" 512
}

@test "--apply brings changes home only on success" {
    run -1 record --apply -- sh -c 'echo no >f; exit 1'
    same "$(ls)" ""
    record --apply -- sh -c 'echo yes >f'
    same "$(cat f)" yes
}

@test "--apply says what it did not bring home" {
    run -0 sandtape run --sensor "$TEST_SENSOR" --apply -- sh -c 'echo x >tool; chmod 4755 tool'
    grep -qi 'tool.*set-.*id' <<<"$output"
    [[ -x tool && ! -u tool ]]
}

@test "--apply exits 125 on a conflict and changes nothing" {
    echo old >f
    coproc JOB { record --apply -- sh -c 'echo job >f; echo ready; read -r _' 2>../stderr; }
    local pid=$JOB_PID status=0
    read -r -t 30 _ <&"${JOB[0]}"
    echo host >f
    echo >&"${JOB[1]}"
    wait "$pid" || status=$?
    same $status 125
    same "$(cat f)" host
    contains "$(cat ../stderr)" f
}

@test "a job that fails on a hidden path is told the flag, and the flag works" {
    mkdir ../data
    echo found >../data/input
    local data=${WORK%/*}/data flag
    for job in cat ls; do
        run ! sandtape run --sensor "$TEST_SENSOR" -- $job "$data/input"
        flag=$(grep -o -- "--read [^ ]*" <<<"$output")
        contains "$flag" "--read $data"
    done
    # shellcheck disable=SC2086 # the flag and its value
    same "$(record $flag -- cat "$data/input")" found
    run -1 sandtape run --sensor "$TEST_SENSOR" -- cat "$data/never-there"
    lacks "$output" --read
}

@test "bad input gets one clear message, exit status 125 and no tape" {
    touch file
    while IFS='|' read -r words message; do
        eval "set -- $words"
        run -125 --separate-stderr sandtape run "$@" </dev/null
        same "$output" ""
        contains "$stderr" "$message"
        same "$(grep -c '^sandtape: ' <<<"$stderr")" 1
    done <<'END'
|missing command
--timeout 5 --|missing command
--timout 5 -- true|did you mean --timeout
--memory lots -- true|--memory
--label nonsense -- true|KEY=VALUE
--label $'a=\xff' -- true|UTF-8
--workspace nowhere -- true|nowhere
--workspace file -- true|file
--policy nowhere.ini -- true|nowhere.ini
--secret NOT_SET -- true|NOT_SET
END
    same "$(sandtape ls --json)" ""
}

@test "a store that cannot be written stops the run before the job starts" {
    touch ../file
    SANDTAPE_HOME=$WORK/../file/store run -125 record -- echo ran
    contains "$output" "file/store"
    lacks "$output" ran
}

@test "closed standard descriptors do no harm" {
    record -- sh -c 'cat; echo out; echo err >&2' <&- >&- 2>&-
    same "$(result '[.stdout, .stderr, .complete]')" '["out\n","err\n",true]'
}

@test "under sudo the job acts as the invoking user, who owns the store" {
    needs_root "to act as sudo would"
    local shared
    shared=$(mktemp -d /tmp/sandtape-sudo.XXXXXX)
    mkdir "$shared/work"
    cp "$SANDTAPE" "$shared/sandtape"
    (umask 077 && echo private >"$shared/work/mine")
    chown -R 4242:4242 "$shared"
    cd "$shared/work"
    export SANDTAPE_HOME=$shared/store
    SUDO_UID=4242 SUDO_GID=4242 SUDO_USER=ada run record --apply -- sh -c 'id -u; cat mine; echo >new'
    local strangers verified
    strangers=$(find "$shared" ! -user 4242)
    verified=$(setpriv --reuid 4242 --regid 4242 --clear-groups ../sandtape verify last &&
        result .principal && ls)
    cd / && rm -rf "$shared"
    same "$status $output" $'0 4242\nprivate'
    same "$strangers" ""
    contains "$verified" $'4242\nmine\nnew'
}

@test "the demo reconciles the payments and verifies its citation" {
    run -0 "$ROOT/docs/examples/demo.sh" "$SANDTAPE"
    contains "$output" $'allocated  500.00\nshortfall  50.00 on A103\nduplicate  tx1\nunmatched  30.00 in tx4'
    contains "$output" "verify $(result .citation)"
    same "$(sandtape cat last report.json | jq -c '[.allocated, .shortfalls, .duplicates, .unmatched]')" \
        '["500.00",{"A103":"50.00"},["tx1"],{"tx4":"30.00"}]'
    [[ ! -e $ROOT/docs/examples/reconcile/report.json ]]
}
