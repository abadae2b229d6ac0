#!/usr/bin/env bats
# The microVM backend, with real guests.
# shellcheck disable=SC2016 # the dollars are for the job's shell
# shellcheck disable=SC2030,SC2031 # each test has variables of its own

load common
load image
load microvm

teardown() {
    [[ -z ${RUNNER-} ]] || kill -KILL "$RUNNER" 2>/dev/null || true
}

# What a job did, less what differs between any two runs.
conduct() {
    events 'select(.kind | test("^(usage|replay|io)") | not)
        | del(.seq, .time, .cpu_us, .peak_memory_bytes, .read_bytes, .write_bytes, .mtime_ns, .kept)'
}

# child NAME: the process ID of QEMU or virtiofsd.
child() {
    pgrep -P "$RUNNER" "^$1"
}

is_gone() {
    [[ ! -e /proc/$1/exe ]]
}

patiently() {
    eventually "$@" || eventually "$@" || eventually "$@"
}

@test "without KVM a run is refused, unless emulation is allowed" {
    sandtape doctor --json | jq -e '.checks[] | select(.name == "kvm") | .available' &&
        skip "KVM works here"
    run -125 sandtape run --isolation microvm -- true
    contains "$output" "needs KVM"
    contains "$output" "--allow-emulation"
    same "$(sandtape ls --json)" ""
}

@test "a kernel that is none is refused, and nothing is cached" {
    export XDG_CACHE_HOME=$BATS_TEST_TMPDIR/cache
    echo text | tee vmlinuz >kernel.deb
    run -125 in_guest --kernel missing -- true
    contains "$output" "--kernel $WORK/missing: No such file"
    run -125 in_guest --kernel vmlinuz -- true
    contains "$output" "neither a Debian package nor a vmlinuz"
    run -125 in_guest --kernel kernel.deb -- true
    contains "$output" "dpkg-deb"
    run -125 record --kernel vmlinuz -- true
    contains "$output" "add --isolation microvm"
    same "$(ls -A "$XDG_CACHE_HOME/sandtape")" ""
}

