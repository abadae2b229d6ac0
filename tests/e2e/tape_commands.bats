#!/usr/bin/env bats
# ls, show, events and output, on synthetic tapes and on real runs.
# sensors: both

load common

sample() {
    "$TOOLS/sample_tape" "$@" </dev/null
}

# Prints exactly what the command sends to a terminal of 80 columns.
on_terminal() {
    python3 -c 'import fcntl, os, pty, struct, sys, termios
pid, fd = pty.fork()
if pid == 0:
    fcntl.ioctl(1, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    os.execvpe(sys.argv[1], sys.argv[1:], {"PAGER": "cat", **os.environ, "TERM": "xterm"})
try:
    while data := os.read(fd, 65536):
        os.write(1, data)
except OSError:
    os.wait()' "$SANDTAPE" "$@"
}

@test "show answers its questions on one screen" {
    sample busy
    run -0 sandtape show last
    for part in 'exited with status 0' 'sh job.sh' 'tester on testhost' 'ticket=T-1' \
        'Read      old.txt, payments.csv; also 4 libraries' '2 created, 1 deleted' '+ report.csv' \
        'api.example.com:443  allowed tcp, sent 120 B, received 4 KiB' 'system call unshare' \
        '--allow evil.example.net' 'pids (--pids 64)' '#1 outer at tool.c:8' \
        'six 1.16.0 (inferred from files)' '3 MiB anonymous, 500 MiB page cache' \
        'complete: 36 events' '├ python3 report.py' 'Citation  sandtape:'; do
        contains "$output" "$part"
    done
    lacks "$output" libc.so
    lacks "$output" report.tmp
    contains "$(LC_ALL=C sandtape show last)" '+ python3 report.py'
}

@test "show --json is the result object and more" {
    tape=$(sample gapped 3)
    run -0 sandtape show last --json
    same "$(jq -c '[.schema, .tape, .status, .exit_code, .signal, .complete, .gaps, .replayable,
        .labels.ticket, .stdout, .stderr, .stdout_truncated, .usage.cpu_ms, .limits_hit]' <<<"$output")" \
        '[1,"'"$tape"'","exited",3,null,false,1,true,"T-1","allocated 120\n","warning\n",false,9,["pids"]]'
    same "$(jq -r '.changes[] | "\(.change) \(.path) \(.size)"' <<<"$output")" \
        $'created /work/big.log 327688\ndeleted /work/old.txt null\ncreated /work/report.csv 10'
    same "$(jq -r '.changes[2].sha256' <<<"$output")  -" "$(echo total,120 | sha256sum)"
    same "$(jq -c '[(.processes | length), .denials[1].count, .crashes[0].frames[0],
        .packages[0].inferred, .gap_reasons[0].count]' <<<"$output")" '[4,2,"inner at tool.c:3",true,7]'
}

