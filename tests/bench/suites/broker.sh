#!/bin/bash
# What the broker adds to a job, and how it stands up to many clients.
set -euo pipefail
SANDTAPE=${SANDTAPE:-$PWD/build/sandtape} exec python3 "$(dirname "$0")/../broker.py"
