"""Changes one byte of a sealed tape at a time, and runs every command that reads a tape on it."""

import collections
import json
import random
import re
import shutil

import screens
from rig import expect, remove, succeed, try_all

SENSORS = 1
TAPE = "../t.tape"
JOB = """
mkdir -p out/deep; tr a-z A-Z <input >out/upper; seq 20000 >out/deep/long; ln -s upper out/link
for i in 1 2 3; do echo "version $i" >notes; done; mv notes out/notes; chmod 600 out/notes; rm old
cat out/upper; echo warning >&2; unshare --user true; cat /nowhere; sleep 0.8; echo late >>out/notes
"""
COMMANDS = [line.split() for line in re.split("[;\n]", """\
show T --all; show T --json; events T --all; events T --json; output T; output T --stderr; http T
diff T; diff T --stat; history T out/notes; cat T out/deep/long; cat T old --at 1; why T out/upper
checkout T made; apply T --dry-run; compare T ../true.tape; policy suggest T
export T --format html; export T --format jsonl; export T --format csv; export T --format ocsf
export T --format in-toto; export T --format perfetto; export T --format asciicast; pack T -o made""")]
COMMANDS += [["query", "--run", "T", f"SELECT * FROM {table}"] for table in (
    "run", "processes", "files", "changes", "connections", "denials", "usage", "packages", "notices", "events")]
# A tape that verify refuses gets this many of them, drawn anew for each byte.
TRIED_ON_DAMAGE = 4


def made_by(site):
    made = site.work / "made"
    if not made.is_dir():
        made.unlink(missing_ok=True)
        return None
    tree = {str(path.relative_to(made)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
            for path in made.rglob("*")}
    remove(made)
    return tree


def show(site, command):
    status, output, errors = site.call(*(TAPE if word == "T" else word for word in command))
    expect(0 <= status < 126, f"`{' '.join(command)}` ends with {status}: {errors[-2000:]}")
    return status, output, errors, made_by(site)


def replay(site):
    """Its exit status, and what it compared."""
    status, output, _ = site.call("replay", TAPE, "--json")
    return status, json.loads(output)["checks"] if status < 125 else None


def change(site, tape, at, mask):
    changed = bytearray(tape)
    changed[at] ^= mask
    with open(site.folder / "t.tape", "r+b") as file:
        file.write(changed)


def flip_all(rig, source, flips, _name):
    counts = collections.Counter()
    tape = (source.store / "last").read_bytes()
    with rig.site(source) as site:
        shutil.copytree(source.work, site.work, dirs_exist_ok=True)
        for name in "t.tape", "true.tape":
            (site.folder / name).write_bytes(tape)
        site.hand_over()
        truth = [show(site, command) for command in COMMANDS]
        failing = [(command, seen[2]) for command, seen in zip(COMMANDS, truth) if seen[0]]
        expect(not failing, f"on the intact tape: {failing}")
        # That a screen is finished shows only in time, so a brief run takes none.
        true_screens = screens.take_all(site, TAPE) if rig.full else None
        true_replay = replay(site)
        expect(true_replay[0] == 0, f"the intact tape does not replay: {true_replay}")
        for at, mask, picked in flips:
            change(site, tape, at, mask)
            name = f"byte {at} ^ {mask}"
            verdict = show(site, ["verify", "T"])[0]
            expect(verdict in (0, 1), f"{name}: verify exits {verdict}")
            counts["detected" if verdict else "harmless"] += 1
            for i in picked if verdict else range(len(COMMANDS)):
                seen = show(site, COMMANDS[i])
                expect(verdict or seen == truth[i], f"{name} changes {COMMANDS[i]} unnoticed")
            again = replay(site)
            expect(again == ((125, None) if verdict else true_replay), f"{name}: replay gives {again}")
            if verdict:
                screens.expect_refusal(site, TAPE, name)
            elif true_screens:
                screens.expect_same(site, TAPE, true_screens, name)
    return counts


def run(rig):
    chance = random.Random(rig.seed)
    with rig.site() as source:
        (source.work / "input").write_text("some lines\nof input\n")
        (source.work / "old").write_text("to be deleted\n")
        source.hand_over()
        succeed(source.record("--", "sh", "-c", JOB))
        tape = (source.store / "last").read_bytes()
        # Much of a small tape is free space, so most changes go to bytes that are not zero.
        used = [at for at, byte in enumerate(tape) if byte]
        places = [chance.choice(used) if i % 4 else chance.randrange(len(tape)) for i in range(1000 if rig.full else 8)]
        flips = [(at, chance.randrange(1, 256), chance.sample(range(len(COMMANDS)), TRIED_ON_DAMAGE)) for at in places]
        width = 4 if rig.full else 1
        shares = [(rig, source, flips[i::width], f"share {i}") for i in range(width)]
        counts = sum(try_all(flip_all, shares, width), collections.Counter())
    return (f"{len(flips)} changes to {len(tape):,} bytes: {counts['detected']} detected, "
            f"{counts['harmless']} change nothing in {len(COMMANDS)} commands or a replay"
            + (", nor in `ui` or `play`" if rig.full else ""))
