# Drives the interface in a tmux server of the test's own. A shell runs in its one pane.
# shellcheck disable=SC2016 # that shell expands the variables

load common

term() {
    tmux -u -S "$SOCKET" "$@"
}

setup() {
    common_setup
    SOCKET=$(mktemp -u /tmp/sandtape-tmux.XXXXXX)
}

teardown() {
    term kill-server 2>/dev/null || true
    rm -f "$SOCKET"
}

# launch [NAME=VALUE...] ARGUMENTS...: runs sandtape on a terminal of $SIZE, 80x24 by default.
# When it has ended, the pane says with what status, and whether the terminal's modes came back.
launch() {
    local variables=() size=${SIZE:-80x24}
    while [[ $1 == *=* ]]; do
        variables+=("$1")
        shift
    done
    cat >"$BATS_TEST_TMPDIR/pane.sh" <<'END'
trap : INT
ulimit -c 0
echo "the shell was here"
modes=$(stty -g)
sh -c 'echo $$ >"$0" && exec env "$@"' "$BATS_TEST_TMPDIR/pid" "$@"
status=$?
[ "$modes" = "$(stty -g)" ] && echo "ended with $status" || echo "left the modes changed"
exec cat
END
    teardown
    rm -f "$BATS_TEST_TMPDIR/pid"
    SOCKET=$(mktemp -u /tmp/sandtape-tmux.XXXXXX)
    term -f /dev/null new-session -d -x "${size%x*}" -y "${size#*x}" \
        sh "$BATS_TEST_TMPDIR/pane.sh" TERM=tmux-256color "${variables[@]}" "$SANDTAPE" "$@" 3>&-
}

press() {
    term send-keys "$@"
}

# mouse BUTTON COLUMN ROW, from 1, in the encoding that was asked for. 0 is the left button, and 64
# and 65 are the wheel.
mouse() {
    local place
    if [[ $(term display -p '#{mouse_sgr_flag}') == 1 ]]; then
        term send-keys -l $'\e'"[<$1;$2;$3M"
        (($1 > 0)) || term send-keys -l $'\e'"[<0;$2;$3m"
        return
    fi
    read -ra place < <(printf '%x %x\n' $(($2 + 32)) $(($3 + 32)))
    term send-keys -H 1b 5b 4d "$(printf %x $(($1 + 32)))" "${place[@]}"
    (($1 > 0)) || term send-keys -H 1b 5b 4d 23 "${place[@]}"
}

screen() {
    term capture-pane -p
}

screen_in_colour() {
    term capture-pane -p -e
}

screen_has() {
    screen | grep -E -- "$1" || { screen && false; }
}

# shows PATTERN...: waits for each.
shows() {
    local pattern
    for pattern; do
        eventually screen_has "$pattern" || return
    done
}

screen_lacks() {
    ! screen | grep -E -- "$1"
}

hides() {
    eventually screen_lacks "$1"
}

# The seal's digest depends on the store's key, and the age on today.
steady_screen() {
    screen | sed -E 's/:[0-9a-f]{32}/:DIGEST/; s/[ 0-9]{3}[0-9][dy] /  AGE /; s/ +$//'
}

screen_is() {
    steady_screen | diff -u "$1" -
}

# looks_like NAME: compares the screen with tests/e2e/screens/NAME.txt, or with SAVE_SCREENS=1 saves it.
looks_like() {
    local file=$ROOT/tests/e2e/screens/$1.txt
    if [[ ${SAVE_SCREENS-} ]]; then
        sleep 0.7
        steady_screen >"$file"
    fi
    eventually screen_is "$file"
}

# tape NAME [EVENTS]: makes one of the tapes of tests/tools/ui_tape.c, and sets TAPE to its path.
tape() {
    # shellcheck disable=SC2034 # for the tests
    TAPE=$("$TOOLS/ui_tape" "$@")
}

# open_tape NAME: makes it, opens it, and waits until it is indexed and verified.
open_tape() {
    tape "$@"
    launch ui last
    shows verified
}

terminal_is_restored() {
    shows "ended with $1" 'the shell was here'
    same "$(term display -p '#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{keypad_flag}')" '0 1 0 0'
}
