#!/usr/bin/env bats
# Policy files: each key takes effect, mistakes stop the run, and a suggested policy works.
# sensors: both
# shellcheck disable=SC2016,SC2030,SC2031 # jobs expand their own variables; tests export theirs

load common

# under 'SECTION' 'LINE' COMMAND...: runs it under a policy of that one setting.
under() {
    printf '[%s]\n%b\n' "$1" "$2" >"$BATS_TEST_TMPDIR/policy.ini"
    record --policy "$BATS_TEST_TMPDIR/policy.ini" -- "${@:3}"
}

limits_hit() {
    events .limit --kind limit.hit | sort -u
}

shown() {
    sandtape show last --json | jq -r "$1"
}

@test "limits on time, memory and processes take effect" {
    run -124 under limits 'timeout = 200ms' sleep 30
    same "$(limits_hit)" timeout
    run ! under limits 'memory = 32M\ntimeout = 20' python3 -c 'import time; x = b"x" * 300_000_000; time.sleep(10)'
    same "$(shown .status)" out_of_memory
    run ! under limits 'pids = 8' sh -c 'for i in $(seq 20); do sleep 5 & done; wait'
    [[ $(shown .status) != timeout ]]
    contains "$output" fork
}

@test "the limit on CPUs takes effect" {
    run under limits 'cpus = 0.1' timeout 2 sh -c 'while :; do :; done'
    ((status != 125 || EUID == 0)) || skip "an ordinary user has no cgroup for it here"
    same "$status" 124
    (($(shown .usage.cpu_ms) < 500))
}

@test "limits on disk, output and content take effect" {
    run ! under limits 'disk = 4M\ntimeout = 20' sh -c 'head -c 40M /dev/urandom >big && sleep 10'
    same "$(limits_hit)" disk
    run ! under limits 'output = 10K' yes
    same "$(limits_hit) $(sandtape output last | wc -c)" "output 10240"
    under limits 'content-budget = 1M' sh -c 'head -c 3M /dev/urandom >big'
    same "$(shown .complete)" false
    run ! sandtape cat last big
}

@test "paths take effect, relative to the workspace" {
    mkdir -p app ../data
    echo hidden >app/.env
    echo shared >../data/file
    run ! under paths "workspace = $WORK/app" cat ../../data/file
    run -0 under paths "workspace = $WORK/app" cat .env
    run -0 under paths 'workspace = work/app\nread = ../../data\nhide = .env, absent' \
        sh -c 'pwd; cat ../../data/file; cat .env 2>/dev/null; true'
    same "$output" "$WORK/app"$'\nshared'
}

@test "variables and secrets take effect" {
    export PASSED=yes OTHER=no KEY=a-long-enough-value
    run -0 under environment 'env = PASSED, SET=a, b\n[secrets]\nsecret = KEY' sh -c 'echo "$PASSED/$OTHER/$SET/$KEY"'
    same "$output" "yes//a, b/$KEY"
    contains "$(sandtape output last)" /REDACTED_KEY_
}

@test "a forbidden program cannot be run, by any of its names, and the attempt is recorded" {
    ln -s /usr/bin/id alias
    record -- ./alias
    for attempt in id /bin/id ./alias '/lib64/ld-linux-x86-64.so.2 /usr/bin/id' 'cp /usr/bin/id copy && ./copy' /bin/uname; do
        run ! under programs 'no-exec = id, /usr/bin/uname' sh -c "$attempt"
    done
    contains "$(events .path --kind process.exec --failed)" /uname
    under programs 'no-exec = id' uname
}

@test "recording keys take effect" {
    echo customer >data.csv
    printf '[recording]\nsensor = ptrace\nrecord = audit\nno-content = *.csv\n' >policy.ini
    sandtape run --quiet --policy policy.ini -- sh -c 'cp data.csv copy.csv; echo kept >other'
    same "$(shown '"\(.sensor) \(.replayable)"')" "ptrace false"
    same "$(shown '.changes[0].sha256')" "$(sha256sum <data.csv | cut -c1-64)"
    same "$(sandtape cat last other)" kept
    run ! sandtape cat last copy.csv
    run ! sandtape cat last data.csv
}