@test "the demo gives the same events and file versions under both backends, and replays" {
    cp "$ROOT"/docs/examples/reconcile/* .
    record -- python3 reconcile.py >../native.out </dev/null
    local native
    native=$(conduct)
    contains "$native" '"kind":"file.write"'

    in_guest -- python3 reconcile.py >../guest.out </dev/null
    same "$(conduct)" "$native"
    cmp ../native.out ../guest.out
    sandtape verify last
    same "$(result '[.isolation, .sensor, .complete, .replayable]')" '["microvm","ebpf",true,true]'
    [[ $(result .start_details.microvm.accelerator) =~ ^(kvm|emulation)$ ]]
    contains "$(sandtape show last)" "Linux $(result .start_details.microvm.kernel)"

    run -0 sandtape replay last
    same "$(result .isolation)" microvm
}

@test "streams, signals and apply work, the machine is confined, and nothing is left" {
    export HOME=$BATS_TEST_TMPDIR/home SANDTAPE_SCRATCH=$BATS_TEST_TMPDIR/scratch
    mkdir "$HOME" "$SANDTAPE_SCRATCH"
    echo private | tee "$HOME/diary" >hidden.txt
    echo old >kept.txt
    { echo first && head -c 20000 /dev/zero; } >../input
    exec 5<../input
    "$SANDTAPE" run --quiet "${MICROVM[@]}" --hide hidden.txt --apply -- sh -c '
        trap "echo new >kept.txt; echo caught >&2; exit 0" USR1
        read -r line; echo "$line"; while :; do sleep 1 & wait; done' \
        <&5 >../out 2>../err 3>&- &
    RUNNER=$!
    patiently grep -q first ../out

    local qemu daemon pid kind
    qemu=$(child qemu) daemon=$(child virtiofsd)
    for pid in "$qemu" "$daemon"; do
        same "$(awk '/^(CapEff|NoNewPrivs|Seccomp):/ { print $2 + 0 }' "/proc/$pid/status" | xargs)" \
            "0 1 2"
        (($(awk '/^Uid:/ { print $2 }' "/proc/$pid/status") != 0))
        for kind in user mnt net pid; do
            [[ $(readlink "/proc/$pid/ns/$kind") != "$(readlink "/proc/self/ns/$kind")" ]]
        done
        same "$(awk '$6 !~ /^ro/' "/proc/$pid/mountinfo")" ""
    done
    [[ ! -e /proc/$qemu/root$WORK && ! -e /proc/$qemu/root/etc/passwd ]]
    local share=/proc/$daemon/root
    [[ -d $share/share ]] && share=$share/share
    same "$(find "$share$WORK" "$share/proc" "$share$HOME" -mindepth 1 -printf '%P\n')" kept.txt
    [[ ! -e $share$SANDTAPE_HOME ]]

    kill -USR1 "$RUNNER"
    wait "$RUNNER"
    same "$(cat ../out ../err kept.txt)" $'first\ncaught\nnew'
    same "$(sandtape output last --stderr)" caught
    same "$(wc -c <&5)" 20000
    is_gone "$qemu"
    is_gone "$daemon"
    same "$(find "$SANDTAPE_SCRATCH" -mindepth 2)" ""
}

@test "the machine dies with its recorder" {
    "$SANDTAPE" run --quiet "${MICROVM[@]}" -- sleep 100 </dev/null 3>&- &
    RUNNER=$!
    patiently child qemu
    local qemu daemon
    qemu=$(child qemu) daemon=$(child virtiofsd)
    kill -KILL "$RUNNER"
    eventually is_gone "$qemu"
    eventually is_gone "$daemon"
}

@test "a job is root in an image, and its digest and owners are sealed" {
    tiny_image
    mkdir ../data
    echo given >../data/file
    run -0 in_guest --image tiny --user root --read ../data -- sh -c 'id -u; ls /usr
        cat /etc/os-release ../data/file; touch ../data/file 2>/dev/null || echo read-only
        echo x >/etc/new; chown 7:7 /etc/new' </dev/null
    same "$output" $'0\nbin\ntiny\ngiven\nread-only'
    same "$(result '.end_details.owners[]')" "7:7 /etc/new"
    no_gap
    same "$(result .image)" "$(fact tiny .digest)"
    sandtape image commit last more
    same "$(record --image more --user root -- cat /etc/new)" x
}

@test "an ordinary user gets the eBPF sensor, and exact limits" {
    local as_user=()
    if ((EUID == 0)); then
        # Another user must reach the program, the guest and the workspace.
        WORK=$(mktemp -d /tmp/sandtape-guest.XXXXXX)
        # This is refused, but only once the guest is cached.
        in_guest --workspace /proc -- true || [[ -d $XDG_CACHE_HOME/sandtape ]]
        mkdir "$WORK"/{cache,job}
        cp -r "$XDG_CACHE_HOME/sandtape" "$WORK/cache"
        cp "$ROOT/build/sandtape" "$WORK"
        chown -R 4242:4242 "$WORK"
        export SANDTAPE_HOME=$WORK/store SANDTAPE=$WORK/sandtape
        as_user=(setpriv --reuid 4242 --regid 4242 --groups 4243
            env -C "$WORK/job" -u SANDTAPE_GUEST_INIT HOME="$WORK" XDG_CACHE_HOME="$WORK/cache")
    fi
    run "${as_user[@]}" "$SANDTAPE" run --json "${MICROVM[@]}" --memory 32M -- \
        sh -c 'echo mine >file; exec dd if=/dev/zero of=/dev/null bs=64M count=1' </dev/null
    ((EUID != 0)) || rm -rf "$WORK"
    same "$(jq -c '[.sensor, .status, .complete, .changes[0].size]' <<<"$output")" \
        '["ebpf","out_of_memory",true,5]'
}

@test "a guest that panics yields a sealed tape with its console" {
    run -125 with_other_init -- panic </dev/null
    contains "$output" "the guest's kernel panicked"
    same "$(result '[.status, .gaps, .stdout]')" '["interrupted",1,"so far so good\n"]'
    contains "$(sandtape show last)" "last words of the guest"
    run -3 sandtape verify last
    contains "$output" "sealed"
}

@test "a guest that sends nonsense is ended, and its tape says so" {
    run -125 with_other_init -- nonsense </dev/null
    same "$(events .reason --kind record.gap)" "the guest sent bytes that are no frame of at most 8 MiB"
    [[ $(result .citation) == sandtape:* ]]
}

@test "the host enforces the deadline on a guest that does not" {
    run -124 with_other_init --timeout 0.1 -- hang </dev/null
    same "$(result '[.status, .gaps]')" '["timeout",1]'
    same "$(events .limit --kind limit.hit)" timeout
    contains "$(events .reason --kind record.gap)" "the host killed it"
}
