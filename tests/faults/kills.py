"""Kills the recorder at seeded moments: while it starts, while the job runs, and while it seals."""

import random
import signal
import statistics
import time

from aftermath import Watch, job, summary
from rig import expect, finish, succeed, try_all

STEPS = {"start": 2, "run": 25, "seal": 4}
BULK_BYTES = 300_000


def read_steps(recorder, count):
    printed = b"".join(recorder.stdout.readline() for _ in range(count))
    expect(printed.count(b"\n") == count, f"the job stops after {printed}")
    return printed


def start(site, phase, flags=()):
    return site.record(*flags, *job(STEPS[phase], BULK_BYTES))


def measure(rig, used):
    """How long it takes to the job's first line, and from its last to the recorder's exit."""
    with rig.site(used) as site:
        began = time.monotonic()
        recorder = start(site, "seal")
        read_steps(recorder, 1)
        started = time.monotonic()
        read_steps(recorder, STEPS["seal"] - 1)
        ended = time.monotonic()
        succeed(recorder)
        return started - began, time.monotonic() - ended


def kill(rig, used, phase, lines, delay_s, flags, _name):
    with rig.site(used) as site:
        watch = Watch(site, STEPS[phase])
        recorder = start(site, phase, flags)
        printed = read_steps(recorder, lines)
        time.sleep(delay_s)
        killed_at = time.time()
        recorder.kill()
        status, rest, errors = finish(recorder)
        expect(status in (0, -signal.SIGKILL), f"run exits {status}: {errors}")
        result = watch.check(recorder, printed + rest, killed_at)
    # A kill that came too late is tried again, earlier.
    return result if status else kill(rig, used, phase, lines - (delay_s < 1e-4), delay_s / 2, flags, _name)


def run(rig):
    chance = random.Random(f"{rig.seed} {rig.sensor}")
    with rig.site() as used:
        succeed(start(used, "seal"))
        used.read("ls")
        used.make_catalog_due()
        start_s, seal_s = map(statistics.median, zip(*(measure(rig, used) for _ in range(5 if rig.full else 1))))
        cases = []
        for i in range(200 if rig.full else 6):
            phase = list(STEPS)[i % 3]
            lines, delay_s = {
                "start": (0, chance.uniform(0, start_s)),
                "run": (chance.randrange(1, 24 if rig.full else 12), chance.uniform(0, 0.1)),
                "seal": (STEPS["seal"], chance.uniform(0, seal_s)),
            }[phase]
            fresh = chance.random() < 0.2
            # This limit takes a cgroup of a kind that the next run has no use for.
            flags = ["--cpus", "1"] if i % 2 else []
            cases.append((rig, None if fresh else used, phase, lines, delay_s, flags,
                          f"kill {i}, {delay_s * 1000:.1f} ms after line {lines}"))
        results = try_all(kill, cases, 4)
    return f"{len(results)} kills: {summary(results)}"
