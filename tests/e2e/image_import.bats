#!/usr/bin/env bats
# sensors: both
# image import, ls and rm: each kind of source, and each kind of refusal.
# shellcheck disable=SC2016 # quoted scripts are for the job

load common
load image

setup_file() {
    export BASE=$BATS_FILE_TMPDIR/base.tar OCI=$BATS_FILE_TMPDIR/oci
    local bundle=$BATS_FILE_TMPDIR/bundle
    busybox_root "$BATS_FILE_TMPDIR/root"
    tar --owner=0 --group=0 -C "$BATS_FILE_TMPDIR/root" -cf "$BASE" .
    umoci init --layout "$OCI"
    umoci new --image "$OCI:v1"
    umoci raw add-layer --image "$OCI:v1" "$BASE"
    umoci unpack --rootless --image "$OCI:v1" "$bundle"
    rm "$bundle/rootfs/etc/os-release"
    echo second >"$bundle/rootfs/etc/motd"
    umoci repack --image "$OCI:v1" "$bundle"
    umoci config --image "$OCI:v1" --config.env GREETING='hello there' --config.env PATH=/bin
    umoci gc --layout "$OCI"
}

# refused MESSAGE ARGUMENTS...: the import fails, and leaves nothing in the store.
refused() {
    run -1 sandtape image import "${@:2}"
    contains "$output" "$1"
    same "$(find "$SANDTAPE_HOME" -path '*/images/*' ! -name names)" ""
}

# blob LAYOUT JQ_FILTER: the path of a blob that the manifest names.
blob() {
    local manifest
    manifest=$(jq -r '.manifests[0].digest[7:]' "$1/index.json")
    echo "$1/blobs/sha256/$(jq -r "$2.digest[7:]" "$1/blobs/sha256/$manifest")"
}

root_of() {
    echo "$SANDTAPE_HOME/images/$(fact "$1" '.digest[7:]')/root"
}

@test "an image built with umoci runs, with its whiteout and environment, and its digest is sealed" {
    run -0 sandtape image import "$OCI"
    contains "$output" "Imported oci:v1"
    run -0 record --image oci:v1 -- sh -c 'echo "$GREETING $PATH"; cat /etc/motd; ls /etc/os-release /etc/.wh* 2>/dev/null; true'
    same "$output" $'hello there /bin\nsecond'
    same "$(sandtape show last --json | jq -r .image)" "sha256:$(digest_of "$(blob "$OCI" .config)")"
    same "$(fact oci:v1 .manifest)" "$(jq -r '.manifests[0].digest' "$OCI/index.json")"
    no_gap
}

@test "a layout is the same image as a tar, compressed or piped" {
    sandtape image import "$OCI" folder
    tar -C "$OCI" -czf packed.tar.gz .
    sandtape image import packed.tar.gz
    tar -C "$OCI" -c . | zstd | sandtape image import - piped
    same "$(sandtape image ls --json | jq -c .names)" '["folder","packed:v1","piped"]'
    same "$(ls "$SANDTAPE_HOME/images/$(fact piped '.digest[7:]')")" $'image.json\nroot'
}

@test "of several images, a tag chooses; of several platforms, this machine does" {
    cp -r "$OCI" two
    umoci config --image two:v1 --tag v2 --config.env GREETING=other
    refused "--tag: v1, v2" two
    refused 'no image with the tag "v3"' two --tag v3
    cp -r "$OCI" foreign
    umoci config --image foreign:v1 --architecture s390x
    refused "s390x" foreign
    sandtape image import two --tag v2
    contains "$(fact two:v2 '.environment[]')" GREETING=other

    jq '.manifests |= [(.[0] | .platform = {os: "linux", architecture: "s390x"}), .[1]]' two/index.json >inner
    jq -n --arg digest "sha256:$(digest_of inner)" --argjson size "$(stat -c %s inner)" \
        '{manifests: [{$digest, $size}]}' >two/index.json
    cp inner "two/blobs/sha256/$(digest_of inner)"
    sandtape image import two nested
    same "$(fact nested .digest)" "$(fact two:v2 .digest)"
}

