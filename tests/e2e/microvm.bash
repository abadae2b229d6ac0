# For tests that boot a guest. Each boot costs seconds, so a test looks at several things at once.

# All tests share the user's own cached guest, whatever they do to HOME.
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
# Only the host's side is sanitized: an emulated guest is slow enough as it is.
export SANDTAPE_GUEST_INIT=$ROOT/build/sandtape
MICROVM=(--isolation microvm --allow-emulation)

in_guest() {
    "$SANDTAPE" run --quiet "${MICROVM[@]}" "$@"
}

# The first boot fetches a kernel, which it cannot do from the lab's network.
make_guest() {
    in_guest -- true </dev/null
}

# with_other_init FLAGS... -- ACT...: see tests/tools/guest_init.c.
with_other_init() {
    SANDTAPE_GUEST_INIT=$TOOLS/guest_init in_guest "$@"
}

# result JQ_FILTER: over all that `show` says of the last run.
result() {
    "$SANDTAPE" show last --json | jq -rc "$1"
}
