#!/usr/bin/env bats
# A debootstrap image, and apt-get in it. `make test-debian` runs these as whoever calls it; root
# has to go first, to make the archive.
# shellcheck disable=SC2016 # quoted scripts are for the job

load ../e2e/common
load ../e2e/image

DEBIAN_TAR=${DEBIAN_TAR:-/var/tmp/sandtape-debian.tar}

# A package with a script, a user of its own, and files of that user, in a repository of one.
make_repository() {
    mkdir -p package/{DEBIAN,usr/bin,var/lib/greeter} repository
    printf '%s\n' 'Package: greeter' 'Version: 1.2-3' 'Architecture: all' \
        'Maintainer: sandtape tests' 'Description: says hello' >package/DEBIAN/control
    printf '#!/bin/sh -e\nuseradd --system greeter\nchown greeter: /var/lib/greeter\n' >package/DEBIAN/postinst
    printf '#!/bin/sh\necho hello\n' >package/usr/bin/greet
    chmod -R 755 package
    dpkg-deb --root-owner-group --build package repository/greeter.deb >/dev/null
    printf '%s\nFilename: greeter.deb\nSize: %s\nSHA256: %s\n' "$(cat package/DEBIAN/control)" \
        "$(stat -c %s repository/greeter.deb)" "$(digest_of repository/greeter.deb)" >repository/Packages
}

setup_file() {
    if [[ ! -f $DEBIAN_TAR ]]; then
        needs_root "debootstrap makes $DEBIAN_TAR"
        "$ROOT/tests/debian/bootstrap.sh" "$DEBIAN_TAR"
    fi
    SANDTAPE_HOME=$BATS_FILE_TMPDIR/store "$SANDTAPE" image import "$DEBIAN_TAR" debian
}

setup() {
    common_setup
    export SANDTAPE_HOME=$BATS_FILE_TMPDIR/store
}

@test "a debootstrap image runs, and has only its own programs" {
    run -0 record --image debian -- bash -c '. /etc/os-release; echo "$ID"; perl -e "print 6 * 7"; ! command -v python3'
    same "$output" $'debian\n42'
    same "$(sandtape show last --json | jq -r .image)" "sha256:$(digest_of "$DEBIAN_TAR")"
    no_gap
}

@test "apt-get installs a package on the record, and a commit keeps it" {
    make_repository
    run -0 record --image debian --user root -- sh -ec '
        echo "deb [trusted=yes] copy:$PWD/repository ./" >/etc/apt/sources.list
        apt-get update && apt-get install -y greeter && greet'
    same "${lines[-1]}" hello
    no_gap
    same "$(events 'select(.kind == "package.install") | [.manager, .name, .version]')" '["dpkg","greeter","1.2-3"]'

    sandtape image commit last greeter
    local owner=greeter
    ((EUID == 0)) || owner=root
    run -0 record --image greeter --user root -- sh -ec '
        greet; stat -c %U /var/lib/greeter; dpkg --audit; apt-get purge -y greeter >/dev/null 2>&1; ! test -e /usr/bin/greet'
    same "$output" $'hello\n'$owner
    no_gap
    run -127 record --image debian -- greet
}
