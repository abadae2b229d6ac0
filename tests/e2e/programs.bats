#!/usr/bin/env bats
# What a tape says of programs, crashes and installed packages.
# sensors: both

load common

write_crash() {
    cat >crash.c <<'C'
#include <stdlib.h>
void (*volatile nowhere)(void);
__attribute__((noinline)) int deep(int n) { volatile char pad[256]; pad[0] = n; return deep(n + 1) + pad[0]; }
__attribute__((noinline)) int inner(volatile int *p, char how) {
    if (how == 'a') abort();
    if (how == 'n') nowhere();
    if (how == 'r') deep(0);
    return *p;
}
__attribute__((noinline)) int outer(char how) { return inner(NULL, how) + 1; }
int main(int argc, char **argv) { return outer(argc > 1 ? *argv[1] : 0) + 1; }
C
}

frames() {
    events '.frames[]' --kind process.crash
}

packages() {
    events '"\(.manager) \(.name) \(.version) \(.inferred)"' --kind package.install | sort
}

@test "programs and libraries have their hash, build ID and interpreter" {
    record -- sh -c 'cp /bin/true mine && ./mine'
    local id loader
    id=$(readelf -n /bin/true | sed -n 's/.*Build ID: //p')
    loader=$(readelf -l /bin/true | sed -n 's/.*interpreter: \(.*\)]/\1/p')
    same "$(events '"\(.sha256) \(.build_id) \(.interpreter) \(.written)"' --kind program.info --path '*/mine')" \
        "$(sha256sum </bin/true | cut -c1-64) $id $loader true"
    same "$(events '"\(.build_id | length) \(.written)"' --kind program.info --path '*/libc.so.6')" "40 null"
}

@test "a crash in a two-level call shows both functions and their lines" {
    write_crash
    for compiler in gcc clang; do
        $compiler -g -O1 -fomit-frame-pointer -fno-delete-null-pointer-checks -w -o crash crash.c
        run -139 record -- ./crash
        run -0 sandtape show last
        [[ $output == *SIGSEGV*"inner at "*crash.c:8*"outer at "*crash.c:10*"main at "* ]]
    done
}

@test "without debug information there are names, and stripped there are offsets" {
    write_crash
    gcc -O1 -static -w -o crash crash.c
    run -139 record -- ./crash
    [[ $(frames) == "inner (crash+0x"*"outer (crash+0x"* ]]
    strip -o bare crash
    run -139 record -- ./bare
    same "$(frames | sed -n '1,2s/?? (bare+\(.*\))/\1/p' | addr2line -f -e crash | sed -n '1p;3p' | xargs)" "inner outer"
}

@test "an abort, a call to nowhere and a stack overflow lead back to their callers" {
    write_crash
    gcc -g -O1 -w -o crash crash.c
    run -134 record -- ./crash abort
    [[ $(frames) == *abort*libc.so.6*"inner at "*"outer at "* ]]
    run -139 record -- ./crash nowhere
    [[ $(frames) == "?? (0x0)"*"inner at "*crash.c:6*"outer at "* ]]
    run -139 record -- ./crash recurse
    [[ $(frames) == "deep at "*"(the same call "*" more times)"* ]]
}

@test "a program that wrote, ran and deleted itself still has its backtrace" {
    write_crash
    run -139 record -- sh -c 'gcc -g -w -o /tmp/crash crash.c && exec 3</tmp/crash && rm /tmp/crash && exec /proc/self/fd/3'
    [[ $(frames) == "inner at "*"outer at "* ]]
}

@test "mangled programs that crash leave a complete tape" {
    write_crash
    gcc -g -w -o crash crash.c
    python3 - <<'PY'
import os, random
random.seed(1)
whole = open("crash", "rb").read()
for n in range(12):
    data = bytearray(whole)
    for _ in range(60):
        data[random.randrange(0x3100, len(data))] = random.choice([0, 255, random.randrange(256)])
    open(f"mangled{n}", "wb").write(data)
    os.chmod(f"mangled{n}", 0o755)
PY
    # shellcheck disable=SC2016 # the job expands it
    run -0 record -- sh -c 'for p in ./mangled*; do "$p"; done; true'
    same "$(events 'select(.frames[0]) | .signal' --kind process.crash | wc -l)" 12
    sandtape verify last
}

@test "pip installs appear with name and version" {
    python3 - <<'PY'
import zipfile
with zipfile.ZipFile("tiny_lib-1.2.3-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny_lib.py", "")
    info = "tiny_lib-1.2.3.dist-info/"
    wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\nName: tiny-lib\nVersion: 1.2.3\n")
    wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr(info + "RECORD", "")
PY
    record -- python3 -m pip install -q --no-index --disable-pip-version-check --target site ./*.whl
    same "$(packages)" "pip tiny-lib 1.2.3 true"
    contains "$(sandtape show last)" tiny-lib
}

@test "npm installs appear, from an archive and from a folder" {
    mkdir package linked
    echo '{"name": "@demo/tiny", "version": "2.0.1"}' >package/package.json
    echo '{"name": "linked", "version": "0.3.0"}' >linked/package.json
    echo '{}' >package.json
    tar czf tiny.tgz package
    record -- npm install --offline --no-audit --no-fund --silent ./tiny.tgz ./linked
    same "$(packages)" $'npm @demo/tiny 2.0.1 true\nnpm linked 0.3.0 true'
}

@test "dpkg installs appear, but not what was installed before" {
    local name
    for name in old new; do
        mkdir -m 755 $name $name/DEBIAN
        printf 'Package: %s\nVersion: 1:4.5-6\nArchitecture: all\nMaintainer: none\nDescription: test\n' \
            $name >$name/DEBIAN/control
        dpkg-deb --root-owner-group -b $name >/dev/null
    done
    mkdir -p root/var/lib/dpkg
    local install=(dpkg --root="$PWD/root" --log=/dev/null --force-not-root -i)
    "${install[@]}" old.deb
    record -- "${install[@]}" new.deb
    same "$(packages)" "dpkg new 1:4.5-6 true"
}
