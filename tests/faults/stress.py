"""stress-ng and CPython's own tests give the same results inside the sandbox as outside."""

import collections
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from rig import ORDINARY_ID, expect, finish, try_all

# Each keeps to its own folder and processes. Those that sync or freeze a whole file system, drop
# caches, walk /dev, /proc or /sys, make namespaces or use the network are left out.
FILES = """
access 200; chdir 2 --chdir-dirs 64; chmod 20; chown 100; copy-file 10 --copy-file-bytes 128M
dirmany 500; dnotify 5; fallocate 2 --fallocate-bytes 1M
fcntl 100; fifo 2000; file-ioctl 50; filename 300; flock 500; fsize 5
hdd 100 --hdd-bytes 2M; inotify 2; lease 50 --timeout 2; link 1; locka 500; lockf 500; lockofd 500
memfd 2 --memfd-bytes 2M --memfd-fds 8; msync 50 --msync-bytes 1M
pipe 2000; rename 500; seek 200 --seek-size 1M --seek-punch; sendfile 50 --sendfile-size 64K; splice 200
utime 100; xattr 1
"""
PROCESSES = """
daemon 50; exec 30 --exec-max 4; exit-group 5; fork 100; kill 200; pidfd 50
pthread 64 --pthread-max 16; ptrace 200; session 20; spawn 30; vfork 200; wait 100
zombie 100 --zombie-max 32
"""
SIGNALS = """
alarm 20; itimer 100 --itimer-freq 1000; sigabrt 30; sigchld 100; sigfd 500; sigfpe 500; signal 500
signest 200; sigpending 500; sigpipe 100; sigq 500; sigrt 200; sigsegv 500; sigsuspend 200
sigtrap 500; timer 200 --timer-freq 1000
"""
STRESSORS = {
    words[0]: words[1:] for words in map(str.split, re.split("[;\n]", FILES + PROCESSES + SIGNALS)) if words
}
SUITES = ["test_os", "test_shutil", "test_subprocess", "test_signal"]
BRIEF = ["vfork", "rename", "sigq",
         "test_os.MakedirTests test_shutil.TestMove.test_move_dir test_signal.PosixTests.test_getsignal"
         " test_subprocess.ProcessTestCase.test_communicate"]

# What may differ, and under which sensors. docs/faults.md gives the reasons.
BOTH = ("ebpf", "ptrace")
DIFFERENCES = {
    "chown": BOTH,
    "test_os.ChownFileTests.test_chown_without_permission": BOTH,
    "test_subprocess.POSIXProcessTestCase.test_group": BOTH,
    "test_subprocess.POSIXProcessTestCase.test_user": BOTH,
    "lease": BOTH,
    "ptrace": ("ptrace",),
}
GAPS = {"fsize": ["the run's files have more than 64 GiB of holes"]}


def command_for(name):
    if name not in STRESSORS:
        return ["/usr/bin/python3", "-B", "suite.py", *name.split()]
    operations, *flags = STRESSORS[name]
    return ["stress-ng", f"--{name}", "1", f"--{name}-ops", operations, "--verify", "--seed", "1",
            "--timeout", "200", "--metrics-brief", *flags]


def results_of(name, status, output, errors):
    """How each test ended, and what it said."""
    text = output.decode(errors="replace") + errors
    if name not in STRESSORS:
        expect(status == 0, f"exits {status}: {text[-2000:]}")
        return {test: tuple(result) for test, result in json.loads(output.splitlines()[-1]).items()}
    operations = re.search(rf"\] {name} +(\d+) ", text)
    outcome = f"exit {status}" if status else "ok" if operations and int(operations[1]) else "idle"
    return {name: (outcome, text)}


def run_outside(site, command):
    """As an ordinary user, among processes of its own, and without the host's daemons."""
    apart = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() == 0:
        os.chown(site.work, ORDINARY_ID, ORDINARY_ID)
        rights = [f"--reuid={ORDINARY_ID}", f"--regid={ORDINARY_ID}", "--clear-groups"]
    else:
        apart += ["--map-current-user", "--keep-caps"]
        rights = ["--ambient-caps=-all"]
    script = 'mount -t tmpfs none /run && setpriv "$@"; exit'
    return finish(subprocess.Popen(
        [*apart, "sh", "-c", script, "sh", *rights, *command], cwd=site.work, env=site.env, start_new_session=True,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE))


def check_tape(site, name):
    status, output, _ = site.call("verify", "last")
    expect(status in (0, 3), f"verify exits {status}: {output.decode()}")
    gaps = site.lines("events", "last", "--kind", "record.gap") if status else []
    expect(status == 0 or gaps, "the tape has no seal")
    unexplained = [gap for gap in gaps if gap["reason"] not in GAPS.get(name, ())]
    expect(not unexplained, f"{len(unexplained)} gaps, such as {unexplained[:3]}")
    return len(gaps)


def results_in(rig, name, inside):
    with rig.site() as site:
        shutil.copy(Path(__file__).with_name("suite.py"), site.work)
        command = command_for(name)
        ending = finish(site.record("--", *command)) if inside else run_outside(site, command)
        return results_of(name, *ending), check_tape(site, name) if inside else 0


def find_differences(rig, name):
    """Those that are documented, what the others were, the count of tests, and that of gaps."""
    (outside, _), (inside, gaps) = (results_in(rig, name, inside) for inside in (False, True))
    expect(any(outcome == "ok" for outcome, _ in outside.values()) or name not in (*BRIEF, *SUITES, *STRESSORS),
           f"fails outside: {outside}")
    differing = {test for test in outside | inside if outside.get(test, "?")[0] != inside.get(test, "?")[0]}
    known = {test for test in differing if rig.sensor in DIFFERENCES.get(test, ())}
    # One that fails outside, as some do on a busy machine, says nothing of the sandbox.
    others = {test: f"{outside.get(test)} outside, {inside.get(test)} inside" for test in differing - known
              if outside.get(test, "?")[0] != "failed"}
    return known, others, len(outside), gaps


def compare(rig, name):
    known, others, count, gaps = find_differences(rig, name)
    for test, how in others.items():
        # Some of CPython's tests depend on timing. They get two more tries, alone.
        expect(name not in STRESSORS and any(not find_differences(rig, test)[1] for _ in range(2)), f"{test}: {how}")
        print(f"  {test} matched only when tried again: {how}", flush=True)
    kind = "stressors" if name in STRESSORS else "tests"
    return collections.Counter({kind: count, "differ": len(known), "gaps": gaps})


def run(rig):
    names = [*SUITES, *STRESSORS] if rig.full else BRIEF
    total = sum(try_all(compare, [(rig, name) for name in names], 4), collections.Counter())
    return (f"{total['stressors']} stressors and {total['tests']} of CPython's tests; "
            f"{total['differ']} documented differences, {total['gaps']} explained gaps")
