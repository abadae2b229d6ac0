#!/usr/bin/env bats
# The ledger, checkpoints, `verify --all`, `trust` and `import`.
# shellcheck disable=SC2030,SC2031 # each test has its own SANDTAPE_HOME

load common
load review

@test "an empty store and a sound one verify, also against an earlier checkpoint" {
    run -0 sandtape verify --all
    sandtape checkpoint >empty.txt
    sample busy
    sandtape checkpoint | sed 's/$/\r/' >one.txt
    sample busy
    run -0 sandtape verify --all --checkpoint empty.txt
    run -0 sandtape verify --all --checkpoint one.txt --key "$SANDTAPE_HOME/key.pub"
    contains "$output" "4 entries, the first 2 as in the checkpoint"
}

@test "the ledger and its checkpoint can be checked from the docs alone" {
    office
    sandtape checkpoint >note
    python3 - "$SANDTAPE_HOME/ledger.jsonl" "$(sandtape checkpoint --json | jq -r .verifier_key)" <<'EOF'
import base64, hashlib, json, sys
H = lambda data: hashlib.sha256(data).digest()
def root(leaves):
    if len(leaves) == 1:
        return H(b"\0" + leaves[0])
    k = 1 << (len(leaves) - 1).bit_length() - 1
    return H(b"\1" + root(leaves[:k]) + root(leaves[k:]))
lines = open(sys.argv[1], "rb").read().splitlines()
text, signature = open("note", "rb").read().split(b"\n\n")
origin, size, encoded = text.split(b"\n")
assert (size, base64.b64decode(encoded)) == (b"10", root(lines))
dash, name, raw = signature.split()
key = b"\1" + bytes.fromhex(json.loads(lines[0])["key"])
key_id = H(name + b"\n" + key)[:4]
assert (dash.decode(), name, base64.b64decode(raw)[:4]) == ("\u2014", origin, key_id)
assert sys.argv[2] == f"{name.decode()}+{key_id.hex()}+{base64.b64encode(key).decode()}"
assert json.loads(lines[3])["prev"] == H(b"\0" + lines[2]).hex()
open("note.text", "wb").write(text + b"\n")
open("note.sig", "wb").write(base64.b64decode(raw)[4:])
open("line.text", "wb").write(b"sandtape ledger 1\n" + lines[3].rpartition(b',"sig":')[0] + b"}")
open("line.sig", "wb").write(base64.b64decode(json.loads(lines[3])["sig"]))
EOF
    for what in note line; do
        openssl pkeyutl -verify -pubin -inkey "$SANDTAPE_HOME/key.pub" -rawin -in $what.text -sigfile $what.sig
    done
}

@test "verify --all names every tape that was altered, replaced, removed or slipped in" {
    office
    sandtape trust key >/dev/null
    mkdir -m 700 twin
    cp "$SANDTAPE_HOME"/key.p* twin
    SANDTAPE_HOME=$PWD/twin office
    stray=$(SANDTAPE_HOME=$PWD/twin sample busy)
    cp "twin/tapes/$SUMMARISE.tape" "twin/tapes/$stray.tape" "$SANDTAPE_HOME/tapes"
    sqlite3 "$(tape_of "$RECONCILE")" 'DELETE FROM connections'
    rm "$(tape_of "$CHART")"
    cp "$(tape_of "$ARCHIVE")" "$(tape_of "$BUILD")"
    sqlite3 "$(tape_of "$ARCHIVE")" 'UPDATE manifest SET seal = NULL, signature = NULL, end_json = NULL'
    same "$(findings)" "$RECONCILE altered
$SUMMARISE replaced
$CHART removed
$BUILD replaced
$ARCHIVE altered
$stray unlisted"
    run -1 sandtape verify --all
    contains "$output" "removed   $CHART  its tape is gone"
}

@test "shared content that was altered or removed is named for each run that used it" {
    first=$(sample busy)
    second=$(sample busy)
    sqlite3 "$SANDTAPE_HOME/shared.db" "UPDATE chunks SET data = replace(data, 'library', 'LIBRARY')"
    same "$(findings)" "$first altered"$'\n'"$second altered"
    sqlite3 "$SANDTAPE_HOME/shared.db" 'DELETE FROM chunks'
    run -1 sandtape verify --all
    contains "$output" "the shared copy of /usr/lib/libc.so.6"
}

@test "a run taken out of the ledger as well is noticed without a checkpoint" {
    office
    cp -a "$SANDTAPE_HOME" whole
    rm "$(tape_of "$CHART")"
    sed -i "/$CHART/d" "$SANDTAPE_HOME/ledger.jsonl"
    contains "$(findings)" "2 entries are missing before line 5"
    run -1 sandtape checkpoint
    contains "$output" "will not sign"

    export SANDTAPE_HOME=$PWD/whole
    rm "$(tape_of "$ARCHIVE")"
    sed -i "/$ARCHIVE/d" "$SANDTAPE_HOME/ledger.jsonl"
    contains "$(findings)" "rolled back"
    new=$(sample busy)
    contains "$(findings)" "rolled back"
    same "$(found)" "$RECONCILE $SUMMARISE $CHART $BUILD $new"
}

