"""How recording grows: with the job, with the rate of events, and with the store."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench import MEMORY_TARGET_MIB, TARGETS, Bench, Contender, duration, row, workload

SANDTAPE = Path(os.environ["SANDTAPE"])
EVENTS_TARGET = 200_000
STORE_RUNS = 10_000
RENAMES_EACH = 1_500_000


def repeated(name: str, times: int) -> str:
    """Each turn has a folder of its own, so that the paths are new."""
    return (f"#!/bin/sh -e\ncat >turn.sh <<'END_OF_TURN'\n{workload(name)}END_OF_TURN\n"
            f"for i in $(seq {times}); do mkdir $i; (cd $i; sh ../turn.sh); done\n")


def last_run(bench: Bench) -> dict[str, int]:
    listed = subprocess.check_output([SANDTAPE, "show", "last", "--json"], env=bench.environment)
    return json.loads(listed)


def print_tenfold(bench: Bench, recorder: Contender) -> None:
    bare = bench.all_contenders()[0]
    row(["Ten times", "Bare time grows", "Recorded time grows", "Recorder's memory"])
    row(["---"] + ["--:"] * 3)
    for name in [name for name in TARGETS if name != "start"]:
        once, tenfold = repeated(name, 1), repeated(name, 10)
        short = [statistics.median(bench.seconds(who, once) for _ in range(3))
                 for who in (bare, recorder)]
        bare_s = bench.seconds(bare, tenfold)
        began = time.perf_counter()
        peak = bench.peak_mib(recorder, tenfold, every_s=0.02)
        recorded_s = time.perf_counter() - began
        row([f"`{name}`", f"{bare_s / short[0]:.1f}", f"{recorded_s / short[1]:.1f}",
             f"{peak:.0f} MiB: {'met' if peak < MEMORY_TARGET_MIB else 'MISSED'}"])
    print()


def sustained(bench: Bench, recorder: Contender) -> list[str]:
    """Two threads fail to rename a file, as fast as the recorder lets them."""
    calls = SANDTAPE.parent / "tests/programs/calls"
    exposed = Contender("flood", lambda work: [*recorder.prefix(work)[:-1], "--read",
                                               str(calls.parent), "--"])
    seconds = bench.seconds(exposed, f"#!/bin/sh\nexec {calls} flood {RENAMES_EACH} /dev/null\n")
    run = last_run(bench)
    rate = run["events"] / seconds
    met = rate >= EVENTS_TARGET and run["events"] > 2 * RENAMES_EACH and not run["gaps"]
    return [f"Sustained for {duration(seconds)}, with the seal",
            f"{rate:,.0f} events a second, {run['gaps']} gaps", "met" if met else "MISSED"]


def large_store(bench: Bench, recorder: Contender) -> list[str]:
    large = Bench(SANDTAPE, bench.scratch / "large", bench.rounds)
    small = Bench(SANDTAPE, bench.scratch / "small", bench.rounds)
    for each in (small, large):
        each.scratch.mkdir()
    subprocess.run([SANDTAPE.parent / "tests/tools/sample_store", "many", str(STORE_RUNS)],
                   env=large.environment, stdout=subprocess.DEVNULL, check=True)
    rounds = [[each.seconds(recorder, workload("start")) for each in (small, large)]
              for _ in range(10 * bench.rounds)]
    new, full = map(statistics.median, zip(*rounds))
    return [f"`start` with {STORE_RUNS:,} runs in the store, and with none",
            f"{duration(full)}, {duration(new)}: {full / new:.2f}", "no growth"]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(SANDTAPE, Path(scratch), int(os.environ.get("ROUNDS", 5)))
        recorder = bench.sensor("auto")
        print_tenfold(bench, recorder)
        row(["Work", "Result", "Target"])
        row(["---", "--:", "---"])
        row(sustained(bench, recorder))
        row(large_store(bench, recorder))


if __name__ == "__main__":
    main()
