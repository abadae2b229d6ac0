#!/usr/bin/env bats
# Limits and usage: through cgroups for root, through rlimits and sampling for an ordinary user.
# sensors: both
# shellcheck disable=SC2016 # the job expands its own variables

load common

result() {
    sandtape show last --json | jq -rc "$1"
}

limits_hit() {
    events .limit --kind limit.hit | xargs
}

means() {
    result ".start_details.limits.$1.enforced_by"
}

@test "a job is killed at its deadline, whatever signals it ignores" {
    run -124 sandtape run --sensor "$TEST_SENSOR" --timeout 0.5s -- sh -c 'trap "" TERM; sleep 60 & wait'
    contains "$output" timeout
    same "$(result '[.status, .limits_hit, .duration_ms >= 500, .duration_ms < 30000]')" \
        '["timeout",["timeout"],true,true]'
    same "$(limits_hit)" timeout
    sandtape verify last
    record --timeout 60 -- true
    same "$(limits_hit)" ""
}

@test "the deadline holds while nobody reads the output" {
    mkfifo ../stalled
    run -124 timeout -s KILL 30 bash -c '"$@" 1<>../stalled' - \
        "$SANDTAPE" run -q --sensor "$TEST_SENSOR" --timeout 0.3s -- yes
    sandtape verify last
}

@test "a job over its memory limit is killed" {
    local hog='import time; x = b"x" * (150 << 20); time.sleep(SECONDS)'
    record --memory 400M -- python3 -c "${hog/SECONDS/0}"
    same "$(result '.usage.peak_memory_bytes / 1048576 | . > 150 and . < 200')" true
    run -137 sandtape run --sensor "$TEST_SENSOR" --memory 64M -- python3 -c "${hog/SECONDS/30}"
    contains "$output" memory
    same "$(result .status) $(limits_hit)" "out_of_memory memory"
}

@test "memory that forked processes share counts once" {
    record --memory 100M -- python3 -c '
import os, time
x = b"x" * (50 << 20)
for _ in range(4):
    if os.fork() == 0:
        time.sleep(0.4)
        os._exit(0)
assert all(os.wait()[1] == 0 for _ in range(4))'
    same "$(limits_hit)" ""
}

@test "the process limit is exact" {
    record --pids 8 -- python3 -c '
import os, signal
count = 1
try:
    while count < 50:
        if os.fork() == 0:
            signal.pause()
        count += 1
except BlockingIOError:
    print(count)' >../count
    same "$(cat ../count) $(limits_hit)" "8 pids"
}

@test "500 orphans under a limit of 64 processes: no zombies, no failed forks" {
    run -0 record --pids 64 -- sh -ec '
        i=0
        while [ $i -lt "$0" ]; do (: &); i=$((i + 1)); done
        i=0
        while grep -qs "^State:.Z" /proc/[0-9]*/status && [ $i -lt 100 ]; do i=$((i + 1)); sleep 0.1; done
        [ $i -lt 100 ]' "$(sized 500 100)"
    same "$output$(limits_hit)" ""
}

@test "a fraction of a CPU is enforced, or the run is refused" {
    run record --cpus 0.1 --timeout $((1 + 4 * ${TEST_EMULATED:-0})) -- sh -c 'while :; do :; done'
    if ((status == 125)); then
        ((EUID != 0)) || [[ ! -w /sys/fs/cgroup/cpu ]]
        contains "$output" "cannot be enforced"
        same "$(sandtape ls --json)" ""
    else
        same "$(result '[.usage.cpu_ms < .duration_ms * 0.2, .limits_hit]')" '[true,["cpus","timeout"]]'
    fi
}

@test "whole CPUs are enforced for any user" {
    run -124 record --cpus 1 --timeout 0.7s -- sh -c 'nproc; for i in 1 2 3; do while :; do :; done & done; wait'
    same "$(result '.usage.cpu_ms < .duration_ms * 1.3')" true
    [[ $(means cpus) == cgroup* ]] || same "$output" 1
}

@test "a job that fills its disk allowance is ended" {
    record --disk 8M -- sh -c 'head -c 4M /dev/zero >f'
    run -137 record --disk 8M --timeout 30 -- sh -c 'head -c 5M /dev/zero | tee f >/tmp/g; sleep 60'
    same "$(limits_hit)" disk
    run -137 record --disk 1M -- dd if=/dev/zero of=f bs=2M count=1
    same "$(limits_hit)" disk
}

