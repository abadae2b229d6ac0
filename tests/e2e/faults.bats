#!/usr/bin/env bats
# A seeded sample of each part of `make test-faults`. They start hundreds of commands, so they use
# the plain build; tests/unit/test_tape_faults.c fails writes and changes bytes under the sanitizers.

load common

sample() {
    "$ROOT/tests/faults/faults.py" --sandtape "$ROOT/build/sandtape" --brief "$@" 3>&-
}

@test "a recorder that is killed at any stage leaves an honest tape, and nothing else" {
    sample kills
}

@test "so does one that fails to write or sync a file of the store" {
    sample --sensor auto writes
}

@test "a changed byte of a tape is detected, or changes nothing that a command shows" {
    sample flips
}

@test "stress-ng and CPython's tests give the same results inside as outside" {
    command -v stress-ng || skip "needs stress-ng"
    sample stress
}

@test "runs at once get their own events, and no sensor stays attached or serves another version" {
    sample crowd
}
