#!/bin/bash
# usage: deb.sh BUILD VERSION
# Makes BUILD/sandtape_VERSION_ARCH.deb, for the release of Debian or Ubuntu that it is made on.
# DEBFULLNAME and DEBEMAIL name the maintainer.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

build=$1 version=$2
maintainer="${DEBFULLNAME:-Local build} <${DEBEMAIL:-nobody@sandtape.invalid}>"
architecture=$(dpkg --print-architecture)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/debian/sandtape
doc=$root/usr/share/doc/sandtape

# The libraries that are loaded on demand are those that the program's text names. A stand-in
# that is linked to them lets dpkg-shlibdeps find their packages along with the rest.
dependencies() {
    local on_demand
    objcopy -O binary --only-section=.rodata "$root/usr/bin/sandtape" "$stage/text"
    mapfile -t on_demand < <(strings "$stage/text" | grep -xE 'lib[[:alnum:]_+.-]+\.so(\.[0-9]+)+' | sort -u)
    echo 'int main(void) { return 0; }' |
        gcc -x c -o "$root/stand-in" - -Wl,--no-as-needed "${on_demand[@]/#/-l:}"
    echo 'Source: sandtape' >"$stage/debian/control"
    (cd "$stage" && dpkg-shlibdeps -O --warnings=0 "$root"/{stand-in,usr/bin/sandtape,usr/lib/sandtape/sandtape.so}) |
        sed -n 's/^shlibs:Depends=//p'
    rm "$root/stand-in"
}

make -s -o all install BUILD="$build" DESTDIR="$root" PREFIX=/usr ZSHDIR=/usr/share/zsh/vendor-completions
strip --remove-section=.comment "$root/usr/bin/sandtape"
strip --remove-section=.comment --strip-unneeded "$root/usr/lib/sandtape/sandtape.so"
gzip -9n "$root"/usr/share/man/man1/*
mv "$doc/LICENSE" "$doc/copyright"
sed -i 's/](LICENSE)/](copyright)/' "$doc/README.md"
printf 'sandtape (%s) unstable; urgency=medium\n\n  * Built from source with make deb.\n\n -- %s  %s\n' \
    "$version" "$maintainer" "$(date -uR -d "@$SOURCE_DATE_EPOCH")" | gzip -9n >"$doc/changelog.gz"

# The profile has a name of its own, so that one for a copy in /usr/local can stand beside it.
mkdir "$root/usr/share/sandtape" "$root/DEBIAN"
sed 's|^profile sandtape "[^"]*"|profile usr.bin.sandtape "/usr/bin/sandtape"|' \
    runner/namespace/sandtape.apparmor >"$root/usr/share/sandtape/apparmor-profile"
install -m 755 packaging/postinst.sh "$root/DEBIAN/postinst"
install -m 755 packaging/prerm.sh "$root/DEBIAN/prerm"
echo 'interest-noawait /etc/apparmor.d/abi' >"$root/DEBIAN/triggers"

install -D -m 644 /dev/stdin "$root/usr/share/lintian/overrides/sandtape" <<'END'
# It reads a job's copy of the database, to say what that job installed.
sandtape: uses-dpkg-database-directly *
END

depends=$(set -e && dependencies)
cat >"$root/DEBIAN/control" <<END
Package: sandtape
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
Depends: $depends
Recommends: ca-certificates, less
Suggests: bash-completion, e2fsprogs, python3, qemu-system-x86, sqlite3
Section: admin
Priority: optional
Description: sandbox that records a job on a signed, replayable tape
 sandtape runs a job in a sandbox and leaves one signed SQLite file that says
 what the job did: every command, every version of every file, each network
 attempt, and what it cost. The file is enough to run the job again.
END
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

package=$build/sandtape_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "Made $package"
