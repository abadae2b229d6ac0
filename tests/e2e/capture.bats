#!/usr/bin/env bats
# The content that the recorder keeps: every version of a file, with its writer.
# sensors: both
# shellcheck disable=SC2016 # jobs and jq filters expand their own variables

load common

hash_of() {
    local line
    line=$(printf %b "$1" | sha256sum)
    echo "${line::64}"
}

# has_versions GLOB TEXT...: the versions of the matching files are exactly these, with no gap.
has_versions() {
    same "$(events .sha256 --kind file.write --path "$1")" \
        "$(for text in "${@:2}"; do hash_of "$text"; done)"
    no_gaps
}

# writer GLOB: the program that wrote the last version.
writer() {
    local process
    process=$(events .process --kind file.write --path "$1" | tail -1)
    events "select(.process == $process) | .argv[0]" --kind process.exec | tail -1
}

@test "a file that is overwritten, appended to, renamed and deleted keeps every version" {
    echo before >f
    record -- sh -c 'echo one >f; echo two >>f; echo one >f; echo one >f; mv f g; echo 3 >g; rm g'
    has_versions '*' 'one\n' 'one\ntwo\n' 'one\n' 'one\n' '3\n'
    same "$(events '[.path, .sha256]' --kind file.original)" "[\"$WORK/f\",\"$(hash_of 'before\n')\"]"
}

@test "a new file that is opened again at once keeps its empty versions" {
    local count
    count=$(sized 300 30)
    touch old
    record -- sh -c 'for f in $(seq -f new%g "$0") old; do : >$f; echo a >$f; : >$f; echo b >$f; done' "$count"
    same "$(events '[.path, .size] | @tsv' --kind file.write | awk '
        { sizes[$1] = sizes[$1] $2 } END { for (f in sizes) print sizes[f] }' | uniq -c | xargs)" \
        "$((count + 1)) 0202"
    has_versions "*/new$count" '' 'a\n' '' 'b\n'
}

@test "a file whose maker is killed within the open is no gap" {
    record -- sh -c 'for n in $(seq "$0"); do
        (i=0; while :; do : >$n.$i; i=$((i + 1)); done) &
        until [ -e $n.3 ]; do :; done; kill -9 $!; wait
    done' "$(sized 30 5)"
    no_gaps
}

@test "hard links from before the run are one file" {
    echo old >a
    ln a b
    ln a c
    record -- sh -c 'echo new >>a; rm a; cat b' >/dev/null
    has_versions '*' 'old\nnew\n'
    same "$(events .sha256 --kind file.read --path '*/b')" "$(hash_of 'old\nnew\n')"
}

@test "a folder exposed with --read is read from the host" {
    mkdir ../data
    echo input >../data/f
    record --read ../data -- cat ../data/f >/dev/null
    same "$(events .sha256 --kind file.read --path '*/data/f')" "$(hash_of 'input\n')"
    has_versions '*'
}

@test "files outside the workspace are kept too" {
    record -- sh -c 'for d in /tmp /var/tmp /dev/shm "$HOME"; do echo x >"$d/kept"; rm "$d/kept"; done'
    has_versions '*/kept' 'x\n' 'x\n' 'x\n' 'x\n'
}

@test "a read has the content of that moment, even while a writer has the file open" {
    record -- sh -c 'exec 3>f; echo a >&3; cat f; echo b >&3; cat f; echo c >&3' >/dev/null
    same "$(events .sha256 --kind file.read --path '*/f')" "$(hash_of 'a\n'; hash_of 'a\nb\n')"
    has_versions '*/f' 'a\n' 'a\nb\n' 'a\nb\nc\n'
}

@test "what truncation destroys is kept first" {
    use_program calls
    record -- ./calls cut f
    has_versions '*/f' 'first\n' 'second\n' 'sec'
}

@test "a file deleted while it is open keeps what was written afterwards" {
    record -- sh -c 'exec 3>f; rm f; echo late >&3'
    has_versions '*/f' 'late\n'
    same "$(events .unlinked --kind file.write)" true
}

@test "a write through a shared mapping is a version, with its writer" {
    use_program calls
    record -- sh -c './calls mapping f mapped; rm f'
    same "$(events '[.sha256, .pid]' --kind file.write | tail -1)" "[\"$(hash_of mapped)\",3]"
    no_gaps
}

@test "a write through sendfile is put down to the child that made it" {
    use_program calls
    echo source >in
    record -- ./calls sendfile in out
    has_versions '*/out' 'source\n'
    same "$(events .pid --kind file.write)" 3
}

@test "the writer of a redirection is the program, not the shell that opened the file" {
    for shell in dash bash; do
        record -- $shell -c 'seq 3 >out; echo own >mine; true'
        same "$(writer '*/out') $(writer '*/mine')" "seq $shell"
    done
}

