#!/usr/bin/env bats
# The MCP server, spoken to by hand. The scenarios are in mcp/protocol.py.

load common

scenario() {
    SANDTAPE=$SANDTAPE TEST_SENSOR=$TEST_SENSOR timeout 200 python3 -B "$ROOT/tests/e2e/mcp/protocol.py" "$@"
}

@test "initialize agrees on each older version" {
    scenario legacy
}

@test "the newer generation needs no handshake, and checks each request" {
    scenario modern
}

@test "only 2025-03-26 has batches" {
    scenario batches
}

@test "malformed, deep and oversized messages are refused, and the session goes on" {
    scenario malformed
}

@test "a cancelled call gets no reply and its tape is sealed: older generation" {
    scenario cancellation 2025-11-25
}

@test "a cancelled call gets no reply and its tape is sealed: newer generation" {
    scenario cancellation 2026-07-28
}

@test "progress rises, and comes only when asked for" {
    scenario progress
}

@test "calls run side by side, and too many are refused" {
    scenario crowd
}

@test "the end of input, SIGTERM and a lost reader each end the server cleanly" {
    scenario endings
}

@test "a killed worker ends one call, and a killed server leaves a sealed tape" {
    scenario killed
}

@test "input and output may be files" {
    scenario files_as_streams
}

@test "a client that does not read can still cancel, and loses nothing" {
    scenario slow_reader
}

@test "messages fit the published schema of each version" {
    local schemas=${MCP_SCHEMAS:-$ROOT/../shared/schemas/mcp}
    [[ -d $schemas ]] || skip "the MCP schemas are not in ../shared/schemas/mcp"
    scenario schemas "$schemas"
}

@test "a mistake of the operator's stops the server before it speaks" {
    printf '[limits]\nmemroy = 1G\n' >bad.ini
    run -1 sandtape mcp --policy bad.ini </dev/null
    contains "$output" "bad.ini:2: unknown key 'memroy'"
    run -1 sandtape mcp --workspace missing </dev/null
    contains "$output" "missing: No such file"
    run -2 sandtape mcp --workspace . --no-workspace </dev/null
    run -2 sandtape mcp --jobs 0 </dev/null
}
