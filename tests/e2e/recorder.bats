#!/usr/bin/env bats
# What the recorder puts on the tape: processes, paths, results and sockets.
# sensors: both
# shellcheck disable=SC2016 # jobs and jq filters expand their own variables

load common

# changes: each mutation of the last run, as "KIND PATH [TO] RESULT", relative to the workspace.
changes() {
    events 'select(.kind | test("^(file|dir)\\.") and . != "file.read" and . != "file.original")
        | [.kind, .path, .to // empty, .result] | join(" ")' | sed "s|$WORK/||g"
}

@test "a process has its parent, program, arguments, folder, hash and end" {
    mkdir sub
    run -7 record -- sh -c 'cd sub; /bin/echo "a b" ""; exit 7'
    same "$(events '[.pid, .ppid, .parent]' --kind process.start)" $'[2,1,0]\n[3,2,1]'
    same "$(events 'select(.pid == 3) | [.path, .argv, .cwd, .sha256]' --kind process.exec)" \
        "[\"$(realpath /bin/echo)\",[\"/bin/echo\",\"a b\",\"\"],\"$WORK/sub\",\"$(sha256sum </bin/echo | cut -c-64)\"]"
    same "$(events '[.pid, .exit_code, .cpu_us > 0, .peak_memory_bytes > 0]' --kind process.exit)" \
        $'[3,0,true,true]\n[2,7,true,true]'
    no_gaps
}

@test "a script is the path of its exec, with its interpreter beside it" {
    printf '#!/bin/sh\n' >script
    chmod +x script
    record -- ./script one
    same "$(events '[.path, .interpreter, .argv, .size]' --kind process.exec)" \
        "[\"$WORK/script\",\"$(realpath /bin/sh)\",[\"/bin/sh\",\"./script\",\"one\"],10]"
}

@test "signals are recorded with sender, target and effect" {
    run -137 record -- sh -c 'sleep 30 & kill -TERM $!; wait; kill -HUP 999; kill -KILL $$'
    same "$(events '[.pid, .target, .signal, .result]' --kind process.signal)" \
        $'[2,3,15,"ok"]\n[2,999,1,"ESRCH"]\n[2,2,9,"ok"]'
    same "$(events '[.pid, .signal]' --kind process.exit)" $'[3,15]\n[2,9]'
}

@test "a stopped process stays stopped until it is continued" {
    run -0 record -- python3 -c '
import os, signal
r, w = os.pipe()
child = os.fork()
if not child:
    os.kill(os.getpid(), signal.SIGSTOP)
    os.write(w, b"child")
    os._exit(0)
print(os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]))
for _ in range(200):
    open("/etc/passwd").close()
os.write(w, b"parent ")
os.kill(child, signal.SIGCONT)
os.wait()
print(os.read(r, 99).decode())'
    same "$output" $'True\nparent child'
}

@test "every kind of mutation is recorded, failed attempts too" {
    record -- python3 -c '
import os
os.mkdir("d"); open("d/a", "w").close(); os.rename("d/a", "b"); os.link("b", "c")
os.symlink("b", "s"); os.chmod("b", 0o600); os.utime("b", ns=(1, 2)); os.mkfifo("p")
os.truncate("b", 5); os.unlink("c"); os.rmdir("d")
for attempt in (lambda: os.rmdir("d"), lambda: os.mkdir("b"), lambda: os.rename("x", "y"),
                lambda: open("no/f", "w"), lambda: os.chmod("x", 0), lambda: os.unlink("x")):
    try: attempt()
    except OSError: pass'
    same "$(changes)" "dir.create d ok
file.create d/a ok
file.write d/a ok
file.rename d/a b ok
file.link b c ok
file.symlink s b ok
file.attr b ok
file.attr b ok
file.create p ok
file.attr b ok
file.write b ok
file.delete c ok
dir.delete d ok
dir.delete d ENOENT
dir.create b EEXIST
file.rename x y ENOENT
file.create no/f ENOENT
file.attr x ENOENT
file.delete x ENOENT"
    same "$(events 'select(.result == "ok") | .mode // .mtime_ns // .size' --kind file.attr)" \
        $'33152\n2\n5'
    no_gaps
}

