#!/usr/bin/env bats
# sensors: both
# Each rule of containment: the operation succeeds outside the sandbox and fails inside.
# shellcheck disable=SC2016,SC2030,SC2031 # quoted scripts are for the job; each test is a subshell

load common

setup() {
    common_setup
    export HOME=$BATS_TEST_TMPDIR/home SANDTAPE_SCRATCH=$BATS_TEST_TMPDIR/scratch
    OUTSIDE=$BATS_TEST_TMPDIR/outside
    mkdir -p "$HOME" "$SANDTAPE_SCRATCH" "$OUTSIDE"
    STARTED=()
}

teardown() {
    ((${#STARTED[@]} == 0)) || kill -9 "${STARTED[@]}" 2>/dev/null || true
}

# only_outside [FLAGS] SCRIPT
only_outside() {
    local script=${*: -1}
    sh -c "$script" >/dev/null || { echo "fails outside too: $script" && return 1; }
    same "$(record "${@:1:$#-1}" -- sh -c "if ($script) >/dev/null 2>&1; then echo can; else echo cannot; fi"): $script" \
        "cannot: $script"
}

# serve FAMILY ADDRESS: a server of this test's own, which writes its address to $OUTSIDE/address.
serve() {
    rm -f "$OUTSIDE/address"
    python3 -c "
import socket, sys
s = socket.socket(socket.$1); s.bind($2); s.listen(64)
open(sys.argv[1], 'w').write(repr(s.getsockname()))
while True: s.accept()[0].close()" "$OUTSIDE/address" 3>&- &
    STARTED+=($!) && disown
    eventually test -s "$OUTSIDE/address"
    printf 'import socket\nsocket.socket(socket.%s).connect(%s)\n' "$1" "$(<"$OUTSIDE/address")" >connect.py
}

@test "the job has seven namespaces of its own" {
    local kinds=(user mnt pid net ipc uts cgroup)
    readlink "${kinds[@]/#//proc/self/ns/}" >"$OUTSIDE/ours"
    run -0 record -- readlink "${kinds[@]/#//proc/self/ns/}"
    same "${#lines[@]}" 7
    run -1 grep -Fxf "$OUTSIDE/ours" <<<"$output"
}

@test "the job has no capability, gains no privilege, and is nowhere root" {
    run -0 record -- grep -E '^(Cap|NoNewPrivs|Seccomp:|Sig(Blk|Ign))' /proc/self/status
    same "$(grep -cE '^(Cap|Sig).*:\s0{16}$' <<<"$output")" 7
    contains "$output" $'NoNewPrivs:\t1'
    contains "$output" $'Seccomp:\t2'
    read -r inside outside count < <(record -- cat /proc/self/uid_map)
    ((inside != 0 && outside != 0 && count == 1))
    run -0 record -- sh -c 'test $$ != 1 && getent passwd "$(id -un)" && getent group "$(id -gn)"'
}

@test "writes, deletions and modes in the workspace never reach the host" {
    mkdir folder && echo old >kept && echo old >folder/doomed
    before=$(ls -lR --full-time && cat kept)
    run -0 record -- sh -ec 'echo new >>kept; chmod 0 kept; rm -r folder; echo x >made; ls'
    same "$output" $'kept\nmade'
    same "$(ls -lR --full-time && cat kept)" "$before"
}

@test "the job's home and temporary folders start empty and are its own" {
    echo secret >"$HOME/diary"
    echo secret >"$OUTSIDE/note"
    only_outside "cat $HOME/diary"
    only_outside "cat $OUTSIDE/note"
    name=left-by-job-$$
    record -- sh -ec "for d in $HOME /tmp /var/tmp /dev/shm /run; do echo x >\$d/$name; done"
    for folder in "$HOME" /tmp /var/tmp /dev/shm /run; do
        [[ ! -e $folder/$name ]]
    done
}

@test "all but the job's own places is mounted read-only" {
    run -0 record -- awk '$4 ~ /^rw/ && $3 ~ /overlay|tmpfs/ && $3 != "devtmpfs" && $2 !~ "^/(proc/|dev/(null|zero|full|u?random|tty))" { print $2 }' /proc/self/mounts
    same "$(sort <<<"$output")" "$(printf '%s\n' /dev/shm /run /tmp /var/tmp "$HOME" "$WORK" | sort)"
}

@test "--read shows a folder or a file, read-only and without its credentials" {
    mkdir -p "$OUTSIDE/data/.aws"
    echo rows >"$OUTSIDE/data/table" && echo one >"$OUTSIDE/single" && echo key >"$OUTSIDE/data/.aws/credentials"
    chmod -R go= "$OUTSIDE/data" "$OUTSIDE/single"
    ln -s data "$OUTSIDE/link"
    same "$(record --read "$OUTSIDE/link" --read "$OUTSIDE/single" -- cat "$OUTSIDE/link/table" "$OUTSIDE/single")" $'rows\none'
    only_outside --read "$OUTSIDE/data" "echo more >>$OUTSIDE/data/table"
    only_outside --read "$OUTSIDE/single" "echo more >>$OUTSIDE/single"
    only_outside --read "$OUTSIDE/data" "cat $OUTSIDE/data/.aws/credentials"
}

@test "root's private system files stay private" {
    needs_root "to read them outside"
    only_outside 'test -r /etc/shadow'
    only_outside 'test -r /etc/sudoers'
    only_outside 'test -w /etc/passwd'
    only_outside 'test -w /proc/sys/kernel/core_pattern'
}

@test "a recorder that is root keeps nothing of a file that the job may not read" {
    needs_root "to read it outside"
    mkdir -p "$OUTSIDE/shown" shut
    echo k7Qz-private-9Xw | tee "$OUTSIDE/shown/private" private shut/open >/dev/null
    chown -R 4243:4243 "$OUTSIDE/shown/private" private shut
    chmod go= "$OUTSIDE/shown/private" private shut
    use_program misname
    run -0 record --read "$OUTSIDE/shown" -- sh -ec "rm -f private; mv shut moved; ./misname $OUTSIDE/shown/private"
    same "$(events 'select(.kind == "file.original" and .sha256) | .kept')" $'hash\nhash'
    [[ $(sandtape show last --json | jq -r .sensor) == ptrace ]] ||
        contains "$(events 'select(.kind == "record.gap").reason')" 'the job may not read'
    for path in private shut/open "$OUTSIDE/shown/private"; do
        run ! sandtape cat last "$path" --at 0
    done
    run -1 grep -rqa k7Qz-private "$SANDTAPE_HOME"
}

@test "a name that climbs out of a link of /proc is a gap, and not another file" {
    run -0 record -- sh -ec 'mkdir -p a/b/c; touch file; cd a/b/c; chmod 600 /proc/$$/cwd/../../../file'
    contains "$(events 'select(.kind == "record.gap").reason')" 'through a link of /proc'
    same "$(events 'select(.path == "/file")')" ''
}

@test "credentials, the store and hidden paths are absent inside the workspace, and not deleted" {
    export SANDTAPE_HOME=$WORK/tapes SANDTAPE_SCRATCH=$WORK
    mkdir -p .ssh deep/er
    echo key | tee .ssh/id .netrc deep/er/private deep/er/public >/dev/null
    echo '//registry.example/:_authToken=abc' >.npmrc
    run -0 record --hide deep/er/private -- find . -mindepth 1
    same "$(sort <<<"$output")" $'./deep\n./deep/er\n./deep/er/public'
    same "$(record --json --hide deep/er/private -- true | jq -c '[.changes, .gaps]')" '[[],0]'
    only_outside 'ls tapes'
    only_outside "cat /proc/self/root$WORK/.netrc"

    echo 'fund=false' >.npmrc
    same "$(record --read .netrc -- cat .netrc .npmrc)" $'key\nfund=false'
    run -125 record --read tapes -- true
    contains "$output" "the tape store is never shown"
}

@test "a home inside the workspace is absent; a home that is the workspace loses its credentials" {
    export HOME=$WORK/me
    mkdir -p me/.ssh && echo text >me/diary && echo key >me/.ssh/id
    only_outside 'cat me/diary'
    cd me
    same "$(record -- cat diary)" text
    only_outside 'cat .ssh/id'
}

@test "--read reaches one file inside a hidden folder" {
    mkdir .ssh && echo key >.ssh/id && echo hosts >.ssh/known_hosts
    same "$(record --read .ssh/known_hosts -- sh -c 'ls .ssh; cat .ssh/*')" $'known_hosts\nhosts'
}

@test "the host's sockets cannot be reached, in the workspace, by --read, abstract or on loopback" {
    serve AF_UNIX "'$WORK/s'"
    only_outside 'python3 connect.py'
    only_outside 'test -e s'
    serve AF_UNIX "'$OUTSIDE/s'"
    mv "$OUTSIDE/s" "$OUTSIDE/moved" # so that no mask covers it
    sed -i "s|$OUTSIDE/s|$OUTSIDE/moved|" connect.py
    only_outside --read "$OUTSIDE" 'python3 connect.py'
    serve AF_UNIX "''"
    only_outside 'python3 connect.py'
    serve AF_INET "('127.0.0.1', 0)"
    only_outside 'python3 connect.py'
}

@test "the host's processes, variables and descriptors are out of reach" {
    sleep 600 3>&- &
    STARTED+=($!) && disown
    eventually grep -qx sleep "/proc/$!/comm"
    eventually grep -q 600 "/proc/$!/cmdline"
    only_outside "kill -0 $! && grep -q 600 /proc/$!/cmdline"
    export DEPLOY_TOKEN=hunter2
    only_outside 'cat /proc/[0-9]*/environ | grep -qa DEPLOY_TOKEN=hunter[2]'
    echo secret >"$OUTSIDE/note"
    only_outside 'cat /proc/self/fd/7' 7<"$OUTSIDE/note"
    same "$(record -- ls /proc/self/fd | xargs)" '0 1 2 3'
}

@test "the host's devices and kernel details are out of reach" {
    same "$(record -- ls /dev | xargs)" 'fd full null ptmx pts random shm stderr stdin stdout tty urandom zero'
    only_outside 'grep -q . /proc/cmdline'
    only_outside 'ls /sys/class'
}

@test "init can be neither seen, traced, starved nor killed" {
    use_program attempt
    run -0 record -- sh -c '
        test "$(hostname)" = sandtape || exit 9
        ls /proc/1/ 2>/dev/null; ./attempt trace_init starve_init
        for signal in $(seq 1 64); do kill -$signal 1 2>/dev/null; done
        sh -c "exit 0" && echo alive'
    same "$output" $'trace_init EPERM\nstarve_init EPERM\nalive'
}

@test "calls that would escape or blind the recorder are refused and logged" {
    use_program attempt
    local names=(user_namespace clone_namespace detached_mount io_uring bpf_map keyring
        user_faults type_into_terminal own_listener device_events packet_socket forge_program foreign_call)
    run -0 ./attempt "${names[@]}"
    for name in user_namespace own_listener device_events; do
        contains "$output" "$name ok" # a host may refuse the others by itself
    done
    ((EUID != 0)) || contains "$output" 'bpf_map ok'
    run -0 record -- ./attempt "${names[@]}"
    same "$(cut -d' ' -f2 <<<"$output" | xargs)" \
        'EPERM EPERM EPERM ENOSYS EPERM EPERM ENOSYS EPERM EPERM EPROTONOSUPPORT EAFNOSUPPORT EPERM ENOSYS'
    same "$(events .syscall --kind syscall.denied | head -13 | xargs)" \
        'unshare clone unshare fsopen io_uring_setup bpf keyctl userfaultfd ioctl seccomp socket socket prctl'
    same "$(events .kind --kind syscall.denied | wc -l)" 14
}

@test "ordinary programs meet no refusal" {
    use_program attempt
    run -0 record -- sh -ec '
        ./attempt own_filter; nproc; echo out >/dev/stdout; echo err >/dev/stderr
        python3 -c "
import multiprocessing, os, pty, socket
multiprocessing.Lock(); pty.openpty(); socket.gethostbyname(socket.gethostname())
s = socket.create_server((\"127.0.0.1\", 80)); socket.create_connection((\"localhost\", 80))"
        tar cf /tmp/t . && tar xf /tmp/t -C /var/tmp && cp -a . /tmp/copy && ps >/dev/null'
    same "$(sort <<<"$output" | xargs)" "$(nproc) err out own_filter ok"
    same "$(events .syscall --kind syscall.denied)" ''
}

@test "under ptrace no child escapes the tracer" {
    use_program attempt
    same "$(./attempt clone_untraced)" 'clone_untraced ok'
    same "$(TEST_SENSOR=ptrace record -- ./attempt clone_untraced)" 'clone_untraced EPERM'
    same "$(events .syscall --kind syscall.denied)" clone
}

@test "under eBPF debuggers and sanitizers work in the job" {
    use_program attempt
    echo 'int main(void) { return !__builtin_malloc(7); }' | cc -fsanitize=address -xc -o leaky -
    run record --json -- sh -c './attempt trace_child; strace -e trace=exit_group true; ./leaky'
    [[ $(jq -r .sensor <<<"$output") != ptrace ]] || skip "the ptrace sensor is the tracer"
    contains "$output" 'trace_child ok'
    contains "$output" 'exit_group(0)'
    contains "$output" '7 byte(s) leaked'
}

@test "a forbidden program runs by no name, link, script, loader or copy" {
    mkdir "$OUTSIDE/bin" && cp /bin/true "$OUTSIDE/bin/tool" && ln "$OUTSIDE/bin/tool" "$OUTSIDE/bin/twin"
    PATH=$OUTSIDE/bin:$PATH
    ln -s "$OUTSIDE/bin/tool" link
    printf '#!%s\n' "$OUTSIDE/bin/tool" >script && chmod +x script
    loader=$(ldd /bin/true | awk '/ld-linux/ { print $1 }')
    record -- sh -ec "tool; twin; ./link; ./script; $loader ./link"
    for way in tool twin ./link ./script "$loader ./link" 'cp link /tmp/copy-$$ && rm /tmp/copy-$$'; do
        only_outside --no-exec tool "$way"
    done
    run -126 record --no-exec tool -- tool
    for shell in dash bash; do
        run -126 sandtape run --sensor "$TEST_SENSOR" --no-exec tool -- $shell -c tool
        contains "$output" "running $OUTSIDE/bin/tool"
    done
}

@test "500 orphans under a limit of 64 processes leave no zombie and fail no fork" {
    run -0 record --pids 64 -- sh -ec '
        for i in $(seq 500); do (true &); done
        for try in $(seq 100); do ps ax -o stat= | grep -q Z || exit 0; sleep 0.1; done; exit 1'
    same "$output" ''
    same "$(events .limit --kind limit.hit)" ''
}

@test "the job dies with its recorder, and the next run sweeps up what is left" {
    mkfifo "$OUTSIDE/out"
    mounts=$(grep -c . /proc/self/mounts)
    "$SANDTAPE" run --quiet --sensor "$TEST_SENSOR" -- sh -c \
        'mkdir -p a/b; chmod 0 a/b a; setsid sleep 7654.$0 & echo ready; sleep 7654.$0' $$ >"$OUTSIDE/out" 3>&- &
    STARTED+=($!)
    read -r _ <"$OUTSIDE/out"
    eventually pgrep -fx "sleep 7654.$$"
    kill -9 $!
    eventually sh -c "! pgrep -fx 'sleep 7654.$$'"
    same "$(grep -c . /proc/self/mounts)" "$mounts"
    [[ $(ls "$SANDTAPE_SCRATCH"/*) ]]
    record -- true
    same "$(ls -A "$SANDTAPE_SCRATCH"/*)" ''
}

@test "the disk limit counts what is hidden behind modes, or deleted but open" {
    for script in 'mkdir d; exec >d/f; chmod 0 d' 'exec >/tmp/f; rm /tmp/f'; do
        run record --disk 2M --timeout 25 -- sh -c "$script; head -c 4M /dev/zero; sleep 30"
        same "$(events .limit --kind limit.hit)" disk
    done
}

@test "with user namespaces forbidden, there is a cause and a remedy and no run" {
    run -125 "$PROGRAMS/attempt" under-a-ban "$SANDTAPE" run --sensor "$TEST_SENSOR" -- touch ran
    contains "$output" 'user namespaces are not available'
    [[ $output == *sudo* || $output == *--privileged* ]]
    [[ ! -e ran ]]
    run -1 "$PROGRAMS/attempt" under-a-ban "$SANDTAPE" doctor --json
    same "$(jq -c '[.ready, (.checks[0] | .name, .available, .remedy != null)]' <<<"$output")" \
        '[false,"user_namespaces",false,true]'
}
