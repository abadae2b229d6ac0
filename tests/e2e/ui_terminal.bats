#!/usr/bin/env bats
# The terminal interface and the player in bad conditions: odd terminals, signals and damaged tapes.

load tmux

@test "with no runs, the screen says how to make one" {
    launch ui
    looks_like empty
    tape clean
    shows 'clean.sh' '1 run'
}

@test "without a terminal, it names the command to use" {
    run -1 sandtape ui </dev/null
    contains "$output" 'sandtape ls'
    run -1 sandtape ui last </dev/null
    contains "$output" 'sandtape events RUN'
    run -1 sandtape play last </dev/null
    contains "$output" 'sandtape output RUN'
}

@test "an unknown run or terminal type is an error, not a screen" {
    launch ui last
    terminal_is_restored 1
    launch TERM=dumb ui
    shows "type 'dumb'" 'ended with 1'
}

@test "the terminal is restored after an interrupt, a kill and a crash" {
    tape story
    local signal
    for signal in INT:130 TERM:143 ABRT:134; do
        launch ui last
        shows verified
        same "$(term display -p '#{alternate_on} #{cursor_flag} #{mouse_any_flag}')" '1 0 1'
        kill -"${signal%:*}" "$(cat "$BATS_TEST_TMPDIR/pid")"
        terminal_is_restored "${signal#*:}"
    done
}

@test "it ends when its terminal goes away" {
    tape story
    launch ui last
    shows verified
    term kill-server
    eventually bash -c "! grep -qs '^State:.[RS]' /proc/$(cat "$BATS_TEST_TMPDIR/pid")/status"
}

@test "any keys at any size do no harm" {
    open_tape story
    local keys=(1 2 3 4 5 6 7 Enter Enter Escape j k g G h l H L f d w z t b m v x n p . y / '?' 0 Space)
    local size burst i
    RANDOM=7
    for size in 1x1 30x8 29x50 300x9 31x70 200x60 69x12 45x15 170x11 2x2 100x30; do
        burst=()
        for ((i = 0; i < 60; i++)); do
            burst+=("${keys[RANDOM % ${#keys[@]}]}")
        done
        term resize-window -x "${size%x*}" -y "${size#*x}"
        press "${burst[@]}" Escape Escape Escape Escape 1 y
        ((${size%x*} < 30)) || shows ' sandtape:st1ry'
    done
    term resize-window -x 80 -y 24
    press / Escape 0 '$' 5
    shows 'VERDICT'
    press Q
    terminal_is_restored 0
}

@test "NO_COLOR leaves no colour, and the selection still shows" {
    tape story
    launch NO_COLOR=1 ui last
    press 2
    shows verified '^›'
    local attributes
    attributes=$(screen_in_colour | grep -oE $'\e\\[[0-9;]*m' | tr -cs '0-9' '\n' | sort -un | xargs)
    same "$(tr ' ' '\n' <<<"$attributes" | grep -vxE '0|1|2|4|7|39|49')" ''
    contains " $attributes " ' 7 '
}

@test "an ASCII locale gets only ASCII" {
    tape story
    launch LC_ALL=C ui last
    shows verified
    press 図 4
    looks_like ascii
    local tab
    for tab in 1:Worth 2:EVENT 3:LIFETIME 5:VERDICT 6:Segmentation 7:Memory '?:Anywhere'; do
        press "${tab%:*}"
        shows "${tab#*:}"
        run -1 env LC_ALL=C grep -P '[^ -~]' <(screen)
    done
}