@test "a large run is folded to one screen, and keeps the process that failed" {
    sample crowded
    NO_COLOR=1 run -0 on_terminal show last
    ((${#lines[@]} <= 36))
    (($(tr -d '\r' <<<"$output" | wc -L) <= 80))
    contains "$output" 'cc -c unit250.c'
    contains "$output" 'and 295 more'
    same "$(sandtape show last --all | grep -c 'cc1$\|nested.sh$')" 600
}

@test "events are filtered by kind, path, process, failure and range" {
    sample busy
    same "$(events .kind --kind net | xargs)" 'net.connect net.http net.close net.dns net.dns'
    same "$(events .seq --kind file.rename,LIMIT --kind usage | xargs)" '11 33 34'
    same "$(events .kind --path '*.csv' | xargs)" 'file.read file.rename'
    same "$(events .path --path ./old.txt | xargs)" '/work/old.txt /work/old.txt'
    same "$(events .seq --pid 5 | xargs)" '29 30 31 32'
    same "$(events .seq --process 2 --failed | xargs)" '13 19'
    same "$(events .seq --from 35 --to 35)" 35
    same "$(events 'select(.seq == 19) | [.result, .syscall, .args]')" '["EPERM","unshare",[268435456,0]]'
    [[ $(events .time --to 1) =~ ^20[0-9-]{8}T[0-9:]{8}\.[0-9]{9}Z$ ]]
    run -0 sandtape events last
    contains "$output" 'report.tmp -> report.csv'
    contains "$output" '2 routine events'
    lacks "$output" libc.so
    contains "$(sandtape events last --all)" /usr/lib/libc.so.6
    run -2 sandtape events last --kind file.wirte
    contains "$output" 'did you mean file.write?'
    run -2 sandtape events last --pid many
    contains "$output" "--pid: 'many' is not a whole number"
}

@test "a run is named by ID, prefix, last, citation or path" {
    run -1 sandtape show last
    contains "$output" 'has no runs'
    [[ ! -e $SANDTAPE_HOME ]]
    first=$(sample busy)
    cp "$first" 'a copy?#%.tape'
    id=$(basename "$first" .tape)
    citation=$(sandtape show last --json | jq -r .citation)
    second=$(sample busy)
    for name in "$id" "${id:0:12}" "${id^^}" "$citation" " ${citation^^}"$'\r' "(\`$citation\`)." "$first" 'a copy?#%.tape'; do
        same "$(sandtape show "$name" --json | jq -r .id)" "$id"
    done
    same "$(sandtape show last --json | jq -r .tape)" "$second"
    rm "$second"
    same "$(sandtape show last --json | jq -r .id)" "$id"
    cp "$first" "${first%????.tape}0000.tape"
    run -1 sandtape show "${id:0:12}"
    contains "$output" 'fits several runs'
    run -1 sandtape show "${id:0:12}0000"
    contains "$output" "was replaced: it holds run $id"
    run -1 sandtape show uuu
    contains "$output" "no run 'uuu'"
    run -1 sandtape show "${citation%?}"
    contains "$output" 'not a whole citation'
}

@test "ls lists the newest first, and filters" {
    old=$(basename "$(sample busy 0 A)" .tape)
    failed=$(basename "$(sample busy 2 B)" .tape)
    cut=$(basename "$(sample busy abandon B)" .tape)
    same "$(sandtape ls --json | jq -r '"\(.id) \(.status)"')" "$cut interrupted"$'\n'"$failed exited"$'\n'"$old exited"
    same "$(sandtape ls --json --failed | jq -r .id | xargs)" "$cut $failed"
    same "$(sandtape ls --json --label ticket=A --since 1h | jq -r .id)" "$old"
    same "$(sandtape ls --json --since 2200-01-01)" ''
    run -2 sandtape ls --since yesteryear
}

@test "output is exact in a pipe" {
    head -c 300000 /dev/urandom >noise
    head -c 20000 /dev/zero >>noise
    record -- sh -c 'cat noise; printf "\033[6n\377" >&2' >/dev/null 2>&1
    sandtape output last | cmp - noise
    sandtape output last --stderr | cmp - <(printf '\033[6n\377')
    sample busy
    same "$(sandtape output last --stdout --stderr)" $'allocated warning\n120'
    same "$(sandtape output last --json | jq -c '[.seq, .data]')" $'[16,"allocated "]\n[18,"120\\n"]'
    output_to_full_disk() { sandtape output last >/dev/full; }
    run -1 output_to_full_disk
    contains "$output" 'No space left on device'
}

@test "a name with a newline and invalid UTF-8 is valid JSON with the exact bytes" {
    name=$'a\nb\xff'
    record -- touch "$name"
    exact=$(printf %s "$WORK/$name" | base64 -w0)
    sandtape events last --json | python3 -c 'import json, sys
for line in sys.stdin.buffer: json.loads(line.decode("utf-8"))'
    same "$(events '[.path, .path_b64]' --kind file.create)" '["'"$WORK"'/a\nb�","'"$exact"'"]'
    same "$(events 'select(.result == "ok") | .argv_b64[1]' --kind process.exec)" "$(printf %s "$name" | base64)"
    same "$(sandtape show last --json | jq -r '.changes[0].path_b64')" "$exact"
    contains "$(sandtape show last)" '+ a\nb\xff'
}

@test "no control sequence or token from a tape reaches a terminal" {
    sample hostile
    for command in 'show last' 'show last --all' 'show last --json' 'events last --all' \
        'events last --json' 'output last' 'output last --json' ls 'ls --json' 'verify last'; do
        # shellcheck disable=SC2086 # several words
        NO_COLOR=1 on_terminal $command >screen
        contains "$(<screen)" '[6n'
        lacks "$(<screen)" 0123456789abcdefghij
        python3 -c 'import re, sys
sys.exit(re.search("[\0-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]|\r[^\n]", open("screen", newline="").read()))'
    done
    NO_COLOR=1 run on_terminal output last
    contains "$output" 'café \x1b[6n'
    contains "$output" $'***\r\nlast'
    contains "$(on_terminal show last)" $'\033[32mexited'
    same "$(events 'select(.kind == "kind.99") | .field_201')" -5
}

@test "long text goes through the pager, on a terminal only" {
    sample crowded
    contains "$(PAGER='sed s/^/paged:/' on_terminal events last --to 3)" 'paged:'
    same "$(PAGER='head -1' NO_COLOR=1 on_terminal events last --all | wc -l)" 1
    lacks "$(PAGER='sed s/^/paged:/' sandtape events last --to 3)" 'paged:'
}

@test "events --follow shows a live run, and ends with it" {
    mkfifo input
    "$TOOLS/sample_tape" live <input >path 3>&- &
    exec 8>input
    eventually test -s path
    timeout 60 "$SANDTAPE" events last --follow --json >followed 3>&- 8>&- &
    follower=$!
    echo one >&8
    eventually grep -q io.stdout followed
    same "$(sandtape show last --json | jq -c '[.status, .citation, .stdout, .changes[0].path]')" \
        '["running",null,"one\n","/work/early.txt"]'
    run -3 sandtape verify last
    contains "$output" 'still running'
    exec 8>&-
    wait $follower
    same "$(<followed)" "$(sandtape events last --json)"
    same "$(tail -1 followed | jq -r .kind)" process.exit
    eventually test ! -e "$(<path)-shm"
    same "$(ls "$SANDTAPE_HOME/tapes")" "$(basename "$(<path)")"
}

@test "stock sqlite3 reads the plain tables of a real run" {
    echo 1,2 >in.csv
    record --label team=audit -- sh -c 'sort in.csv >out.csv; exit 0'
    tape=$(sandtape show last --json | jq -r .tape)
    same "$(sqlite3 -readonly "$tape" "SELECT status, complete, json_extract(labels, '$.team') FROM run")" 'exited|1|audit'
    same "$(sqlite3 -readonly "$tape" "SELECT command, input_sha256 FROM files f JOIN processes p
        ON p.process = f.reader WHERE f.path = '$WORK/in.csv' AND input")  -" "sort in.csv|$(sha256sum <in.csv)"
    same "$(sqlite3 -readonly "$tape" "SELECT run_id, path, change, size FROM changes")" \
        "$(basename "$tape" .tape)|$WORK/out.csv|created|4"
}

@test "commands that do not check the seal say so" {
    tape=$(sample busy)
    sqlite3 "$tape" 'DELETE FROM denials'
    contains "$(sandtape show last)" 'not checked here: sandtape verify'
    run -1 sandtape verify last
    for command in show events output http diff history cat checkout why; do
        contains "$(sandtape "$command" --help)" 'takes the tape at its word'
    done
    lacks "$(sandtape verify --help)" 'at its word'
}

@test "cat warns of a tape that may lack the last version" {
    sample busy abandon
    contains "$(sandtape cat last report.csv 2>&1 >/dev/null)" 'the run was interrupted'
}

@test "help lists doctor beside run, and keeps options in one column" {
    same "$(sandtape --help | sed -n '/^Record:/,/^$/p' | grep -oE '^  (doctor|run|policy check)' | xargs)" \
        'doctor run policy check'
    contains "$(sandtape run --help)" $'  --isolation namespace|microvm\n                           how'
}

@test "show names what was written, run and deleted, and nothing else" {
    echo true >old.sh
    record -- sh -c 'echo true >/tmp/read.sh; sh /tmp/read.sh
        printf "#!/bin/sh\n" >part; chmod +x part; mv part run.sh; ./run.sh
        echo true >kept.sh; sh kept.sh; echo true >data.sh; cat data.sh
        sh old.sh; echo false >old.sh
        rm /tmp/read.sh run.sh data.sh old.sh'
    same "$(sandtape show last --json | jq -r '.deleted_scripts[]')" "/tmp/read.sh"$'\n'"$WORK/run.sh"
    contains "$(sandtape show last)" 'Vanished  /tmp/read.sh  written, run and deleted'
}

@test "a cut list of changes or inputs starts with the workspace's own files" {
    mkdir .git src
    touch .git/{a,b,c,d,e,f,g} src/main.c
    run -0 sandtape run --sensor "$TEST_SENSOR" --apply -- sh -c 'cat .git/* src/main.c; rm .git/*
        mkdir -p .venv/lib; cd .venv/lib; seq 1100 | xargs touch; cd ../..; touch report.csv /tmp/x'
    contains "$output" '+ report.csv'
    lacks "$output" .git/
    contains "$output" 'not applied: 1 change outside the workspace'
    contains "$(sandtape show last)" 'Read      src/main.c, .git/a'
}

@test "searches for headers and for a terminal are folded, and other misses are not" {
    record -- bash -c 'cat stdio.h .git/shallow notes.txt; true'
    run -0 sandtape events last
    contains "$output" 'notes.txt  ENOENT'
    for noise in 'stdio.h  ENOENT' 'shallow  ENOENT' /dev/tty; do
        lacks "$output" "$noise"
        contains "$(sandtape events last --all)" "$noise"
    done
}

@test "a folded tree follows the work rather than a failure that a script ignored" {
    record -- sh -c 'for i in 1 2 3 4 5 6; do sh -c "sh -c \"/bin/false; :\"; :"; done
        sh -c "sh -c \"for i in 1 2 3 4; do /bin/echo work; done; :\"; :"; :'
    contains "$(sandtape show last)" '/bin/echo work'
}

@test "a folded tree keeps the child that took the time" {
    record -- sh -c 'for i in 1 2 3 4 5 6 7 8; do (/bin/true; :); done; sleep 1; :'
    [[ $(sandtape show last) == *'└ sleep 1'* ]]
}
