#!/bin/bash
# Searching a store of 10,000 synthetic runs, adding to it, and streaming a run of a million events.
set -euo pipefail
runs=${REVIEW_RUNS:-10000}
rounds=${ROUNDS:-5}
fill=$(dirname "$SANDTAPE")/tests/tools/sample_store
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

median() {
    sort -g | sed -n "$(((rounds + 1) / 2))p"
}

# search ARGUMENTS...: a row with the median time of `sandtape ls`.
search() {
    local start ms
    ms=$(for _ in $(seq "$rounds"); do
        start=${EPOCHREALTIME/[.,]/}
        "$SANDTAPE" ls "$@" >"$work/found"
        echo $(((${EPOCHREALTIME/[.,]/} - start) / 1000))
    done | median)
    echo "| \`ls${*:+ $*}\`, $(grep -vc ^RUN "$work/found") of $runs runs | $ms ms | under 100 ms |"
}

# stream ARGUMENTS...: a row with the command's peak memory.
stream() {
    local kib seconds
    /usr/bin/time -o "$work/time" -f '%M %e' "$SANDTAPE" "$@" >/dev/null
    read -r kib seconds <"$work/time"
    echo "| \`$*\`, a million events | $((kib / 1024)) MiB, $seconds s | under 100 MiB |"
}

echo '| What | Measured | Target |'
echo '|---|---|---|'
export SANDTAPE_HOME=$work/full
"$fill" many $((runs / 2)) >/dev/null &
"$fill" many $((runs - runs / 2)) >/dev/null
wait $!
search
search --json
search --read payments.csv
search --wrote '/work/out/*.csv' --failed
search --host api7.example.com

for round in $(seq "$rounds"); do
    SANDTAPE_HOME=$work/empty$round "$fill" many 40 >>"$work/empty.us"
    "$fill" many 40 >>"$work/full.us"
done
awk -v full="$(median <"$work/full.us")" -v empty="$(median <"$work/empty.us")" -v runs="$runs" 'BEGIN {
    printf "| Adding a run to %d, against an empty store | %.2f times (%.1f and %.1f ms) | the same |\n",
        runs, full / empty, full / 1000, empty / 1000 }'

export SANDTAPE_HOME=$work/large
"$fill" large 1000000
stream verify last
stream verify --all
for format in jsonl csv ocsf in-toto perfetto asciicast html; do
    stream export last --format $format
done
