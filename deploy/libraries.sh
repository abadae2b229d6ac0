#!/bin/bash
# usage: libraries.sh BINARY
# Prints the installed Debian packages of the libraries that BINARY links or loads on demand.
set -euo pipefail

grep -aoE 'lib[a-z0-9.+_-]+\.so(\.[0-9]+)+' "$1" | sort -u | while read -r library; do
    dpkg-query --search "*/$(uname -m)-linux-gnu/$library" 2>/dev/null || true
done | cut -d: -f1 | sort -u
