#!/usr/bin/env bats
# sensors: both
# Bringing changes home. tests/unit/test_apply.c has the tapes that no honest run makes.
# shellcheck disable=SC2016 # the dollars are for the job's shell

load common

listing() {
    (cd "${1:-.}" && "$PROGRAMS/file_ops" list)
}

@test "run --apply of a build leaves the same tree as running outside, and make is content" {
    mkdir src
    for n in 1 2 3; do echo "int f$n(void) { return $n; }" >src/f$n.c; done
    echo 'int f1(void); int main(void) { return f1() - 1; }' >main.c
    cat >Makefile <<'END'
stamp: app
	./app && touch stamp
app: main.c out/lib.a
	cc -o app main.c out/lib.a && ln -sf app latest
out/lib.a: out/f1.o out/f2.o out/f3.o
	ar rcsD $@ $^
out/%.o: src/%.c
	mkdir -p out && cc -c -o $@ $<
END
    cp -a . ../real
    make -s -C ../real
    record --apply -- make -s -j2
    same "$(listing)" "$(listing ../real)"
    make -q
    record --apply -- flock lock true
    [[ lock -nt main.c ]]
    # The object comes out the same, and must still be newer than its source.
    record --apply -- sh -c 'touch src/f2.c; make -s'
    [[ src/f2.c -nt src/f1.c && out/f2.o -nt out/f1.o ]]
    make -q
    record -- sh -c 'rm out/f3.o; make -s'
    eventually sh -c 'touch src/f3.c ../now; [ ../now -nt "$SANDTAPE_HOME/last" ]'
    sandtape apply last
    run -1 make -q
}

@test "run --apply of a git rebase leaves the same tree as running outside" {
    git=(env GIT_{AUTHOR,COMMITTER}_DATE=2020-01-01T00:00:00Z git -c user.name=T -c user.email=t@example.com)
    git init -q -b main .
    save() { git add -A && "${git[@]}" commit -qm "$1"; }
    mkdir old
    seq 20 | tee old/list >notes
    save base
    git checkout -qb topic
    sed -i 1s/1/one/ notes && save first
    git mv old new && chmod +x notes && save second
    git checkout -q main
    sed -i '$s/20/twenty/' notes && ln -s notes link && save upstream
    git checkout -q topic
    cp -a . ../real
    record --apply -- "${git[@]}" rebase -q main
    (cd ../real && "${git[@]}" rebase -q main)
    # The index holds inode numbers and times.
    same "$(listing | grep -v '^./.git/index ')" "$(listing ../real | grep -v '^./.git/index ')"
    git fsck --strict
    same "$(git status --porcelain)" ""
}

@test "the preview changes nothing, and a terminal is asked first" {
    echo old | tee edited >gone
    record -- sh -c 'echo new >edited; rm gone; mkdir -p .git/hooks; echo x >.git/hooks/pre-commit; ln -s /etc out'
    before=$(listing)
    run -0 sandtape apply last --dry-run
    same "$(tr -s ' ' <<<"$output")" " create .git/
 create .git/hooks/
 create .git/hooks/pre-commit git will run this on the host
 modify edited
 delete gone
 create out points outside the workspace
Would apply 6 changes to $WORK."
    run -1 script -qec "$SANDTAPE apply last" /dev/null <<<n
    contains "$output" "Apply 6 changes to $WORK? [y/N]"
    same "$(listing)" "$before"
    script -qec "$SANDTAPE apply last" /dev/null <<<" Yes"
    same "$(cat edited)" new
    same "$(sandtape apply last --json | jq -c '[.pending, .done]')" "[0,6]"
    same "$(cat "$SANDTAPE_HOME"/ledger* | jq -r 'select(.kind == "apply").paths')" 6
}

@test "the preview marks each way to steer git, and links that climb out by a detour" {
    record -- sh -ec "mkdir -p .git/modules/m/hooks sub; ln -s ../sub .git/hooks
        touch .git/commondir .git/modules/m/config .git/modules/m/hooks/pre-push sub/.git sub/config
        ln -s . here; ln -s here/.. detour; ln -s $WORK/../store absolute; ln -s ../here sub/inside"
    same "$(sandtape apply last --dry-run --json | jq -r '.changes[] | select(.reason).path' | xargs)" \
        '.git/commondir .git/hooks .git/modules/m/config .git/modules/m/hooks/pre-push absolute detour sub/.git'
}

