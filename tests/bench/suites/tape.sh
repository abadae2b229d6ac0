#!/bin/bash
# The tape's writer and reader by themselves, and the size of real runs' events.
set -euo pipefail

driver=$(dirname "$SANDTAPE")/tests/tools/tape_bench
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export SANDTAPE_HOME=$work/store

# load NAME COUNT: sets wall, cpu, peak (KiB) and bytes.
load() {
    rm -rf "$SANDTAPE_HOME"
    "$driver" runs 1 >/dev/null
    read -r wall cpu peak bytes < <("$driver" "$@")
}

# row TITLE FORMAT EXPRESSION TARGET
row() {
    awk "BEGIN { printf \"| %s | $2 | %s |\n\", \"$1\", $3, \"$4\" }"
}

# measure ARGUMENTS...: runs sandtape, and sets wall and peak (KiB).
measure() {
    read -r wall peak < <(python3 -c 'import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' "$SANDTAPE" "$@")
}

# Each block holds each of its distinct hashes once, and those do not count.
bytes_per_event() {
    python3 - "$SANDTAPE" <<'END'
import bisect, json, sqlite3, subprocess, sys
def ask(*words: str) -> list[bytes]:
    return subprocess.check_output([sys.argv[1], *words, "last", "--json"]).splitlines()
db = sqlite3.connect(json.loads(ask("show")[0])["tape"])
starts, counts, sizes = zip(*db.execute("SELECT first_seq, count, length(data) FROM blocks"))
events = map(json.loads, ask("events"))
hashes = {(bisect.bisect(starts, e["seq"]), e["sha256"]) for e in events if "sha256" in e}
print((sum(sizes) - 32 * len(hashes)) / sum(counts))
END
}

echo '| Work | Result | Target |'
echo '|---|--:|--:|'
load runs 200
row 'Create, seal and sync an empty tape' '%.1f ms' "$wall * 1000 / 200" ''
load events 1000000
row 'Events written' '%d a second' "1000000 / $wall" '200,000'
measure show last
row 'show, of a million events' '%d ms' "$wall * 1000" '200 ms'
measure verify last
row 'verify, of a million events' '%.2f s, %d MiB' "$wall, $peak / 1024" '100 MiB'
measure events last --json
row 'events --json, of a million' '%.2f s, %d MiB' "$wall, $peak / 1024" '100 MiB'
load files 500000
measure verify last
row 'verify, of a million events that create 500,000 files' '%.2f s, %d MiB' "$wall, $peak / 1024" '100 MiB'
load small 100000
row 'CPU to store a file of 2 KiB' '%.1f us' "$cpu * 10" '15 us'
load recalls 500000
row 'CPU to recall a system file' '%.1f us' "$cpu * 2" ''
load large 2048
row 'A random file of 2 GiB' '%d MB/s, %d MiB' "2147 / $wall, $peak / 1024" '60 MiB'
load appends 100
row '100 appends to a log of 100 MiB' '%d MiB' "$bytes / 1048576" 'about 100 MiB'
for job in build files; do
    mkdir "$work/$job"
    cp "tests/bench/workloads/$job.sh" "$work/$job"
    (cd "$work/$job" && "$SANDTAPE" run --quiet -- sh "$job.sh")
    row "Bytes for each event of $job, hashes apart" '%.1f' "$(bytes_per_event)" 12
done
