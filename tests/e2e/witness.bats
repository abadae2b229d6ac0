#!/usr/bin/env bats
# Real jobs behave as they do outside, and the tape agrees with strace as an independent witness.
# sensors: both

load common
load recorder/jobs

# The sandbox leaves the workspace untouched, so the same job can then run there under strace.
agrees_with_strace() {
    "$1"
    record -- "${JOB[@]}" >../inside </dev/null
    same "$(events . --kind record.gap)$(events . --kind syscall.denied)" ""
    sandtape events last --json | python3 "$BATS_TEST_DIRNAME/recorder/witness.py" tape >../recorded
    # A server of the job's gets a loopback of its own outside too.
    env -i PATH="$PATH" LC_ALL="$LC_ALL" HOME="$BATS_TEST_TMPDIR" \
        unshare -cn --keep-caps sh -c 'ip link set lo up && exec "$@"' - \
        strace -ff -qq -y -xx -s 65536 -o ../trace --seccomp-bpf \
        -e trace=%file,%process,connect,fchdir,fchmod,fchown,ftruncate,fsetxattr,fremovexattr \
        "${JOB[@]}" >../outside </dev/null
    same "$(cat ../inside)" "$(cat ../outside)"
    same "$(cat ../recorded)" "$(python3 "$BATS_TEST_DIRNAME/recorder/witness.py" strace ../trace.*)"
    grep -q '^\["write", "ok"' ../recorded
}

@test "the demo agrees with strace" {
    agrees_with_strace job_demo
}

@test "a parallel C build agrees with strace" {
    agrees_with_strace job_build
}

@test "git commits agree with strace" {
    agrees_with_strace job_git
}

@test "a Node script agrees with strace" {
    agrees_with_strace job_node
    grep -q '^\["connect", "ok", "127.0.0.1", "7010"' ../recorded
}

@test "an interactive bash agrees with strace" {
    agrees_with_strace job_bash
}
