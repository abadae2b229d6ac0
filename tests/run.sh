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
# These start first, so that none of them is left to run alone at the end.
readonly LONGEST=(microvm recorder capture run_limits replay sensors)
pattern=${1-}
scratch=$(mktemp -d /tmp/sandtape-tests.XXXXXX)
chmod 755 "$scratch"
trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT
# Undefined behaviour traps, and ASan shows where: see SANITIZE in tests.mk.
export UBSAN_OPTIONS=print_stacktrace=1 ASAN_OPTIONS=abort_on_error=1:handle_sigill=1
unset MAKEFLAGS MAKELEVEL MFLAGS

# It runs beside all the rest, on the time that they leave idle.
lint() {
    echo 1..1
    if chrt --idle 0 tests/lint.sh 2>&1; then echo "ok 1 lint"; else echo "not ok 1 lint"; fi
}

# cmocka would catch a trap itself, and not say where it was.
unit() {
    ASAN_OPTIONS=$ASAN_OPTIONS:handle_sigill=2 CMOCKA_MESSAGE_OUTPUT=TAP \
        timeout "$SUITE_SECONDS" "build/sanitized/tests/unit/$1"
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

guest() {
    timeout "$SUITE_SECONDS" "$1/run.sh"
}

# The checkout may be somewhere that only root can reach.
copy_for_ordinary_user() {
    mkdir "$scratch/copy"
    tar -c --exclude=./.git --exclude=./build/sanitized --exclude='*.[oda]' . |
        tar -x -C "$scratch/copy"
    chmod -R a+rX "$scratch/copy"
    install -d -o $ORDINARY_ID -g $ORDINARY_ID "$scratch/home"
}

# failures LOG: each failed test, with the start and the end of its output. That is the comments
# after its line, and any other text before it.
failures() {
    awk -v head=40 -v tail=80 '
        function flush(    i) {
            for (i = 1; failed && i <= count; i++)
                if (i <= head || i > count - tail) print kept[i]
                else if (i == head + 1) print "# [" count - head - tail " lines left out]"
            count = 0
        }
        length($0) > 2000 { $0 = substr($0, 1, 1000) " [...] " substr($0, length($0) - 999) }
        /^(not )?ok/ {
            flush()
            failed = /^not ok/ && tolower($0) !~ /# skip/
            kept[++count] = $0
            for (i = 1; i <= loose; i++) kept[++count] = before[i]
            loose = 0
            next
        }
        /^#/ && count { kept[++count] = $0; next }
        !/^1\.\.[0-9]+$/ { before[++loose] = $0 }
        END { flush() }' "$1"
}

# suite KIND [NAME]: runs one suite, and prints a line for it, then whatever did not pass.
suite() {
    local log="$scratch/$1-${2//\//-}.tap" TIMEFORMAT='%0R s, CPU %0U + %0S s' status

    { time "$@" >"$log" 2>&1 </dev/null; } 2>"$log.time"
    status=$?
    # A failed test does not explain a timeout or a crash, whose status is 124 or more.
    if ((status >= 124)) || { ((status != 0)) && [[ -z $(failures "$log") ]]; }; then
        printf '\nnot ok - %s ended with status %d\n' "$*" "$status" >>"$log"
    fi
    failures "$log" >"$log.failures"
    {
        printf '%-52s %4d tests in %s\n' "$*" "$(grep -acE '^(not )?ok' "$log")" "$(<"$log.time")"
        cat "$log.failures"
    } >"$log.report"
    [[ ! -s $log.failures ]] || cp "$log.report" "$log.failed"
    grep -aiE '^(not )?ok.*# skip' "$log" >>"$log.report"
    cat "$log.report"
}

slots=$(($(nproc) + 1))
start() {
    [[ "$*" =~ $pattern ]] || return 0
    while (($(jobs -rp | grep -cvx "${lint_job-}") >= slots)); do wait -n; done
    suite "$@" &
}

# `make test-limits` runs those that are left out.
e2e_files() {
    { printf 'tests/e2e/%s.bats\n' "${LONGEST[@]}" && ls tests/e2e/*.bats; } |
        awk '!seen[$0]++ && !/limits_long/'
}

((EUID != 0)) || copy_for_ordinary_user
start lint all
lint_job=${!-}
start guest tests/second_kernel
for file in $(e2e_files); do
    start sanitized "$file"
    if ((EUID == 0)) && grep -qx '# sensors: both' "$file"; then start ordinary "$file"; fi
done
for file in tests/unit/test_*.c; do
    start unit "$(basename "$file" .c)"
done
wait

if compgen -G "$scratch/*.failed" >/dev/null; then
    printf '\nAll failures, again:\n\n'
    cat "$scratch"/*.failed
fi
awk '
    tolower($0) ~ /^(not )?ok.*# skip/ { skipped++; next }
    /^ok/ { passed++ }
    /^not ok/ { failed++ }
    END {
        printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
        exit failed > 0 || passed == 0
    }' "$scratch"/*.tap
