#!/usr/bin/env bats
# The terminal interface on real runs.
# sensors: both
# shellcheck disable=SC2016 # the jobs expand the variables

load tmux

# Recorded in an empty network namespace, so that nothing could leave even if it were not blocked.
record_an_incident() {
    cat >job.sh <<'EOF_JOB'
ls /usr/bin >listing; sort listing | gzip >listing.gz; false
echo 'echo "took $(cat listing | wc -l) names"' >/tmp/.x.sh; sh /tmp/.x.sh; rm /tmp/.x.sh
python3 -c 'import socket; socket.create_connection(("192.0.2.7", 4444), 5)' 2>/dev/null
python3 -c 'import ctypes; ctypes.string_at(0)'
echo done
EOF_JOB
    local offline=(unshare --net)
    ((EUID == 0)) || offline+=(--map-current-user)
    "${offline[@]}" "$SANDTAPE" run --quiet --sensor "$TEST_SENSOR" -- sh job.sh
}

open_last() {
    launch ui last
    shows verified
}

@test "a crash, a deleted script and a blocked connection are each within five keys" {
    record_an_incident
    open_last
    shows 'crash +python3: SIGSEGV' 'deleted script +/tmp/.x.sh' 'denied +python3: .*192.0.2.7:4444'
    press Enter
    shows '^›.*crash +SIGSEGV' 'backtrace +#0'

    open_last
    press j Enter
    shows '^›deleted +/tmp/.x.sh \(ran\)' '1 echo "took \$\(cat listing'

    open_last
    press 5 d
    shows '^›.*denied +connect 192.0.2.7:4444'
}

@test "a live run updates, in the list and when it is open" {
    mkfifo "$BATS_TEST_TMPDIR/input"
    launch ui
    shows 'no runs'
    record -- sh -c 'while read -r line; do echo "got $line"; done; exit 3' \
        <"$BATS_TEST_TMPDIR/input" >/dev/null 3>&- &
    exec 5>"$BATS_TEST_TMPDIR/input"
    shows '^›.*running'
    press Enter 6
    echo one >&5
    shows 'got one' 'running'
    echo two >&5
    shows '^›.*got two'
    exec 5>&-
    shows 'exit 3 · verified'
    press q
    shows '^›.*exit 3 .*verified'
    wait $! || true
}

@test "a session on a real terminal plays back" {
    launch run --quiet --sensor "$TEST_SENSOR" -- sh -c 'printf "\033[2J\033[5;20Hname? "; read -r x; echo "hello $x"'
    shows 'name\?'
    press ada Enter
    shows 'ended with 0'
    launch play last --speed 100
    shows '^ {19}name\? ada$' '^hello ada$' '^ exit 0'
}

@test "the files and network tabs leave out what every program does" {
    echo x >data
    record -- sh -c 'cat data; cat data
        python3 -c "import socket; socket.socket(socket.AF_UNIX).connect_ex(\"/run/nscd/socket\")"'
    open_last
    press 4
    shows 'unchanged +data'
    screen_lacks /usr/bin/cat
    press 5
    shows 'no use of the network'
}
