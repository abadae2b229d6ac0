#!/bin/bash
# A recorded `true` in a microVM, against a boot of the same guest that runs it unrecorded.
set -euo pipefail

bare=$(dirname "$SANDTAPE")/tests/tools/guest_init
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/job"
cd "$work/job"
export PATH=/usr/local/bin:/usr/bin:/bin
recorded=("$SANDTAPE" run --quiet --isolation microvm --allow-emulation -- true)

"${recorded[@]}" </dev/null
accelerator=$("$SANDTAPE" show last --json | jq -r .start_details.microvm.accelerator)
python3 - "${ROUNDS:-5}" "$accelerator" "$bare" "${recorded[@]}" <<'END'
import os
import statistics
import subprocess
import sys
import time


def measure(argv: list[str]) -> tuple[float, float, float]:
    started = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(argv, stdin=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{argv[0]} failed")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


rounds = [(measure(sys.argv[3:4]), measure(sys.argv[4:])) for _ in range(int(sys.argv[1]))]
print(f"| Under {sys.argv[2]} | Bare boot | Recorded `true` | Ratio | Target |")
print("|---|--:|--:|--:|--:|")
rows = [("Wall time", "{:.2f} s", "1.5"), ("CPU time", "{:.2f} s", ""), ("QEMU's peak memory", "{:.0f} MiB", "")]
for i, (title, unit, target) in enumerate(rows):
    a, b = (statistics.median(pair[side][i] for pair in rounds) for side in (0, 1))
    print(f"| {title} | {unit.format(a)} | {unit.format(b)} | {b / a:.2f} | {target} |")
END
