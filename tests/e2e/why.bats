#!/usr/bin/env bats
# sensors: both
# Lineage through real shells, compilers and interpreters.
# shellcheck disable=SC2016 # the dollars are for the job's shell

load common

setup() {
    common_setup
    for name in a b c d; do echo "$name" >$name; done
}

# inputs PATH [FLAGS]: the files of the workspace that it came from.
inputs() {
    sandtape why last "$@" --json | jq -r --arg top "$WORK/" '[.inputs[] | select(startswith($top)) | ltrimstr($top)] | sort | join(" ")'
}

# in_each_shell SCRIPT INPUTS: what the file `out` comes from.
in_each_shell() {
    for shell in dash bash; do
        record -- $shell -c "$1"
        same "$shell: $(inputs out)" "$shell: $2" || { sandtape why last out; return 1; }
    done
}

@test "a chain through pipes, a temporary file and a rename leaves out the siblings" {
    in_each_shell 'cat d >other; cat a b | sort | uniq >/tmp/t; wc c >x; mv /tmp/t t; mv t out; rm x' "a b"
    shown=$(sandtape why last out)
    for part in "renamed from t" "written by mv /tmp/t t" "written by uniq" "piped from sort" \
        "piped from cat a b" "read a" "system files"; do
        contains "$shown" "$part"
    done
    for part in other "wc" libc; do lacks "$shown" "$part"; done
    contains "$(sandtape why last out --all)" libc
}

@test "a redirection is the input of the command, not of its shell" {
    in_each_shell 'sort <a >x; sort <b >y; echo plain >out' ""
    in_each_shell 'sort <a >x; sort <b >out' "b"
    in_each_shell 'sort <a >x; read -r line <b; echo "$line" >out' "b"
    in_each_shell 'while read -r name; do cat "$name"; done <a >out' "a"
    in_each_shell '{ cat a; cat b >x; cat c; } | sort >out' "a c"
}

@test "command substitution, arguments and here-documents carry data" {
    in_each_shell 'x=$(cat a | sort); echo "$x" >out' "a"
    in_each_shell 'x=$(cat a); echo "$x" | sort >out' "a"
    in_each_shell 'x=$(cksum a); /bin/echo "$x" >out' "a"
    in_each_shell 'x=$(cksum a); sort b >out' "b"
    in_each_shell 'x=$(cat a); sort >out <<END
$x
END' "a"
    in_each_shell 'mkfifo p; cat a >p & cat c >x; sort p >out' "a"
    record -- bash -c 'cat c >x; paste <(sort a) <(sort b) >out'
    same "$(inputs out)" "a b"
}

@test "time order holds: overwritten versions and later reads are no inputs" {
    in_each_shell 'cat a >out; cat b >out; cat c >>out' "b c"
    in_each_shell 'cat a >t; cat t >out; cat b >t; cat t >x' "a"
    record -- python3 -c 'open("out", "w").write(open("a").read()); open("b").read()'
    same "$(inputs out)" a
    record -- sh -c 'cat a >out; mkdir mark; cat b >out; rm out'
    same "$(inputs out) $(inputs out --at "$(events .seq --kind dir.create)")" "b a"
}

@test "sed -i, appends to an original, links and renamed folders" {
    in_each_shell 'cp a out; sed -i -e "r b" out' "a b"
    in_each_shell 'cat b >>a; mv a out' "a b"
    in_each_shell 'mkdir x; cp a x/f; mv x y; ln y/f hard; ln -s hard soft; cat soft >out' "a"
    contains "$(sandtape why last out)" "renamed from x/f  (by mv x y"
}

@test "tar and awk, which redirect with close and dup" {
    in_each_shell 'tar czf /tmp/t.tgz a; mkdir u; tar xzf /tmp/t.tgz -C u; mv u/a out' "a"
    in_each_shell 'cat a | awk "{ print | \"sort >out\" }"' "a"
}

@test "a script and a program that the run made are followed to their sources" {
    echo 'sort a >out' >template
    in_each_shell 'cp template /tmp/s; cat b >x; sh /tmp/s; rm /tmp/s' "a template"
    echo '#include "v.h"
int puts(const char *); int main(void) { puts(V); }' >main.c
    echo '#define V "1"' >v.h
    echo 'int main(void) { return 0; }' >other.c
    printf 'all: other out\nout: main\n\t./main >out\nmain: main.o\n' >Makefile
    record -- make -s -j2
    same "$(inputs out)" "Makefile main.c v.h"
    contains "$(sandtape why last out)" "ran main"
    lacks "$(sandtape why last out)" other
}

@test "Python's subprocesses and workers" {
    cat >job.py <<'END'
import multiprocessing, subprocess
def load(name): return open(name).read()
subprocess.run(["sort"], stdin=open("a"), stdout=open("x", "w"))
subprocess.run(["cat", "b"], stdout=open("y", "w"))
open("out", "wb").write(subprocess.run(["cat", "c"], capture_output=True).stdout)
with multiprocessing.get_context("fork").Pool(1) as pool:
    open("pooled", "w").write(pool.apply(load, ["d"]))
END
    record -- python3 job.py
    same "$(inputs x), $(inputs y), $(inputs out), $(inputs pooled)" "a job.py, b job.py, c job.py, c d job.py"
}

@test "the job's standard input is a source, and an unchanged file explains itself" {
    echo typed | record -- sh -c 'sort >out; cat a'
    contains "$(sandtape why last out)" "input from the job's standard input"
    same "$(sandtape why last a)" "a  (2 B, there before the run)"
    run -1 sandtape why last b
    contains "$output" "neither read nor changed it"
}
