#!/bin/bash
# What declaring a secret costs: the same jobs with and without one, interleaved.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PATH=/usr/local/bin:/usr/bin:/bin BENCH_KEY=kP9vQ2mX7zL4wN8rT5yB3cD6fG1hJ0sA
head -c 96M /dev/urandom | base64 >text

# elapsed_ms FLAG... -- COMMAND...
elapsed_ms() {
    local start=${EPOCHREALTIME/[.,]/}
    "$SANDTAPE" run --quiet "$@" >/dev/null
    echo $(((${EPOCHREALTIME/[.,]/} - start) / 1000))
}

median() {
    sort -n "$1" | sed -n "$(((${ROUNDS:-5} + 1) / 2))p"
}

# row TITLE COMMAND...
row() {
    elapsed_ms -- "${@:2}" >/dev/null
    rm -f without with
    for _ in $(seq "${ROUNDS:-5}"); do
        elapsed_ms -- "${@:2}" >>without
        elapsed_ms --secret BENCH_KEY -- "${@:2}" >>with
    done
    awk -v title="$1" -v a="$(median without)" -v b="$(median with)" \
        'BEGIN { printf "| %s | %d ms | %d ms | %.2f |\n", title, a, b, b / a }'
}

echo '| Job | No secret | One secret | Ratio |'
echo '|---|--:|--:|--:|'
row 'Start-up' true
row 'Python with imports (system files are read again)' python3 -c 'import json, ssl, sqlite3'
row 'Read 130 MiB of text' wc -l text
