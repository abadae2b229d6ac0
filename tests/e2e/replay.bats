#!/usr/bin/env bats
# Running a tape again, and the verdict.
# sensors: both
# shellcheck disable=SC2016,SC2030,SC2031 # the jobs expand the variables; tests are subshells

load replay
load image

@test "a job that fails by clock and chance fails the same way every time" {
    for _ in {1..60}; do
        recorded -- bash -c 'ticket=$((RANDOM + 10#${EPOCHREALTIME#*.})); echo $ticket; ((ticket % 3))'
        [[ $(sandtape show "$RUN" --json | jq .exit_code) == 0 ]] || break
    done
    is_replayable true
    replays reproduced --repeat 6
    same "$(result '[.counts.reproduced, .replay.exit_code, ([.replays[].id] | unique | length)]')" '[6,1,6]'
    same "$(sandtape output last)" "$(sandtape output "$RUN")"
    same "$(sandtape show last --json | jq -r .parent)" "$(result .original.citation)"
    sandtape verify last
}

@test "the files come from the tape, with their modes, links and listing order" {
    mkdir -p data/{empty,full} "$BATS_TEST_TMPDIR/tools"
    echo one >data/a && ln data/a data/hard && ln -s a data/soft && echo unread >data/b
    echo tool >"$BATS_TEST_TMPDIR/tools/t"
    touch data/full/unseen $'data/odd\n\xff'
    chmod 750 data/b
    recorded --read "$BATS_TEST_TMPDIR/tools" --env NOTE=kept -- sh -c '
        cat data/soft ../tools/t; echo more >>data/a; ls -fli --full-time data; id; hostname
        echo $NOTE $PWD $HOME; rmdir data/empty data/full; touch ../tools/new; mv data moved'
    cd "$BATS_TEST_TMPDIR"
    rm -r "$WORK" tools
    replays reproduced
    contains "$(sandtape output last --stderr)" 'Read-only file system'
    [[ ! -e $WORK ]]
}

@test "the umask and the stack's limit are the recorded ones" {
    umask 027
    recorded -- bash -c 'ulimit -s; mkdir made'
    umask 002
    ulimit -Ss 4000
    replays reproduced
}

@test "a folder that was not empty stays so, though nothing in it was seen" {
    mkdir full && touch full/unseen
    recorded -- rmdir full
    replays reproduced
    same "$(result .replay.exit_code)" 1
}

@test "input comes in its recorded pieces, and a pipe that never ended stays open" {
    recorded -- bash -c 'dd bs=99 count=1 status=none; echo; read -r -t 0.3; echo $?; wc -c' \
        < <(printf first && eventually has_answered && head -c 700000 /dev/urandom)
    replays reproduced
    same "$(sandtape output last)" $'first\n142\n700000'
    mkfifo ../silent
    recorded -- bash -c 'read -r -t 0.1; echo $?' <>../silent
    replays reproduced
    same "$(sandtape output last)" 142
}

has_answered() {
    sandtape output last | grep -q 142
}

@test "any one changed byte of an input is reported, even if nothing comes of it" {
    printf 'ab\ncd\n' >input
    recorded -- wc -c input
    for at in 0 2 5; do
        cp input ../changed
        printf X | dd of=../changed bs=1 seek=$at conv=notrunc status=none
        replays diverged --with input=../changed
        same "$(result '[.first_difference.subject, .checks.output.differences]')" '["input",0]'
    done
    same "$(result '.first_difference | [.where, .original.text, .replay.text]')" \
        '["line 2","cd","cdX"]'
    contains "$(result .cause)" --with
    replays reproduced --with "$WORK/input=input"
    replays reproduced --with other=../changed
    contains "$(result '.notes[0]')" 'never read'
}

@test "a fix is tried against the recorded clock and chance" {
    echo 'echo $RANDOM; exit 4' >job.sh
    recorded -- bash job.sh
    sed -i 's/exit 4/echo fixed/' job.sh
    run -1 sandtape replay "$RUN" --with job.sh=job.sh
    contains "$output" 'exit status    differs  exit 4, now exit 0'
    contains "$output" 'First difference: job.sh, line 1'
    contains "$output" 'First effect: standard output, line 2'
    same "$(sandtape output last)" "$(sandtape output "$RUN")"$'\nfixed'
}

@test "each aspect is compared: a deleted version, a command, a new file and a new read" {
    echo unread >other
    job() { printf 'echo %s >t; rm t; /bin/true %s\n' "$@"; }
    job a b >job.sh
    recorded -- sh -c 'test -e other; sh job.sh'
    first_effect() {
        replays diverged --with job.sh=<(job a b | sed "$1")
        same "$(result '.differences[1] | [.aspect, .original.text, .replay.text]')" "$2"
    }
    first_effect 's/echo a/echo c/' '["files","a","c"]'
    first_effect 's/true b/true c/' '["commands","/bin/true b","/bin/true c"]'
    first_effect 's|/bin/true b||' '["commands","ran /usr/bin/true in .",null]'
    replays diverged --with job.sh=<(job a b | sed 's/^/: >g;/')
    contains "$(result '[.differences[].subject]')" '"g"'
    replays diverged --with job.sh=<(echo 'read -r line <other')
    contains "$(result .notes)" 'now reads other'
}

