#!/usr/bin/env bats
# sensors: both
# history, cat, checkout, diff and which, on real runs.
# shellcheck disable=SC2016,SC2154 # the dollars are for the job's shell; bats sets $stderr

load common

# on_terminal COMMAND...: its output when that is a terminal.
on_terminal() {
    SHELL=$BASH NO_COLOR=1 SANDTAPE_PAGER=cat script -qec "$(printf '%q ' "$@")" /dev/null </dev/null
}

tape_bytes() {
    stat -c %s "$(sandtape show last --json | jq -r .tape)"
}

@test "cat gives a script that was written, run and deleted, byte for byte" {
    { echo 'echo ran'; head -c 4500 /dev/urandom | base64 | sed 's/^/# /'; } >seed
    record -- sh -c 'cat seed >/tmp/job.sh; sh /tmp/job.sh; rm /tmp/job.sh'
    sandtape cat last /tmp/job.sh 2>note | cmp - seed
    contains "$(cat note)" "/tmp/job.sh was deleted at event"
    same "$(sandtape history last /tmp/job.sh --json --reads | jq -r '"\(.action) \(.argv[0])"')" \
        $'created cat\nread sh\ndeleted rm'
}

@test "history has the original and every version, with its writer" {
    echo one >f
    record -- sh -c 'echo two >f; /bin/echo three >>f; sed -i s/two/2/ f; chmod 600 f; mv f g'
    same "$(sandtape history last f --json | jq -r '"\(.version) \(.action) \(.argv[0])"')" \
        "1 original null
2 written sh
3 written /bin/echo
4 created sed
null renamed_from sed
null chmod chmod
null renamed_to mv"
    same "$(for n in 1 2 3 4; do sandtape cat last f --version $n; done)" $'one\ntwo\ntwo\nthree\n2\nthree'
    same "$(sandtape cat last f --at 0)" one
    same "$(sandtape cat last f --at "$(sandtape history last f --json | jq 'select(.version == 2).seq')")" two
    same "$(sandtape cat last "$WORK/g" --json | jq -c '[.content, .mode, .size]')" '["2\nthree\n","0600",8]'
    contains "$(sandtape history last g)" "renamed from f"
}

@test "files without a name have a history and content" {
    record -- python3 -c '
import os
fd = os.memfd_create("stage2"); os.write(fd, b"in memory\n"); os.close(fd)
f = open("gone", "w"); os.unlink("gone"); f.write("after its deletion\n"); f.close()'
    same "$(sandtape cat last /memfd:stage2)" "in memory"
    same "$(sandtape cat last gone)" "after its deletion"
    contains "$(sandtape history last gone)" "without a name"
}

@test "cat follows the job's links, and says what is wrong with a request" {
    record -- sh -c 'mkdir real; ln -s real link; echo hi >link/report.csv; ln -s loop loop; echo x >t; rm t'
    same "$(sandtape cat last link/../link/report.csv)" hi
    contains "$(sandtape history last link/report.csv)" created
    run -1 sandtape cat last reprot.csv
    contains "$output" "Did you mean real/report.csv?"
    run -1 sandtape cat last real
    contains "$output" "is a folder"
    run -1 sandtape cat last loop
    contains "$output" "Too many levels"
    run -1 sandtape cat last t --at 1
    contains "$output" "did not exist yet"
    run -1 sandtape cat last t --at "$(events .seq --kind file.delete)"
    contains "$output" "gives what it last held"
    run -1 sandtape cat last t --version 2
    contains "$output" "has 1 version"
    run -2 sandtape cat last t --at 99999
    contains "$output" "last event is"
    run -2 sandtape cat last t --at soon
}