@test "sandbox keys are never passed over" {
    run -125 under sandbox 'image = no-such-image' true
    contains "$output" image
    run -125 under sandbox 'user = root' true
    contains "$output" "only inside an image"
    run under sandbox 'isolation = microvm' true
    ((status == 125)) || same "$(shown .isolation)" microvm
}

@test "flags override the file, and the policy in force is sealed" {
    printf '[limits]\ntimeout = 1ms\n[environment]\nenv = A=1\n' >policy.ini
    record --timeout 1m --policy policy.ini --env B=2 -- sleep 0.1
    shown .policy >sealed.ini
    contains "$(<sealed.ini)" "timeout = 1m"
    contains "$(<sealed.ini)" $'env = A=1\nenv = B=2'
    same "$(sandtape policy check --canonical sealed.ini)" "$(<sealed.ini)"
}

@test "a policy in the workspace is never picked up unasked" {
    for name in policy.ini sandtape.ini .sandtape.ini .sandtape; do
        printf '[environment]\nenv = PICKED=up\n' >$name
    done
    run -0 record -- sh -c 'echo "${PICKED-no}"'
    same "$output" no
}

@test "a mistake names the file, the line and the nearest key, and nothing runs" {
    printf '; limits\r\n[limits]\r\nmemroy = 1G\r\n' >typo.ini
    run -125 record --policy typo.ini -- echo started
    same "$output" "sandtape: typo.ini:3: unknown key 'memroy'; did you mean 'memory'?"
    run -1 sandtape policy check typo.ini
    contains "$output" typo.ini:3
    : >empty.ini
    for file in empty.ini absent.ini . /bin/sh; do
        run -1 sandtape policy check $file
        contains "$output" "$file: "
    done
}

@test "check explains a policy and warns of likely mistakes" {
    printf '[paths]\nread = absent\n[secrets]\nsecret = UNSET@api.test\n[environment]\nenv = DB_PASSWORD=correct-horse\n' |
        iconv -t UTF-16 >policy.ini
    run -0 sandtape policy check policy.ini
    contains "$output" "UNSET: the job gets a placeholder"
    lacks "$output" correct-horse
    same "$(sandtape policy check policy.ini --json | jq -r '.warnings[][0:12]' | paste -sd'|')" \
        "read: ${WORK:0:6}|env: DB_PASS|secret UNSET|secret UNSET"
}

@test "the examples are valid, and a job runs under each" {
    export MODEL_API_KEY=not-a-real-key
    echo private >.env
    for example in "$ROOT"/docs/examples/policies/*.ini; do
        same "$(sandtape policy check "$example" --json | jq -c .warnings)" "[]"
        run -0 record --policy "$example" -- sh -c 'cat .env 2>/dev/null; echo ran'
        same "$output" ran
    done
}

@test "a job works under its suggested policy, which leaves out what it did not use" {
    mkdir ../used ../unused
    echo 'int main(void) { return 0; }' >../used/main.c
    touch ../unused/file
    export KEY=a-long-enough-value
    local job=(sh -c 'for n in 1 2 3 4; do gcc -o "p$n" ../used/main.c & done; wait; ./p4 && echo "${#KEY}"')
    record --read ../used --read ../unused --allow unused.test --secret KEY@unused.test -- "${job[@]}"
    sandtape policy suggest last >../suggested.ini
    unset KEY
    run -0 record --policy ../suggested.ini -- "${job[@]}"
    same "$output" 19
    lacks "$(sandtape policy check ../suggested.ini)" unused
    run ! record --policy ../suggested.ini -- cat ../unused/file
    run ! record --policy ../suggested.ini -- head -c 1M /dev/zero
    same "$(limits_hit)" output
}

@test "a suggestion lists refused hosts, and allows them only when asked" {
    run ! record -- getent hosts refused.test
    contains "$(sandtape policy suggest last)" ";   allow = refused.test"
    lacks "$(sandtape policy suggest last)" "[network]"
    contains "$(sandtape policy suggest last --include-denied)" $'[network]\nallow = refused.test'
}
