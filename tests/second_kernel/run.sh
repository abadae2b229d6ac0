#!/bin/bash
# usage: run.sh [PATTERN]
# Boots the microVM's guest once, and runs the recorder's and the limits' tests (those whose name
# matches) as its root: on another kernel, with pure cgroup v2. Prints TAP. Needs `make test-build`.
set -euo pipefail
cd "$(dirname "$0")/../.."

store=$(mktemp -d)
trap 'rm -rf "$store"' EXIT
# With one processor, the tests of affinity and of whole CPUs could not fail.
SANDTAPE_HOME=$store SANDTAPE_GUEST_INIT=$PWD/build/tests/tools/guest_init \
    build/sandtape run --quiet --isolation microvm --allow-emulation --cpus 2 --workspace . \
    --env TEST_EMULATED=1 -- root bash tests/second_kernel/inside.bash "${1-}" \
    tests/e2e/{run_limits,recorder,capture}.bats </dev/null