@test "failed reads and execs are recorded" {
    touch plain
    record -- sh -c 'cat absent; ./plain; ./absent; true' 2>/dev/null
    same "$(events '[.kind, .path, .result] | join(" ")' --failed --path "$WORK/*")" \
        "file.read $WORK/absent ENOENT
process.exec $WORK/plain EACCES
process.exec $WORK/absent ENOENT"
}

@test "paths are those the kernel used: after chdir, below a descriptor, through links" {
    mkdir -p real/deep
    ln -s real/deep old
    record -- python3 -c '
import os
os.chdir("real"); os.mkdir("a")
fd = os.open("deep", os.O_RDONLY); os.mkdir("b", dir_fd=fd); os.mkdir(f"/proc/self/fd/{fd}/c")
os.chdir(".."); os.mkdir("old/d"); os.mkdir("old/../e")
os.symlink("real/a", "new"); os.mkdir("new/f"); os.unlink("new")
fd = os.open("real/a", os.O_RDONLY); os.rename("real/a", "moved"); os.mkdir("g", dir_fd=fd)'
    same "$(changes | sed -n 's/^dir.create \(.*\) ok/\1/p' | xargs)" \
        "real/a real/deep/b real/deep/c real/deep/d real/e real/a/f moved/g"
    no_gaps
}

@test "2,000 processes, eight at a time, each keep their file, arguments and parent" {
    local count
    count=$(sized 2000 40)
    record -- sh -c 'seq "$0" | xargs -P8 -n1 touch' "$count"
    run -0 jq -s '
        (map(select(.kind == "process.exec" and .result == "ok")) | INDEX(.process)) as $exec
        | (map(select(.kind == "process.start")) | INDEX(.process)) as $start
        | map(select(.kind == "file.create") | (.process | tostring) as $p
            | select($exec[$p].argv == ["touch", (.path | sub(".*/"; ""))]
                and $exec[$start[$p].parent | tostring].argv[0] == "xargs") | .path)
        | unique | length' < <(sandtape events last --json | grep -v '"file.read"')
    same "$output" "$count"
    no_gaps
}

@test "a flood that outruns the recorder is slowed, and whatever is dropped is counted" {
    local each long
    # Fewer calls overflow the ring just as well, with a long path.
    each=$(sized 120000 3000) long=$(sized "" "$(printf '/%0200d' {1..18})")
    [[ $TEST_SENSOR != ptrace && $EUID == 0 ]] || each=5000
    use_program calls
    truncate -s "$(sized 600M 100M)" large
    record -- ./calls flood "$each" large "absent$long"
    recorded=$(sandtape events last --kind file.rename | grep -c ENOENT)
    dropped=$(events .count --kind record.gap | awk '{ n += $1 } END { print n + 0 }')
    same "$recorded recorded, $dropped dropped" "$((2 * each)) recorded, 0 dropped"
}

