#!/usr/bin/env bats
# Other files' tests, run as root on the guest's kernel, with pure cgroup v2.
# shellcheck disable=SC2016 # the dollars are for the guest's shell

load common
load microvm

# Emulation is slow, so these are the ones that lean most on the kernel.
CHOSEN=(
    'a job over its memory limit is killed'
    'the process limit is exact'
    'a fraction of a CPU is enforced'
    'every kind of mutation is recorded'
    'io_uring and 32-bit calls are denied'
    'an exec from a second thread'
    'a file that is overwritten, appended to'
    'a write through a shared mapping'
)

@test "the recorder's and the limits' tests pass on a second kernel" {
    local filter
    filter=$(IFS='|' && echo "${CHOSEN[*]}")
    run -0 with_other_init --workspace "$ROOT" --env TMPDIR=/run --env SANDTAPE_SCRATCH=/run \
        --env TEST_SENSOR=ebpf -- root sh -c '
            uname -r && stat -f -c %T /sys/fs/cgroup && ! grep " cgroup " /proc/mounts &&
                cd tests/e2e && exec bats --tap --print-output-on-failure --filter "$0" "$@"' \
        "${GUEST_TESTS:-$filter}" run_limits.bats recorder.bats capture.bats </dev/null
    same "${lines[0]} ${lines[1]}" "$(result .start_details.microvm.kernel) cgroup2fs"
    printf '# on Linux %s: %s\n' "${lines[0]}" "$(grep -c '^ok' <<<"$output") passed" >&3
    [[ -n ${GUEST_TESTS-} ]] || same "$(grep '^ok' <<<"$output" | grep -vc '# skip')" "${#CHOSEN[@]}"
}
