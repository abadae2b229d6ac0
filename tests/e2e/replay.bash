# For tests of replay.

load common

# recorded [FLAGS] -- COMMAND...: records whatever its exit status, and sets RUN to its ID.
recorded() {
    RUN=$("$SANDTAPE" run --json --sensor "$TEST_SENSOR" "$@" | jq -r .id)
    [[ $RUN ]]
}

# replays VERDICT [FLAGS]: replays RUN, checks verdict and exit status, and sets RESULT.
replays() {
    local status=0 expected
    RESULT=$("$SANDTAPE" replay "$RUN" --json "${@:2}") || status=$?
    case $1 in
    reproduced) expected=0 ;;
    diverged) expected=1 ;;
    inconclusive) expected=3 ;;
    esac
    same "$(result .verdict) $status" "$1 $expected" ||
        { result '{first_difference, cause, reasons}' && false; }
}

result() {
    jq -rc "$1" <<<"$RESULT"
}

tape_of() {
    "$SANDTAPE" show "$1" --json | jq -r .tape
}

is_replayable() {
    same "$("$SANDTAPE" show "$RUN" --json | jq .replayable)" "$1"
}

run_count() {
    "$SANDTAPE" ls --json | wc -l
}
