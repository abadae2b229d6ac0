# For tests of docs/limits.md. The sanitizers cannot run under a cap on memory, so these take the
# plain build. The cap on time counts CPU seconds, which a busy machine does not stretch.

SANDTAPE=$ROOT/build/sandtape

# cap MIB SECONDS: for `capped`, in this test.
cap() {
    CAPS=(prlimit --data=$(($1 << 20)) --cpu="$2")
}
cap 512 30

capped() {
    "${CAPS[@]}" "$SANDTAPE" "$@"
}

# capped_run [FLAGS] -- COMMAND...
capped_run() {
    capped run --quiet --sensor "$TEST_SENSOR" "$@"
}

# cap_broker: the one that `serve` started.
cap_broker() {
    prlimit --pid "$BROKER" "${CAPS[@]:1}"
}

letters() {
    head -c "$1" /dev/zero | tr '\0' "${2-a}"
}

# beyond WORDS ARGUMENT...: the command fails, and names the limit.
# shellcheck disable=SC2154 # bats sets output
beyond() {
    run ! capped "${@:2}"
    contains "$output" "$1"
}

# Opens the last run. Needs tmux.bash.
capped_ui() {
    launch ui last
    eventually test -s "$BATS_TEST_TMPDIR/pid"
    prlimit --pid "$(<"$BATS_TEST_TMPDIR/pid")" "${CAPS[@]:1}"
    shows "${1-verified}"
}