@test "git apply takes the patch: odd names, modes, links, line endings, empty and binary files" {
    printf 'a\r\nb\r\n' >crlf
    printf 'no newline' >bare
    seq 100 >moved
    echo x | tee tool gone turns-link >turns-folder
    : >was-empty
    head -c 3000 /dev/urandom | cat <(printf '\0') - >blob
    cat >../job.sh <<'END'
printf 'a\r\nB\r\n' >crlf; printf 'still none' >bare; mv moved 'moved here'; chmod +x tool
rm gone was-empty turns-link turns-folder; ln -s tool turns-link; mkdir turns-folder empty-folder
: >empty; echo y >turns-folder/y; printf '\0more' >>blob; printf '\0' >new-blob
for name in 'two words' 'quo"te' 'back\slash' 'né' 'end ' "$(printf 'new\nline\t\377')"; do echo 1 >"$name"; done
END
    for copy in text whole real; do cp -a . "../$copy"; done
    record -- sh -c "$(cat ../job.sh)"
    (cd ../real && sh ../job.sh && rmdir empty-folder)
    export GIT_CEILING_DIRECTORIES=$BATS_TEST_TMPDIR
    sandtape diff last --binary | git -C ../whole apply
    same "$(cd ../whole && "$PROGRAMS/file_ops" list)" "$(cd ../real && "$PROGRAMS/file_ops" list)"
    run -0 --separate-stderr sandtape diff last
    contains "$output" "# Binary files a/blob and b/blob differ"
    contains "$output" "rename to moved here"
    contains "$output" "# Empty folder b/empty-folder created"
    contains "$stderr" "only names 2 files"
    sandtape diff last | git -C ../text apply
    diff -r --no-dereference -x '*blob' ../text ../real
    sandtape diff last --binary | git -C ../whole apply -R
    diff -r --no-dereference ../whole .
}

@test "diff keeps to the workspace, mentions the rest, and compares any two moments" {
    seq 5 >f
    record -- sh -c 'echo 6 >>f; mkdir .git; echo x >.git/HEAD; sed -i 1d f; echo out >/tmp/outside'
    run -0 --separate-stderr sandtape diff last --stat
    same "${lines[-1]}" "1 file changed, 1 insertion(+), 1 deletion(-)"
    contains "$stderr" "1 change outside the workspace"
    contains "$stderr" "2 changes in .git"
    contains "$(sandtape diff last --all)" "+out"
    same "$(sandtape diff last /tmp/outside | grep -c '^diff')" 1
    same "$(sandtape diff last --json --exclude .git | jq -r '"\(.change) \(.added) \(.in_workspace)"' | sort)" \
        $'created 1 false\nmodified 1 true'
    middle=$(events .seq --kind dir.create)
    same "$(sandtape diff last f --to "$middle" | grep '^[-+][0-9]')" "+6"
    same "$(sandtape diff last f --from "$middle" | grep '^[-+][0-9]')" "-1"
}

@test "no control sequence or token reaches a terminal, and a pipe gets the exact bytes" {
    name=$'x\e]0;title\a'
    token=ghp_$(printf 'a1B2%.0s' {1..9})
    printf '\e[6n %s\n' "$token" >seed
    record -- cp seed "$name"
    for command in "diff last" "diff last --stat" "apply last --dry-run" "cat last $name" \
        "history last $name" "why last $name" "cat last $name --json" "which seed"; do
        # shellcheck disable=SC2086 # the words are meant to split
        shown=$(on_terminal "$SANDTAPE" $command)
        [[ $shown == *'\x1b'* || $shown == *'\033'* || $shown == *'\u001'* ]]
        lacks "$shown" $'\e'
        lacks "$shown" "$token"
    done
    sandtape cat last "$name" | cmp - seed
    contains "$(sandtape diff last)" "+$(cat seed)"
}

