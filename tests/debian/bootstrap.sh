#!/bin/bash
# Makes a tar of a minimal Debian at the given path, from the mirror that apt is set to use.
# DEBIAN_SUITE names another release than this machine's.
set -euo pipefail

# shellcheck disable=SC2016 # apt's own placeholders
read -r mirror suite < <(apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Label: Debian' | sort -u)
folder=$(mktemp -d "$1.XXXXXX")
trap 'rm -rf --one-file-system "$folder"' EXIT
# Its mounts stay in a namespace of its own.
unshare --mount debootstrap --variant=minbase "${DEBIAN_SUITE:-$suite}" "$folder/root" "$mirror"
rm -f "$folder"/root/var/cache/apt/archives/*.deb
tar --numeric-owner -C "$folder/root" -cf "$folder/tar" .
chmod 644 "$folder/tar"
mv "$folder/tar" "$1"
