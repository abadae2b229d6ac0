#!/usr/bin/python3 -B
"""Fault and stress tests. docs/faults.md says what each part does."""

import argparse
import importlib
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import rig

PARTS = ["kills", "writes", "flips", "stress", "crowd"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandtape", type=Path, default="build/sandtape")
    parser.add_argument("--sensor", choices=["auto", "ebpf", "ptrace"], help="default: all that this user has")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--brief", action="store_true", help="a sample, with no check of times")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    args = parser.parse_args()
    if set(args.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    available = ["ebpf", "ptrace"] if os.geteuid() == 0 else ["ptrace"]
    sensors = {None: available, "auto": available[:1]}.get(args.sensor, [args.sensor])
    if os.geteuid() == 0:
        rig.isolate()
    rig.adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="sandtape-faults."))
    failed = False
    try:
        folder.chmod(0o755)
        for part in args.parts or PARTS:
            module = importlib.import_module(part)
            # The checkout may be somewhere that only root can reach.
            binary = Path(shutil.copy(args.sandtape.parent / getattr(module, "BINARY", args.sandtape.name),
                                      folder / part))
            for sensor in sensors[:getattr(module, "SENSORS", None)]:
                began = time.monotonic()
                try:
                    verdict = module.run(rig.Rig(binary, sensor, folder, args.seed, not args.brief))
                except rig.Broken as broken:
                    verdict, failed = f"FAILED: {broken}", True
                rig.end_children()
                print(f"{part:6} {sensor:6} {time.monotonic() - began:4.0f} s  {verdict}", flush=True)
    finally:
        rig.end_children()
        rig.remove(folder)
    return failed


if __name__ == "__main__":
    sys.exit(main())