@test "no control sequence or token from a job reaches the terminal" {
    tape hostile
    launch ui
    term pipe-pane -O "cat >'$BATS_TEST_TMPDIR/raw'"
    shows verified
    press Enter 2 g
    shows '\\x1b\]0;OWNED'
    press 3 Enter
    shows '\\x01k'
    press 4 Enter
    shows '1 version' '\\x1b\[6n' 'a\\n\\x1b\]52.*\\xff\\u202e'
    press 5 6 '$'
    shows 'before after' '\*{30}'
    hides 'abcdefghij'
    press p G
    shows '^before after'
    press Q
    terminal_is_restored 0
    eventually grep -q 'ended with' "$BATS_TEST_TMPDIR/raw"
    run -1 grep -aE $'\e(\\]|P|\\[6n|\\[21t)|\a' "$BATS_TEST_TMPDIR/raw"
}

@test "an interrupted and a gapped tape open under a banner" {
    tape interrupted
    launch ui last
    shows '^ INTERRUPTED' 'crash +parse: SIGSEGV'
    tape gapped
    launch ui "$TAPE"
    shows '^ INCOMPLETE, 1 gap: the ring overflowed'
}

@test "an altered tape opens under a banner, and is marked in the list" {
    tape story
    chmod u+w "$TAPE"
    sqlite3 "$TAPE" "UPDATE denials SET target = 'harmless.example:443'"
    launch ui
    shows '^›.*ALTERED'
    press Enter
    shows '^ ALTERED, do not trust this tape: .*denials' 'drop.example'
}

@test "a tape that does not open at all is listed, with the reason" {
    tape story
    chmod u+w "$TAPE"
    echo rubbish >"$TAPE"
    launch ui
    shows '^›st1ry0 .*ALTERED' 'Problem '
    press Enter
    shows '1 run'
    hides 'Enter open'
}

@test "a tape with a block missing shows all that is left" {
    tape build 20000
    chmod u+w "$TAPE"
    local first count
    read -r first count < <(sqlite3 -separator ' ' "$TAPE" 'SELECT first_seq, count FROM blocks LIMIT 1, 1')
    sqlite3 "$TAPE" "DELETE FROM blocks WHERE first_seq = $first"
    launch ui "$TAPE"
    shows '^ ALTERED'
    press 2
    shows 'compiled .*unit911.c'
    launch play "$TAPE" --at $((first + count)) --paused
    shows '^ ALTERED' 'paused'
}

@test "a tape from another store says that its key is not trusted" {
    SANDTAPE_HOME=$BATS_TEST_TMPDIR/other tape story
    launch ui "$TAPE"
    shows '^ FOREIGN'
}

@test "the terminal tab shows a full-screen program as it looked, and pans" {
    open_tape terminal
    press 6
    shows '^\$ edit' '^\$ an hour later'
    press h
    shows '^    full screen' '100×10'
    hides 'edit|far right'
    press '>' '>' '>'
    shows 'far right'
}

@test "play steps, seeks and changes speed" {
    tape terminal
    SIZE=100x12 launch play last --paused
    press . . .
    looks_like play
    screen_in_colour | grep -E $'\e\\[31mfull screen'
    press Right Right +
    shows 'paused +11\.000 .* 2×'
    press Left Left Left
    shows 'paused +0\.000'
    hides 'full screen'
    press G
    shows 'an hour later' '^ exit 0'
    press q
    terminal_is_restored 0
}

@test "play skips idle time, unless it is told to keep it" {
    tape terminal
    launch play last --speed 4 --idle 0
    shows 'playing +[4-9]\.' 'full screen'
    press i
    shows 'an hour later'
    launch play last --speed 8x
    shows 'an hour later'
}

@test "play refuses a speed that makes no sense" {
    run -2 sandtape play last --speed nan
    contains "$output" "--speed: 'nan' is not a number from"
}

@test "it can be suspended and resumed" {
    tape story
    HISTFILE=/dev/null term -f /dev/null new-session -d -x 80 -y 24 bash --norc --noprofile 3>&-
    press "$SANDTAPE ui last" Enter
    shows verified
    press C-z
    shows Stopped
    same "$(term display -p '#{alternate_on} #{cursor_flag} #{mouse_any_flag}')" '0 1 0'
    press fg Enter
    shows verified
    press 5
    shows VERDICT
}
