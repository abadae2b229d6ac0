#!/usr/bin/env bats
# The terminal interface's limit on events, which takes a gigabyte to reach. `make test-limits` runs it.

load tmux
load limits

@test "of more than 50 million events, the first are shown" {
    cap 2560 300
    "${CAPS[@]}" "$TOOLS/awkward_tape" ticks 50000100
    capped_ui 'Only the first 50,000,000 events'
    shows verified 'event 50,000,000$'
}
