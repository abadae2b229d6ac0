"""Many runs at once in one store, by two versions of sandtape, and the sensors that they share."""

import contextlib
import hashlib
import re
import subprocess
from pathlib import Path

from rig import end_children, eventually, expect, keepers, succeed

FILES = 20
# All wait until all have started, and then use the same paths with content of their own.
JOB = f"""
echo ready; read -r _
for i in $(seq {FILES}); do /bin/echo "$1 $i" >same; mkdir "run-$1-$i"; done
echo "$1"
"""


def other_version(rig):
    """A copy of the binary that differs in its version alone."""
    version = subprocess.check_output([rig.binary, "--version"]).split()[1]
    other = rig.binary.with_name("other-version")
    # Not where it is part of a library's version, as in LIBBPF_0.1.0.
    alone = re.compile(re.escape(version) + rb"(?<![\d_]" + re.escape(version) + rb")")
    other.write_bytes(alone.sub(re.sub(rb"\d", b"9", version), rig.binary.read_bytes()))
    other.chmod(0o755)
    return other


def check_events(site, run):
    tag = run["labels"]["tag"]
    events = site.lines("events", run["id"])
    steps = [f"{tag} {i + 1}" for i in range(FILES)]
    of = lambda kind: [event for event in events if event["kind"] == kind]
    expected = [["sh", "-c", JOB, "job", tag], ["seq", str(FILES)]]
    for step in steps:
        expected += [["/bin/echo", step], ["mkdir", "run-" + step.replace(" ", "-")]]
    expect([e["argv"] for e in of("process.exec") if e["result"] == "ok"] == expected, f"{tag} has other programs")
    expect(len(of("process.start")) == len(of("process.exit")) == len(expected), f"{tag} has other processes")
    expect([Path(e["path"]).name for e in of("dir.create")] == [argv[1] for argv in expected[3::2]],
           f"{tag} has other folders")
    expect([e["sha256"] for e in of("file.write")] ==
           [hashlib.sha256(f"{step}\n".encode()).hexdigest() for step in steps], f"{tag} has other files")
    expect(site.read("output", run["id"]) == f"ready\n{tag}\n".encode(), f"{tag} has other output")
    return tuple(sorted((e["kind"], e["result"]) for e in events if not e["kind"].startswith(("usage", "io.", "replay"))))


def run_at_once(site, binaries, tags):
    recorders = [site.record("--label", f"tag={tag}", "--", "sh", "-c", JOB, "job", tag,
                             binary=binaries[i % len(binaries)], stdin=subprocess.PIPE)
                 for i, tag in enumerate(tags)]
    ready = [recorder.stdout.readline() for recorder in recorders]
    for recorder in recorders:
        with contextlib.suppress(BrokenPipeError):
            recorder.stdin.write(b"\n")
    for recorder, tag, line in zip(recorders, tags, ready):
        expect(line + succeed(recorder) == f"ready\n{tag}\n".encode(), f"{tag} prints something else")


def held_by(pid, field):
    """The kernel's IDs for the programs or links that a process has open."""
    found = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            found.update(re.findall(rf"^{field}:\s+(\d+)", info.read_text(), re.M))
    return found


def maps_of_a_run(site, binary, meanwhile=lambda: None):
    recorder = site.record("--", "sh", "-c", "echo ready; read -r _; true", binary=binary, stdin=subprocess.PIPE)
    recorder.stdout.readline()
    maps = held_by(recorder.pid, "map_id")
    meanwhile()
    succeed(recorder)
    expect(maps, "a run has no sensor")
    return maps


def check_sharing(site, ours, theirs):
    end_children()
    first = maps_of_a_run(site, ours)
    expect(len(keepers()) == 1, "a run leaves no keeper")
    keeper, = keepers()
    expect(first.isdisjoint(maps_of_a_run(site, theirs)), "two versions share a sensor")
    eventually(lambda: not held_by(keeper, "link_id"), "an idle sensor stays attached")
    beside = []
    again = maps_of_a_run(site, ours, lambda: beside.extend(maps_of_a_run(site, ours)))
    expect(again == first, "a run loads a sensor, though one is spare")
    expect(again.isdisjoint(beside), "two runs at once share a sensor")


def run(rig):
    count = 50 if rig.full else 4
    binaries = [rig.binary, other_version(rig)]
    with rig.site() as site:
        # The second wave inherits the sensors of the first, and the last run is alone.
        for wave, size in ("a", count), ("b", count if rig.full else 2), ("c", 1):
            run_at_once(site, binaries, [f"{wave}{i}" for i in range(size)])
        runs = site.lines("ls", "--limit", "1000")
        expect({run["id"] for run in runs} == site.tapes() and len({run["labels"]["tag"] for run in runs}) == len(runs),
               "ls does not list each run once")
        expect(len({check_events(site, run) for run in runs}) == 1, "the runs differ in their events")
        site.read("verify", "--all")
        expect(not list(site.scratch.glob("*/*")), "a scratch folder is left")
        if rig.sensor == "ebpf":
            check_sharing(site, *binaries)
    return f"{len(runs)} runs, {count} at once, each with its own events"