@test "a docker archive runs, and whiteouts touch only earlier layers, in any order" {
    layer 1.tar d/old=1 d/sub/old=1 d/kept/ gone/deep/x=1 again=1 file=1 folder/x=1 hard=1
    layer 2.tar d/sub/new=2 d/.wh..wh..opq= d/late=2 .wh.gone= again=2 .wh.again= file/ file/x=2 folder=2 \
        'twin=>hard' bin/through=2 .wh.absent= absent/.wh.too= /absolute=2
    docker_folder saved example/app:latest "$BASE" 1.tar 2.tar
    tar -C saved -cf saved.tar .
    sandtape image import saved.tar
    run -0 record --image Example/App -- sh -c 'cd /; find d gone file | sort; cat again folder twin usr/bin/through absolute; echo " $FROM"'
    same "$(grep -v 'No such file' <<<"$output")" $'d\nd/late\nd/sub\nd/sub/new\nfile\nfile/x\n22122 docker'
    same "$(find "$SANDTAPE_HOME/images" -name '.wh.*')" ""
    same "$(stat -c %h "$(root_of example/app:latest)/twin")" 2
}

@test "random layers unpack as umoci unpacks them" {
    local seed number
    listing() {
        find "$1" -mindepth 1 \( -type f -printf '%P %m %s\n' -o -printf '%P %y %m %l\n' \) | sort
    }
    for seed in 1 2 3; do
        python3 -S "$ROOT/tests/e2e/image_random.py" "$seed" .
        umoci init --layout "$seed"
        umoci new --image "$seed:v"
        for number in 0 1 2 3; do
            umoci raw add-layer --image "$seed:v" "$number.tar"
        done
        umoci raw unpack --rootless --image "$seed:v" "expected$seed"
        sandtape image import "$seed"
        same "$(listing "$(root_of "$seed:v")")" "$(listing "expected$seed")"
    done
}

@test "a tar has the digest of its file, and keeps names, times and holes" {
    local decomposed=$'e\xcc\x81'
    mkdir -p root/closed
    echo 1 >"root/$decomposed"
    echo 2 >root/$'\xff'
    echo 3 >root/closed/file
    truncate -s 100M root/sparse
    touch -d @1000000000 root/closed root/sparse
    chmod 555 root/closed
    tar --format=pax -S -C root -cJf plain.tar.xz .
    chmod 755 root/closed
    sandtape image import plain.tar.xz --digest "$(digest_of plain.tar.xz)"
    same "$(fact plain .digest)" "sha256:$(digest_of plain.tar.xz)"
    cd "$(root_of plain)"
    same "$(cat "$decomposed" $'\xff' closed/file)" $'1\n2\n3'
    same "$(stat -c %Y closed) $(stat -c '%Y %s %b' sparse)" "1000000000 1000000000 104857600 0"
}

@test "a folder's digest follows its content, not its times" {
    busybox_root one
    ln one/etc/group one/etc/group-
    cp -a one two
    touch two/etc/passwd
    sandtape image import one
    sandtape image import two/
    same "$(fact one .digest)" "$(fact two .digest)"
    echo x >>two/etc/passwd
    run -0 sandtape image import two
    contains "$output" "The name was that of $(fact one '.digest[:19]')"
    [[ $(fact one .digest) != "$(fact two .digest)" ]]
}

