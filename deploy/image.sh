#!/bin/bash
# usage: image.sh FILES NAME ARCHIVE [PACKAGE...]
# Writes an OCI archive of two layers: the host's Debian release with sandtape's libraries and the
# PACKAGEs, and the folder FILES. The first is kept beside ARCHIVE until the packages change.
set -euo pipefail

files=$1 name=$2 archive=$3
shift 3
here=$(dirname "$0")
work=$(mktemp -d "$archive.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT

# shellcheck source=/dev/null
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
packages=$({
    "$here/libraries.sh" "$files/usr/local/bin/sandtape"
    printf '%s\n' ca-certificates "$@"
} | sort -u | paste -sd,)
base=$(dirname "$archive")/base-$(cat - "$here/prepare.sh" <<<"$release $packages" | sha256sum | cut -c-12)

# The lines of a sources.list for the system's own archive, as apt is set up on this host.
sources() {
    # shellcheck disable=SC2016 # apt's own placeholders
    apt-get indextargets --format '$(ORIGIN) deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
        'Created-By: Packages' | sed -nE 's/^(Debian|Ubuntu) deb /deb /p' | sort -u
}

make_base() {
    sources >"$work/sources.list"
    if [[ ! -s $work/sources.list ]]; then
        echo "apt knows no Debian or Ubuntu archive to build the image from: run apt-get update" >&2
        exit 1
    fi
    echo "Building a $release system with $packages"
    # shellcheck disable=SC2016 # the hook's own argument
    PREPARE=$(<"$here/prepare.sh") mmdebstrap --quiet --variant=apt --include="$packages" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --customize-hook='chroot "$1" sh -c "$PREPARE"' \
        "$release" "$work/system.tar" "$work/sources.list"
    umoci init --layout "$work/base"
    umoci new --image "$work/base:$release"
    umoci raw add-layer --image "$work/base:$release" "$work/system.tar"
    rm -rf "${base%-*}"-*
    mv "$work/base" "$base"
}

[[ -d $base ]] || make_base
cp -al "$base" "$work/image"
tar --owner=0 --group=0 --mode=go=u,go-w --sort=name -C "$files" -cf "$work/files.tar" usr
umoci raw add-layer --image "$work/image:$release" --tag "$name" "$work/files.tar"
umoci config --image "$work/image:$name" --config.user 7411:7411 \
    --config.env PATH=/usr/local/bin:/usr/bin:/bin --config.env LANG=C.UTF-8 \
    --config.env SANDTAPE_HOME=/var/lib/sandtape/store \
    --config.entrypoint sandtape --config.cmd serve
umoci rm --image "$work/image:$release"
umoci gc --layout "$work/image"
tar --owner=0 --group=0 -C "$work/image" -cf "$work/archive" oci-layout index.json blobs
mv "$work/archive" "$archive"
echo "$archive holds $name"
