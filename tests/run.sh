#!/bin/bash
# usage: run.sh [PATTERN]
# Runs lint, the unit tests and the end-to-end tests (those whose name matches), a few at a time,
# and counts them. `make test` builds what they need.
#
# Every test runs under ASan and UBSan. For root that covers the eBPF sensor, and each bats file
# with the line "# sensors: both" then runs again as an ordinary user, under ptrace.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

readonly ORDINARY_ID=4242 SUITE_SECONDS=600
pattern=${1-}
scratch=$(mktemp -d /tmp/sandtape-tests.XXXXXX)
chmod 755 "$scratch"
trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT
export UBSAN_OPTIONS=print_stacktrace=1 ASAN_OPTIONS=abort_on_error=1
unset MAKEFLAGS MAKELEVEL MFLAGS

lint() {
    echo 1..1
    if tests/lint.sh 2>&1; then echo "ok 1 lint"; else echo "not ok 1 lint"; fi
}

unit() {
    CMOCKA_MESSAGE_OUTPUT=TAP timeout "$SUITE_SECONDS" "build/sanitized/tests/unit/$1"
}

sanitized() {
    SANDTAPE=$PWD/build/sanitized/sandtape TEST_SENSOR=auto \
        timeout "$SUITE_SECONDS" bats --tap --print-output-on-failure "$1"
}

ordinary() {
    (cd "$scratch/copy" && timeout "$SUITE_SECONDS" \
        setpriv --reuid $ORDINARY_ID --regid $ORDINARY_ID --clear-groups \
        env -i PATH=/usr/local/bin:/usr/bin:/bin HOME="$scratch/home" TEST_SENSOR=ptrace \
        bats --tap --print-output-on-failure "$1")
}

# The checkout may be somewhere that only root can reach.
copy_for_ordinary_user() {
    mkdir "$scratch/copy"
    tar -c --exclude=./.git --exclude=./build/sanitized --exclude='*.[oda]' . |
        tar -x -C "$scratch/copy"
    chmod -R a+rX "$scratch/copy"
    install -d -o $ORDINARY_ID -g $ORDINARY_ID "$scratch/home"
}

# suite KIND [NAME]: runs one suite, and prints a line for it, then whatever did not pass.
suite() {
    local log="$scratch/$1-${2//\//-}.tap" TIMEFORMAT='%0R s, CPU %0U + %0S s'

    if ! { time "$@" >"$log" 2>&1 </dev/null; } 2>"$log.time" && ! grep -q '^not ok' "$log"; then
        echo "not ok - $* ended in failure" >>"$log"
    fi
    {
        printf '%-52s %4d tests in %s\n' "$*" "$(grep -cE '^(not )?ok' "$log")" "$(<"$log.time")"
        if grep -E '^not ok' "$log" | grep -qvi '# skip'; then
            grep -vE '^ok' "$log" | head -150
        fi
        grep -iE '^(not )?ok.*# skip' "$log"
    } >"$log.report"
    cat "$log.report"
}

start() {
    [[ "$*" =~ $pattern ]] || return 0
    while (($(jobs -rp | wc -l) > $(nproc))); do wait -n; done
    suite "$@" &
}

((EUID != 0)) || copy_for_ordinary_user
start lint all
for file in tests/e2e/*.bats; do
    start sanitized "$file"
    if ((EUID == 0)) && grep -qx '# sensors: both' "$file"; then start ordinary "$file"; fi
done
for file in tests/unit/test_*.c; do
    start unit "$(basename "$file" .c)"
done
wait

awk '
    tolower($0) ~ /^(not )?ok.*# skip/ { skipped++; next }
    /^ok/ { passed++ }
    /^not ok/ { failed++ }
    END {
        printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
        exit failed > 0 || passed == 0
    }' "$scratch"/*.tap
