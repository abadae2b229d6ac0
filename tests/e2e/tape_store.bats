#!/usr/bin/env bats
# The store: where it is, whose it is, and what is left when things go wrong.

load common

USER_ID=4242

teardown() {
    [[ -z ${PUBLIC-} ]] || rm -rf "$PUBLIC"
}

# in_own_mounts SCRIPT: runs it where it may mount, without touching the host's mounts.
in_own_mounts() {
    unshare -rm true || skip 'needs user namespaces'
    SANDTAPE=$SANDTAPE TOOLS=$TOOLS unshare -rm bash -ec "$1"
}

# Makes PUBLIC, a folder of USER_ID's that this user can reach.
pretend_sudo() {
    needs_root 'to stand in for sudo'
    PUBLIC=$(mktemp -d /tmp/sandtape-sudo.XXXXXX)
    chown $USER_ID:$USER_ID "$PUBLIC"
    export SUDO_UID=$USER_ID SUDO_GID=$USER_ID SANDTAPE_HOME=$PUBLIC/store
}

@test "the store is private, and in the state folder by default" {
    unset SANDTAPE_HOME XDG_STATE_HOME
    HOME=$PWD/home run -1 sandtape show last
    contains "$output" "$PWD/home/.local/state/sandtape"
    mkdir job && cd job
    (umask 0 && XDG_STATE_HOME=$WORK/state record -- true)
    same "$(find "$WORK/state/sandtape" ! -type l -perm /077)" ''
    XDG_STATE_HOME=$WORK/state sandtape verify last
}

@test "a killed recorder leaves a tape that reads as interrupted" {
    mkfifo input
    "$TOOLS/sample_tape" live <input >path 3>&- &
    recorder=$!
    exec 8>input
    echo 'last words' >&8
    has_output() { [[ $(sandtape output last) == 'last words' ]]; }
    eventually has_output
    kill -KILL $recorder
    wait $recorder || true
    same "$(sandtape show last --json | jq -c '[.status, .complete, .stdout, .changes[0].path]')" \
        '["interrupted",false,"last words\n","/work/early.txt"]'
    contains "$(sandtape show last)" 'was interrupted'
    run -3 sandtape verify last
    same "$(timeout 20 "$SANDTAPE" events last --follow --json | wc -l)" 5
    same "$(sqlite3 -readonly "$(<path)" 'SELECT command FROM processes')" cat
    # Also from media that cannot be written, with and without its journal.
    mkdir media
    cp "$(<path)" media/alone.tape
    cp "$(<path)" media/logged.tape
    cp "$(<path)-wal" media/logged.tape-wal
    # shellcheck disable=SC2016 # for the inner shell
    run -0 in_own_mounts 'mount --bind -o ro media media
        for tape in media/*.tape; do "$SANDTAPE" output "$tape"; done'
    same "$output" $'last words\nlast words'
}

@test "a sealed tape is one file, and verifies from a read-only store" {
    tape=$("$TOOLS/sample_tape" busy)
    sandtape show last
    same "$(ls "$SANDTAPE_HOME/tapes")" "$(basename "$tape")"
    # shellcheck disable=SC2016 # for the inner shell
    run -0 in_own_mounts 'mount --bind -o ro "$SANDTAPE_HOME" "$SANDTAPE_HOME"
        "$SANDTAPE" verify last --json'
    same "$(jq -c '[.ok, .shared_missing]' <<<"$output")" '[true,0]'
}

@test "a store that cannot be written gets one message, and the job does not start" {
    touch file
    SANDTAPE_HOME=$PWD/file/store run -125 record -- echo started
    contains "$output" "write to the store $PWD/file/store: Not a directory"
    contains "$output" 'Set SANDTAPE_HOME'
    lacks "$output" started
    "$TOOLS/sample_tape" busy
    echo junk >"$SANDTAPE_HOME/key.pem"
    run -125 record -- echo started
    contains "$output" 'key.pem is not an Ed25519 private key'
}

@test "when the disk fills, that is said once, and the tape stays readable" {
    mkdir "$SANDTAPE_HOME"
    # shellcheck disable=SC2016 # for the inner shell
    run -0 in_own_mounts 'mount -t tmpfs -o size=2m none "$SANDTAPE_HOME"
        "$TOOLS/sample_tape" busy >/dev/null
        head -c 40M /dev/urandom | "$TOOLS/sample_tape" stream >/dev/null 2>error || true
        "$SANDTAPE" show last --json >shown
        "$SANDTAPE" verify last || echo $? >status'
    same "$(wc -l <error)" 1
    contains "$(<error)" 'No space left on device'
    same "$(jq -r .status shown) $(<status)" 'interrupted 3'
}

@test "runs at once share one key and one copy of a system file" {
    for i in {1..12}; do "$TOOLS/sample_tape" busy >"path$i" 3>&- & done
    wait
    for path in path*; do sandtape verify "$(<"$path")" --json; done >reports
    same "$(jq -c '[.ok, .shared_missing, .key]' reports | sort -u | cut -c1-8)" '[true,0,'
    same "$(sqlite3 "$SANDTAPE_HOME/shared.db" 'SELECT count(*) FROM chunks')" 1
}

@test "under sudo the store is the invoking user's" {
    pretend_sudo
    record -- sh -c 'echo made >out'
    sandtape verify last
    same "$(find "$PUBLIC" ! -uid $USER_ID -o ! -gid $USER_ID)" ''
    same "$(stat -c %a "$SANDTAPE_HOME/key.pem")" 600
    cp "$SANDTAPE" "$PUBLIC/sandtape"
    cd "$PUBLIC"
    setpriv --reuid $USER_ID --regid $USER_ID --clear-groups ./sandtape verify last
}

@test "under sudo nothing is opened that the invoking user could not open" {
    pretend_sudo
    mkdir -m 770 "$PUBLIC/roots"
    SANDTAPE_HOME=$PUBLIC/roots/store run -125 record -- true
    contains "$output" 'Permission denied'
    tape=$(SUDO_UID='' SANDTAPE_HOME=$PUBLIC/roots/store "$TOOLS/sample_tape" busy)
    SUDO_UID='' sandtape show "$tape"
    run -1 sandtape show "$tape"
    contains "$output" 'Permission denied'
    # A link in the store to a database of root's is not written through.
    "$TOOLS/sample_tape" gapped
    rm "$SANDTAPE_HOME"/shared.db*
    ln -s "$PUBLIC/roots/store/shared.db" "$SANDTAPE_HOME/shared.db"
    before=$(cat "$PUBLIC"/roots/store/shared.db* | sha256sum)
    record -- true
    same "$(cat "$PUBLIC"/roots/store/shared.db* | sha256sum)" "$before"
}
