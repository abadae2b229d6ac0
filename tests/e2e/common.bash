# Shared by every end-to-end test. Each test gets its own store, and starts in an empty workspace.
#   SANDTAPE       the binary under test
#   TEST_SENSOR    the sensor that `record` asks for: auto, ebpf or ptrace
#   TEST_EMULATED  set in the guest of tests/second_kernel
# shellcheck disable=SC2034 # the variables are for the tests

bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
SANDTAPE=${SANDTAPE:-$ROOT/build/sandtape}
PROGRAMS=$ROOT/build/tests/programs
TOOLS=$ROOT/build/tests/tools
TEST_SENSOR=${TEST_SENSOR:-auto}

common_setup() {
    export SANDTAPE_HOME=$BATS_TEST_TMPDIR/store
    export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin LC_ALL=C.UTF-8
    unset SUDO_UID SUDO_GID SUDO_USER NO_COLOR
    WORK=$BATS_TEST_TMPDIR/work
    mkdir -p "$WORK"
    cd "$WORK" || return
}

setup() {
    common_setup
}

sandtape() {
    "$SANDTAPE" "$@"
}

# See jq.mk.
if [[ -x $ROOT/build/jq/bin/jq ]]; then
    jq() { "$ROOT/build/jq/bin/jq" "$@"; }
fi

# record [FLAGS] -- COMMAND...
record() {
    "$SANDTAPE" run --quiet --sensor "$TEST_SENSOR" "$@"
}

# events JQ_FILTER [FLAGS]: the filter's raw output over each event of the last run.
events() {
    "$SANDTAPE" events last --json "${@:2}" | jq -rc "$1"
}

# use_program NAME: copies a job from tests/programs into the workspace.
use_program() {
    cp "$PROGRAMS/$1" "$WORK/"
}

# sized FULL SMALL: the one, or in an emulated guest the other, which its report then says.
sized() {
    if [[ ${TEST_EMULATED-} ]]; then echo "$2" && : >"$BATS_TEST_TMPDIR/smaller"; else echo "$1"; fi
}

# no_gaps: on the last run's tape.
no_gaps() {
    local gaps
    gaps=$("$SANDTAPE" events last --json --kind record.gap) && same "$gaps" ""
}

# same ACTUAL EXPECTED
same() {
    [[ $1 == "$2" ]] && return
    diff -u --label expected --label actual <(printf '%s\n' "$2") <(printf '%s\n' "$1") | head -20
    return 1
}

# contains TEXT PART
contains() {
    [[ $1 == *"$2"* ]] && return
    printf 'expected to find: %s\nin: %s\n' "$2" "${1:0:4000}"
    return 1
}

# lacks TEXT PART
lacks() {
    [[ $1 != *"$2"* ]] && return
    printf 'expected not to find: %s\nin: %s\n' "$2" "${1:0:4000}"
    return 1
}

# eventually COMMAND...: retries for up to 30 seconds.
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || { "$@"; return; }
        sleep 0.02
    done
}

needs_root() {
    ((EUID == 0)) || skip "needs root${1:+: $1}"
}
