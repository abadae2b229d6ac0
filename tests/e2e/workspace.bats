#!/usr/bin/env bats
# sensors: both
# The workspace, toolchains, sudo and doctor: what works outside works inside.
# shellcheck disable=SC2016,SC2030,SC2031 # quoted scripts are for the job; each test is a subshell

load common

setup() {
    common_setup
    export HOME=$BATS_TEST_TMPDIR/home
    mkdir "$HOME"
}

# as_outside SCRIPT: runs it inside, then outside, and expects the same output and no gap.
as_outside() {
    local inside
    inside=$(record -- sh -ec "$1")
    same "$(events 'select(.kind == "record.gap")')" ""
    same "$inside" "$(sh -ec "$1")"
}

# program PATH LINE
program() {
    mkdir -p "$(dirname "$1")"
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

# Copies the binary to where an ordinary user can run it, and gives that user the test's folder.
hand_to_user() {
    needs_root "to set up files and mounts that a user cannot"
    THEIRS=$(mktemp -d /tmp/sandtape-test.XXXXXX)
    cp "$ROOT/build/sandtape" "$THEIRS/"
    mkdir "$THEIRS/work" "$THEIRS/home"
    chown -R 4242:4242 "$THEIRS"
    export HOME=$THEIRS/home SANDTAPE_HOME=$THEIRS/store SANDTAPE_SCRATCH=$THEIRS
    AS_USER=(setpriv --reuid 4242 --regid 4242 --clear-groups "$THEIRS/sandtape")
    cd "$THEIRS/work" || return
}

teardown() {
    chmod -R u+w "$WORK"
    [[ -z ${THEIRS-} ]] || rm -rf "$THEIRS"
}

@test "rename(2) moves a folder that the host has" {
    mkdir -p old/a/b old/shut other && echo text >old/a/b/file && ln -s a old/link && echo x >old/shut/x
    chmod 555 old/shut
    as_outside 'python3 -c "import os; os.rename(\"old\", \"other/new\")"
        find . -printf "%p %M\n" | sort; cat other/new/link/b/file'
    same "$(events . --kind record.gap)" ''
    mkdir known empty && echo text >known/file
    as_outside 'echo more >>known/file; chmod 700 known empty; ls known empty
        python3 -c "import os; os.rename(\"known\", \"k\"); os.rename(\"empty\", \"e\")"; cat k/file'
}

@test "seeded random renames, links and writes give the same tree as outside" {
    cat >"$BATS_TEST_TMPDIR/shuffle.py" <<'PY'
import os, random, sys
random.seed(sys.argv[1])
def path(): return "/".join(random.choices("abc", k=random.randint(1, 3)))
def append(name):
    with open(name, "a") as file: file.write(str(random.random()))
steps = [lambda: os.mkdir(path()), lambda: os.mkdir(path()), lambda: append(path() + "f"),
         lambda: os.link(path() + "f", path() + "f")]
if sys.argv[2] == "change":
    steps += [lambda: os.rename(path(), path()), lambda: os.rename(path(), path()),
              lambda: os.rmdir(path()), lambda: os.unlink(path() + "f")]
for _ in range(250):
    try: random.choice(steps)()
    except OSError as error: print(error.errno)
PY
    for seed in 1 2 3; do
        mkdir "$WORK/$seed" && cd "$WORK/$seed"
        cp "$BATS_TEST_TMPDIR/shuffle.py" .
        python3 shuffle.py "$seed" build >/dev/null
        as_outside "python3 shuffle.py x$seed change; find . | sort; grep -r . [abc]* | sort"
    done
}

@test "hard links stay one file" {
    mkdir sub && echo one >a && ln a sub/b
    as_outside 'echo two >>a; cat sub/b; stat -c %h a'
}

@test "git finds the repository its own, and commits under the user's name but without credentials" {
    export GIT_CONFIG_GLOBAL=$HOME/.gitconfig
    git config --global user.name 'Test Name'
    git config --global credential.helper store
    git config --global includeIf."gitdir:$WORK/".path work.inc
    git config --file "$HOME/work.inc" user.email work@example.org
    git init -q && echo a >a && git add a && git commit -qm first
    as_outside 'echo b >>a; git commit -qam second; git log --format="%an %ae %s"; git status --short'
    run -1 record -- git config credential.helper
}

@test "toolchains on PATH work with no flag, read-only and without the credentials beside them" {
    program "$HOME/.pyenv/shims/snake" 'exec "$HOME/.pyenv/versions/9/bin/snake"'
    program "$HOME/.pyenv/versions/9/bin/snake" 'echo pyenv'
    program "$HOME/.cargo/bin/rustup" 'cat "$HOME/.rustup/name"'
    mkdir -p "$HOME/.rustup" "$HOME/.local/bin" "$HOME/.local/share/mail" "$HOME/conda/conda-meta"
    echo rustup >"$HOME/.rustup/name"
    program "$HOME/conda/bin/mamba" 'cat "$HOME/conda/name"' && echo conda >"$HOME/conda/name"
    program "$HOME/.local/share/pipx/venvs/t/bin/lint" 'cat "$HOME/.local/share/pipx/venvs/t/pyvenv.cfg"'
    echo pipx >"$HOME/.local/share/pipx/venvs/t/pyvenv.cfg"
    ln -s ../share/pipx/venvs/t/bin/lint "$HOME/.local/bin/lint"
    program "$HOME/.nvm/versions/node/v1/bin/js" 'echo nvm' && ln -s .nvm/versions/node/v1 "$HOME/current"
    echo 'token = "abc"' >"$HOME/.cargo/credentials.toml"
    echo '_authToken=abc' | tee "$HOME/.npmrc" >"$HOME/.nvm/.npmrc"
    echo abc >"$HOME/.local/share/mail/inbox"
    chmod -R go= "$HOME"
    PATH=$HOME/.pyenv/shims:$HOME/.cargo/bin:$HOME/conda/bin:$HOME/.local/bin:$HOME/current/bin:$HOME:$PATH

    run -0 record -- sh -c 'snake; rustup; mamba; lint; js; grep -rl abc "$HOME"; ! touch "$HOME/.pyenv/x" 2>/dev/null'
    same "$(events . --kind record.gap)" ''
    same "$(xargs <<<"$output")" 'pyenv rustup conda pipx nvm'
}

@test "a link planted in the workspace's own programs exposes nothing" {
    program "$HOME/private/bin/tool" 'echo secret'
    mkdir -p .venv/bin && ln -s "$HOME/private/bin/tool" .venv/bin/python && ln -s "$HOME/private/bin" tools
    PATH=$WORK/.venv/bin:$WORK/tools:$PATH
    run -1 record -- cat "$HOME/private/bin/tool"
    mkdir "$HOME/bin" && ln -s "$WORK/tools/tool" "$HOME/bin/tool" && ln -s "$WORK" "$HOME/project"
    PATH=$HOME/bin:$HOME/project/tools:$PATH
    run -1 record -- cat "$HOME/private/bin/tool"
}

@test "--read follows a link in the workspace, but not to credentials" {
    mkdir "$HOME/.ssh" "$HOME/rows" && echo key >"$HOME/.ssh/id" && echo row >"$HOME/rows/id"
    ln -s "$HOME/rows" data
    same "$(record --read data -- cat data/id)" row
    ln -sfn "$HOME/.ssh" data
    run -125 record --read data -- cat data/id
    contains "$output" "leads to credentials, at $HOME/.ssh"
    same "$(record --read "$HOME/.ssh" -- cat data/id)" key
}

@test "a failure on a hidden path names the flag that exposes it" {
    echo rows >"$HOME/data.csv"
    run -1 sandtape run --sensor "$TEST_SENSOR" -- cat "$HOME/data.csv"
    contains "$output" "--read $HOME/data.csv"
}

@test "no flag is suggested for credentials that a job fails on" {
    cd "$HOME" && mkdir .ssh
    touch .ssh/id_ed25519 .env cluster data.csv
    echo '-----BEGIN EC PRIVATE KEY-----' >deploy
    echo '//registry.test/:_authToken=abc' >.npmrc
    cd "$WORK"
    KUBECONFIG=$HOME/cluster run -1 record --json -- cat "$HOME"/{.ssh/id_ed25519,.env,cluster,deploy,.npmrc,data.csv}
    same "$(jq -r '.hidden[].path' <<<"$output")" "$HOME/data.csv"
}

@test "settings that are too long to look through are hidden" {
    echo 'color=false' >.npmrc
    record -- test -e .npmrc
    truncate -s 2M .npmrc
    run -1 record -- test -e .npmrc
}

@test "commands are found and refused as a shell would" {
    echo 'echo plain "$1"' >plain && chmod +x plain && echo text >data
    same "$(record -- ./plain word)" 'plain word'
    run -126 record -- ./data
    run -127 record -- no-such-command
    record -- true
    same "$(events .result --kind process.exec)" ok
}

@test "the workspace may have an odd name or lie in memory, but may not be /" {
    mkdir 'a:b,c\ d' && cd 'a:b,c\ d' && echo text >file
    as_outside 'pwd; cat file'
    THEIRS=$(mktemp -d /dev/shm/sandtape-test.XXXXXX) && cd "$THEIRS" && echo text >file
    as_outside 'echo more >>file; cat file'
    run -125 record --workspace / -- true
    contains "$output" --workspace
}

@test "a job that shuts its files or digs very deep is still recorded and cleared away" {
    export SANDTAPE_SCRATCH=$HOME
    record -- sh -ec 'mkdir shut; echo text >shut/file; chmod 0 shut/file shut
        python3 -c "
import os
for _ in range(1200): os.mkdir(\"d\"); os.chdir(\"d\")"'
    same "$(sandtape cat last shut/file)" text
    same "$(ls -A "$HOME"/sandtape-scratch-*)" ''
}

@test "an ordinary user can change files of another group" {
    hand_to_user
    mkdir shared && echo old >shared/file && chown -R 4242:4343 shared
    run -0 "${AS_USER[@]}" run -- sh -ec 'echo new >>shared/file; touch shared/more; cat shared/file'
    contains "$output" $'old\nnew'
    contains "$output" 'private copy of 1 file'
    same "$(cat shared/*)" old
}

@test "mounts inside the workspace and the system folders are seen, by root and by a user" {
    hand_to_user
    mkdir mounted
    echo bound >"$THEIRS/bound"
    local job='cat mounted/file /etc/issue; echo new >>mounted/file; cat mounted/file; id -un >/dev/null'
    for launcher in "$SANDTAPE" "${AS_USER[*]}"; do
        rm -rf "$SANDTAPE_HOME"
        run -0 unshare --mount sh -ec "
            mount -t tmpfs -o uid=4242,gid=4242 none mounted; echo old >mounted/file; chown 4242:4242 mounted/file
            mount --bind $THEIRS/bound /etc/issue
            $launcher run -- sh -ec '$job' 2>$THEIRS/summary; cat mounted/file"
        same "$(xargs <<<"$output")" 'old bound old new old'
    done
    contains "$(<"$THEIRS/summary")" 'private copy'
}

@test "root's job owns a workspace on a file system that maps no IDs" {
    needs_root "to mount one"
    mkdir lower upper work merged && echo old >lower/file
    run -0 unshare --mount sh -ec "
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,volatile none merged; cd merged
        $SANDTAPE run --quiet -- sh -ec 'echo new >>file; test -O file;  cat file'; cat file"
    same "$(xargs <<<"$output")" 'old new old'
}

@test "in a copy of the workspace, another user's files do not become the job's" {
    needs_root "to mount a file system that maps no IDs"
    run -0 unshare --mount sh -ec "
        mount -t ramfs none $WORK; cd $WORK; echo old >file; install -o 4243 -m 600 file private
        $SANDTAPE run -- sh -ec 'test -O file; test -e private; test ! -r private'"
    contains "$output" 'private copy'
}

@test "the workspace may lie in a private part of a system folder" {
    needs_root "to mount one"
    run -0 unshare --mount sh -ec "
        mount -t tmpfs none /usr/src; cd /usr/src
        mkdir -m 700 private private/work; echo secret >private/beside; echo old >private/work/file
        $SANDTAPE run --quiet --workspace private/work -- sh -ec 'echo new >>file; cat \$PWD/file; ls ..'"
    same "$(xargs <<<"$output")" 'old new work'
}

@test "a job runs inside another user namespace, unless it would be the host's root" {
    if ((EUID == 0)); then
        run -125 unshare --map-root-user "$SANDTAPE" run -- true
        contains "$output" 'identity other than root'
    else
        same "$(unshare --map-root-user "$SANDTAPE" run --quiet -- id -u)" 1000
    fi
}

@test "under sudo the job is the invoking user, who owns the store" {
    hand_to_user
    echo old >file && chown 4242:4242 file
    export SUDO_UID=4242 SUDO_GID=4242 SUDO_USER=tester
    same "$(record -- sh -ec 'echo new >>file; cat /proc/self/uid_map; stat -c %u file' | xargs)" '4242 4242 1 4242'
    same "$(find "$SANDTAPE_HOME" ! -uid 4242)" ''
    "${AS_USER[@]}" verify last
    cd "$WORK" # root's, as after `sudo -i`
    record -- touch made
}

@test "doctor's findings agree with a real run" {
    run -0 sandtape doctor --json
    same "$(jq -r '[.checks[].name] | join(" ")' <<<"$output")" \
        'user_namespaces overlay scratch landlock btf bpf fanotify cgroups kvm qemu'
    same "$(jq -c '[.checks[] | select(.available == false and (.cost and .remedy | not))]' <<<"$output")" '[]'
    same "$(jq -r .sensor <<<"$output")" "$(sandtape run --json -- true | jq -r .sensor)"
    contains "$(sandtape doctor)" 'Jobs can run here'
    contains "$(sandtape doctor --apparmor-profile)" "profile sandtape \"$(realpath "$SANDTAPE")\""
}
