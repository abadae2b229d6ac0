#!/bin/bash
# HTTPS to nginx in the tests' lab, directly and through the gateway, interleaved.
set -euo pipefail
# shellcheck source=tests/lab/lab.bash
source tests/lab/lab.bash

work=$(mktemp -d)
trap 'lab_stop; rm -rf "$work"' EXIT
lab_start "$work/lab"
mkdir "$work/job"
cp tests/lab/{client,timing}.py "$work/job"
cd "$work/job"
export PATH=/usr/local/bin:/usr/bin:/bin SANDTAPE_HOME=$work/store
# Random bytes: the tape can neither compress nor share them.
openssl rand -out "$LAB/www/large" 500000000
head -c 50000000 "$LAB/www/large" >"$LAB/www/small"
printf '[host web.test]\nbodies = hash\n' >hash.ini
printf '[host web.test]\ntls = passthrough\n' >passthrough.ini
download=(curl -sSf --http1.1 -o /dev/null -w '%{speed_download}\n')
record=("$SANDTAPE" run --quiet --allow web.test --ca "$LAB/ca.pem")

direct() {
    in_lab SSL_CERT_FILE="$LAB/ca.pem" "$@"
}

# recorded [FLAGS] -- COMMAND...
recorded() {
    in_lab "${record[@]}" "$@" </dev/null
    rm -rf "$SANDTAPE_HOME"
}

# peak_kib FILE: the most memory that sandtape holds while the job downloads it.
peak_kib() {
    in_lab python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' \
        "${record[@]}" -- "${download[@]}" "https://web.test/$1"
}

median() {
    sort -g "$work/$1" | sed -n "$(((${ROUNDS:-5} + 1) / 2))p"
}

for _ in $(seq "${ROUNDS:-5}"); do
    direct "${download[@]}" https://web.test/large >>"$work/direct"
    recorded -- "${download[@]}" https://web.test/large >>"$work/kept"
    for rule in hash passthrough; do
        recorded --policy $rule.ini -- "${download[@]}" https://web.test/large >>"$work/$rule"
    done
    for way in kept-alive at-once; do
        direct python3 -B timing.py $way >>"$work/direct-$way"
        recorded -- python3 -B timing.py $way >>"$work/$way"
    done
done

# row FORMAT A B EXPRESSION [DIVISOR]: the format takes a, b and the expression of them.
row() {
    awk -v format="$1\n" -v a="$2" -v b="$3" -v unit="${5:-1}" \
        "BEGIN { a /= unit; b /= unit; printf format, a, b, $4 }"
}

echo '| HTTPS | Direct | Gateway | Compared | Target |'
echo '|---|--:|--:|--:|---|'
row '| 500 MB, body kept | %d MB/s | %d MB/s | %.2f | 200 MB/s, or 0.5 |' \
    "$(median direct)" "$(median kept)" 'b / a' 1e6
for rule in hash passthrough; do
    row "| 500 MB, $rule | %d MB/s | %d MB/s | %.2f | the same |" \
        "$(median direct)" "$(median $rule)" 'b / a' 1e6
done
row '| A kept-alive request | %.3f ms | %.3f ms | +%.3f ms | under +1 ms |' \
    "$(median direct-kept-alive)" "$(median kept-alive)" 'b - a'
row '| 200 connections at once | %d ms | %d ms | %.2f | all are answered |' \
    "$(median direct-at-once)" "$(median at-once)" 'b / a'
row '| Peak memory, 50 MB then 500 MB | | %d MiB, %d MiB | %.2f | independent of size |' \
    "$(peak_kib small)" "$(peak_kib large)" 'b / a' 1024
