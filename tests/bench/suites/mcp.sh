#!/bin/bash
# A job through the MCP server, beside the same job through `run --json`.
set -euo pipefail
export SANDTAPE=${SANDTAPE:-$PWD/build/sandtape} TEST_SENSOR=auto PYTHONPATH=$PWD/tests/e2e/mcp
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/work"
cd "$scratch/work"

SANDTAPE_HOME=$scratch/store python3 -B - <<'PYTHON'
from statistics import median
from time import perf_counter

from client import Server, sandtape

with Server() as server:
    ways = {
        "`sandtape run --json`": lambda: sandtape("run", "--json", "--", "/bin/sh", "-c", "true"),
        "The MCP tool `run`": lambda: server.run("true"),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(40):
        for name, way in ways.items():
            start = perf_counter()
            way()
            times[name].append(perf_counter() - start)
print("| `sh -c true` through | Median |\n|---|--:|")
for name, seconds in times.items():
    print(f"| {name} | {median(seconds) * 1000:.1f} ms |")
PYTHON
