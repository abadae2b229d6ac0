# usage: inside.bash PATTERN FILE...
# Runs bats files inside the guest, with the little of bats that they use. Under emulation, bats
# itself takes longer for each test than most tests do.
# shellcheck disable=SC2034,SC2317 # the tests use these variables and functions
# shellcheck disable=SC2181 # see attempt

if [[ ${TEST_EMULATED-} != 1 || ! -d /dev/scratch ]]; then
    echo "This changes kernel settings, and is only for the guest: use run.sh." >&2
    exit 2
fi
shopt -s extglob
pattern=$1
shift
export TMPDIR=/run SANDTAPE_SCRATCH=/run TEST_SENSOR=ebpf
BATS_TEST_TMPDIR=/run/test
readonly NOTES=/run/notes
# Emulated processors that wait for one another are dear, so only these tests get both.
readonly ON_BOTH='CPU|flood|at the same time'

bats_require_minimum_version() { :; }
teardown() { :; }

load() {
    # shellcheck disable=SC1090
    source "$BATS_TEST_DIRNAME/$1.bash"
}

skip() {
    printf ' # skip %s' "$*" >"$NOTES/skip"
    exit 0
}

# run [-STATUS|!] COMMAND...
run() {
    local expected='*'
    case $1 in
    -[0-9]*) expected=${1#-} && shift ;;
    !) expected='[1-9]*' && shift ;;
    -*) echo "this run does not know $1" && return 1 ;;
    esac
    status=0
    output=$("$@" 2>&1) || status=$?
    IFS=$'\n' read -d '' -ra lines <<<"$output" || true
    # shellcheck disable=SC2053 # it is a pattern
    [[ $status == $expected ]] && return
    printf 'expected status %s, got %d:\n%s\n' "$expected" "$status" "$output"
    return 1
}

# attempt FUNCTION: not to be called in a condition, where bash would ignore `set -e`.
attempt() (
    set -eE
    trap '((BASH_SUBSHELL > depth)) || echo "line $LINENO of ${BASH_SOURCE[0]##*/} failed: $BASH_COMMAND"' ERR
    depth=$BASH_SUBSHELL
    trap teardown EXIT
    setup
    "$1"
)

# check NAME FUNCTION
check() {
    local verdict=ok wanted=0
    [[ ! $1 =~ $ON_BOTH ]] || wanted=0,1
    [[ $wanted == "$processors" ]] || taskset -pc "$wanted" $$ >/dev/null || exit
    processors=$wanted
    : >"$NOTES/skip"
    attempt "$2" >"$NOTES/output" 2>&1 </dev/null
    (($? == 0)) || verdict='not ok' failed=1
    [[ ! -e $BATS_TEST_TMPDIR/smaller ]] || set -- "$1 (at a smaller size)"
    echo "$verdict $((++count)) $1$(<"$NOTES/skip")"
    [[ $verdict == ok ]] || sed 's/^/# /' "$NOTES/output"
    # The store stays, so that the system's programs are hashed once.
    rm -rf "${BATS_TEST_TMPDIR:?}"/!(store)
}

fails_halfway() {
    false
    true
}

is_fit() {
    same "$(stat -f -c %T /sys/fs/cgroup) $(grep -c ' cgroup ' /proc/mounts) $(nproc)" "cgroup2fs 0 2"
    set +e
    attempt fails_halfway
    (($? != 0))
}

# check_file FILE: each @test becomes a function, on the same line.
check_file() {
    local name line copy=$NOTES/${1##*/}
    BATS_TEST_DIRNAME=$PWD/${1%/*}
    awk -v names="$NOTES/names" '/^@test "/ {
        name = $0; gsub(/^@test "|" \{$/, "", name); print NR, name >names; $0 = "test_" NR "() {"
    } 1' "$1" >"$copy"
    # shellcheck disable=SC1090
    source "$copy" || exit
    ((count > 0)) ||
        check "the guest has Linux $(uname -r), pure cgroup v2 and two CPUs, and a test can fail" is_fit
    while read -r line name; do
        if [[ $name =~ $pattern ]]; then check "$name" "test_$line"; fi
    done <"$NOTES/names"
}

# QEMU keeps translated code by its address, so with random ones it translates each program anew
# whenever that starts.
echo 0 >/proc/sys/kernel/randomize_va_space
mkdir "$NOTES" "$BATS_TEST_TMPDIR"
count=0 failed=0 processors=
for file; do check_file "$file"; done
echo "1..$count"
((!failed && count > 1))
