#!/usr/bin/env bats
# The tools of the MCP server. The scenarios are in mcp/tools.py.
# sensors: both

load common

teardown() {
    sandtape box ls --json | jq -r .name | xargs -rn1 "$SANDTAPE" box rm
}

scenario() {
    SANDTAPE=$SANDTAPE TEST_SENSOR=$TEST_SENSOR timeout 200 python3 -B "$ROOT/tests/e2e/mcp/tools.py" "$@"
}

@test "run gives the result object, and leaves the workspace alone" {
    scenario result_object
}

@test "files go over the job's view of the workspace, never through a link of the host" {
    scenario files_in_a_workspace
}

@test "without a workspace a job has only its files" {
    scenario files_alone
}

@test "bad arguments are explained, and nothing runs" {
    scenario bad_arguments
}

@test "a caller can narrow the operator's policy, and cannot widen it" {
    scenario policy
}

@test "only an ID or a citation names a run" {
    scenario names
}

@test "read_file gives any version from the tape, in pages, and nothing from the host" {
    scenario reading
}

@test "search_events filters and pages" {
    scenario searching
}

@test "neither a search nor an offset reveals a masked token" {
    scenario masking
}

@test "results are bounded, say so, and the rest can be paged" {
    scenario bounds
}

@test "verify tells a good citation from a wrong one and from an altered tape" {
    scenario verifying
}

@test "replay reproduces a run within the operator's limits" {
    scenario replaying
}

@test "a box keeps files and processes from one call to the next" {
    scenario boxes
}

@test "a client cannot enter a box with a wider policy, nor remove the operator's" {
    scenario operators_boxes
}
