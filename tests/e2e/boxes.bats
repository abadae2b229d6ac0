#!/usr/bin/env bats
# sensors: both
# shellcheck disable=SC2016 # the dollars are for the shell in the box

load common
load image

teardown() {
    local name
    for name in $(sandtape box ls --json | jq -r 'select(.state != "snapshot").name'); do
        sandtape box rm "$name"
    done
}

create() {
    sandtape box create --sensor "$TEST_SENSOR" "$@"
}

# inside SCRIPT: runs it in the box named b.
inside() {
    sandtape box exec b --quiet -- sh -c "$1" </dev/null
}

fact() {
    sandtape box ls --json | jq -r "select(.name == \"b\").$1"
}

keeper_pid() {
    jq .pid "$SANDTAPE_HOME/boxes/_/b/box.json"
}

# The IDs of all runs, the first first.
runs() {
    sandtape ls --json | jq -sr 'sort_by(.started)[].id'
}

all_events() {
    local id
    for id in $(runs); do
        sandtape events "$id" --json | jq -rc "$1"
    done
}

all_intact() {
    same "$(sandtape ls --json | jq -c 'select(.gaps > 0)')" ""
    sandtape verify --all
}

@test "each command has a tape that stands alone and names the one before" {
    echo host >kept
    mkdir old && echo inner >old/file
    create b
    first=$(sandtape box exec b --json -- sh -c 'echo one >made; echo more >>kept; mv old new' | jq -r .citation)
    run -3 sandtape box exec --label step=2 b --json -- sh -c 'cat made; echo two >>made; mv new newer; exit 3'
    same "$(jq -c '[.stdout, .replayable]' <<<"$output")" '["one\n",false]'
    contains "$(sandtape show last)" "$first"
    contains "$(sandtape diff last)" $' one\n+two'
    contains "$(sandtape diff last)" $'rename from new/file\nrename to newer/file'
    lacks "$(sandtape diff last)" kept
    same "$(sandtape cat last made)" $'one\ntwo'
    same "$(events 'select(.kind == "process.exec" and .process == 1).argv[0]')" sh
    same "$(cat kept)" host
    run -127 inside 'exec nothing-such'
    same "$(echo piped | sandtape box exec b -q cat)" piped
    all_intact
    sandtape box rm b
    run -125 inside true
    contains "$output" "there is no box named b"
    same "$(runs | wc -l)" 4
}

@test "background processes live on, and all that they do is on some tape" {
    create b
    inside 'mkfifo go done; (exec 3>log; echo before >&3; read -r _ <go; echo after >&3; echo spoken
        echo x >secret; rm secret; echo >done; exec sleep 600) &
        until test -s log; do sleep 0.01; done'
    id=$(sandtape box exec b --json -- sh -c 'echo >go; read -r _ <done' | jq -r .id)
    same "$(sandtape cat "$id" log)" $'before\nafter'
    contains "$(sandtape diff "$id")" $' before\n+after'
    contains "$(sandtape events "$id" --json | jq -c 'select(.inferred and .argv).argv')" mkfifo
    inside '(while test -e /proc/$$; do sleep 0.02; done
        sleep 0.1; echo alone >late) &'
    eventually eval 'all_events "select(.kind == \"file.write\").path" | grep /late'
    same "$(inside 'pgrep -c -f "^sleep 600"')" 1
    sandtape box stop b
    contains "$(all_events 'select(.kind == "file.delete").path')" "$WORK/secret"
    contains "$(for id in $(runs); do sandtape output "$id"; done)" spoken
    contains "$(sandtape ls)" "box background b"
    all_intact
}

@test "what a box does between commands never becomes the last run" {
    create b
    id=$(sandtape box exec b --json -- sh -c 'sleep 600 &' </dev/null | jq -r .id)
    sandtape box stop b
    same "$(sandtape show "$(runs | tail -1)" --json | jq -c .argv)" '["box","background","b"]'
    same "$(sandtape show last --json | jq -r .id)" "$id"
    rm "$SANDTAPE_HOME/last"
    same "$(sandtape show last --json | jq -r .id)" "$id"
}

@test "commands beside a busy background leave no gap" {
    create b
    inside 'for n in 1 2; do (while :; do mkdir d$n; echo $n >d$n/f; mv d$n e$n; echo . >&3; rm -r e$n
        done 3>>log$n) & done'
    for _ in 1 2 3; do
        inside 'cat log1 >/dev/null 2>&1; true'
    done
    sandtape box snapshot b busy
    sandtape box rm b
    all_intact
}

