#!/usr/bin/env python3
"""Times the workloads under sandtape and its peers, and prints Markdown tables.

A part is the name of a workload, `memory` (the recorder's peak), or the name of a script in
suites/. Without any, all of them run. Suites get SANDTAPE, a scratch SANDTAPE_HOME and ROUNDS.
"""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
MEMORY_TARGET_MIB = 100
SENSOR_DETACHES_AFTER_S = 2.1
# For the eBPF sensor: the peer that a workload is held against, and the highest ratio to it.
TARGETS = {
    "start": ("bubblewrap", 4.0),
    "script": ("bare", 1.25),
    "build": ("bare", 1.10),
    "spawn": ("bare", 1.35),
    "files": ("bare", 2.0),
    "syscalls": ("bare", 1.45),
}
PTRACE_BEATS_STRACE_ON = ("script", "build", "spawn")
# Short jobs are noisy and cheap, so they get more rounds.
ROUNDS_FACTOR = {"start": 10, "script": 3}
BIG_FILE = "#!/bin/sh\nhead -c 2G /dev/urandom >big.bin\n"


@dataclass
class Contender:
    name: str
    prefix: Callable[[Path], list[str]]  # the words before the job, given its folder


class Bench:
    def __init__(self, sandtape: Path, scratch: Path, rounds: int) -> None:
        self.sandtape = sandtape
        self.scratch = scratch
        self.rounds = rounds
        self.environment = {
            "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(Path.home()),
            "LANG": "C.UTF-8",
            "SANDTAPE_HOME": str(scratch / "store"),
        }

    def sensor(self, name: str) -> Contender:
        return Contender(name, lambda _: [str(self.sandtape), "run", "-q", "--sensor", name, "--"])

    def all_contenders(self) -> list[Contender]:
        return [
            Contender("bare", lambda _: []),
            Contender("bubblewrap", lambda work: [
                "bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev",
                "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", str(work), str(work)]),
            Contender("strace", lambda work: [
                "strace", "-f", "-y", "-ttt", "-s4096", "--seccomp-bpf", "-e",
                "trace=%file,%process,%network", "-o", str(work.parent / "strace.log")]),
            self.sensor("ebpf"),
            self.sensor("ptrace"),
        ]

    @contextmanager
    def prepared(self, contender: Contender,
                 script: str) -> Iterator[Callable[[], subprocess.Popen[bytes]]]:
        """Prepares a fresh folder, and gives what starts the job in it."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            work = Path(folder, "work")
            work.mkdir()
            (work / "job.sh").write_text(script)
            (work / "job.sh").chmod(0o755)
            with open(Path(folder, "log"), "w+b") as log:
                jobs: list[subprocess.Popen[bytes]] = []

                def start() -> subprocess.Popen[bytes]:
                    jobs.append(subprocess.Popen(
                        contender.prefix(work) + ["./job.sh"], cwd=work, env=self.environment,
                        stdin=subprocess.DEVNULL, stdout=log, stderr=log))
                    return jobs[-1]

                yield start
                if any(job.wait() for job in jobs):
                    log.seek(0)
                    raise OSError(f"{contender.name}: {log.read().decode(errors='replace').strip()}")

    def seconds(self, contender: Contender, script: str) -> float:
        with self.prepared(contender, script) as start:
            before = time.perf_counter()
            start().wait()
            return time.perf_counter() - before

    def peak_mib(self, contender: Contender, script: str, every_s: float = 0.001) -> float:
        """The kernel's high-water mark for the recorder; its rusage would take in the job's."""
        peak_kib = 0
        with self.prepared(contender, script) as start:
            job = start()
            while job.poll() is None:
                for line in Path(f"/proc/{job.pid}/status").read_text().splitlines():
                    if line.startswith("VmHWM:"):
                        peak_kib = int(line.split()[1])
                time.sleep(every_s)
        return peak_kib / 1024

    def available(self) -> list[Contender]:
        usable = []
        for contender in self.all_contenders():
            try:
                self.seconds(contender, workload("start"))
                usable.append(contender)
            except OSError as error:
                print(f"Left out, as it does not run here: {str(error).splitlines()[0]}\n")
        if not any(contender.name == "ptrace" for contender in usable):
            raise OSError("sandtape cannot run a job here")
        return usable

    def medians(self, contenders: list[Contender], name: str) -> dict[str, float]:
        times: dict[str, list[float]] = {contender.name: [] for contender in contenders}
        # The first round fills the page cache and the store's system files, and does not count.
        for turn in range(1 + self.rounds * ROUNDS_FACTOR.get(name, 1)):
            first = turn % len(contenders)
            for contender in contenders[first:] + contenders[:first]:
                # The sensor is attached for its own turn, and must not slow the others' calls.
                alone = contender.name == "ebpf" and name != "start"
                if alone:
                    self.seconds(contender, workload("start"))
                times[contender.name].append(self.seconds(contender, workload(name)))
                if alone:
                    time.sleep(SENSOR_DETACHES_AFTER_S)
        return {key: statistics.median(values[1:]) for key, values in times.items()}


def workload(name: str) -> str:
    return (HERE / "workloads" / f"{name}.sh").read_text()


def row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.1)}f} ms"


def verdict(medians: dict[str, float], sensor: str, peer: str, limit: float) -> str:
    if sensor not in medians or peer not in medians:
        return "not measured"
    ratio = medians[sensor] / medians[peer]
    return f"{ratio:.2f} of {limit:g} × {peer}: {'met' if ratio <= limit else 'MISSED'}"


def print_times(bench: Bench, contenders: list[Contender], names: list[str]) -> None:
    print(f"## Wall time\n\nMedians of {bench.rounds} interleaved rounds or more, as ratios to the"
          " bare job; `start` as times.\n")
    row(["Workload"] + [contender.name for contender in contenders] + ["ebpf target", "ptrace target"])
    row(["---"] + ["--:"] * len(contenders) + ["---"] * 2)
    for name in names:
        medians = bench.medians(contenders, name)
        cells = [duration(value) if key == "bare" or name == "start"
                 else f"{value / medians['bare']:.2f}" for key, value in medians.items()]
        row([f"`{name}`", *cells, verdict(medians, "ebpf", *TARGETS[name]),
             verdict(medians, "ptrace", "strace", 1) if name in PTRACE_BEATS_STRACE_ON else ""])
    print()


def print_memory(bench: Bench, contenders: list[Contender]) -> None:
    sensors = [contender for contender in contenders if contender.name in ("ebpf", "ptrace")]
    jobs = {f"`{name}`": workload(name) for name in TARGETS} | {"writing 2 GiB": BIG_FILE}
    print("## The recorder's peak memory\n")
    row(["Job"] + [sensor.name for sensor in sensors] + [f"under {MEMORY_TARGET_MIB} MiB"])
    row(["---"] + ["--:"] * len(sensors) + ["---"])
    for name, script in jobs.items():
        peaks = [bench.peak_mib(sensor, script) for sensor in sensors]
        row([name, *(f"{peak:.0f} MiB" for peak in peaks),
             "met" if max(peaks) < MEMORY_TARGET_MIB else "MISSED"])
    shutil.rmtree(bench.scratch / "store")
    print()


def run_suite(bench: Bench, suite: Path) -> bool:
    print(f"## {suite.stem}\n", flush=True)
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        variables = {"SANDTAPE": str(bench.sandtape), "SANDTAPE_HOME": f"{folder}/store",
                     "ROUNDS": str(bench.rounds)}
        status = subprocess.run([suite], env=os.environ | variables, cwd=HERE.parent.parent,
                                stdin=subprocess.DEVNULL, check=False).returncode
    print(f"\nThe suite failed with status {status}.\n" if status else "", flush=True)
    return status == 0


def main() -> int:
    suites = {suite.stem: suite for suite in sorted(HERE.glob("suites/*.sh"))}
    known = list(dict.fromkeys([*TARGETS, "memory", *suites]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandtape", type=Path, default=HERE / "../../build/sandtape")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(known))
    arguments = parser.parse_args()
    parts: list[str] = arguments.parts or known
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for part in parts:
        if part not in known:
            parser.error(f"no part is called {part}; there are: {', '.join(known)}")

    print(f"Linux {platform.release()} on {platform.machine()}, {os.cpu_count()} CPUs, "
          f"{'root' if os.geteuid() == 0 else 'an ordinary user'}\n")
    with tempfile.TemporaryDirectory(prefix="sandtape-bench-") as scratch:
        bench = Bench(arguments.sandtape.resolve(), Path(scratch), arguments.rounds)
        names = [part for part in parts if part in TARGETS]
        contenders = bench.available() if names or "memory" in parts else []
        if names:
            print_times(bench, contenders, names)
        if "memory" in parts:
            print_memory(bench, contenders)
        passed = [run_suite(bench, suites[part]) for part in parts if part in suites]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(f"bench: {failure}")