@test "a job that exits before it can be killed for a limit has failed, and the limit is named" {
    [[ ! ${TEST_EMULATED-} ]] || skip "an emulated job seldom outruns the kill"
    # Its file is written in one call, so only a slow machine has time to kill it.
    outruns_the_kill() {
        sandtape run --sensor "$TEST_SENSOR" --disk 64K -- dd if=/dev/zero of=f bs=128K count=1 2>../summary
        [[ $? == 137 && $(result .exit_code) == 0 ]]
    }
    eventually outruns_the_kill
    same "$(result .status) $(limits_hit)" "over_limit disk"
    contains "$(<../summary)" "broke its disk limit and exited with status 0"
    contains "$(sandtape ls --failed --limit 1)" "over limit"
    contains "$(sandtape export last --format html)" "Broke a limit"
}

@test "output stops exactly at its limit" {
    record --output 1000 -- head -c 1000 /dev/zero >/dev/null
    run -137 record --output 1000 -- sh -c 'yes x | tr -d "\n"'
    same "${#output} $(sandtape output last | wc -c) $(limits_hit)" "1000 1000 output"
}

@test "the tape says how each limit was enforced" {
    record --timeout 1m --cpus 1 -- true
    same "$(result '.start_details.limits | [.timeout, .disk.enforced_by]')" \
        '[{"value":60000,"enforced_by":"timer"},"sampling"]'
    for limit in memory pids cpus; do
        [[ $(means $limit) =~ ^(cgroup\ v[12]|rlimit|sampling|affinity\ and\ sampling)$ ]]
    done
}

@test "usage is sampled over time and totalled at the end" {
    local own
    # The job's own count of its CPU time is the measure, since machines differ.
    own=$(record -- python3 -c '
import os, subprocess, time
child = subprocess.Popen(["sleep", "60"])
x = b"x" * (40 << 20)
open("f", "wb").write(x[:3 << 20])
while time.process_time() < 0.3:
    pass
time.sleep(1.1)
child.kill()
child.wait()
print(int(sum(os.times()[:4]) * 1e6))')
    same "$(events . --kind usage | jq -sc --argjson own "$own" '[length >= 3, (map(.processes) | max),
        (map(.anon_bytes) | max / 1048576 | . > 40 and . < 80), (map(.cpu_us) | . == sort),
        (last | .write_bytes >= 3145728, .disk_bytes >= 3145728,
            (.cpu_us | if . > $own * 0.9 and . < $own * 1.8 + 300000 then true else [., $own] end))]')" \
        '[true,2,true,true,true,true,true]'
}

@test "500 MB streamed through a small buffer is page cache, not anonymous memory" {
    local blocks
    blocks=$(sized 7630 2500)
    record --no-content big -- dd if=/dev/zero of=big bs=64k count="$blocks" status=none
    same "$(events . --kind usage |
        jq -sc "[(map(.anon_bytes) | max < 20e6), last.write_bytes >= $blocks * 65536]")" '[true,true]'
    same "$(result '.usage.peak_memory_bytes < 100e6')" true
    [[ $(means memory) == sampling ]] ||
        same "$(events . --kind usage | jq -s 'map(.cache_bytes) | max > 100e6')" true
}

@test "a delegated cgroup serves an ordinary user, and its own limit still holds" {
    needs_root "to delegate a cgroup"
    local outer shared version=2
    outer=/sys/fs/cgroup/sandtape-test-$$
    if [[ -d /sys/fs/cgroup/pids ]]; then
        outer=/sys/fs/cgroup/pids$(sed -n 's/^[0-9]*:pids://p' /proc/self/cgroup)/sandtape-test-$$
        version=1
    else
        record --pids 9 -- true
        grep -qw pids /sys/fs/cgroup/cgroup.subtree_control || skip "needs the pids controller"
    fi
    mkdir "$outer" || skip "cannot make a cgroup"
    shared=$(mktemp -d "${SANDTAPE_SCRATCH:-/tmp}/sandtape-delegated.XXXXXX")
    mkdir "$shared"/{work,scratch}
    cp "$SANDTAPE" "$shared/sandtape"
    chown -R 4242 "$shared" "$outer"
    echo 40 >"$outer/pids.max"
    cd "$shared/work"
    # On v2, sandtape must be alone in the cgroup that it is given.
    local as_user=(setpriv --reuid 4242 --regid 4242 --clear-groups
        env SANDTAPE_HOME="$shared/store" SANDTAPE_SCRATCH="$shared/scratch" ../sandtape)
    run sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$outer" "${as_user[@]}" run -q --pids 100 -- \
        sh -c 'mkfifo never; for i in $(seq 60); do : <never & done'
    output+=$("${as_user[@]}" show last --json | jq .start_details.limits.pids.enforced_by)
    cd / && rm -rf "$shared"
    rmdir "$outer"
    contains "$output" "fork"
    contains "$output" "\"cgroup v$version\""
}