@test "5,000 arguments and a path of 4,000 bytes are recorded whole" {
    local long=$WORK
    while ((${#long} < 3800)); do long+=/$(printf 'd%.0s' {1..150}); done
    long+=/$(head -c $((3999 - ${#long})) /dev/zero | tr '\0' f)
    record -- sh -c 'mkdir -p "${1%/*}"; echo x >"$1"; chmod 600 "$1"; /bin/true $(seq 5000)' - "$long"
    same "$(events 'select(.argv[0] == "/bin/true") | .argv[1:][]' --kind process.exec)" "$(seq 5000)"
    same "$(events '.kind + " " + (.path | length | tostring)' --kind file --path '*/fff*')" \
        $'file.create 4000\nfile.write 4000\nfile.attr 4000'
    no_gaps
}

@test "a path past the limit is a gap, and the file is still found at the end" {
    record -- python3 -c '
import os
for _ in range(50): os.mkdir("d" * 200); os.chdir("d" * 200)
open("deep", "w").write("found")'
    contains "$(events .reason --kind record.gap)" "could not be read whole"
    same "$(sandtape show last --json | jq -r '.changes[] | select(.path | endswith("/deep"))
        | [(.path | length > 10000), .size] | tostring')" "[true,5]"
}

@test "the kernel's own files are no gap" {
    record -- sh -c ': </proc/self/ns/uts; touch /proc/self/fd; cat /proc/self/status /dev/null' >/dev/null
    same "$(events .result --kind file.read --path '/proc/*/status')" ok
    no_gaps
}

@test "reads of /proc are kept for replay, but not those of the job's own environment" {
    logged() {
        record -- sh -c 'dd bs=1 if="$1" of=/dev/null status=none' - "$1"
        events .size --kind replay.inputs | awk '{ n += $1 } END { print n }'
    }
    local none
    none=$(logged /dev/null)
    (($(logged /proc/self/limits) > none + 10000))
    (($(logged /proc/self/environ) < none + 1000))
}

@test "a name with a newline and invalid UTF-8 keeps its exact bytes" {
    local name=$'two\nlines \xff\xfe'
    record -- touch "$name"
    same "$(events .path_b64 --kind file.create | base64 -d)" "$WORK/$name"
}

@test "io_uring and 32-bit calls are denied and logged, with their arguments" {
    use_program calls
    run -0 record -- sh -c './calls io_uring; ./calls int80 hidden; ls'
    same "$output" $'refused\nrefused\ncalls'
    same "$(events '[.syscall, .pid, .result != "ok"]' --kind syscall.denied)" \
        $'["io_uring_setup",3,true]\n["i386:creat",4,true]'
    same "$(events '.args[0]' --kind syscall.denied | head -1)" 4
    no_gaps
}

@test "an exec from a second thread continues the same process" {
    use_program calls
    run -3 record -- ./calls thread /bin/sh -c 'exit 3'
    same "$(events '[.kind, .process, .argv[0]? // .exit_code]' --kind process)" \
        '["process.start",1,null]
["process.exec",1,"./calls"]
["process.exec",1,"/bin/sh"]
["process.exit",1,3]'
    no_gaps
}

@test "signals never make file calls or vfork fail, and a restarted call is recorded once" {
    use_program calls
    local count
    count=$(sized 500 50)
    record -- ./calls storm "$count" "$(sized 300 5000)"
    same "$(events .result --kind file.rename | uniq -c | xargs)" "$count ok"
    no_gaps
    record -- ./calls restarted fifo "$(sized 1000 5000)"
    same "$(events '[.pid, .fd, .pipe]' --kind process.redirect | sort)" $'[2,-1,1]\n[3,-1,1]'
    same "$(events . --failed --path '*/fifo')" ""
}

@test "a program starts without the vDSO and on all CPUs, from any thread" {
    use_program calls
    run -0 record -- ./calls thread /usr/bin/env LD_SHOW_AUXV=1 nproc
    contains "$output" AT_RANDOM
    lacks "$output" AT_SYSINFO_EHDR
    same "${lines[-1]}" "$(nproc)"
    run -0 record --record audit -- env LD_SHOW_AUXV=1 true
    contains "$output" AT_SYSINFO_EHDR
}

@test "the vDSO stays hidden from a program that is run again and again, or through its loader" {
    local count
    count=$(sized 40 8)
    run -0 record -- sh -c 'for i in $(seq "$0"); do
        LD_SHOW_AUXV=1 /bin/true; LD_SHOW_AUXV=1 /lib64/ld-linux-x86-64.so.2 /bin/true; done' "$count"
    same "$(grep -c AT_RANDOM <<<"$output")" $((2 * count))
    lacks "$output" AT_SYSINFO_EHDR
    same "$("$SANDTAPE" show last --json | jq .replayable)" true
}

@test "a busy job, and its children, keep all their CPUs" {
    run -0 record -- python3 -c '
import os
def busy():
    for _ in range(200): open("/etc/passwd").close(), open("own", "w").close()
def status():
    return [line for line in open("/proc/self/status") if line.startswith("Cpus_allowed:")]
before = os.sched_getaffinity(0), status()
busy(); assert os.sched_getaffinity(0) == before[0]
busy(); assert status() == before[1]
busy(); os.system("nproc")'
    same "$output" "$(nproc)"
}

@test "a signal never makes an exec fail" {
    record -- bash -ec 'for _ in $(seq "$0"); do dash -c ": & exec /bin/true"; done' "$(sized 300 15)"
}

@test "a named pipe works whichever end opens first" {
    local count
    count=$(sized 50 5)
    run -0 record -- sh -c 'mkfifo p; for i in $(seq "$0"); do
        echo w$i >p & cat p; wait; cat p & echo r$i >p; wait; done | wc -l' "$count"
    same "$output" $((2 * count))
}

@test "connections, datagrams and listens are recorded as they ended up" {
    record -- python3 -c '
import select, socket as s
server = s.create_server(("127.0.0.1", 7001))
for port in 7001, 7002:
    c = s.socket(); c.setblocking(False); c.connect_ex(("127.0.0.1", port))
    select.select([], [c], [])
u = s.socket(type=s.SOCK_DGRAM); u.bind(("127.0.0.1", 7003))
u.sendto(b"12345", ("127.0.0.1", 7003)); u.sendmsg([b"12"], [], 0, ("127.0.0.2", 7004))
x = s.socket(s.AF_UNIX); x.bind("sock"); x.listen(); s.socket(s.AF_UNIX).connect("sock")'
    same "$(events 'select(.address | test("nscd|userdb") | not)
        | [.kind, .protocol, .address, .port // empty, .size // empty, .verdict, .result]
        | map(tostring) | join(" ")' --kind net)" "net.listen tcp 127.0.0.1 7001 local ok
net.connect tcp 127.0.0.1 7001 local ok
net.connect tcp 127.0.0.1 7002 local ECONNREFUSED
net.listen udp 127.0.0.1 7003 local ok
net.datagram udp 127.0.0.1 7003 5 local ok
net.datagram udp 127.0.0.2 7004 2 local ok
net.listen unix $WORK/sock local ok
net.connect unix $WORK/sock local ok"
    no_gaps
}

@test "a connection that has to wait is recorded when it is made" {
    record -- python3 -c '
import select, socket as s
server = s.socket(); server.bind(("127.0.0.1", 7001)); server.listen(0)
first = s.create_connection(("127.0.0.1", 7001))
second = s.socket(); second.setblocking(False); second.connect_ex(("127.0.0.1", 7001))
assert not select.select([], [second], [], 0)[1]
server.accept()
assert select.select([], [second], [], 20)[1]'
    same "$(events 'select(.port == 7001) | .result' --kind net.connect | xargs)" "ok ok"
}

@test "runs at the same time each get their own events" {
    local names count
    names=$(sized "a b c d" "a b") count=$(sized 50 10)
    for name in $names; do
        record --json -- sh -c 'for i in $(seq "$1"); do touch "$0$i"; done' "$name" "$count" >"../$name.json" &
    done
    wait
    for name in $names; do
        same "$(sandtape events "$(jq -r .id "../$name.json")" --json --kind file.create | jq -r .path)" \
            "$(seq -f "$WORK/$name%g" "$count")"
    done
}
