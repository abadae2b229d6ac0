#!/usr/bin/env bats
# Follows the README on a bare Debian, from a clone of the last commit. Then a second bare system
# gets the package that the first one made. Each test goes on from the one before.
# shellcheck disable=SC2016 # quoted lines are for the shell in that system

load ../e2e/common

DEBIAN_TAR=${DEBIAN_TAR:-/var/tmp/sandtape-debian.tar}
VERIFIED='sealed, intact and complete'

setup_file() {
    needs_root debootstrap
    export SYSTEMS=$BATS_FILE_TMPDIR
    [[ -f $DEBIAN_TAR ]] || "$ROOT/tests/debian/bootstrap.sh" "$DEBIAN_TAR"
}

# inside SYSTEM USER LINE
inside() {
    "$ROOT/tests/install/enter.sh" "$SYSTEMS/$1" "$2" "$3" </dev/null 3>&-
}

# make_system NAME PACKAGE...: a bare system with sudo, and with a user who may use it.
make_system() {
    local system=$SYSTEMS/$1
    mkdir -m 755 "$system"
    tar --numeric-owner -C "$system" -xf "$DEBIAN_TAR"
    cp /etc/hosts /etc/resolv.conf "$system/etc"
    echo force-unsafe-io >"$system/etc/dpkg/dpkg.cfg.d/quick"
    inside "$1" root "apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends sudo ${*:2}
        useradd --create-home --shell /bin/bash --uid 4243 user
        echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user" >/dev/null
}

# readme_steps SYSTEM USER [sudo]: the README's commands, in a project of that user's.
readme_steps() {
    local steps
    steps=$(sed -n "/^sandtape ui/d; s/^sandtape .*  #/${3:+$3 }&/p" "$ROOT/README.md")
    run -0 inside "$1" "$2" 'cd "$(mktemp -d ~/project.XXX)"
        printf "test:\n\techo passed >result\n" >Makefile'$'\n'"$steps"'
        test ! -e result
        sandtape apply last
        test "$(cat result) $(stat -c %U result)" = "passed $USER"
        sandtape verify --all'
    contains "$output" '+passed'
    contains "$output" "$VERIFIED"
    contains "$output" reproduced:
}

@test "in a fresh clone, make names the packages that it lacks" {
    make_system source make git
    git clone -q --bare "file://$ROOT" "$SYSTEMS/source/srv/sandtape.git"
    chown -R 4243 "$SYSTEMS/source/srv/sandtape.git"
    run -2 inside source user 'git clone -q file:///srv/sandtape.git && cd sandtape && make'
    contains "$output" 'These packages are missing:'
}

@test "make demo works for a user with sudo, and for root" {
    run -0 inside source user 'cd sandtape && make demo'
    contains "$output" "$VERIFIED"
    contains "$output" 'by ptrace'
    run -0 inside source root 'cp -a ~user/sandtape . && chown -R root: sandtape && cd sandtape && make demo'
    contains "$output" "$VERIFIED"
}

@test "once installed, the demo and the README's commands work without the checkout" {
    inside source user 'cd sandtape && make deb && sudo make install
        test -z "$(find . ! -user user; git status --porcelain)"
        mv ~/sandtape ~/moved'
    run -0 inside source user /usr/local/share/doc/sandtape/docs/examples/demo.sh
    contains "$output" "$VERIFIED"
    readme_steps source user
    readme_steps source user sudo
    readme_steps source root
    run -0 inside source user 'cd moved && sudo make -s uninstall && find /usr/local -name "*sandtape*"'
    same "$output" ''
}

@test "the package passes lintian" {
    lintian --allow-root --fail-on error,warning "$SYSTEMS"/source/home/user/moved/build/*.deb
}

@test "on another bare system, the package brings all that sandtape needs" {
    make_system package make
    cp "$SYSTEMS"/source/home/user/moved/build/*.deb "$SYSTEMS/package/srv"
    inside package user 'sudo apt-get install -y -qq --no-install-recommends /srv/*.deb' >/dev/null
    readme_steps package user
    readme_steps package user sudo
    inside package user 'tar -C /etc -czf apt.tgz apt && sandtape image import apt.tgz'
    inside package root 'apt-get install -y -qq --no-install-recommends python3 man-db' >/dev/null
    for who in user root; do
        run -0 inside package $who '/usr/share/doc/sandtape/docs/examples/demo.sh && man sandtape run'
        contains "$output" "$VERIFIED"
        contains "$output" --timeout
    done
    run -0 inside package root 'dpkg --purge sandtape >/dev/null && find /usr /etc -name "*sandtape*"'
    same "$output" ''
}
