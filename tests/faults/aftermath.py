"""A job whose progress is known, and what must hold however its recorder ended."""

import collections
import glob
import hashlib
import json
import os
from pathlib import Path

from rig import children, eventually, expect, keepers, succeed

# After each file it prints the time. Every fourth file is large, and a stray process lives on.
JOB = """
setsid sleep 3600 &
read -r _ <"$3"
for ((i = 1; i <= $1; i++)); do
    ((i % 4)) || head -c "$2" /dev/urandom >bulk
    echo "step $i" >"f$i"
    echo "$i $EPOCHREALTIME"
    ((i == $1)) || sleep 0.1
done
"""

Aftermath = collections.namedtuple("Aftermath", "state loss_s")


def job(steps, bulk_bytes, system_file="/dev/null"):
    return ["--", "bash", "-c", JOB, "job", str(steps), str(bulk_bytes), system_file]


def mounts():
    return Path("/proc/self/mountinfo").read_text()


def cgroups_of(pid):
    """A job's cgroups lie below its recorder's, which were those of this process."""
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        own = glob.escape(line.split(":", 2)[2])
        for top in "/sys/fs/cgroup", "/sys/fs/cgroup/*":
            found += glob.glob(f"{top}{own}/sandtape-job-{pid}-*")
    return set(found)


def check_record(site, run, steps, printed):
    """Returns the tape's state, and how many steps it has both the file and the output of."""
    status, verdict, errors = site.call("verify", run)
    expect(status in (0, 3), f"verify exits {status}: {verdict.decode()}{errors}")
    shown = json.loads(site.read("show", run, "--json"))
    expect((shown["status"], shown["complete"], shown["gaps"]) ==
           (("interrupted", False, 0) if status else ("exited", True, 0)),
           f"verify exits {status}, and show says {shown['status']} with the gaps {shown['gap_reasons']}")
    written = [(Path(e["path"]).name, e["sha256"])
               for e in site.lines("events", run, "--kind", "file.write") if e["result"] == "ok"]
    # A file that was open, and empty, when the job was ended is no step.
    written = [w for w in written if w[0].startswith("f") and w[1] != hashlib.sha256().hexdigest()]
    expect(written == [(f"f{i + 1}", hashlib.sha256(b"step %d\n" % (i + 1)).hexdigest())
                       for i in range(len(written))], f"the tape skips or alters a step: {written}")
    output = shown["stdout"].encode()
    expect(printed.startswith(output) or output.startswith(printed), "the tape has other output")
    held = min(len(written), output.count(b"\n"))
    expect(status or held == steps, f"it is taken for complete with {held} of {steps} steps")
    return shown["status"], held


def check_next_run(site, pid, states):
    def swept():
        succeed(site.record("--record", "audit", "--", "true"))
        return not cgroups_of(pid)

    # Another user's run may hold a lock for a moment, as it looks for leftovers itself.
    expect(any(swept() for _ in range(3)), f"cgroups are left: {cgroups_of(pid)}")
    expect(not list(site.scratch.glob("*/*")), "a scratch folder is left")
    keys = {path.name: path.stat().st_ino for path in site.store.glob("key.*")}
    expect("key.pub" in keys and len(set(keys.values())) == 2, f"the store's keys are {sorted(keys)}")
    status, verdict, errors = site.call("verify", "--all")
    expect(status == (3 if "interrupted" in states.values() else 0),
           f"verify --all exits {status}: {verdict.decode()}{errors}")
    listed = {run["id"]: run["status"] for run in site.lines("ls")}
    expect(listed == dict.fromkeys(site.tapes(), "exited") | states, f"ls gives {listed}, not {states}")


class Watch:
    """Made before the run, and asked after it."""

    def __init__(self, site, steps):
        self.site, self.steps = site, steps
        self.tapes, self.mounts = site.tapes(), mounts()

    def check(self, recorder, printed, ended_at):
        site = self.site
        eventually(lambda: children().keys() <= keepers(), "a process is left running")
        # Only root's table is safe from other programs, and nobody else could change it.
        expect(os.geteuid() != 0 or mounts() == self.mounts, "a mount is left")
        runs = site.tapes() - self.tapes
        expect(len(runs) == 1 or not (runs or printed), f"the job ran, and has {len(runs)} tapes")
        state, held = check_record(site, *runs, self.steps, printed) if runs else ("no tape", 0)
        expect(recorder.returncode != 0 or state == "exited", f"run exits 0 with {state}")
        missing = printed.split(b"\n")[held:-1]
        loss_s = max(0, ended_at - float(missing[0].split()[1])) if missing else 0
        expect(loss_s <= 1 or not site.rig.full, f"the tape lacks the last {loss_s:.2f} s")
        check_next_run(site, recorder.pid, dict.fromkeys(runs, state))
        return Aftermath(state, loss_s)


def summary(results):
    states = collections.Counter(result.state for result in results)
    return (f"{states['no tape']} before the tape, {states['interrupted']} interrupted, {states['exited']} "
            f"sealed and whole; at most {max(result.loss_s for result in results):.2f} s lost")
