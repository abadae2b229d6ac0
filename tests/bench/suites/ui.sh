#!/bin/bash
# The terminal interface on a tape of a million events: first screen, keys and memory.
set -euo pipefail
"$(dirname "$SANDTAPE")/tests/tools/ui_tape" build 1000000 >/dev/null
exec python3 "$(dirname "$0")/../ui.py" "$SANDTAPE" "${ROUNDS:-5}"
