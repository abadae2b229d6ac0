#!/usr/bin/env bats
# A guest's job on a real terminal, in tmux.
# shellcheck disable=SC2016 # the shells under test expand the variables

load tmux
load microvm

type_line() {
    press -l "$1"
    press Enter
}

appears() {
    eventually screen_has "$1" || eventually screen_has "$1" || eventually screen_has "$1"
}

@test "keys, resizing, Ctrl-Z and Ctrl-C reach a job in a guest" {
    printf '%s\n' 'echo "size $(stty size)"; read -r word; echo "got $word at $(stty size)"' \
        'exec cat' >job.sh
    SHELL=/bin/sh HISTFILE=/dev/null PS1='outer> ' term -f /dev/null new-session -d -x 120 -y 40 \
        "exec bash --noprofile --norc" 3>&-
    type_line "stty -g >../modes; $SANDTAPE run -q ${MICROVM[*]} -- sh job.sh"
    appears 'size 40 120'
    term resize-window -x 100 -y 30
    eventually sh -c '"$0" events last --json --kind io.resize | grep -q 100' "$SANDTAPE"
    type_line hello
    appears 'got hello at 30 100'

    press C-z
    appears Stopped
    type_line 'stty -g | cmp - ../modes && echo "restored $((2 + 2))"; fg'
    appears 'restored 4'
    type_line again
    eventually sh -c '"$0" output last | grep -c again | grep -q 2' "$SANDTAPE"
    press C-c
    eventually sh -c '"$0" verify last' "$SANDTAPE"
    same "$(result '[.status, .signal]')" '["signaled",2]'
}
