#!/usr/bin/env bats
# A part of `make corpus`, replayed once.
# sensors: both

load common

@test "real jobs replay from their packed tapes" {
    run -0 env SANDTAPE="$SANDTAPE" TEST_SENSOR="$TEST_SENSOR" "$ROOT/tests/corpus/corpus.sh" 1 \
        python-machine pipeline git-commit tar-gzip sqlite segfault curl-https
    same "$(grep -c '| 1 | 0 | 0 | reported |$' <<<"$output")" 7
}