@test "what is not recorded diverges at its first point, side by side" {
    use_program unrecorded
    recorded -- sh -c 'echo same; ./unrecorded >reading; cat reading'
    run -1 sandtape replay "$RUN"
    contains "$output" 'First difference: reading, line 1'
    [[ $output =~ ORIGINAL\ +REPLAY.*$(sandtape cat "$RUN" reading)\ +$(sandtape cat last reading) ]]
    contains "$output" rdtsc
}

@test "--repeat counts the replays that go another way" {
    use_program unrecorded
    recorded -- ./unrecorded coin
    replays diverged --repeat 24
    same "$(result '.counts | [.reproduced > 0, .reproduced + .diverged]')" '[true,24]'
    same "$(result .first_difference.subject)" 'exit status'
}

@test "the order in which processes run, write and get their IDs is no divergence" {
    use_program unrecorded
    cat >job.sh <<'END'
work() { sh -c 'echo "$0" >/tmp/part.$$; rm /tmp/part.$$; echo "$0 is done"' "$1"; }
if [ $(($(./unrecorded) / 1000 % 2)) = 0 ]; then order="a b"; else order="b a"; fi
for part in $order; do work $part & wait; done
END
    recorded -- sh job.sh
    for _ in {1..30}; do
        replays reproduced
        [[ $(sandtape output last) == "$(sandtape output "$RUN")" ]] || break
    done
    contains "$(result .notes)" 'same lines to standard output in another order'
    contains "$(result .notes)" 'IDs in another order'
}

@test "the same lines in another order from one process are a divergence" {
    printf 'a\nb\n' >lines
    recorded -- sh -c 'cat lines | cat; true'
    replays diverged --with lines=<(printf 'b\na\n')
    same "$(result .checks.output.differences)" 1
}

@test "a replay that would hang is ended, and one that timed out does so again" {
    echo true >job.sh
    recorded -- sh job.sh
    replays diverged --with job.sh=<(echo 'while :; do read -r x </dev/null; done') --timeout 300ms
    contains "$(result '[.replay.status, .notes]')" '["timeout",["The replay was ended after 300 ms'
    recorded --timeout 1 -- sleep 1000
    replays reproduced
    same "$(result .replay.status)" timeout
}

@test "content that was erased, redacted or never kept makes it inconclusive" {
    echo private >input
    recorded --record audit -- cat input
    is_replayable false
    replays inconclusive
    same "$(result .replay)" null
    contains "$(result .reasons)" '--record audit'

    TOKEN=kP9vQ2mX7zL4wN8rT5yB recorded --secret TOKEN -- sh -c 'echo $TOKEN'
    is_replayable false
    replays inconclusive
    contains "$(result .reasons)" redacted

    printf '[recording]\nno-content = input\n' >../policy.ini
    recorded --policy ../policy.ini -- wc input
    is_replayable false
    replays inconclusive
    contains "$(result .reasons)" 'never kept'
    replays inconclusive --anyway
    replays reproduced --with input=input

    recorded -- cat input
    sandtape erase "$RUN" input --reason asked
    replays inconclusive
    contains "$(result .reasons)" erased
}

@test "a cut, altered or unsealed tape is refused before anything runs" {
    echo 'some input' >input
    recorded -- cat input
    cp "$(tape_of "$RUN")" ../altered.tape
    head -c 20000 ../altered.tape >../cut.tape
    chmod u+w ../altered.tape
    cp ../altered.tape ../unsealed.tape
    sqlite3 ../altered.tape "UPDATE chunks SET data = CAST('evil input' || char(10) AS BLOB) WHERE size = 11"
    sqlite3 ../unsealed.tape 'UPDATE manifest SET seal = NULL, signature = NULL, end_json = NULL'
    run -125 sandtape replay ../altered.tape
    contains "$output" 'is altered'
    run -125 sandtape replay ../cut.tape --until 1 --shell
    contains "$output" 'cut short'
    run -125 sandtape replay ../unsealed.tape
    run -1 sandtape pack ../altered.tape -o ../packed.tape
    same "$(run_count) $(ls ..)" "1 $(printf '%s\n' altered.tape cut.tape store unsealed.tape work)"
}

@test "a packed tape verifies, and replays with an empty store" {
    recorded -- date +%N
    sandtape pack "$RUN" -o ../packed.tape
    same "$(stat -c %a ../packed.tape)" 600
    same "$(sandtape verify ../packed.tape --json | jq -r .citation)" \
        "$(sandtape show "$RUN" --json | jq -r .citation)"
    run -1 sandtape pack "$RUN" -o ../packed.tape
    contains "$output" --force
    RUN=$(tape_of "$RUN")
    export SANDTAPE_HOME=$BATS_TEST_TMPDIR/empty
    replays inconclusive
    contains "$(result .reasons)" 'sandtape pack'
    run -1 sandtape pack "$RUN" -o ../partial.tape
    contains "$output" 'this store lacks'
    RUN=../packed.tape
    replays reproduced
    sandtape pack "$RUN" -o ../again.tape
}

