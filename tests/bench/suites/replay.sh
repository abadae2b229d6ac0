#!/bin/bash
# What recording for replay costs over --record audit, and how long a replay takes, interleaved.
set -euo pipefail

workloads=$PWD/tests/bench/workloads
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/job"
cd "$work/job"
export PATH=/usr/local/bin:/usr/bin:/bin

# timed FILE ARGUMENTS...: appends the whole command's wall time. A replay must reproduce.
timed() {
    local start=${EPOCHREALTIME/[.,]/}
    "$SANDTAPE" "${@:2}" >/dev/null </dev/null
    echo $(((${EPOCHREALTIME/[.,]/} - start) / 1000)) >>"../$1"
}

median() {
    sort -n "../$1" | sed -n "$(((${ROUNDS:-5} + 1) / 2))p"
}

# row WORKLOAD COST_TARGET REPLAY_TARGET
row() {
    cp "$workloads/$1.sh" job.sh
    timed warm run --quiet -- sh job.sh
    rm -f ../audit ../recorded ../replayed
    for _ in $(seq "${ROUNDS:-5}"); do
        timed audit run --quiet --record audit -- sh job.sh
        timed recorded run --quiet -- sh job.sh
        timed replayed replay last
    done
    awk -v a="$(median audit)" -v b="$(median recorded)" -v c="$(median replayed)" -v name="$1" \
        -v cost="$2" -v again="$3" 'BEGIN {
        printf "| `%s` | %d ms | %d ms | %.2f | %s | %d ms | %.2f | %s |\n",
            name, a, b, b / a, cost, c, c / b, again }'
}

# shellcheck disable=SC2016 # Markdown
echo '| Workload | `--record audit` | For replay | Ratio | Target | Replay | To the run | Target |'
echo '|---|--:|--:|--:|--:|--:|--:|--:|'
row build 1.05 3
row script '' ''
row files '' ''
