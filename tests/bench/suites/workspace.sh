#!/bin/bash
# A recorded `true` in an empty workspace and in a very large one, interleaved.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PATH=/usr/local/bin:/usr/bin:/bin
python3 - "$work" <<'PY'
import os
import statistics
import subprocess
import sys
import time

FOLDERS, FILES_EACH, USER = 2000, 100, 4242
os.chdir(sys.argv[1])
os.mkdir("empty")
for folder in range(FOLDERS):
    os.makedirs(f"large/{folder}")
    for file in range(FILES_EACH):
        os.mknod(f"large/{folder}/{file}")


def start_ms(launcher: list[str], workspace: str) -> float:
    variables = {"HOME": f"{sys.argv[1]}/home", "SANDTAPE_HOME": f"{sys.argv[1]}/store"}
    began = time.perf_counter()
    subprocess.run([*launcher, "run", "--quiet", "--workspace", workspace, "--", "true"],
                   check=True, stdin=subprocess.DEVNULL, env=os.environ | variables)
    return (time.perf_counter() - began) * 1000


def row(who: str, launcher: list[str], target: str) -> None:
    rounds = [(start_ms(launcher, "empty"), start_ms(launcher, "large"))
              for _ in range(int(os.environ.get("ROUNDS", 5)))]
    empty, large = map(statistics.median, zip(*rounds))
    print(f"| {who} | {empty:.0f} ms | {large:.0f} ms | {large / empty:.2f} | {target} |")


print(f"| Started by | Empty | {FOLDERS * FILES_EACH:,} files | Ratio | Target |")
print("|---|--:|--:|--:|---|")
subprocess.run(["cp", os.environ["SANDTAPE"], "sandtape"], check=True)
as_user = []
if os.geteuid() == 0:
    row("root", ["./sandtape"], "no growth")
    subprocess.run(["chown", "-R", f"{USER}:{USER}", "."], check=True)
    as_user = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
row("an ordinary user", [*as_user, "./sandtape"], "one look at each file")
PY
