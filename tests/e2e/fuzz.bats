# Each fuzz target, briefly: its seeds, the inputs that once failed, and the same mutations each time.
# `make fuzz` is the search for new faults.
load common

FUZZ=$ROOT/build/sanitized/tests/fuzz/fuzz

setup_file() {
    "$FUZZ" >"$BATS_FILE_TMPDIR/targets"
}

# briefly TARGET...
briefly() {
    local target runs once_failed
    export TMPDIR=$BATS_TEST_TMPDIR
    for target; do
        runs=$(sed -n "s/^$target //p" "$BATS_FILE_TMPDIR/targets")
        # Without these three, what the product compares and allocates would steer the mutations.
        run -0 "$FUZZ" "$target" . -seed=1 -runs="$runs" -max_len=4096 \
            -use_cmp=0 -use_memmem=0 -detect_leaks=0
        contains "$output" "Done $runs runs"
        once_failed=$ROOT/tests/fuzz/regressions/$target
        [[ ! -d $once_failed ]] || run -0 "$FUZZ" "$target" . "$once_failed"/*
    done
}

@test "every target is run here" {
    same "$(sed -n 's/^    briefly //p' "$BATS_TEST_FILENAME" | tr ' ' '\n' | sort)" \
        "$(cut -d' ' -f1 "$BATS_FILE_TMPDIR/targets" | sort)"
}

@test "pages, blocks, records, seals and citations" {
    briefly pages block run_record seal citation
}

@test "the readers of events and of whole tapes" {
    briefly events tape_readers
}

@test "the ledger and its checkpoints" {
    briefly ledger checkpoint
}

@test "what a guest sends" {
    briefly guest_stream guest_claims pod_place
}

@test "the gateway's protocols" {
    briefly dns tls_hello gateway_http proxy_settings
}

@test "redaction, scrubbing and masking" {
    briefly redact scrub mask
}

@test "escapes and the terminal" {
    briefly escape terminal
}

@test "policies and other settings" {
    briefly policy host_pattern amounts broker_config git_settings
}

@test "the broker's routes" {
    briefly broker_http
}

@test "MCP" {
    briefly mcp
}

@test "images" {
    briefly image_layers image_metadata
}

@test "a box's transfers and saved files" {
    briefly parcel box_index
}

@test "what the recorder reads" {
    briefly sensor_records replay_inputs elf packages
}
