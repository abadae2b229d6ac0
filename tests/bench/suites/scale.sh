#!/bin/bash
# Ten times each workload, a flood of events, and a start beside 10,000 runs.
set -euo pipefail
SANDTAPE=${SANDTAPE:-$PWD/build/sandtape} exec python3 -B "$(dirname "$0")/../scale.py"
