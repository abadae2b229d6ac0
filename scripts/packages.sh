#!/bin/sh
# usage: packages.sh check|install GROUP...
# Checks for, or installs, the Debian packages of the given groups in each packages.txt.
set -eu

action=$1
shift
# Elsewhere than on Debian and Ubuntu, the compiler says what is missing.
command -v dpkg-query >/dev/null || exit 0

lists=$(find "$(dirname "$0")/.." -maxdepth 3 -name packages.txt)
wanted=$(for group; do echo "$lists" | xargs -d '\n' sed -n "s/^$group: //p"; done |
    tr ' ' '\n' | sort -u)
# What a package provides counts: one build of nodejs brings npm, and conflicts with Debian's.
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package},${Provides}\n' |
    sed -n 's/^installed //p' | tr , '\n' | awk '{ print $1 }')
missing=$(printf '%s\n' "$installed" -- "$wanted" | awk -F'|' '
    $0 == "--" { asking = 1; next }
    !asking { have[$0]; next }
    { for (i = 1; i <= NF; i++) if ($i in have) next; if (NF) printf " %s", $0 }')
[ -n "$missing" ] || exit 0

if [ "$action" = check ]; then
    echo "These packages are missing:$missing" >&2
    echo "Install them, or run 'make demo', which does." >&2
    exit 1
fi

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
echo "Installing missing packages with apt-get:$missing"
$as_root apt-get update -qq
packages=
for choices in $missing; do
    for package in $(echo "$choices" | tr '|' ' '); do
        if apt-cache policy "$package" | grep -q 'Candidate: [0-9]'; then break; fi
    done
    packages="$packages $package"
done
# shellcheck disable=SC2086 # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
