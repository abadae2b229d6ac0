#!/usr/bin/env bats
# make install, the package, the man pages and docs, and completion in real shells.
# tests/install/ does the slow part, on a bare Debian.

load tmux

# The plain build is what gets installed, whichever binary the other tests use.
make_target() {
    make -s -C "$ROOT" -o all "$@"
}

setup_file() {
    export STAGE="$BATS_FILE_TMPDIR/stage" VERSION
    (umask 077 && make_target install DESTDIR="$STAGE" PREFIX=/opt/tools)
    VERSION=$(sed -n 's/^VERSION := //p' "$ROOT/Makefile")
}

installed() {
    "$STAGE/opt/tools/bin/sandtape" "$@"
}

commands() {
    installed --help | sed -nE 's/^  ([a-z]+( [a-z]+)?)  +[A-Z].*/\1/p'
}

@test "install puts all below DESTDIR and PREFIX, for everyone, and uninstall takes only that" {
    same "$(installed --version)" "sandtape $VERSION"
    same "$(find "$STAGE" -type f ! -path "$STAGE/opt/tools/*")" ''
    same "$(find "$STAGE" ! -perm -o+r -o -perm /go+w)" ''
    cp -r "$STAGE" 'with space'
    touch 'with space'/opt/tools/{bin/other,share/man/man1/other.1}
    make_target uninstall DESTDIR="$PWD/with space" PREFIX=/opt/tools
    same "$(find 'with space' -type f -printf '%f\n' | sort | xargs)" 'other other.1'
}

@test "the binary is hardened" {
    local facts part
    facts=$(readelf --wide --program-headers --dynamic --dyn-syms "$STAGE/opt/tools/bin/sandtape")
    for part in 'Flags: NOW PIE' GNU_RELRO __stack_chk_fail __snprintf_chk; do
        contains "$facts" "$part"
    done
    grep -E 'GNU_STACK .* RW  ' <<<"$facts"
    run -1 grep -E ' RWE |TEXTREL|RPATH|RUNPATH' <<<"$facts"
}

@test "each command has a valid man page, which has its options, and completion offers them" {
    local pages=$STAGE/opt/tools/share/man/man1 name words options
    run -0 mandoc -T lint -W warning "$pages"/*.1
    (($(commands | wc -l) > 60))
    same "$(grep -c '^\.BR sandtape' "$pages/sandtape.1")" "$(commands | wc -l)"
    while read -r name; do
        read -ra words <<<"$name"
        options=$(installed "${words[@]}" --help | sed -nE '/^Options:/,/^$/s/^  (-., )?(--[a-z-]+).*/\2/p')
        same "$(sed -nE 's/\\-/-/g; /^\.SH OPTIONS/,$s/^(\\fB-.\\fR, )?\\fB(--[a-z-]+)\\fR.*/\2/p' \
            "$pages/sandtape-${name// /-}.1")" "$options"
        same "$(installed complete -- "${words[@]}" -- | sed '1d; /^--help/d; s/\t.*//')" "$options"
    done < <(commands)
    # An example can be pasted: its quotes and dashes are ASCII.
    contains "$(mandoc -T utf8 "$pages/sandtape-ls.1")" "sandtape ls --host '*.example.com' --denied"
}

# completes TYPED LINE: after Tab, the shell's line is LINE.
completes() {
    press -l "$1"
    press Tab
    eventually line_is "$2" || { screen && false; }
    press C-u
    eventually line_is ''
}

line_is() {
    [[ $(screen | grep '^>' | tail -1 | sed 's/ *$//') == ">${1:+ $1}" ]]
}

# try_shell COMMAND...: a shell whose prompt is "> ".
try_shell() {
    local id
    id=$(basename "$("$TOOLS/ui_tape" sample)" .tape)
    mkdir folder
    touch 'offline policy.ini' folly.txt
    PATH=$STAGE/opt/tools/bin:$PATH term -f /dev/null new-session -d -x 120 -y 50 "$@" 3>&-
    eventually line_is ''
    completes 'sandtape hist' 'sandtape history'
    completes 'sandtape box sn' 'sandtape box snapshot'
    completes 'sandtape run --time' 'sandtape run --timeout'
    completes 'sandtape run --sensor p' 'sandtape run --sensor ptrace'
    completes 'sandtape run --sensor=e' 'sandtape run --sensor=ebpf'
    completes 'sandtape run --policy off' 'sandtape run --policy offline\ policy.ini'
    completes 'sandtape checkout --at 3 last fol' 'sandtape checkout --at 3 last folder/'
    completes "sandtape show ${id:0:6}" "sandtape show $id"
    completes 'sandtape run --env A=b --allow h:1 -- sandtape doct' \
        'sandtape run --env A=b --allow h:1 -- sandtape doctor'
}

@test "bash completes commands, options, values, files, runs and the job's command" {
    printf '%s\n' '. /usr/share/bash-completion/bash_completion' "PS1='> '" 'unset HISTFILE' >../bashrc
    XDG_DATA_DIRS=$STAGE/opt/tools/share try_shell bash --rcfile ../bashrc
}

@test "zsh completes the same" {
    printf '%s\n' "fpath+=($STAGE/opt/tools/share/zsh/site-functions)" \
        'autoload compinit && compinit -u -D' 'bindkey -e' "PS1='> '" >../.zshrc
    ZDOTDIR=$BATS_TEST_TMPDIR try_shell zsh --no-globalrcs
}

@test "completion names the store's boxes and images, and makes no store" {
    same "$(sandtape complete -- box exec '')" nothing
    [[ ! -e $SANDTAPE_HOME ]]
    mkdir root && touch root/file
    sandtape image import root tiny
    sandtape box create dev --empty
    run sandtape complete -- box exec ''
    sandtape box rm dev
    same "$output" $'words\ndev\t'
    same "$(sandtape complete -- run --image '')" $'words\ntiny\t'
}

@test "the package depends on what is loaded on demand, and runs the demo outside the checkout" {
    local depends
    command -v dpkg-deb || skip "needs dpkg"
    ln -s "$ROOT"/build/sandtape{,.so} .
    SOURCE_DATE_EPOCH=1700000000 DPKG_DEB_COMPRESSOR_TYPE=none "$ROOT/packaging/deb.sh" "$PWD" "$VERSION"
    depends=$(dpkg-deb --field ./*.deb Depends)
    for library in libc6 libsqlite3 libarchive libgit2 libdw; do contains "$depends" "$library"; done
    dpkg-deb --raw-extract ./*.deb root
    run -0 root/usr/share/doc/sandtape/docs/examples/demo.sh "$PWD/root/usr/bin/sandtape"
    contains "$output" 'sealed, intact and complete'

    # The profile is put in force only where AppArmor can read it.
    local profile=root/etc/apparmor.d/usr.bin.sandtape
    grep -F '"/usr/bin/sandtape" flags' root/usr/share/sandtape/apparmor-profile
    mkdir -p root/etc/apparmor.d/abi
    DPKG_ROOT=$PWD/root root/DEBIAN/postinst configure
    [[ ! -L $profile ]]
    touch root/etc/apparmor.d/abi/4.0
    DPKG_ROOT=$PWD/root root/DEBIAN/postinst triggered
    same "$(readlink "$profile")" /usr/share/sandtape/apparmor-profile
    DPKG_ROOT=$PWD/root root/DEBIAN/prerm remove
    [[ ! -L $profile ]]
}

@test "the docs' links, flags and make targets exist, and the map has every folder" {
    python3 "$ROOT/tests/e2e/docs.py" "$STAGE/opt/tools/bin/sandtape" "$ROOT"
}
