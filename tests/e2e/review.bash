# Shared by the tests of searching, the ledger, retention and exports.
# shellcheck disable=SC2034 # the variables are for the tests

# The runs that `office` makes, oldest first.
RECONCILE=7kq2m9x4c1vtb8rn
SUMMARISE=d3w8hs0zj5pe6yfa
CHART=n5gt1b7r2aw9kxq0
BUILD=v0c6ye4m8hd2s3zj
ARCHIVE=z9pf5j3q6tb0n7we

office() {
    "$TOOLS/sample_store" office
}

# sample SCENE...: makes a synthetic run and prints its ID.
sample() {
    basename "$("$TOOLS/sample_tape" "$@")" .tape
}

tape_of() {
    echo "$SANDTAPE_HOME/tapes/$1.tape"
}

# found FILTERS...: the IDs that `ls` gives, oldest first, on one line.
found() {
    sandtape ls --json "$@" | jq -r .id | tac | paste -sd' '
}

# findings [FLAGS]: "ID state" for each finding of `verify --all`, then each problem of the ledger.
findings() {
    sandtape verify --all --json "$@" | jq -r '(.findings[] | "\(.id) \(.state)"), .ledger.problems[]'
}

# cut_short ID: leaves half of its tape.
cut_short() {
    truncate -s $(($(stat -c %s "$(tape_of "$1")") / 2)) "$(tape_of "$1")"
}

# start_live: a synthetic run that lasts until end_live. Sets LIVE to its ID and LIVE_PID.
start_live() {
    mkfifo "$BATS_TEST_TMPDIR/live.in"
    "$TOOLS/sample_tape" live <"$BATS_TEST_TMPDIR/live.in" >"$BATS_TEST_TMPDIR/live.out" 3>&- &
    LIVE_PID=$!
    exec 8>"$BATS_TEST_TMPDIR/live.in"
    eventually test -s "$BATS_TEST_TMPDIR/live.out"
    LIVE=$(basename "$(cat "$BATS_TEST_TMPDIR/live.out")" .tape)
    eventually live_has_events
}

live_has_events() {
    [[ -n $(sandtape events "$LIVE" --kind file.write --json) ]]
}

end_live() {
    exec 8>&-
    wait "$LIVE_PID"
}
