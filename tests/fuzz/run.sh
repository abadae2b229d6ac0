#!/bin/bash
# usage: run.sh BUILD SECONDS PATTERN
# Runs each target whose name matches for that long, one at a time. BUILD/work/TARGET keeps its
# corpus from one run to the next, its log, and any input that failed.
set -uo pipefail

fuzz=$1/tests/fuzz/fuzz
regressions=$(dirname "$0")/regressions
# Some targets sync files, which is free in memory.
TMPDIR=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d) || exit
export TMPDIR UBSAN_OPTIONS=print_stacktrace=1
trap 'chmod -R u+rwX "$TMPDIR"; rm -rf "$TMPDIR"' EXIT

fuzz_for() {
    nice -n 19 "$fuzz" "$target" "$work" "$work/corpus" -max_total_time="$1" -max_len=4096 \
        -timeout=60 -report_slow_units=60 -rss_limit_mb=2048 -malloc_limit_mb=256
}

status=0
printf '%-16s %10s %10s %7s\n' TARGET RUNS ACCEPTED EDGES
for target in $("$fuzz" | cut -d' ' -f1 | grep -E "$3"); do
    work=$1/work/$target
    mkdir -p "$work/corpus"
    [[ ! -d $regressions/$target ]] || cp "$regressions/$target"/* "$work/corpus"
    if fuzz_for "$2" >"$work/log" 2>&1 </dev/null; then
        awk -v target="$target" '$2 == "DONE" { edges = $4 }
            $1 == "accepted" { printf "%-16s %10d %10d %7d\n", target, $4, $2, edges }' "$work/log"
    else
        status=1
        echo "$target failed; $work/log has all of this:"
        grep -E -m12 'does not hold|runtime error|ERROR|^ +#[0-9] ' "$work/log"
        sed -n "s|.*Test unit written to|To repeat it: $fuzz $target $work|p" "$work/log"
    fi
done
exit $status
