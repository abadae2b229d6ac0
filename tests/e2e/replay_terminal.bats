#!/usr/bin/env bats
# Replay of what was typed, and from the terminal interface.
# sensors: both
# shellcheck disable=SC2016,SC2030,SC2031 # the jobs expand the variables; tests are subshells

load replay
load tmux

last_id() {
    sandtape show last --json | jq -r .id
}

@test "a session on a terminal is typed again, with no terminal at hand" {
    launch run --quiet --sensor "$TEST_SENSOR" -- bash -c 'stty size; read -rp "name? " name
        read -rsp "word? " word; echo "$name $word $RANDOM"; trap "echo stopped; exit 4" INT
        echo waiting; read -r'
    shows 'name\?'
    press adx BSpace a Enter
    shows 'word\?'
    press hidden Enter
    shows waiting
    press C-c
    shows 'ended with 4'
    RUN=$(last_id)
    replays reproduced </dev/null
    contains "$(sandtape output last)" $'24 80\r\nname? adx\b \ba\r\nword? ada hidden'
}

@test "the interface replays a run, opens a shell on it and compares it" {
    echo before >state
    recorded --env MODE=good -- sh -c 'cat state; echo after >state'
    recorded --env MODE=bad -- sh -c 'cat state; echo after >state'
    launch ui
    shows '^›.*exit 0'
    press c j c
    shows '- MODE=bad' '\+ MODE=good'
    launch ui "$RUN"
    shows verified
    press r
    shows '^reproduced' 'Press Enter'
    press Enter
    shows verified
    press s
    shows '^\[event [0-9]+\] \$'
    press 'sleep 100 & kill %1; echo "it says $(cat state)"' Enter
    shows 'it says after'
    press exit Enter
    shows verified
}
