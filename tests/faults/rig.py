"""What every part needs: a store and workspace of its own, and a watch on what is left behind."""

import contextlib
import ctypes
import dataclasses
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ORDINARY_ID = 4242
PATIENCE_S = 300
PR_SET_CHILD_SUBREAPER = 36
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


class Broken(Exception):
    """A guarantee did not hold."""


def expect(condition, message):
    if not condition:
        raise Broken(message)


def eventually(probe, message):
    deadline = time.monotonic() + PATIENCE_S
    while not probe():
        expect(time.monotonic() < deadline, message)
        time.sleep(0.01)


def adopt_orphans():
    """Whatever outlives a recorder then becomes a child of this process."""
    expect(libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0, "cannot adopt orphans")


def isolate():
    """Gives root a table of mounts, and a keeper of sensors, that nothing else changes."""
    expect(libc.unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, "cannot make namespaces")
    for command in ("mount --make-rprivate /", "mount --make-rshared /", "ip link set lo up"):
        subprocess.run(command.split(), check=True)


def children():
    """Reaps those that have ended, and gives the command line of each other by its ID."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return {}
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if int(Path(f"/proc/{pid}/stat").read_bytes().rsplit(b")", 1)[1].split()[1]) == os.getpid():
                found[int(pid)] = Path(f"/proc/{pid}/cmdline").read_bytes()
    return found


def keepers():
    return {pid for pid, command in children().items() if command.endswith(b"keep-sensor\0")}


def end_children():
    while pids := children():
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def remove(folder):
    try:
        shutil.rmtree(folder)
    except PermissionError:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
        shutil.rmtree(folder)


@dataclasses.dataclass(frozen=True)
class Rig:
    binary: Path
    sensor: str
    folder: Path
    seed: int
    full: bool  # the whole counts, and the one check that depends on the machine's speed

    @property
    def user(self):
        """Root tries the ptrace sensor as those do who need it."""
        return ORDINARY_ID if self.sensor == "ptrace" and os.geteuid() == 0 else None

    @contextlib.contextmanager
    def site(self, like=None):
        """A fresh site, with a copy of the store of `like`."""
        site = Site(self, Path(tempfile.mkdtemp(dir=self.folder)))
        try:
            site.folder.chmod(0o755)
            site.work.mkdir()
            site.scratch.mkdir()
            if like:
                shutil.copytree(like.store, site.store, symlinks=True)
            site.hand_over()
            yield site
        finally:
            remove(site.folder)


class Site:
    def __init__(self, rig, folder):
        self.rig, self.folder = rig, folder
        self.store, self.work, self.scratch = folder / "store", folder / "work", folder / "scratch"
        self.env = {
            "PATH": "/usr/bin:/bin",
            "LC_ALL": "C.UTF-8",
            "HOME": str(folder / "home"),
            "SANDTAPE_HOME": str(self.store),
            "SANDTAPE_SCRATCH": str(self.scratch),
            "ASAN_OPTIONS": "abort_on_error=1",
            "UBSAN_OPTIONS": "abort_on_error=1",
        }

    def hand_over(self):
        for path in (self.folder, *self.folder.rglob("*")) if self.rig.user else ():
            os.chown(path, self.rig.user, self.rig.user, follow_symlinks=False)

    def start(self, *words, binary=None, env=None, stdin=subprocess.DEVNULL, session=False):
        user = self.rig.user
        return subprocess.Popen(
            [binary or self.rig.binary, *words], cwd=self.work, env=self.env | (env or {}),
            stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0, start_new_session=session,
            user=user, group=user, extra_groups=[] if user else None)

    def record(self, *words, **options):
        """In a session of its own, as the job is: the kernel may share the CPU out by sessions."""
        return self.start("run", "--quiet", "--sensor", self.rig.sensor, *words, session=True, **options)

    def call(self, *words):
        return finish(self.start(*words))

    def read(self, *words):
        return succeed(self.start(*words))

    def lines(self, *words):
        return [json.loads(line) for line in self.read(*words, "--json").splitlines()]

    def make_catalog_due(self):
        """Every eighth run updates the catalog, and the size of this file counts them."""
        self.store.mkdir(0o700, exist_ok=True)
        (self.store / "catalog.lock").write_bytes(bytes(7))

    def tapes(self):
        return {path.stem for path in self.store.glob("tapes/*.tape")}


def finish(process):
    """Its exit status, output and errors. Hanging is a failure."""
    try:
        output, errors = process.communicate(timeout=PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        raise Broken(f"`{name_of(process)}` hangs") from None
    return process.returncode, output, errors.decode(errors="replace")


def succeed(process):
    status, output, errors = finish(process)
    expect(status == 0, f"`{name_of(process)}` exits {status}: {errors[-2000:]}")
    return output


def name_of(process):
    return " ".join(map(str, process.args[1:]))[:100]


def _begin_worker():
    # A handler in Python misses a signal that comes just before a wait, and the pool then never ends.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    adopt_orphans()


def _attempt(task):
    trial, case = task
    try:
        return trial(*case)
    except Broken as broken:
        print(f"  {case[-1]}: {broken}", flush=True)
        return broken


def try_all(trial, cases, width):
    """Tries each case, whose last item names it, in one of `width` processes that adopt orphans."""
    with multiprocessing.get_context("fork").Pool(width, _begin_worker) as pool:
        results = pool.map(_attempt, [(trial, case) for case in cases], chunksize=1)
    failures = sum(isinstance(result, Broken) for result in results)
    expect(not failures, f"{failures} of {len(results)}, as above")
    return results