@test "a store that was rolled back, rewritten or replaced fails its checkpoint" {
    sample busy
    cp -a "$SANDTAPE_HOME" old
    sample busy
    sandtape checkpoint >note
    export SANDTAPE_HOME=$PWD/old
    run -0 sandtape verify --all
    run -1 sandtape verify --all --checkpoint note
    contains "$output" "rolled back: it has 2 entries, and the checkpoint 4"
    sample busy
    sample busy
    contains "$(findings --checkpoint note)" "rewritten"
    SANDTAPE_HOME=$PWD/none run -1 sandtape verify --all --checkpoint - <note
    contains "$output" "not signed by a key of this store"
    sed 2s/4/2/ note >forged
    contains "$(findings --checkpoint forged)" "checkpoint was altered"
    echo hello >junk
    run -1 sandtape verify --all --checkpoint junk
    contains "$output" "does not start with an origin"
}

@test "a run that crashed is in the ledger, and a checkpoint pins its tape" {
    start_live
    same "$(findings)" "$LIVE running"
    cp -a "$SANDTAPE_HOME/tapes" earlier
    echo more >&8
    eventually sh -c "'$SANDTAPE' output $LIVE | grep more"
    kill -9 "$LIVE_PID"
    end_live || true
    sandtape checkpoint >note
    run -3 sandtape verify --all --checkpoint note
    contains "$output" "interrupted  $LIVE"
    rm "$SANDTAPE_HOME"/tapes/*
    same "$(findings)" "$LIVE removed"
    cp earlier/* "$SANDTAPE_HOME/tapes"
    run -3 sandtape verify "$LIVE"
    same "$(findings)" "$LIVE altered"
}

@test "after a rotation, old and new tapes, checkpoints and a run under way all verify" {
    old=$(sample busy)
    sandtape checkpoint >before
    sandtape trust key >old.pub
    start_live
    sandtape trust rotate
    end_live
    sample busy
    run -0 sandtape verify --all --checkpoint before
    run -0 sandtape verify "$old"
    run -4 sandtape verify last --key old.pub
    same "$(sandtape trust --json | jq -r .role)" $'current\nretired'
    same "$(sandtape checkpoint | head -1)" "$(head -1 before)"
}

@test "a retired key can add nothing to the ledger" {
    sample busy
    mkdir stolen
    cp "$SANDTAPE_HOME"/key.p* stolen
    sandtape trust rotate
    cp -a "$SANDTAPE_HOME" thief
    cp stolen/* thief
    forged=$(SANDTAPE_HOME=$PWD/thief sample busy)
    cp thief/ledger.* "$SANDTAPE_HOME"
    cp "thief/tapes/$forged.tape" "$SANDTAPE_HOME/tapes"
    contains "$(findings)" "$forged unlisted"
    contains "$(findings)" "not signed by this store's key"
}

@test "import takes in what verifies and is trusted, and goes on past the rest" {
    SANDTAPE_HOME=$PWD/far office
    unsealed=$(SANDTAPE_HOME=$PWD/far sample busy abandon)
    run -4 sandtape import "far/tapes/$RECONCILE.tape"
    contains "$output" "trust add"
    SANDTAPE_HOME=$PWD/far sandtape trust key >far.pub
    sandtape trust add far.pub --name ci
    sqlite3 "far/tapes/$CHART.tape" 'DELETE FROM packages'
    echo hello >junk.tape
    run -1 sandtape import --json junk.tape "far/tapes/"{"$CHART","$unsealed","$RECONCILE","$RECONCILE"}.tape
    same "$(jq -r .result <<<"$output" | paste -sd' ')" "refused refused refused imported present"
    same "$(found --host rates.example.com)" "$RECONCILE"
    same "$(ls "$SANDTAPE_HOME/tapes")" "$RECONCILE.tape"
    run -0 sandtape verify --all
    run -1 sandtape trust remove 'this store'
    sandtape trust remove ci
    run -4 sandtape verify --all
    run -4 sandtape verify "$RECONCILE"
}

@test "import restores a lost tape, but not another run of the same ID" {
    office
    SANDTAPE_HOME=$PWD/far office
    sandtape trust add far/key.pub
    mv "$(tape_of "$CHART")" backup.tape
    run -1 sandtape import "far/tapes/$CHART.tape"
    contains "$output" "different run"
    sandtape import backup.tape
    same "$(findings)" "$BUILD gaps"
    same "$(found --failed)" "$CHART"
}