@test "whatever changed on the host meanwhile stops the whole apply" {
    mkdir folder
    echo old | tee edited deleted folder/f >mode
    record -- sh -c 'echo job | tee edited created mode >harmless; rm -r deleted folder'
    cp -a . ../pristine
    for meddling in 'echo OLD >edited' 'rm edited' 'echo host >created' 'echo host >deleted' \
        'chmod 600 mode' 'touch folder/new' 'rm edited; ln -s mode edited'; do
        eval "$meddling"
        before=$(listing)
        run -1 sandtape apply last
        contains "$output" "nothing was applied"
        same "$(listing)" "$before"
        rm -r ./* && cp -a ../pristine/. .
    done
    echo host | tee edited >folder/new
    sandtape apply last --force
    same "$(cat edited folder/*)" $'job\nhost'
}

@test "run --apply applies only on success, and exits 125 on a conflict" {
    run -3 record --apply -- sh -c 'echo x >f; exit 3'
    [[ ! -e f ]]
    echo host >hidden
    run -125 record --apply --hide hidden -- sh -c 'echo job >hidden; echo x >f'
    contains "$output" hidden
    same "$(cat hidden; ls)" $'host\nhidden'
}

@test "nothing is written through a link on the host" {
    mkdir folder ../elsewhere
    echo precious | tee ../elsewhere/file >../elsewhere/other
    ln ../elsewhere/file hard
    ln ../elsewhere/other mode
    record -- sh -c 'echo job >folder/f; echo job >>hard; chmod 777 mode'
    before=$(listing ../elsewhere | sed 's/ links.*//')
    rmdir folder && ln -s ../elsewhere folder
    run -1 sandtape apply last --force
    contains "$output" "is a link or a file on the host"
    sandtape apply last hard mode
    same "$(listing ../elsewhere | sed 's/ links.*//')" "$before"
    same "$(stat -c %a mode; cat hard)" $'777\nprecious\njob'
}

@test "set-ID bits are dropped, and read-only folders do not stand in the way" {
    mkdir locked && echo old >locked/f && chmod 555 locked
    record --apply -- sh -c 'echo x >tool; chmod 6755 tool; mkfifo pipe
        chmod u+w locked; mv locked/f locked/g; chmod u-w locked; mkdir new; echo x >new/f; chmod 555 new'
    same "$(stat -c '%n %A' tool pipe locked locked/* new | cut -c-14 | xargs)" \
        "tool -rwxr-xr- pipe prw-r--r- locked dr-xr-x locked/g -rw-r new dr-xr-xr-x"
    chmod -R u+w .
}

@test "a placeholder is never written as if it were the secret" {
    export TOKEN=correct-horse-battery-staple
    echo "key=$TOKEN" >settings
    record --secret TOKEN -- sh -c 'mv settings moved; cp moved copy'
    run -1 sandtape apply last
    contains "$output" "copy: the tape has a placeholder"
    sandtape apply last --exclude copy
    same "$(ls; cat moved)" "moved
key=$TOKEN"
}

@test "erased content is not applied" {
    record -- sh -c 'echo personal >record; echo x >other'
    sandtape erase last record --reason test
    run -1 sandtape apply last
    contains "$output" "record: its content was erased"
    same "$(ls)" ""
}

@test "another folder takes the changes, also across file systems" {
    mkdir part ../copy ../copy/part
    record -- sh -c 'echo x >part/f; ln -s f part/l'
    run -0 unshare -rm sh -c 'mount -t tmpfs none ../copy/part &&
        "$0" apply last --workspace ../copy >/dev/null && cd ../copy && find . | sort && cat part/l' "$SANDTAPE"
    same "$output" $'.\n./part\n./part/f\n./part/l\nx'
    same "$(ls part)" ""
}

@test "an apply that is killed at any step is finished by the next" {
    mkdir was-folder
    echo old | tee edited was-file was-folder/f >gone
    echo private >only-hashed
    job='echo new >edited; rm -r gone was-f*; mkdir -m 750 was-file; echo x >was-file/f
         ln was-file/f was-folder; mv only-hashed z; echo again >a; ln -s a link'
    cp -a . ../pristine
    cp -a . ../real
    (cd ../real && sh -c "$job")
    record --no-content only-hashed --no-content z -- sh -c "$job"
    kills=0
    for call in unlinkat mkdirat renameat chmod; do
        for ((n = 1; ; n++)); do
            find . -mindepth 1 -delete && cp -a ../pristine/. .
            ASAN_OPTIONS=detect_leaks=0 strace -o /dev/null -e inject=$call:signal=KILL:when=$n \
                "$SANDTAPE" apply last >/dev/null && break
            kills=$((kills + 1))
            sandtape apply last >/dev/null
            same "$(listing)" "$(listing ../real)"
        done
    done
    ((kills >= 15))
}

@test "under sudo the files belong to the invoking user" {
    needs_root "to stand in for sudo"
    home=$(mktemp -d)
    export SANDTAPE_HOME=$home/store SUDO_UID=65534 SUDO_GID=65534 SUDO_USER=nobody
    mkdir "$home/work"
    chown -R 65534:65534 "$home"
    cd "$home/work"
    record --apply -- sh -c 'mkdir d; echo x >d/f; ln -s f d/l'
    sandtape checkout last ../out
    owners=$(find d ../out -printf '%U:%G\n' | sort -u)
    rm -r "$home"
    same "$owners" 65534:65534
}