@test "an entry that escapes the root is refused" {
    mkdir outside
    echo safe >outside/file
    local entries
    for entries in '../x=1' 'a/../../x=1' "link->$WORK/outside link/file=1" \
        'up->../../../.. up/x=1' 'hard=>../../../key.pem' "link->$WORK/outside link/new/" '../.wh.x=' '.wh...='; do
        # shellcheck disable=SC2086 # each word is an entry
        layer bad.tar good=1 $entries
        refused "leads outside the image's root" bad.tar
    done
    layer bad.tar "link->$WORK/outside" 'hard=>link/file'
    refused "a hard link to link/file" bad.tar
    layer bad.tar 'a->b' 'b->a' a/x=1
    refused "Too many levels" bad.tar
    layer bad.tar ".->$WORK/outside" file=1
    refused "would replace the image's root" bad.tar

    docker_folder saved app:1 "$BASE"
    ln -sf "$BASE" saved/*/layer.tar
    refused "no plain file within the image" saved

    # A link is replaced, and a whiteout behind one finds nothing.
    layer 1.tar "file->$WORK/outside/file" "folder->$WORK/outside"
    layer 2.tar file=new folder/.wh.file= folder/.wh..wh..opq=
    docker_folder links links:1 1.tar 2.tar
    sandtape image import links
    same "$(ls outside) $(cat outside/file)" "file safe"
}

@test "a wrong digest is refused, wherever it is" {
    local part
    for part in .config '.layers[1]'; do
        cp -r "$OCI" altered
        printf X | dd of="$(blob altered "$part")" bs=1 seek=20 conv=notrunc status=none
        refused "wrong digest" altered
        rm -r altered
    done
    cp -r "$OCI" altered
    sed -i 's/"schemaVersion":2/"schemaVersion":3/' "altered/blobs/sha256/$(jq -r '.manifests[0].digest[7:]' "$OCI/index.json")"
    refused "wrong digest" altered

    layer 1.tar file=good
    docker_folder saved app:1 1.tar
    layer saved/*/layer.tar file=evil
    refused "layer 1: its content has the wrong digest" saved
    sed -i s/docker/rekcod/ saved/[0-9a-f]*.json
    refused ".json has the wrong digest" saved
    refused "wrong digest" "$BASE" --digest "sha256:$(digest_of 1.tar)"
}

@test "an archive past the size limit is refused, however small it is packed" {
    mkdir root
    truncate -s 20M root/zeros
    tar -C root -c . | zstd >bomb.tar.zst
    refused "size limit of 1" bomb.tar.zst --max-size 1M
    contains "$output" --max-size
    truncate -s 33G root/zeros
    tar -S -C root -cf sparse.tar .
    refused "size limit of 32" sparse.tar
    refused "size limit of 32" root
    refused "size limit" "$OCI" --max-size 1500K
}

@test "what is no image is refused with the reason" {
    seq 1000 >text
    refused "not a tar archive" text
    gzip -1 <"$BASE" | head -c 300000 >cut.tgz
    refused "damaged or cut short" cut.tgz
    mkdir empty
    refused "holds no files" empty
    refused "No such file" absent
    refused "pulls nothing from a registry" ubuntu
    refused "cannot be the name" "$BASE" ../name
    refused "Give it one" - <"$BASE"
    echo '{' >empty/index.json
    touch empty/oci-layout
    refused "index.json is not valid JSON" empty
}

@test "a folder with a part that cannot be read is refused" {
    ((EUID != 0)) || skip "root reads everything"
    mkdir -p root/closed
    touch root/file
    chmod 0 root/closed
    refused "read closed: Permission denied" root
    chmod 700 root/closed
}

@test "an import that is killed leaves no image, and the next removes its files" {
    mkfifo pipe
    "$SANDTAPE" image import pipe half 3>&- &
    local importer=$! feed
    exec {feed}>pipe
    head -c 1000000 "$BASE" >&"$feed"
    eventually compgen -G "$SANDTAPE_HOME/images/draft-*/root"
    kill -9 "$importer"
    wait "$importer" || true
    exec {feed}>&-
    same "$(sandtape image ls --json)" ""
    sandtape image import "$BASE"
    same "$(ls "$SANDTAPE_HOME/images")" "$(digest_of "$BASE")"$'\nnames'
}

@test "rm takes a name, then the image, but not from under a run" {
    contains "$(sandtape image ls)" "There are no images"
    sandtape image import "$BASE" one
    sandtape image import "$BASE" two
    contains "$(sandtape image ls)" "two   sha256:$(digest_of "$BASE" | head -c 12)"
    contains "$(sandtape image rm one)" "the image has another"

    mkfifo ../input
    record --image "$(digest_of "$BASE" | head -c 8)" -- sh -c 'echo up; cat' <../input >../output 3>&- &
    local job=$! feed
    exec {feed}>../input
    eventually grep up ../output
    run -1 sandtape image rm two
    exec {feed}>&-
    wait "$job"
    contains "$output" "a run is using the image"

    same "$(sandtape image rm two)" "Removed two."
    same "$(find "$SANDTAPE_HOME/images" -mindepth 1 -printf %P)" names
    run -125 record --image two -- true
    contains "$output" 'there is no image "two"'
    sandtape verify last
}