@test "a version comes before the exit of the process that left its file open" {
    record -- bash -c '(exec 3>f; echo x >&3); mkdir after'
    same "$(events 'select(.pid == 3 or .kind == "dir.create") | .kind' | grep -v redirect | xargs)" \
        "process.start file.create file.write process.exit dir.create"
}

@test "files without a name are kept, whether or not they get one" {
    use_program calls
    run record -- ./calls unnamed late
    if [[ $output == *"not supported"* ]]; then
        # Overlays have O_TMPFILE since Linux 6.10. Before, the refusal is what there is to record.
        printf '%s\n' "$(uname -r)" 6.10 | sort -CV
        same "$(events '[.path, .result]' --kind file.write)" "[\"$WORK\",\"EOPNOTSUPP\"]"
        no_gaps
        return
    fi
    has_versions '*' 'never named\n' 'named late\n'
    same "$(events '[.path, .unlinked]' --kind file.write)" \
        "[\"$WORK/#1\",true]"$'\n'"[\"$WORK/late\",null]"
}

@test "a program run from a memfd has its bytes kept" {
    use_program calls
    run -0 record -- ./calls memfd /bin/echo hello
    same "$output" hello
    same "$(events '[.path, .sha256]' --kind process.exec | tail -1)" \
        "[\"/memfd:payload\",\"$(sha256sum </bin/echo | cut -c-64)\"]"
    sandtape cat last /memfd:payload | cmp - /bin/echo
    no_gaps
}

@test "a file that the job closes to itself is kept" {
    record -- sh -c 'umask 777; echo hidden >f; umask 0; mkdir d; echo inner >d/g; chmod 0 d'
    has_versions '*' 'hidden\n' 'inner\n'
}

@test "hundreds of files open at once are all kept" {
    use_program calls
    record -- ./calls many
    seq 0 299 | awk '{ print >"f" $1; close("f" $1) }'
    same "$(events '.sha256 + "  " + .path' --kind file.write | sort)" "$(sha256sum "$WORK"/f* | sort)"
}

@test "a 6 KB script that is written, run and deleted comes back 1,000 times out of 1,000, under load" {
    local each
    each=$(sized 250 8)
    cat >job.py <<'EOF'
import hashlib, os, subprocess, sys
for i in range(int(sys.argv[2])):
    text = b"#!/bin/sh\n#" + os.urandom(3000).hex().encode() + b"\n"
    name = f"./script{sys.argv[1]}"
    with open(os.open(name, os.O_WRONLY | os.O_CREAT, 0o755), "wb") as script:
        script.write(text)
    subprocess.run([name], check=True)
    os.unlink(name)
    os.write(1, hashlib.sha256(text).hexdigest().encode() + b"\n")
EOF
    record -- sh -c 'for i in 1 2 3 4; do python3 job.py $i $0 & done; wait' "$each" | sort >../written
    same "$(sort -u ../written | wc -l)" $((4 * each))
    same "$(events .sha256 --kind process.exec --path '*/script?' | sort)" "$(cat ../written)"
    same "$(events 'select(.kept == "tape") | .sha256' --kind file.write --path '*/script?' | sort)" \
        "$(cat ../written)"
    # verify hashes every stored byte again.
    sandtape verify last
    read -r seq path hash < <(events '"\(.seq) \(.path) \(.sha256)"' --kind process.exec \
        --path '*/script?' | sed -n "$((2 * each))p")
    same "$(sandtape cat last "$path" --at "$seq" | sha256sum | cut -c-64)" "$hash"
}

@test "a change that no event explains is a gap, and is recorded all the same" {
    mkfifo ../go
    record -- sh -c 'echo ready; read -r _' <../go >../out &
    exec 5>../go
    eventually grep -q ready ../out
    # A process of the host, which no sensor follows, writes into the job's workspace.
    for process in /proc/[0-9]*; do
        read -r name <"$process/comm" || continue
        if [[ $name == sh && $(readlink "$process/cwd") == "$WORK" &&
            $(readlink "$process/ns/pid") != $(readlink /proc/self/ns/pid) ]]; then
            read -r uid gid < <(stat -c '%u %g' "$process")
            as_job=(setpriv --reuid "$uid" --regid "$gid" --clear-groups --inh-caps +sys_ptrace --ambient-caps +sys_ptrace)
            ((EUID == 0)) || as_job=()
            echo planted | "${as_job[@]}" tee "$process/cwd/intruder"
        fi
    done 2>/dev/null
    echo >&5
    exec 5>&-
    wait
    same "$(events '[.reason, .path]' --kind record.gap)" \
        "[\"a change that no event explains\",\"$WORK/intruder\"]"
    same "$(sandtape cat last intruder)" planted
    run -3 sandtape verify last
}