@test "files survive a stop and a killed keeper, and a snapshot freezes them" {
    mkdir -p gone/below moved replaced
    echo 1 >gone/below/f && echo 2 >moved/f && echo 3 >replaced/old && echo 4 >was-file
    list='find . ~ /tmp/t -mindepth 1 -not -path "$HOME/*" -printf "%p %y %m %l\n" | sort; cat ~/h there/f; stat -c "%h %Y" one'
    create b
    inside 'rm -r gone replaced was-file; mkdir replaced was-file /tmp/t; mv moved there; echo 5 >replaced/new
        echo 6 >one; ln one two; touch -d @1000 one; ln -s one link; mkfifo /tmp/t/pipe; echo 7 >~/h
        printf x >"odd
name"; chmod 500 replaced'
    before=$(inside "$list")
    sandtape box snapshot b first
    sandtape box stop b
    same "$(fact state)" stopped
    same "$(inside "$list")" "$before"
    inside 'echo 8 >>two'
    kill -9 "$(keeper_pid)"
    eventually eval '[[ $(fact state) == stopped ]]'
    same "$(inside 'cat one')" $'6\n8'
    sandtape box rm b
    sandtape box create b --from first
    same "$(inside "$list")" "$before"
    run -1 sandtape box snapshot b first
    contains "$output" "already a snapshot named first"
    sandtape box rm --snapshot first
    same "$(inside 'cat two')" 6
    all_intact
}

@test "put and get carry files and folders with the job's rights, and are recorded" {
    create b --empty
    mkdir -p tree/sub && head -c 300000 /dev/urandom >tree/sub/data && ln -s sub/data tree/link
    printf '#!/bin/sh\necho ran\n' >tree/run && chmod +x tree/run
    sandtape box put b tree in/tree
    sandtape cat last /workspace/in/tree/sub/data | cmp - tree/sub/data
    same "$(inside 'pwd; ls; in/tree/run; chmod u+s in/tree/run')" $'/workspace\nin\nran'
    sandtape box get b in/tree back
    diff -r --no-dereference tree back
    [[ -x back/run && ! -u back/run ]]
    mkdir mine && echo mine >mine/run
    sandtape box get b in/tree mine
    same "$(cat mine/run; ls mine)" $'mine\nrun\ntree'
    run -1 sandtape box get b missing
    contains "$output" "missing: No such file or directory"
    run -1 sandtape box get b /etc/shadow
    run -1 sandtape box put b tree/run /usr/bin/run
    [[ ! -e missing && ! -e shadow ]]
    all_intact
}

@test "a paused box stands still and refuses commands" {
    create b
    inside '(while :; do echo . >>ticks; sleep 0.01; done) & until test -s ticks; do sleep 0.01; done'
    sandtape box pause b
    same "$(fact state)" paused
    run -125 inside true
    contains "$output" "is paused"
    sandtape box snapshot b one
    sleep 0.2
    sandtape box snapshot b two
    same "$(sandtape box ls --json | jq 'select(.state == "snapshot").bytes' | uniq | wc -l)" 1
    sandtape box resume b
    inside 'n=$(wc -l <ticks); until test "$(wc -l <ticks)" -gt "$n"; do sleep 0.01; done'
}

@test "a timeout or a lost client ends the command and not the box" {
    create b
    inside 'sleep 600 &'
    run -124 sandtape box exec b --timeout 200ms -- sleep 500
    "$SANDTAPE" box exec b -q -- sh -c 'echo up; exec sleep 500' >said 3>&- &
    eventually grep up said
    kill -9 $!
    same "$(inside 'pgrep -a sleep | cut -d" " -f2-')" "sleep 600"
    contains "$(sandtape ls --json | jq -r .status)" cancelled
    same "$(sandtape box exec b -q -- yes </dev/null | head -1)" y
    run inside 'echo kept >f; kill -9 -1; sleep 30'
    same "$(inside 'cat f')" kept
    all_intact
}

@test "a box that outgrows its disk stops, and is as it was before that command" {
    create b --disk 4M
    inside 'echo small >f'
    run -137 inside 'head -c 8M /dev/zero >big'
    same "$(inside ls)" f
    all_intact
}

@test "commands that come at once take turns" {
    create b
    sandtape box stop b
    for n in 1 2 3 4; do
        inside "echo $n >>turns; sleep 0.05; echo $n >>turns" 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}"
    same "$(inside 'uniq turns | sort')" $'1\n2\n3\n4'
    all_intact
}

