# Small images around a static BusyBox.

# busybox_root FOLDER
busybox_root() {
    local name
    mkdir -p "$1"/{usr/bin,etc,tmp,root,var/lib}
    chmod 700 "$1/root"
    cp /bin/busybox "$1/usr/bin/"
    ln -s usr/bin "$1/bin"
    for name in sh cat ls id env stat touch mkdir rm mv ln chmod chown grep find sort sleep su cp; do
        ln -s busybox "$1/usr/bin/$name"
    done
    printf 'root:x:0:0:root:/root:/bin/sh\ndaemon:x:7:7::/:/bin/sh\n' >"$1/etc/passwd"
    printf 'root:x:0:\ndaemon:x:7:\n' >"$1/etc/group"
    echo tiny >"$1/etc/os-release"
}

# tiny_image: imports such a folder, $TINY, as "tiny".
tiny_image() {
    TINY=$BATS_TEST_TMPDIR/tiny
    [[ -d $TINY ]] || busybox_root "$TINY"
    sandtape image import "$TINY" >/dev/null
}

# layer FILE ENTRY...: a tar. An entry is NAME/, NAME=TEXT, NAME->TARGET or NAME=>HARD_LINK_TARGET.
layer() {
    python3 -S "$ROOT/tests/e2e/image_layer.py" "$@"
}

digest_of() {
    sha256sum "$1" | cut -d' ' -f1
}

# docker_folder FOLDER TAG LAYER...: as `docker save` lays it out, before it packs it.
docker_folder() {
    local folder=$1 tag=$2 file hex digests=() paths=()
    mkdir -p "$folder"
    for file in "${@:3}"; do
        hex=$(digest_of "$file")
        mkdir -p "$folder/$hex"
        cp "$file" "$folder/$hex/layer.tar"
        digests+=("sha256:$hex")
        paths+=("$hex/layer.tar")
    done
    jq -n '{os: "linux", config: {Env: ["FROM=docker"]}, rootfs: {diff_ids: $ARGS.positional}}' \
        --args "${digests[@]}" >"$folder/config"
    hex=$(digest_of "$folder/config")
    mv "$folder/config" "$folder/$hex.json"
    jq -n '[{Config: $config, RepoTags: [$tag], Layers: $ARGS.positional}]' \
        --arg config "$hex.json" --arg tag "$tag" --args "${paths[@]}" >"$folder/manifest.json"
}

# fact NAME JQ_FILTER
fact() {
    sandtape image ls --json | jq -r --arg name "$1" "select(.names | index(\$name)) | $2"
}

no_gap() {
    same "$(events 'select(.kind == "record.gap")')" ""
    sandtape verify last >/dev/null
}