@test "a tape recorded with eBPF replays for an ordinary user with an empty store" {
    needs_root 'to record with eBPF'
    TEST_SENSOR=ebpf recorded -- bash -c 'echo $RANDOM $$ >~/f; id; ls -ln ~ .; date +%N; cat ~/f'
    local theirs
    theirs=$(mktemp -d)
    sandtape pack "$RUN" -o "$theirs/run.tape"
    cp "$SANDTAPE" "$theirs/sandtape"
    chown -R 4242:4242 "$theirs"
    run setpriv --reuid 4242 --regid 4242 --clear-groups env -C "$theirs" HOME="$theirs" \
        SANDTAPE_HOME="$theirs/store" SANDTAPE_SCRATCH="$theirs" ./sandtape replay run.tape
    rm -rf "$theirs"
    contains "$status $output" '0 reproduced'
}

@test "a run on an image replays without the image, and as root only when asked to" {
    tiny_image
    recorded --image tiny -- sh -c 'cat /etc/os-release; id; touch /etc/new'
    local ordinary=$RUN
    ((EUID != 0)) || recorded --image tiny --user root -- sh -c 'id; touch /etc/new; chown 7 /etc/new'
    sandtape image rm tiny
    RUN=$ordinary replays reproduced
    ((EUID == 0)) || return 0
    replays inconclusive
    contains "$(result .reasons)" '--user root'
    replays reproduced --user root
    same "$(result .replay.exit_code)" 0
}

@test "--until opens a shell on the files, folder and environment of that moment" {
    mkdir sub
    recorded -- sh -c 'echo early >state; echo scrap >/tmp/scrap; grep -q x state; cd sub
        export STEP=two; sh -c "exit 7"; status=$?; rm /tmp/scrap; echo late >../state; exit $status'
    run -5 --separate-stderr sandtape replay "$RUN" --until failure --shell \
        <<<'echo $STEP $PWD; cat ../state /tmp/scrap; touch made; exit 5'
    same "$output" "two $WORK/sub"$'\nearly\nscrap'
    # shellcheck disable=SC2154 # run sets it
    contains "$stderr" "sh -c 'exit 7'"
    [[ ! -e sub/made ]]
    run -0 --separate-stderr sandtape replay "$RUN" --shell -- sh -c "cat $WORK/state; ls /tmp/scrap || :"
    same "$output" late
    run -0 --separate-stderr sandtape replay "$RUN" --until 0 --shell -- ls
    same "$output" sub
    run -2 sandtape replay "$RUN" --until 99999
    recorded -- true
    run -125 sandtape replay "$RUN" --until failure
    contains "$output" 'no process of the run failed'
}

@test "the shell sees no more of the host than any job, whatever the tape's policy and PATH" {
    mkdir -p ../private/bin
    echo secret >../private/key
    touch ../private/bin/tool
    recorded --read "$BATS_TEST_TMPDIR/private" --env "PATH=$PATH:$BATS_TEST_TMPDIR/private/bin" -- true
    run -0 --separate-stderr sandtape replay "$RUN" --shell -- \
        sh -c "find $BATS_TEST_TMPDIR -type f; touch /usr/x || echo read-only"
    same "$output" read-only
}

@test "compare shows how a good and a bad run differ" {
    echo 'limit=1' >config
    recorded --env MODE=good -- sh -c '. ./config; echo $limit >result'
    local good=$RUN
    mkdir ../elsewhere && cd ../elsewhere
    printf 'limit=2\e]0;title\a\n' >config
    recorded --env MODE=bad -- sh -c '. ./config; echo $limit >result; ls nothing'
    run -0 sandtape compare "$good" "$RUN"
    contains "$output" $'  - MODE=good\n  + MODE=bad'
    contains "$output" $'  config, line 1\n    - limit=1\n    + limit=2\\x1b]0;title'
    contains "$output" '  + /usr/bin/ls, '
    contains "$output" '  + ls nothing'
    contains "$output" $'Exit status\n  - exit 0\n  + exit 2'
    contains "$output" 'The same: requests.'
    same "$(sandtape compare "$good" "$good" --json | jq -c '[.differences, (.counts | add)]')" '[[],0]'
}

@test "wrong usage says what is wrong" {
    recorded -- true
    run -2 sandtape replay "$RUN" --with nothing
    contains "$output" PATH=FILE
    run -2 sandtape replay "$RUN" --repeat 0
    run -2 sandtape replay "$RUN" --repeat 2 --shell
    run -2 sandtape pack "$RUN"
    run -125 sandtape replay "$RUN" --with input=missing
    run -125 sandtape replay "$RUN" --with /usr=/dev/null
    same "$(run_count)" 1
}
