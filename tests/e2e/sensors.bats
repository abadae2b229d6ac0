#!/usr/bin/env bats
# The choice of sensor, and that both give the same events and file versions.
# shellcheck disable=SC2016 # jq expands its own variables

load common
load recorder/jobs

# Everything but times, costs, and what follows from how the job was scheduled or from chance.
ORDERED='select(.kind | test("^(usage|io\\.|replay)") | not)
    | del(.seq, .time, .mtime_ns, .cpu_us, .peak_memory_bytes, .read_bytes, .write_bytes)'
# make gives its input to whichever command starts while no other has it, and the rest a pipe.
UNORDERED=$ORDERED'| select(.kind != "process.redirect" or .fd != 0 or .path)
    | del(.pid, .ppid, .process, .parent, .pipe, .original, .writers)
    | if (.kind | test("read|exec")) then del(.mode) else . end
    | if (.path // "" | test("/index(\\.lock)?$|\\.res$")) then del(.sha256, .size) else . end'

# recording SENSOR FILTER
recording() {
    TEST_SENSOR=$1 record -- "${JOB[@]}" >/dev/null </dev/null
    same "$(sandtape show last --json | jq -c '[.sensor, .gaps]')" "[\"$1\",0]" >&2
    events "$2" | sed -E 's,(/cc|/sed|tmp_obj_)[A-Za-z0-9]{6},\1XXXXXX,g'
}

sensors_agree() {
    needs_root "compares the eBPF sensor with ptrace"
    "$1"
    recording ebpf "$UNORDERED" >../ebpf
    recording ptrace "$UNORDERED" >../ptrace
    same "$(sort ../ptrace)" "$(sort ../ebpf)"
    grep -q file.write ../ebpf
}

@test "auto takes eBPF when it can, and the summary names the sensor" {
    local expected=ptrace
    ((EUID != 0)) || expected=ebpf
    run -0 sandtape run -- true
    contains "${output,,}" $expected
    same "$(sandtape show last --json | jq -r .sensor)" $expected
}

@test "asking for eBPF without root is an error with the remedy" {
    local as_user=()
    if ((EUID == 0)); then
        as_user=(setpriv --bounding-set "-sys_admin,-bpf" --inh-caps "-sys_admin,-bpf")
    fi
    run -125 "${as_user[@]}" "$SANDTAPE" run --sensor ebpf -- touch ran
    contains "$output" "the eBPF sensor is unavailable"
    contains "$output" "--sensor ptrace"
}

@test "the sensors agree on the demo" {
    sensors_agree job_demo
}

@test "the sensors agree on a parallel build" {
    sensors_agree job_build
}

@test "the sensors agree on git commits" {
    sensors_agree job_git
}

@test "the sensors agree on a Node script" {
    sensors_agree job_node
}

@test "the sensors agree on an interactive bash" {
    sensors_agree job_bash
}

@test "the sensors agree on seeded random jobs, event for event and in order" {
    needs_root "compares the eBPF sensor with ptrace"
    cp "$BATS_TEST_DIRNAME/recorder/random_job.py" .
    mkdir a
    echo original | tee a/b >c
    for seed in ${SEEDS:-1 2 3 4 5}; do
        JOB=(python3 random_job.py "$seed")
        recording ebpf "$ORDERED" >../ebpf
        recording ptrace "$ORDERED" >../ptrace
        same "$(cat ../ptrace)" "$(cat ../ebpf)"
        (($(grep -c file.write ../ebpf) > 10))
    done
}
