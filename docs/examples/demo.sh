#!/bin/sh
# usage: demo.sh [SANDTAPE]
# Records the reconciliation example, shows the run and verifies its citation.
set -eu

binary=${1-sandtape}
example=$(cd "$(dirname "$0")/reconcile" && pwd)
# A job has no more right to its workspace than its caller, and an installed example is root's.
if [ ! -w "$example" ]; then
    copy=$(mktemp -d)
    trap 'rm -rf "$copy"' EXIT
    cp -R "$example" "$copy"
    example=$copy/reconcile
fi
bold=''
plain=''
if [ -t 1 ] && [ -z "${NO_COLOR-}" ]; then
    bold=$(printf '\033[1m')
    plain=$(printf '\033[0m')
fi

step() {
    printf '\n%s$ %s %s%s\n' "$bold" "$binary" "$*" "$plain"
    SANDTAPE_PAGER='cat' "$binary" "$@" </dev/null
}

step run --workspace "${example#"$PWD"/}" --label example=reconcile -- python3 reconcile.py
citation=$("$binary" show last --json |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["citation"])')
id=$(echo "$citation" | cut -d: -f2)
step show "$id"
step verify "$citation"

cat <<END

The job wrote report.json, but only on the tape: the example's folder is as it was. Next, try
  $binary cat $id report.json
  $binary why $id report.json
  $binary ui $id
END