@test "checkout says that untouched files are not on the tape, and fills them in" {
    mkdir lib
    echo kept >lib/untouched
    echo old >edited
    record -- sh -c 'echo new >edited; echo made >made; mkdir /tmp/t; echo t >/tmp/t/f'
    contains "$(sandtape checkout last ../end)" "never touched are not on the tape"
    same "$(cd ../end && echo *)" "edited made"
    sandtape apply last
    sandtape checkout last ../start --at 0 --fill
    same "$(cd ../start && grep -r . . | sort)" $'./edited:old\n./lib/untouched:kept'
    same "$(sandtape checkout last ../temporary --folder /tmp/t --json | jq .files)" 1
    same "$(cat ../temporary/f)" t
    run -2 sandtape checkout last ../never --folder /etc --fill
    run -1 sandtape checkout last ../end
    contains "$output" "is not empty"
}

@test "a hundred appends to a log cost about one copy" {
    head -c 4M /dev/urandom >log
    record -- sh -c 'for i in $(seq 100); do echo "line $i" >>log; done'
    same "$(sandtape history last log --json | wc -l)" 101
    (($(tape_bytes) < 8 << 20))
    cmp <(sandtape cat last log --version 51) <(cat log; seq -f 'line %g' 50)
}

@test "a sparse file stays sparse on the tape and on the way out" {
    record -- sh -c 'truncate -s 100M disk; echo middle | dd of=disk bs=1M seek=50 conv=notrunc status=none'
    (($(tape_bytes) < 2 << 20))
    sandtape cat last disk >../printed
    sandtape checkout last ../out
    sandtape apply last
    for copy in ../printed ../out/disk disk; do
        same "$(stat -c %s $copy) $(tail -c +$((50 * 1048576 + 1)) $copy | head -1)" "104857600 middle"
        (($(stat -c %b $copy) < 1024))
    done
}

@test "--no-content keeps only hashes, and no command makes up the rest" {
    echo 'Ada,4111' >customers.csv
    record --no-content '*.csv' -- sh -c 'sort customers.csv >sorted.csv; wc -l <sorted.csv >count'
    run -1 grep -r 'Ada,4111' "$SANDTAPE_HOME"
    run -1 sandtape cat last sorted.csv
    contains "$output" "only its hash was kept (9 B, SHA-256 $(sha256sum <customers.csv | cut -c-64))"
    contains "$(sandtape history last sorted.csv)" "(hash only)"
    contains "$(sandtape diff last)" "the content is not on the tape"
    contains "$(sandtape why last count)" "customers.csv"
    run -3 sandtape checkout last ../out
    same "$(ls ../out)" count
    run -1 sandtape apply last
    contains "$output" "sorted.csv: only its hash was kept"
    same "$(ls)" customers.csv
    sandtape apply last --exclude '*.csv'
    same "$(cat count)" 1
}

@test "going over the content budget is a gap that readers are told of" {
    record --content-budget 1M -- sh -c 'echo small >small; head -c 3M /dev/urandom >big'
    same "$(events .kind --kind record.gap | sort -u)" record.gap
    same "$(sandtape cat last small)" small
    run -1 sandtape cat last big
    contains "$output" "only its hash was kept (3"
    contains "$(sandtape diff last --stat 2>&1)" "gap"
    run -1 sandtape apply last
    run -1 sandtape apply last --incomplete
    same "$(ls)" ""
    sandtape apply last small --incomplete
    same "$(ls)" small
}

@test "which finds the runs that produced a file, under any name" {
    first=$(record --json -- sh -c 'echo figures >draft; mv draft report' | jq -r .id)
    sandtape apply last
    record -- cat report
    second=$(record --json -- sh -c 'echo figures >/tmp/x; rm /tmp/x' | jq -r .id)
    cp report ../sent
    same "$(sandtape which ../sent --json | jq -r '"\(.id) \(.path) \(.final) \(.verdict)"')" \
        "$second /tmp/x false complete
$first $WORK/report true complete"
    contains "$(sandtape which - <report)" "$first"
    echo edited >>report
    run -1 sandtape which report
    contains "$output" "Run $first wrote other content under that name"
}
