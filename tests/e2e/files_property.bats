#!/usr/bin/env bats
# sensors: both
# Random file operations against the recorder, checkout, diff and apply. FILE_SEEDS widens the search.

load common

OPERATIONS=${FILE_OPERATIONS:-60}

listing() {
    (cd "$1" && "$PROGRAMS/file_ops" list)
}

# What git can carry: no folders, no hard links, and of a mode only whether it is executable.
git_listing() {
    listing "$1" | sed -E '/ 4[0-7]{4}$/d; s/ links [0-9]+//; s/ 100([0-7])[0-7]{2} / \1 /'
}

# record_seed SEED: leaves the first tree in work, pristine and mirror, and the job's log in log.
record_seed() {
    cd "$BATS_TEST_TMPDIR" || return
    rm -rf work pristine mirror
    mkdir work
    (cd work && "$PROGRAMS/file_ops" plant "$1" 30)
    cp -a work pristine
    cp -a work mirror
    # Of a file that had several names, the tape knows only those that the job used.
    record --workspace work --read "$PROGRAMS" -- sh -c \
        "find . -type f -links +1 -exec cat {} + >/dev/null; '$PROGRAMS/file_ops' act $1 $OPERATIONS" >log
    same "$(events '[.reason, .path]' --kind record.gap)" ""
}

# mirror SEED [COMMAND]: repeats the job outside the sandbox.
mirror() {
    (cd mirror && "$PROGRAMS/file_ops" mirror "$1" "$OPERATIONS" "${@:2}") <log >trail || { cat trail; return 1; }
}

@test "checkout --at equals the real tree after every operation" {
    cat >"$BATS_TEST_TMPDIR/at" <<END
cd "$BATS_TEST_TMPDIR" && rm -rf out &&
"$SANDTAPE" checkout last out --at "\$(sed -n "\$1p" marks)" --fill >/dev/null &&
cd out && exec "$PROGRAMS/file_ops" list
END
    for seed in ${FILE_SEEDS:-1 2}; do
        echo "seed $seed"
        record_seed "$seed"
        events 'select(.path | startswith("/tmp/mark.")) | .seq' --kind dir.create >marks
        (($(grep -c ' ok$' log) > OPERATIONS / 2))
        mirror "$seed" "sh ../at"
        rm -rf out
        sandtape checkout last out --at 0 --fill >/dev/null
        same "$(listing out)" "$(listing pristine)"
    done
}

@test "apply and git apply of the patch both give the real tree" {
    for seed in ${FILE_SEEDS:-11 12 13 14 15}; do
        echo "seed $seed"
        record_seed "$seed"
        mirror "$seed"
        sandtape diff last --binary >changes.patch
        find pristine -mindepth 1 -type d -empty -delete
        (cd pristine && GIT_CEILING_DIRECTORIES=$BATS_TEST_TMPDIR git apply --whitespace=nowarn ../changes.patch)
        same "$(git_listing pristine)" "$(git_listing mirror)"
        sandtape apply last >/dev/null
        same "$(listing work)" "$(listing mirror)"
        contains "$(sandtape apply last)" "Nothing to apply"
    done
}
