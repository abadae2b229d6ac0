"""Makes each write and sync of a run go wrong in turn. shim.c says how."""

import collections
import random
import signal

from aftermath import Watch, job, summary
from rig import expect, finish, succeed, try_all

BINARY = "sandtape-faulty"
BULK_BYTES = 3000
SYSTEM_FILE = "/etc/os-release"
DISPENSABLE = ("catalog", "shared")

# A store's first run makes its key, ledger and databases. A later one lasts for several commits.
Scene = collections.namedtuple("Scene", "store steps flags")


def record(site, scene, fault):
    log = site.folder / "fault.log"
    recorder = site.record(*scene.flags, *job(scene.steps, BULK_BYTES, SYSTEM_FILE),
                           env={"FAULT_LOG": str(log)} | fault)
    ending = finish(recorder)
    return recorder, ending, [line.rsplit(" ", 1) for line in log.read_text().splitlines()]


def list_places(rig, scene):
    with rig.site(scene.store) as site:
        _, (status, _, errors), log = record(site, scene, {})
    expect(status == 0, f"with no fault, run exits {status}: {errors}")
    return [place for place, _ in log]


def fail(rig, scene, place, kind, is_vital, _name):
    with rig.site(scene.store) as site:
        watch = Watch(site, scene.steps)
        recorder, (status, printed, errors), log = record(site, scene, {"FAULT_AT": place, "FAULT_KIND": kind})
        # How many pages a commit has varies a little.
        if not log:
            expect(status == 0, f"with no fault, run exits {status}: {errors}")
            return None
        allowed = ([-signal.SIGKILL] if kind == "kill" else [125] if is_vital else
                   [0] if kind == "error" and place.startswith(DISPENSABLE) else [0, 125])
        expect(status in allowed, f"run exits {status}: {errors}")
        cause = "No space left" if kind == "full" else "Input/output error"
        expect(status != 125 or (errors.count("sandtape: ") == 1 and cause in errors), f"run says: {errors}")
        return watch.check(recorder, printed, float(log[0][1]))


def list_cases(rig, scene, kinds):
    places = list_places(rig, scene)
    # Success promises that the sealed tape, its name and its entry in the ledger are on disk.
    last = {place.rsplit(" ", 1)[0]: place for place in places}
    vital = [last.get(name) for name in ("tape sync", "tapes sync", "ledger.jsonl sync")]
    expect(all(vital) and "catalog.db-wal write" in last, f"a run makes only these: {list(last)}")
    return [(rig, scene, place, kind, place in vital, f"{kind} at {place} of {scene.steps} steps")
            for place in places for kind in kinds]


def sample(cases, chance):
    """One for each operation on each file."""
    groups = collections.defaultdict(list)
    for case in cases:
        groups[case[2].rsplit(" ", 1)[0]].append(case)
    return [chance.choice(group) for group in groups.values()]


def run(rig):
    chance = random.Random(f"{rig.seed} {rig.sensor}")
    with rig.site() as new, rig.site() as used:
        succeed(used.record(*job(4, BULK_BYTES)))
        used.read("ls")
        for site in new, used:
            site.make_catalog_due()
        scenes = [Scene(new, 1, ["--record", "audit"]), Scene(used, 12 if rig.full else 4, [])]
        # The sensor matters only to how the job is ended.
        kinds = ["error"] if rig.full and rig.user else ["error", "full", "kill"]
        cases = [case for scene in scenes for case in list_cases(rig, scene, kinds)]
        tried = try_all(fail, cases if rig.full else sample(cases, chance), 8)
    results = [result for result in tried if result]
    expect(len(results) > len(tried) / 2, f"only {len(results)} of {len(tried)} faults came about")
    return f"{len(results)} faults: {summary(results)}"