@test "root's changes to an image last" {
    tiny_image
    create b --image tiny --user root --empty
    inside 'echo new >/etc/added; rm /etc/os-release; mkdir /opt'
    sandtape box stop b
    same "$(inside 'cat /etc/added; ls -d /opt /etc/os-release 2>/dev/null; echo more >>/etc/added')" $'new\n/opt'
    all_intact
}

@test "under sudo, all that a box saves is the user's" {
    needs_root
    chmod o+x "$BATS_RUN_TMPDIR" "$BATS_RUN_TMPDIR/test"
    chown -R 4321:4321 "$BATS_TEST_TMPDIR"
    export SUDO_UID=4321 SUDO_GID=4321
    create b
    inside 'mkdir d; cp /bin/true d/f; chmod u+s d/f'
    sandtape box snapshot b s
    sandtape box stop b
    same "$(inside 'stat -c "%u %a" d/f')" "4321 4755"
    sandtape box get b d out
    same "$(find "$SANDTAPE_HOME"/{boxes,snapshots} out -not -uid 4321)" ""
    install -m 600 /etc/hostname private
    create c
    run -125 sandtape box exec c -- mv private moved
    contains "$output" "moved: Permission denied"
}

@test "another user's private file does not become the job's when the box starts again" {
    needs_root "to make one"
    install -o 4243 -m 600 /etc/hostname private
    create b
    inside 'mv private moved'
    sandtape box stop b
    inside 'test -e moved && test ! -r moved'
}

@test "a box expires, running or stopped" {
    create b --expire 2s
    create c --expire 2s
    sandtape box stop c || true # on a slow machine it has expired already
    eventually test ! -e "$SANDTAPE_HOME/boxes/_/b"
    eventually eval '[[ -z $(sandtape box ls --json) ]]'
    # A box leaves the list before its keeper has deleted the folder.
    eventually eval 'same "$(ls -A "$SANDTAPE_HOME/boxes/_")" ""'
}

@test "wrong names and failed starts are refused and leave nothing" {
    run -1 create ../b
    contains "$output" "cannot be the name of a box"
    run -1 create b --from nothing
    contains "$output" "no snapshot named nothing"
    run -1 create b --secret NOT_SET_ANYWHERE
    contains "$output" NOT_SET_ANYWHERE
    same "$(sandtape box ls --json)" ""
    TOKEN=hush-hush-hush-1234 create b --secret TOKEN
    run -1 create b
    contains "$output" "already a box named b"
    same "$(inside 'echo $TOKEN')" hush-hush-hush-1234
    lacks "$(sandtape output last; cat "$SANDTAPE_HOME/boxes/_/b/box.json")" hush-hush
}

@test "an attached person has a terminal, and is recorded" {
    create b
    mkfifo keys
    script -qec "$SANDTAPE box attach b" /dev/null <keys >screen 3>&- &
    exec 5>keys
    eventually grep '[$#] ' screen
    echo 'tty >where; exit 4' >&5
    wait $! || status=$?
    exec 5>&-
    same "$status" 4
    contains "$(sandtape cat last where)" /dev/pts/
    contains "$(events .kind)" io.stdin
    all_intact
}

@test "an exchange that spans two commands is kept whole" {
    python3 -u - >port 3>&- <<'PY' &
import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
server.settimeout(60)
print(server.getsockname()[1])
peer, _ = server.accept()
peer.recv(4096)
peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nfirst")
for _ in range(3000):
    if os.path.exists("../go"):
        break
    time.sleep(0.02)
peer.sendall(b"-last")
PY
    eventually test -s port
    create b --allow "127.0.0.1:$(cat port)"
    inside "curl -sN http://127.0.0.1:$(cat port)/ >body & until test -s body; do sleep 0.01; done"
    touch ../go
    inside 'until grep -q last body; do sleep 0.01; done'
    sandtape box stop b
    same "$(all_events 'select(.part == "response_body").sha256')" "$(printf first-last | sha256sum | cut -c-64)"
    all_intact
}

@test "headless Chromium takes a screenshot of a server in the box" {
    command -v chromium >/dev/null || skip "needs Chromium"
    echo '<body style="background:#f00">' >index.html
    create b
    inside 'python3 -m http.server 8000 2>/dev/null & until curl -so /dev/null localhost:8000; do sleep 0.05; done'
    inside 'chromium --headless --no-sandbox --window-size=320,200 --screenshot=shot.png http://localhost:8000/'
    sha=$(events 'select(.kind == "file.write" and (.path | endswith("/shot.png"))).sha256' | tail -1)
    sandtape box get b shot.png
    same "$(head -c 4 shot.png | tail -c 3)" PNG
    same "$(sha256sum <shot.png | cut -c-64)" "$sha"
}
