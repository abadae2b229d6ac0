#!/usr/bin/env bats
# Real terminals, in tmux: keys, modes, resizing and job control.
# sensors: both
# shellcheck disable=SC2016 # the shells under test expand the variables

load common

term() {
    tmux -S "$SOCKET" "$@"
}

setup() {
    common_setup
    SOCKET=$(mktemp -u /tmp/sandtape-tmux.XXXXXX)
    printf '%s\n' "PS1='outer> '" "alias record='$SANDTAPE run -q --sensor $TEST_SENSOR'" >../bashrc
    SHELL=/bin/sh HISTFILE=/dev/null term -f /dev/null new-session -d -x 120 -y 50 \
        "exec bash --noprofile --rcfile $WORK/../bashrc" 3>&-
    type_line 'stty -g >../modes; echo "is $((1 + 1))"'
    shows 'is 2'
}

teardown() {
    term kill-server
    rm -f "$SOCKET"
}

type_line() {
    term send-keys -l "$1"
    term send-keys Enter
}

screen_has() {
    term capture-pane -p -J | grep -E -- "$1" || { term capture-pane -p && false; }
}

shows() {
    eventually screen_has "$1"
}

last_line_is() {
    [[ $(term capture-pane -p | grep . | tail -1) == "$1" ]] || { term capture-pane -p && false; }
}

prompt() {
    eventually last_line_is "$1>"
}

modes_are_restored() {
    prompt outer
    type_line 'stty -g | cmp - ../modes && echo "restored $((2 + 2))"'
    shows 'restored 4'
}

@test "an interactive bash has suspend, fg, interrupt and resize" {
    type_line "record --env 'PS1=inner> ' -- bash --norc"
    prompt inner
    type_line 'sh -c "echo nap-\$((1 + 1)); exec sleep 60"'
    shows nap-2
    term send-keys C-z
    shows 'Stopped.*sleep 60'
    prompt inner
    type_line 'clear; fg'
    eventually last_line_is 'sh -c "echo nap-\$((1 + 1)); exec sleep 60"'
    eventually eval 'term send-keys C-c; last_line_is "inner>"'
    term resize-window -x 90 -y 30
    eventually eval 'type_line "stty size"; screen_has "^30 90"'
    type_line 'exit 5'
    prompt outer
    type_line 'echo "status $?"'
    shows 'status 5'
    modes_are_restored
    same "$(events '[.columns, .rows]' --kind io.resize | tail -1)" '[90,30]'
    contains "$(sandtape output last)" nap-2
    (($(events .size --kind io.stdin | jq -s add) > 50))
}

@test "Ctrl-Z suspends a plain job together with sandtape, and fg resumes it" {
    type_line 'record -- sh -c "echo go-\$((1 + 1)); tr a-z A-Z"'
    shows go-2
    term send-keys C-z
    shows Stopped
    modes_are_restored
    type_line fg
    eventually eval '[[ $(stty -F "$(term display -p "#{pane_tty}")") == *-isig* ]]'
    type_line resumed
    shows RESUMED
    term send-keys C-d
    prompt outer
    same "$(sandtape show last --json | jq -c '[.status, .exit_code]')" '["exited",0]'
}

@test "Ctrl-C ends the job and the shell's loop around it" {
    type_line 'for i in 1 2; do record -- sh -c "echo turn-$i; exec sleep 60"; done'
    shows '^turn-1'
    term send-keys C-c
    modes_are_restored
    same "$(sandtape ls --json | jq -sc 'map(.status)')" '["signaled"]'
}

@test "modes are restored when the job leaves its terminal raw and times out" {
    type_line 'record --timeout 0.5s -- sh -c "stty raw -echo; sleep 60"; echo "status $?"'
    shows 'status 124'
    modes_are_restored
}

@test "with output into a pipe, input is still a terminal and a password is not echoed" {
    cat >job.py <<'END'
import getpass, os, sys
print("line? ", end="", file=sys.stderr, flush=True)
line = sys.stdin.readline().strip()
print(os.isatty(0), os.isatty(1), line, getpass.getpass("password? ")[::-1])
END
    type_line 'record -- python3 job.py | cat'
    shows 'line\?'
    type_line hello
    shows 'password\?'
    type_line swordfish
    shows 'True False hello hsifdrows'
    same "$(term capture-pane -p | grep -c hello)" 2
    lacks "$(term capture-pane -p)" swordfish
    modes_are_restored
}

@test "with output into a pipe, Ctrl-D ends the input and Ctrl-C cancels" {
    type_line 'record -- sh -c "echo go-\$((1 + 1)); wc -l; exec sleep 60" | cat'
    shows go-2
    type_line one
    type_line two
    term send-keys C-d
    shows '^2'
    term send-keys C-c
    modes_are_restored
    same "$(sandtape show last --json | jq -r .status)" cancelled
}

@test "with input from a pipe, the job can still ask on /dev/tty" {
    type_line 'echo piped | record -- bash -c "read -rsn1 -p key-\$((1 + 1)) k </dev/tty; echo \$k-\$(cat)"'
    shows key-2
    term send-keys x
    shows x-piped
    modes_are_restored
    same "$(events 'select(.size > 0) | [.path, .size]' --kind io.stdin | xargs)" '[null,6] [/dev/tty,1]'
}

@test "a run in the background leaves the terminal to the shell until fg" {
    type_line 'record -- sh -c "echo go-\$((1 + 1)); read -r x; echo got-\$x" &'
    shows go-2
    type_line 'echo "shell $((3 + 3))"; jobs'
    shows 'shell 6'
    shows Running
    type_line fg
    type_line word
    shows got-word
    modes_are_restored
}

@test "the summary follows the job's last words on a line of its own" {
    type_line "$SANDTAPE run --sensor $TEST_SENSOR -- printf unfinished"
    shows '^unfinished$'
    shows '^sandtape: run'
    modes_are_restored
}

@test "closing the terminal cancels the run and seals it" {
    type_line 'record -- sh -c "echo go-\$((1 + 1)); exec sleep 60"'
    shows go-2
    term new-window -d 'sleep 60'
    term kill-pane
    eventually sandtape verify last
    same "$(sandtape show last --json | jq -r .status)" cancelled
}
