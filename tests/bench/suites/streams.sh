#!/bin/bash
# 200 MB of text through a job's standard streams, recorded in full, beside a plain pipe.
set -euo pipefail
SANDTAPE=${SANDTAPE:-$PWD/build/sandtape}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/work"
cd "$scratch/work"
readonly BYTES=200000000

# rate COMMAND: the median in MB/s. Each round has a fresh store, so that nothing is deduplicated.
rate() {
    local rounds=${ROUNDS:-3} round start
    for ((round = 0; round < rounds; round++)); do
        start=$(date +%s%N)
        SANDTAPE_HOME=$scratch/store bash -c "$1" </dev/null >/dev/null
        echo $((BYTES * 1000 / ($(date +%s%N) - start)))
        rm -rf "$scratch/store"
    done | sort -n | sed -n "$((rounds / 2 + 1))p"
}

text="seq 100000000 $((100000000 + BYTES / 10 - 1))"
run="${SANDTAPE@Q} run -q --"
echo '| Stream | Bare | sandtape |'
echo '|---|--:|--:|'
echo "| Output | $(rate "$text | cat") MB/s | $(rate "$run $text | cat") MB/s |"
echo "| Input | $(rate "$text | wc -l") MB/s | $(rate "$text | $run wc -l") MB/s |"
